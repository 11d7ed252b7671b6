"""What a selector makes of each type of AMQP header."""

import struct

import pika
from harness import Sluice

from .clients import Amqp


class FloatHeader(pika.BasicProperties):
    """The header `ratio` with 32 bits, which Pika has no way to write."""

    def __init__(self, ratio: float) -> None:
        super().__init__()
        self.ratio = ratio

    def encode(self) -> list[bytes]:
        field = b"\x05ratiof" + struct.pack(">f", self.ratio)
        return [self.FLAG_HEADERS.to_bytes(2, "big"), len(field).to_bytes(4, "big"), field]


def test_a_float_header_keeps_its_32_bits_in_comparisons_and_arithmetic(sluice: Sluice) -> None:
    client = Amqp(sluice.start())
    client.subscribe(client.declare("jobs"), selector="ratio = 0.1f AND ratio * 10 = 1")
    for ratio in 0.2, 0.1:
        client.channel.basic_publish("", "jobs", str(ratio), FloatHeader(ratio))
    assert client.bodies(1) == ["0.1"]


def test_a_header_that_is_an_array_is_not_null(sluice: Sluice) -> None:
    client = Amqp(sluice.start())
    client.subscribe(client.declare("jobs"), selector="tags IS NOT NULL")
    for body, tags in ("void", None), ("array", ["a"]):
        client.send("jobs", body, headers={"tags": tags})
    assert client.bodies(1) == ["array"]
