"""Bad input closes its channel or connection with the right code, and other clients notice nothing."""

import contextlib
import random
import struct

import pytest
from harness import Sluice
from pika import spec
from pika.spec import Basic, Queue

from .checks import differs, refused
from .client import (
    BODY,
    HEADER,
    HEARTBEAT,
    METHOD,
    PROTOCOL_HEADER,
    Channel,
    Connection,
    frame,
    header_frame,
    method_frame,
    unique,
)

PUBLISH = method_frame(1, Basic.Publish())
QOS = method_frame(1, Basic.Qos())


def nested(depth: int) -> bytes:
    """A table, with its length."""
    table = bytes(4)
    for _ in range(depth - 1):
        table = struct.pack(">I", len(table) + 3) + b"\1kF" + table
    return table


def declare_with(arguments: bytes) -> bytes:
    return frame(METHOD, 1, struct.pack(">IH", Queue.Declare.INDEX, 0) + b"\0\0" + arguments)


AS_IN_RABBITMQ = {
    "unknown frame type": (frame(9, 1, b""), 501),
    "wrong end marker": (QOS[:-1] + b"\0", 501),
    "oversized frame": (struct.pack(">BHI", BODY, 1, 0xFFFF_FFFF), 501),
    "empty method": (frame(METHOD, 1, b""), 501),
    "truncated method": (frame(METHOD, 1, QOS[7:-3]), 501),
    "bytes after a method": (frame(METHOD, 1, QOS[7:]), 501),
    "table longer than its frame": (declare_with(b"\xff\xff\xff\xff"), 501),
    "heartbeat with a payload": (frame(HEARTBEAT, 0, b"x"), 501),
    "truncated content header": (PUBLISH + frame(HEADER, 1, b"\0\x3c"), 501),
    "a method that only brokers send": (method_frame(1, Basic.QosOk()), 503),
    "connection method on a channel": (method_frame(1, spec.Connection.Open()), 503),
    "channel that is not open": (method_frame(2, Basic.Qos()), 504),
    "channel opened twice": (method_frame(1, spec.Channel.Open()), 504),
    "connection opened twice": (method_frame(0, spec.Connection.Open()), 504),
    "channel method on channel 0": (method_frame(0, Basic.Qos()), 504),
    "heartbeat on a channel": (frame(HEARTBEAT, 1, b""), 505),
    "content on channel 0": (header_frame(0, 0), 505),
    "header without a publish": (header_frame(1, 0), 505),
    "body without a header": (PUBLISH + frame(BODY, 1, b"x"), 505),
    "method in place of a header": (PUBLISH + QOS, 505),
    "method in place of a body": (PUBLISH + header_frame(1, 1) + QOS, 505),
    "header of another class": (PUBLISH + frame(HEADER, 1, b"\0\x32" + bytes(12)), 505),
}
# RabbitMQ takes these, or reports an internal error.
STRICTER = {
    "unknown method": (frame(METHOD, 1, b"\0\x3c\0\xff"), 503),
    "unknown field type": (declare_with(b"\0\0\0\3\1k?"), 501),
    "arguments nested too deep": (declare_with(nested(10_000)), 501),
    "headers nested too deep": (PUBLISH + header_frame(1, 0, b"\x20\0" + nested(10_000)), 501),
    "truncated properties": (PUBLISH + header_frame(1, 0, b"\x80\0\5ab"), 501),
    "body longer than announced": (PUBLISH + header_frame(1, 1) + frame(BODY, 1, b"xx"), 501),
}


@pytest.mark.parametrize(
    ("data", "code"),
    [pytest.param(*case, id=name) for name, case in AS_IN_RABBITMQ.items()]
    + [pytest.param(*case, id=name, marks=differs) for name, case in STRICTER.items()],
)
def test_a_bad_frame_closes_its_connection(channel: Channel, other: Channel, data: bytes, code: int) -> None:
    queue = channel.fill(channel.queue(), "held")
    other.get(queue)
    other.connection.socket.sendall(data)
    with refused(other, code):
        other.next()
    with contextlib.suppress(ConnectionResetError):
        assert other.connection.reader.read() == b""
    assert channel.first_of(queue).body == "held"


