"""`[[endpoint]]`: HTTP clients send messages."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
from command.tools import api, bodies, browse
from harness import BINARY, Sluice, interceptor, wait_for
from protocols.clients import Amqp, Stomp, queue_names

from .web import basic, call

ORDERS = '[[endpoint]]\nname = "orders"\nto = { queue = "orders" }\n'
GUEST = '[[user]]\nname = "guest"\npassword = "guest"\ntags = ["administrator"]\n'
GUEST += '[[permission]]\nuser = "guest"\nconfigure = ".*"\nwrite = ".*"\nread = ".*"\n'
TOKEN = "a-token-that-is-only-for-tests"


def user(name: str, write: str, vhost: str = "/") -> str:
    permission = f'[[permission]]\nuser = "{name}"\nvhost = "{vhost}"\nwrite = "{write}"\n'
    return f'[[user]]\nname = "{name}"\npassword = "secret"\n{permission}'


def status(sluice: Sluice, name: str = "orders") -> Any:
    return api(sluice, "GET", f"sluice/v1/endpoints/{name}")


def test_a_request_becomes_a_message_that_outlasts_a_crash(sluice: Sluice) -> None:
    sluice.start(ORDERS + 'headers = ["X-Signature"]\n')
    assert queue_names(sluice) == ["orders"]
    body = bytes(range(256)) * 2000
    given = {"Content_Type": "image/png", "Idempotency_Key": "o-1", "x_signature": "s", "X_Other": "o", "CC": "other"}
    assert call(sluice, "/in/orders", iter([body[:9], body[9:]]), **given).status == 202
    sluice.crash()
    _, properties, received = Amqp(sluice).channel.basic_get("orders")
    assert (received, properties.content_type, properties.message_id) == (body, "image/png", "o-1")
    assert properties.headers == {"x-http-user": "guest", "X-Signature": "s"}


def test_the_chain_decides_and_only_a_full_queue_asks_for_a_retry(sluice: Sluice) -> None:
    chain = interceptor("schema", 'schema = { type = "object", required = ["customer"] }')
    chain += interceptor("dedup", 'key = "property:message_id"')
    sluice.start(
        chain + ORDERS + '[[queue]]\nname = "orders"\narguments = { x-max-length = 2, x-overflow = "reject-publish" }'
    )
    refused = call(sluice, "/in/orders", "{}", Idempotency_Key="0")
    assert refused.status == 422 and "customer" in refused.reason and "Retry-After" not in refused.headers
    answers = [call(sluice, "/in/orders", f'{{"customer": {key}}}', Idempotency_Key=key) for key in "1123"]
    assert [answer.status for answer in answers] == [202, 202, 202, 503]
    assert "is full" in answers[-1].reason and int(answers[-1].headers["Retry-After"]) > 0
    assert bodies(sluice, "orders") == ['{"customer": 1}', '{"customer": 2}']

    shown = status(sluice)
    assert (shown["answers"], shown["in_flight"]) == ({"202": 3, "422": 1, "503": 1}, 0) and "is full" in shown[
        "last_error"
    ]
    metrics = call(sluice, "/metrics", method="GET").body.decode()
    assert 'sluice_endpoint_calls_total{vhost="/",endpoint="orders",status="202"} 3' in metrics


def test_a_caller_needs_the_right_to_write_to_the_target_and_no_tag(sluice: Sluice) -> None:
    users = user("shop", "^orders$") + user("other", "^news$") + user("stranger", ".*", "elsewhere")
    news = '[[exchange]]\nname = "news"\n[[binding]]\nexchange = "news"\nqueue = "orders"\n[[queue]]\nname = "orders"\n'
    news += '[[endpoint]]\nname = "news"\nto = { exchange = "news" }\n'
    sluice.start(GUEST + users + ORDERS + f'tokens = {{ shop = "{TOKEN}", other = "{TOKEN}2" }}\n' + news)

    def session(name: str) -> Any:
        return call(sluice, "/api/sluice/v1/session", json.dumps({"user": name, "password": "secret"}), "")

    token = json.loads(session("shop").body)["token"]
    assert session("stranger").status == 401
    expected = {"shop:secret": 202, token: 202, TOKEN: 202, "": 401, "shop:wrong": 401, TOKEN[:-1]: 401}
    expected |= {"other:secret": 403, TOKEN + "2": 403, "stranger:secret": 403}
    assert {login: call(sluice, "/in/orders", "x", login).status for login in expected} == expected
    assert [it["properties"]["headers"]["x-http-user"] for it in browse(sluice, "orders")] == ["shop"] * 3
    assert [call(sluice, "/in/news", "x", it).status for it in ("other:secret", "shop:secret", TOKEN)] == [
        202,
        403,
        401,
    ]

    assert call(sluice, "/in/orders", login="").headers["WWW-Authenticate"].startswith("Basic")
    assert [call(sluice, "/in/missing", login=login).status for login in ("", "shop:secret")] == [401, 404]
    assert [call(sluice, "/api/queues", login=login, method="GET").status for login in (token, TOKEN)] == [401, 401]
    assert call(sluice, "/in/orders", Origin="http://other.example").status == 403
    assert TOKEN not in json.dumps(status(sluice)) + sluice.log()


def test_what_reaches_no_queue_is_not_accepted(sluice: Sluice) -> None:
    config = '[[endpoint]]\nname = "fixed"\nto = { exchange = "amq.topic", routing_key = "a.fixed" }\n'
    config += '[[endpoint]]\nname = "free"\nto = { exchange = "amq.topic" }\n'
    config += '[[endpoint]]\nname = "lost"\nto = { exchange = "missing" }\n'
    sluice.start(config + ORDERS + interceptor("dedup", 'until = "window"', 'exchanges = ["amq.default"]'))
    paths = "/in/fixed?routing_key=b", "/in/free?routing_key=a.free", "/in/lost"
    assert [call(sluice, path).status for path in paths] == [503, 422, 503]
    amqp = Amqp(sluice)
    amqp.declare("all", topic="a.*")
    assert [call(sluice, path).status for path in paths] == [202, 202, 503]
    assert [it["routing_key"] for it in browse(sluice, "all")] == ["a.fixed", "a.free"]

    amqp.channel.queue_delete("orders")
    assert call(sluice, "/in/orders", "again").status == 202
    assert bodies(sluice, "orders") == ["again"]


def test_bad_requests_are_named_and_store_nothing(sluice: Sluice) -> None:
    sluice.start(ORDERS + 'message_size = "1KiB"\n')
    assert call(sluice, "/in/orders", "x" * 1025).status == 413
    assert "Idempotency-Key" in call(sluice, "/in/orders", Idempotency_Key="k" * 256).reason
    assert call(sluice, "/in/orders", method="PUT").headers["Allow"] == "POST"
    assert call(sluice, "/in/orders?wsdl", method="GET").status == 404
    with socket.create_connection(("127.0.0.1", sluice.port("http"))) as link:
        link.sendall(f"POST /in/orders HTTP/1.1\r\nAuthorization: {basic('guest:guest')}\r\n".encode())
        link.sendall(b"Content-Length: 9\r\n\r\nhalf")
        wait_for("the call", lambda: status(sluice)["in_flight"] == 1)
    wait_for("its end", lambda: status(sluice)["in_flight"] == 0)
    assert call(sluice, "/in/orders", "x" * 1024).status == 202
    assert bodies(sluice, "orders") == ["x" * 1024]


def test_during_an_alarm_callers_are_sent_away_and_nothing_is_stored(sluice: Sluice) -> None:
    sluice.start(ORDERS + '[watermarks]\ndisk_free = "1000TB"\n')
    for body in "small", "x" * (1 << 20):
        answer = call(sluice, "/in/orders", body)
        assert answer.status == 503 and "blocked" in answer.reason and answer.headers["Retry-After"]
    assert sluice.reload(ORDERS)
    wait_for("the alarm's end", lambda: call(sluice, "/in/orders", "later").status == 202)
    assert bodies(sluice, "orders") == ["later"]


def test_each_caller_gets_its_own_reply_from_any_protocol(sluice: Sluice) -> None:
    stomp = Stomp(sluice.start(ORDERS + "reply = true\n" + interceptor("dedup"))).subscribe("/amq/queue/orders")
    with ThreadPoolExecutor(20) as pool:
        calls = [pool.submit(call, sluice, "/in/orders", str(number)) for number in range(20)]
        for frame in reversed([stomp.take() for _ in calls]):
            stomp.send(frame.headers["reply-to"], f"<{frame.body}/>", content_type="text/xml")
    answers = [(it.result().status, it.result().headers["Content-Type"], it.result().body.decode()) for it in calls]
    assert answers == [(200, "text/xml", f"<{number}/>") for number in range(20)]
    wait_for("the reply queues to go", lambda: queue_names(sluice) == ["orders"])


def test_a_call_that_gets_no_reply_is_a_504_and_its_message_stays(sluice: Sluice) -> None:
    sluice.start(ORDERS + 'reply = true\ntimeout = "2s"\n')
    assert call(sluice, "/in/orders", "late").status == 504
    assert sluice.reload(ORDERS + 'reply = true\ntimeout = "1h"\n')
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(call, sluice, "/in/orders", "cut short")
        wait_for("both messages", lambda: len(bodies(sluice, "orders")) == 2)
        sluice.restart()
    assert waiting.result().status == 504 and "accepted" in waiting.result().reason
    assert bodies(sluice, "orders") == ["late", "cut short"]


def test_administrators_add_pause_and_remove_endpoints(sluice: Sluice) -> None:
    sluice.start(ORDERS)
    path = "/api/sluice/v1/endpoints"

    def put(name: str, **settings: Any) -> Any:
        return call(sluice, f"{path}/{name}", json.dumps({"to": {"queue": name}, **settings}), method="PUT")

    assert [put("added", tokens={"guest": TOKEN}).status for _ in range(2)] == [201, 204]
    assert (
        "config file" in put("orders").reason
        and "config file" in call(sluice, f"{path}/orders", method="DELETE").reason
    )
    assert "did you mean" in put("other", replay=True).reason
    assert "WSDL" in put("other", wsdl=str(sluice.config)).reason
    assert put("other", to={"queue": "q", "vhost": "missing"}).status == 404
    assert call(sluice, f"{path}/orders/pause").status == 204
    sluice.crash()
    assert TOKEN.encode() not in b"".join(file.read_bytes() for file in (sluice.folder / "data").glob("*.json"))
    listed = [(it["name"], it["state"], it["configured"]) for it in api(sluice, "GET", "sluice/v1/endpoints")]
    assert listed == [("added", "running", False), ("orders", "paused", True)]
    assert [call(sluice, "/in/added", login=TOKEN).status, call(sluice, "/in/orders").status] == [202, 503]

    assert call(sluice, f"{path}/orders/resume").status == call(sluice, f"{path}/added", method="DELETE").status == 204
    assert [call(sluice, f"/in/{name}").status for name in ("added", "orders")] == [404, 202]
    assert sluice.reload(ORDERS.replace("orders", "sales"))
    assert queue_names(sluice) == ["added", "orders", "sales"]
    assert [call(sluice, f"/in/{name}").status for name in ("sales", "orders")] == [202, 404]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (ORDERS + ORDERS, "listed twice"),
        (ORDERS.replace('"orders"', '"a/b"', 1), "letters, digits"),
        (ORDERS.replace(" }", ', routing_key = "k" }'), "do not go together"),
        (ORDERS + 'headers = ["Authorization"]', "cannot be passed on"),
        (ORDERS + 'tokens = { shop = "hush" }', "at least 16"),
        (ORDERS + 'wsdl = "missing.wsdl"', "missing.wsdl"),
        (ORDERS + 'wsdl = "sluice.toml"', "the WSDL"),
    ],
)
def test_a_mistake_in_the_config_is_named(sluice: Sluice, config: str, expected: str) -> None:
    sluice.config.write_text(config)
    ran = subprocess.run([BINARY, "check", "--config", sluice.config], capture_output=True, text=True)
    assert ran.returncode == 1 and expected in ran.stderr and "hush" not in ran.stderr
