"""HTTP in both directions: a caller of endpoints, and a service for bridges to post to."""

import base64
import http.client
import http.server
import json
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from harness import DEADLINE_SECONDS, Sluice

SOAP_1_1 = "http://schemas.xmlsoap.org/soap/envelope/"
SOAP_1_2 = "http://www.w3.org/2003/05/soap-envelope"


def envelope(namespace: str, inside: str) -> str:
    return f'<s:Envelope xmlns:s="{namespace}"><s:Body>{inside}</s:Body></s:Envelope>'


def basic(login: str) -> str:
    return "Basic " + base64.b64encode(login.encode()).decode()


@dataclass
class Answer:
    status: int
    headers: Any
    body: bytes

    @property
    def reason(self) -> str:
        return json.loads(self.body)["reason"]


def call(
    sluice: Sluice, path: str, body: Any = "", login: str = "guest:guest", method: str = "POST", **given: str
) -> Answer:
    """A login with no colon is a bearer token. A keyword `Content_Type` stands for the header `Content-Type`."""
    headers = {name.replace("_", "-"): value for name, value in given.items()}
    if login:
        headers["Authorization"] = basic(login) if ":" in login else f"Bearer {login}"
    with closing(http.client.HTTPConnection("127.0.0.1", sluice.port("http"), timeout=DEADLINE_SECONDS)) as link:
        link.request(method, path, body, headers)
        response = link.getresponse()
        return Answer(response.status, response.headers, response.read())


@dataclass
class Post:
    path: str
    headers: Any
    body: bytes
    at: float

    @property
    def key(self) -> str:
        return self.headers["Idempotency-Key"]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "Service"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        post = Post(self.path, self.headers, body, time.monotonic())
        self.server.posts.append(post)
        answer = self.server.answer(post)
        if answer is None:
            self.close_connection = True
            return
        status, headers, text = answer
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Length": len(text), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(text.encode())

    do_GET = do_POST

    def log_message(self, *_: Any) -> None:
        pass


class Service(http.server.ThreadingHTTPServer):
    """Notes each request. `answer` gives a status, headers and a body; or `None` to hang up."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.posts: list[Post] = []
        self.answer: Callable[[Post], tuple[int, dict[str, Any], str] | None] = lambda _: (200, {}, "")

    def bodies(self) -> list[str]:
        return [post.body.decode() for post in self.posts]


@contextmanager
def serving(tls: ssl.SSLContext | None = None) -> Iterator[Service]:
    with Service(tls) as service:
        threading.Thread(target=service.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield service
        finally:
            service.shutdown()