def test_tables_may_nest_32_deep(channel: Channel) -> None:
    queue, properties = channel.queue(), b"\x20\0" + nested(32)
    channel.publish(queue, encoded=properties)
    assert channel.get(queue).encoded_properties == properties


@differs
def test_a_huge_body_is_refused_before_it_is_sent(other: Channel) -> None:
    with refused(other, 406, "larger than configured max size"):
        other.connection.socket.sendall(PUBLISH + header_frame(1, 2**64 - 1))


@differs
def test_a_key_that_is_not_text_closes_only_its_channel(other: Channel) -> None:
    with refused(other, 406, "not UTF-8", Basic.Publish):
        other.publish(b"\xff", "body")


@differs
def test_a_reply_text_is_cut_to_fit(channel: Channel) -> None:
    with refused(channel, 404, "no queue"):
        channel.get("é" * 127)


@differs
@pytest.mark.parametrize("greeting", [b"GET / HTTP/1.1\r\n\r\n", b"AMQP\1\1\x08\0"])
def test_another_protocol_is_told_which_one_is_spoken(port: int, greeting: bytes) -> None:
    connection = Connection(port)
    connection.socket.sendall(greeting)
    assert connection.reader.read() == PROTOCOL_HEADER


@differs
@pytest.mark.parametrize(
    ("data", "code"),
    [
        (method_frame(0, spec.Connection.Open()), 504),
        (method_frame(1, spec.Channel.Open()), 505),
        (struct.pack(">BHI", METHOD, 0, 8193), 501),
        (method_frame(0, spec.Connection.StartOk({}, "PLAIN", "no separator")), 502),
        (method_frame(0, spec.Connection.StartOk({}, "EXTERNAL", "")), 503),
    ],
    ids=["no login", "early channel", "oversized frame", "malformed response", "no certificate"],
)
def test_a_bad_handshake_is_closed_with_a_code(port: int, data: bytes, code: int) -> None:
    connection = Connection(port)
    connection.greet()
    connection.socket.sendall(data)
    with refused(connection.control, code):
        connection.control.next()


def test_a_stalled_handshake_is_closed(sluice: Sluice) -> None:
    sluice.start('[limits]\nhandshake_timeout = "200ms"')
    for sent in b"", PROTOCOL_HEADER[:4], PROTOCOL_HEADER, PROTOCOL_HEADER + b"\1\0\0\0\0\1\0":
        connection = Connection(sluice.port("amqp"))
        connection.socket.sendall(sent)
        with pytest.raises(EOFError):
            while True:
                connection.read_frame()


@differs
def test_unfinished_bodies_are_bounded(other: Channel) -> None:
    with refused(other, 506, "unfinished messages"):
        for channel in [other.connection.channel() for _ in range(3)]:
            start = method_frame(channel.number, Basic.Publish()) + header_frame(channel.number, 128 << 20)
            other.connection.socket.sendall(start + frame(BODY, channel.number, bytes(1 << 17)) * 700)
        other.next()


@differs
def test_damaged_conversations_leave_the_broker_serving(channel: Channel, port: int) -> None:
    dice, queue = random.Random(1), unique("q")
    declare = Queue.Declare(queue=queue, exclusive=True, arguments={"x-max-length": 5, "list": [1, {"a": "b"}]})
    methods = [spec.Channel.Open(), declare, Basic.Consume(queue=queue), Basic.Get(queue=queue), Basic.Ack(0, True)]
    frames = [method_frame(1, method) for method in methods]
    conversation = b"".join([*frames[:2], channel.message(queue, "body", headers={"CC": ["a"]}), *frames[2:]])
    for _ in range(300):
        damaged, connection = bytearray(conversation), Connection(port).open()
        for _ in range(dice.randint(1, 3)):
            damaged[dice.randrange(len(damaged))] = dice.choice([0, 1, 255, dice.randrange(256)])
        connection.socket.sendall(damaged)
        connection.drop()
    assert channel.drain(channel.fill(channel.queue(), "fine")) == ["fine"]
