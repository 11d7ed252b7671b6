"""WebSockets that come through a reverse proxy on the broker's machine."""

import pytest
import websocket
from harness import DEADLINE_SECONDS, Sluice

from .raw import STOMP_CONNECT, connect

LISTEN = 'listen = { stomp_ws = "127.0.0.1:0", mqtt_ws = "127.0.0.1:0" }\n'
APP = 'user = [{ name = "app", password = "secret" }]\npermission = [{ user = "app" }]\n'
PROXY = ["X-Forwarded-For: 192.0.2.1"]


def is_let_in(sluice: Sluice, listener: str, hello: bytes, headers: list[str]) -> bool:
    link = websocket.create_connection(f"ws://127.0.0.1:{sluice.port(listener)}/", DEADLINE_SECONDS, header=headers)
    link.send_binary(hello)
    answer: bytes = link.recv_data()[1]
    link.shutdown()
    return answer.startswith((b"CONNECTED", b"\x20\2\0\0"))


@pytest.mark.parametrize(
    ("listener", "hello"), [("stomp_ws", STOMP_CONNECT), ("stomp_ws", b"CONNECT\n\n\0"), ("mqtt_ws", connect())]
)
def test_guest_is_refused_behind_a_proxy(sluice: Sluice, listener: str, hello: bytes) -> None:
    sluice.start(LISTEN)
    assert not is_let_in(sluice, listener, hello, PROXY)
    assert is_let_in(sluice, listener, hello, [])


def test_another_user_is_let_in_behind_a_proxy(sluice: Sluice) -> None:
    assert is_let_in(sluice.start(LISTEN + APP), "stomp_ws", b"CONNECT\nlogin:app\npasscode:secret\n\n\0", PROXY)
