"""A bare socket with Proton's codec, for what no real client sends, and for stopping in the middle of a message."""

import struct
from typing import Any

from harness import Sluice
from protocols.raw import Raw
from proton import Data, Described, uint, ulong

HEADER = b"AMQP\0\1\0\0"
OPEN, BEGIN, ATTACH, FLOW, TRANSFER, DISPOSITION, DETACH, END, CLOSE = range(0x10, 0x19)
ACCEPTED, MODIFIED, SOURCE, TARGET = 0x24, 0x27, 0x28, 0x29
PART_BYTES = 100_000


def composite(code: int, *fields: Any) -> Described:
    """A plain integer is a `uint`."""
    return Described(ulong(code), [uint(field) if type(field) is int else field for field in fields])


def framed(body: bytes, channel: int = 0) -> bytes:
    return struct.pack(">IBBH", 8 + len(body), 2, 0, channel) + body


def frame(code: int, *fields: Any, payload: bytes = b"", channel: int = 0) -> bytes:
    data = Data()
    data.put_object(composite(code, *fields))
    return framed(data.encode() + payload, channel)


def attach(address: str, is_receiver: bool = False, handle: int = 0) -> bytes:
    ends = [composite(SOURCE, address), None] if is_receiver else [None, composite(TARGET, address)]
    return frame(ATTACH, f"link-{handle}", handle, is_receiver, None, None, *ends, None, None, 0)


def durable(body: bytes) -> bytes:
    return b"\0\x53\x70\xc0\2\1\x41\0\x53\x75\xb0" + struct.pack(">I", len(body)) + body


def transfers(sections: bytes, number: int = 0) -> bytes:
    return b"".join(
        frame(
            TRANSFER, 0, number, b"", 0, False, at + PART_BYTES < len(sections), payload=sections[at : at + PART_BYTES]
        )
        for at in range(0, len(sections), PART_BYTES)
    )


class Frames(Raw):
    """An open connection with a session on channel 0, which takes `window` transfers."""

    def __init__(self, sluice: Sluice, first: bytes = b"", window: int = 1000, idle_ms: int = 0) -> None:
        opening = frame(OPEN, "raw", None, None, None, idle_ms) + frame(BEGIN, None, 0, window, 1000)
        super().__init__(sluice, "amqp", HEADER + opening + first)
        assert self.reader.read(8) == HEADER
        assert [self.read()[0], self.read()[0]] == [OPEN, BEGIN]

    def read(self) -> tuple[int | None, list[Any]]:
        """A performative's code and fields. A heartbeat has neither."""
        body, data = self.reader.read(struct.unpack(">I4x", self.reader.read(8))[0] - 8), Data()
        if not body:
            return None, []
        data.decode(body)
        performative = data.get_object()
        return performative.descriptor, performative.value

    def next(self, code: int) -> list[Any]:
        return next(fields for found, fields in iter(self.read, None) if found == code)

    def error(self, code: int = CLOSE) -> str:
        return ": ".join(self.next(code)[-1].value[:2])

    def is_accepted(self) -> bool:
        return self.next(DISPOSITION)[4].descriptor == ACCEPTED
