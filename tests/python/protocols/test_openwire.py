"""OpenWire's port, and what no Java client sends. The JMS client's tests are in tests/java."""

import socket
import struct

import pytest
from harness import Sluice

from .clients import Amqp
from .raw import Raw


def frame(body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + body


def string(text: str) -> bytes:
    return struct.pack(">BH", 1, len(text)) + text.encode()


def offer(version: int = 12) -> bytes:
    return frame(b"\x01ActiveMQ" + struct.pack(">iB", version, 0))


LOGIN = offer() + frame(
    b"\x03\0\0\0\1\1" + b"\1\x78" + string("ID:raw") + string("raw") + string("guest") * 2 + bytes(7)
)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "this is not OpenWire"),
        (offer(9), "too old"),
        (offer() + b"\0\x10\0\0\x1c", "too large"),
        (LOGIN + b"\xff\xff\xff\xff\x05", "too large"),
        (LOGIN + frame(b"\x1c\0\0\0\2\1\1\x7b\1\xff\xff"), "runs past the end"),
        (LOGIN + frame(b"\x16\0\0\0\2\0\1\x16"), "expected a destination"),
    ],
    ids=["http", "old", "large stranger", "large", "cut short", "nested command"],
)
def test_bad_input_ends_only_its_connection_and_the_cause_is_logged(sluice: Sluice, sent: bytes, cause: str) -> None:
    Raw(sluice.start(), "openwire", sent).rest()
    assert cause in sluice.log()
    assert Amqp(sluice).declare("served")


def test_only_a_configured_address_must_be_free(sluice: Sluice, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("harness.DEFAULT_LISTENERS", ("amqp", "stomp", "mqtt", "http"))
    with socket.socket() as other:
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            other.bind(("127.0.0.1", 61616))
            other.listen()
        except OSError:
            pytest.skip("another program has the port, and might give it up meanwhile")
        assert "going on without openwire" in sluice.start().log()
        sluice.stop()
        with pytest.raises(AssertionError, match="did not start"):
            sluice.start("[listen]\nopenwire = 61616\n")
        sluice.process = None
        assert "already in use" in sluice.log()
