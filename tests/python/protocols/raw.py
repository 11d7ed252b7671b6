"""Bare sockets, for what no real client sends, and for stopping in the middle of an exchange."""

import socket
import struct
from dataclasses import dataclass, field
from typing import Any

from harness import DEADLINE_SECONDS, Sluice
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP, SUBACK, DISCONNECT = 0x20, 0x30, 0x40, 0x50, 0x62, 0x70, 0x90, 0xE0
SUBSCRIBE, UNSUBSCRIBE, UNSUBACK, PINGREQ, PINGRESP = 0x82, 0xA2, 0xB0, 0xC0, 0xD0
DUP, QOS1, QOS2 = 8, 2, 4
STOMP_CONNECT = b"CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest\n\n\0"


class Raw:
    def __init__(self, sluice: Sluice, listener: str, first: bytes) -> None:
        self.socket = socket.create_connection(("127.0.0.1", sluice.port(listener)), DEADLINE_SECONDS)
        self.reader = self.socket.makefile("rb")
        self.socket.sendall(first)

    def rest(self) -> bytes:
        """All that comes until the broker closes the connection."""
        with self.socket, self.reader:
            return self.reader.read()


def text(value: str) -> bytes:
    return struct.pack(">H", len(value.encode())) + value.encode()


def packet(kind: int, body: bytes = b"") -> bytes:
    length, header = len(body), bytes([kind])
    while length > 127:
        header, length = header + bytes([length & 127 | 128]), length >> 7
    return header + bytes([length]) + body


def properties(kind: int = PacketTypes.PUBLISH, **values: Any) -> Properties:
    made = Properties(kind)
    for name, value in values.items():
        setattr(made, name, value)
    return made


def connect(name: str = "raw", level: int = 4, keep_alive: int = 0, flags: int = 0, **values: Any) -> bytes:
    """Of a session that is not clean, as the default user."""
    packed = properties(PacketTypes.CONNECT, **values).pack() if level == 5 else b""
    return packet(0x10, text("MQTT") + struct.pack(">BBH", level, flags, keep_alive) + packed + text(name))


@dataclass
class Delivery:
    body: str
    qos: int
    id: bytes
    dup: bool = field(compare=False)
    retain: bool
    properties: dict[str, Any]


class RawMqtt(Raw):
    """It acknowledges nothing by itself. Keywords in capitals are properties of the CONNECT."""

    def __init__(self, sluice: Sluice, name: str = "raw", level: int = 4, keep_alive: int = 0, **values: Any) -> None:
        super().__init__(sluice, "mqtt", connect(name, level, keep_alive, **values))
        self.level = level
        kind, body = self.read()
        assert (kind, body[1]) == (CONNACK, 0)

    def write(self, kind: int, body: bytes = b"") -> None:
        self.socket.sendall(packet(kind, body))

    def read(self) -> tuple[int, bytes]:
        kind, length, shift = self.reader.read(1)[0], 0, 0
        while (byte := self.reader.read(1)[0]) > 127:
            length, shift = length | (byte & 127) << shift, shift + 7
        return kind, self.reader.read(length | byte << shift)

    def exchange(self, kind: int, body: bytes) -> tuple[int, bytes]:
        self.write(kind, body)
        return self.read()

    def pack(self, kind: int, **values: Any) -> bytes:
        return properties(kind, **values).pack() if self.level == 5 else b""

    def subscribe(self, topic: str, qos: int, options: int = 0, **values: Any) -> "RawMqtt":
        request = b"\0\1" + self.pack(PacketTypes.SUBSCRIBE, **values) + text(topic) + bytes([qos | options])
        assert self.exchange(SUBSCRIBE, request) == (SUBACK, b"\0\1" + self.pack(PacketTypes.SUBACK) + bytes([qos]))
        return self

    def unsubscribe(self, topic: str) -> None:
        assert self.exchange(UNSUBSCRIBE, b"\0\1" + self.pack(PacketTypes.UNSUBSCRIBE) + text(topic))[0] == UNSUBACK

    def take(self) -> Delivery:
        kind, body = self.read()
        assert kind & 0xF0 == PUBLISH
        qos, start = kind >> 1 & 3, 2 + int.from_bytes(body[:2], "big")
        end = start + (2 if qos else 0)
        values, size = properties().unpack(body[end:]) if self.level == 5 else (properties(), 0)
        return Delivery(
            body[end + size :].decode(), qos, body[start:end], bool(kind & DUP), bool(kind & 1), values.json()
        )

    def finish(self, delivery: Delivery) -> None:
        if delivery.qos == 2:
            assert self.exchange(PUBREC, delivery.id)[0] == PUBREL
        self.write(PUBCOMP if delivery.qos == 2 else PUBACK, delivery.id)

    def ping(self) -> None:
        """Checks that nothing else has come."""
        assert self.exchange(PINGREQ, b"") == (PINGRESP, b"")

    def vanish(self) -> None:
        """Drops the connection without a DISCONNECT, and waits until the broker has seen that."""
        self.socket.shutdown(socket.SHUT_WR)
        self.rest()
