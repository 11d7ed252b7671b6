"""Logs in over each protocol, and reads the audit trail."""

import base64
import json
import struct
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from typing import Any

import pika
import proton
from amqp10.client import Peer
from command.tools import api
from harness import DEADLINE_SECONDS, Sluice
from protocols.clients import Mqtt
from protocols.raw import Raw
from protocols.test_openwire import LOGIN, frame, offer, string

RESPONSE, EXCEPTION_RESPONSE = 30, 31


def amqp(sluice: Sluice, user: str = "guest", password: str = "guest", vhost: str = "/") -> pika.BlockingConnection:
    login = pika.PlainCredentials(user, password)
    return pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", sluice.port("amqp"), vhost, login))


def http(
    sluice: Sluice, login: str | tuple[str, str], path: str = "whoami", method: str = "GET", body: Any = None
) -> Any:
    """The answer, or the status of a refusal. The login is a bearer token, or a user and a password."""
    pair = base64.b64encode(":".join(login).encode()).decode()
    headers = {"Authorization": f"Bearer {login}" if isinstance(login, str) else f"Basic {pair}"}
    url = urllib.parse.urljoin(f"{sluice.http_url()}/api/", path)
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers, method=method)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=DEADLINE_SECONDS) as answer:
            return json.loads(answer.read() or "null")
    except urllib.error.HTTPError as refusal:
        return refusal.code


def by_amqp(sluice: Sluice, user: str, password: str) -> Any:
    try:
        return amqp(sluice, user, password)
    except pika.exceptions.AMQPConnectionError:
        return None


def by_amqp10(sluice: Sluice, user: str, password: str) -> Any:
    try:
        return Peer(sluice, "", user=user or "-", password=password)
    except proton.ConnectionException:
        return None


def by_mqtt(sluice: Sluice, user: str, password: str) -> Any:
    client = Mqtt(sluice, user=(user, password))
    return None if client.reason.is_failure else client


def by_stomp(sluice: Sluice, user: str, password: str) -> Any:
    raw = Raw(sluice, "stomp", f"CONNECT\naccept-version:1.2\nlogin:{user}\npasscode:{password}\n\n\0".encode())
    return raw if raw.reader.readline() == b"CONNECTED\n" else None


def by_openwire(sluice: Sluice, user: str, password: str) -> Any:
    body = LOGIN[len(offer()) + 4 :].replace(string("guest") * 2, string(password) + string(user))
    raw = Raw(sluice, "openwire", offer() + frame(body))
    while (kind := raw.reader.read(*struct.unpack(">I", raw.reader.read(4)))[0]) not in (RESPONSE, EXCEPTION_RESPONSE):
        pass
    return raw if kind == RESPONSE else None


# Each gives the open client, or `None` if it was refused.
PROTOCOLS: list[Callable[[Sluice, str, str], Any]] = [by_amqp, by_amqp10, by_mqtt, by_stomp, by_openwire]


def connected(sluice: Sluice) -> list[str]:
    """The user of each connection."""
    return sorted(connection["user"] for connection in api(sluice, "GET", "connections"))


def trail(sluice: Sluice, **query: Any) -> list[Any]:
    """Oldest first."""
    return api(sluice, "GET", "sluice/v1/audit?" + urllib.parse.urlencode({"limit": 500, **query}))["items"][::-1]


def last_refusal(sluice: Sluice) -> str:
    return str(trail(sluice, event="user.authentication.failure", limit=1)[0]["details"]["error"])
