"""Just enough AMQP 0-9-1 for clients that real libraries will not be: idle by the thousand, or deaf."""

import socket
import struct

from brokers import PATIENCE_SECONDS, BenchError

CHANNEL = 1


def short(text: str) -> bytes:
    return bytes([len(text)]) + text.encode()


def frame(kind: int, payload: bytes, channel: int = CHANNEL) -> bytes:
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + b"\xce"


def method(group: int, number: int, fields: bytes = b"", channel: int = CHANNEL) -> bytes:
    return frame(1, struct.pack(">HH", group, number) + fields, channel)


def declare(queue: str, wait: bool = True, switch: str = "", texts: dict[str, str] | None = None) -> bytes:
    """A durable queue. `switch` names an argument that is true, and `texts` has others."""
    arguments = short(switch) + b"t\x01" if switch else b""
    arguments += b"".join(short(name) + b"S\0\0\0" + short(text) for name, text in (texts or {}).items())
    flags = b"\x02" if wait else b"\x12"
    return method(50, 10, b"\0\0" + short(queue) + flags + struct.pack(">I", len(arguments)) + arguments)


def publish(queue: str, body: bytes, persistent: bool = True, ttl_ms: int = 0) -> bytes:
    header = struct.pack(">HHQHB", 60, 0, len(body), 0x1100 if ttl_ms else 0x1000, 2 if persistent else 1)
    header += short(str(ttl_ms)) if ttl_ms else b""
    return method(60, 40, b"\0\0\0" + short(queue) + b"\0") + frame(2, header) + frame(3, body)


def consume(queue: str) -> bytes:
    return method(60, 20, b"\0\0" + short(queue) + b"\0\0" + bytes(4))


SELECT_CONFIRMS = method(85, 10, b"\0")
SELECT_TRANSACTIONS = method(90, 10)


class Connection:
    """Logged in as guest, with one channel and no heartbeats."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        self.call(b"AMQP\0\0\x09\x01")
        login = b"\0guest\0guest"
        self.call(method(10, 11, bytes(4) + short("PLAIN") + struct.pack(">I", len(login)) + login + short("en_US"), 0))
        self.call(method(10, 31, struct.pack(">HIH", 1, 131072, 0), 0) + method(10, 40, short("/") + b"\0\0", 0))
        self.call(method(20, 10, b"\0"))

    def call(self, request: bytes) -> bytes:
        """Returns the fields of the next method that the broker sends."""
        return self._exchange(request)[4:]

    def is_confirmed(self, publish: bytes) -> bool:
        return self._exchange(publish).startswith(struct.pack(">HH", 60, 80))

    def _exchange(self, request: bytes) -> bytes:
        self.socket.sendall(request)
        (size,) = struct.unpack(">3xI", self._read(7))
        payload = self._read(size + 1)
        if struct.unpack(">HH", payload[:4]) in [(10, 50), (20, 40)]:
            raise BenchError(f"the broker refused: {payload[7:-5]!r}")
        return payload[:-1]

    def depth(self, queue: str, kind: str = "classic") -> int:
        return int.from_bytes(self.call(declare(queue, texts={"x-queue-type": kind}))[-8:-4], "big")

    def flood(self, data: bytes, times: int) -> int:
        """Sends without reading, until the broker stops taking it. Returns how often it was sent."""
        self.socket.settimeout(3)
        for count in range(times):
            try:
                self.socket.sendall(data)
            except (TimeoutError, ConnectionError):
                return count
        return times

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (part := self.socket.recv(count - len(data))):
                raise BenchError("the broker closed the connection")
            data += part
        return data
