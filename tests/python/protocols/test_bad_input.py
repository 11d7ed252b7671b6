"""A bad frame gets its protocol's error and a closed connection, and costs nothing that came before it."""

from harness import Sluice

from .clients import Amqp, Mqtt, Stomp
from .raw import (
    CONNACK,
    DISCONNECT,
    DUP,
    PINGREQ,
    PUBLISH,
    STOMP_CONNECT,
    SUBACK,
    SUBSCRIBE,
    Raw,
    RawMqtt,
    connect,
    packet,
    text,
)

SMALL_MESSAGES = "[limits]\nmessage_size = 4096\n"
SEND = b"SEND\ndestination:/queue/q\n"

STOMP_FRAMES = {
    b"FLY\n\n\0": "unknown command",
    STOMP_CONNECT: "already connected",
    b"SEND\n\n\0": "needs the header `destination`",
    b"SEND\ndestination:nowhere\n\n\0": "invalid destination",
    b"SEND\ndestination:/amq/queue/missing\n\n\0": 'no queue "missing"',
    b"SEND\ndestination:/exchange/missing\n\n\0": "missing",
    SEND + b"no colon\n\n\0": "not `name:value`",
    SEND + b"a:\\t\n\n\0": "escape",
    SEND + b"a:\xff\n\n\0": "not UTF-8",
    SEND + b"priority:256\n\n\0": "from 0 to 255",
    SEND + b"expires:soon\n\n\0": "`expires` must be",
    SEND + b"user-id:somebody\n\n\0": "user_id",
    SEND + b"content-length:-1\n\n\0": "`content-length` must be",
    SEND + b"content-length:1\n\nlonger\0": "does not end where",
    SEND + b"content-length:4097\n\n": "larger than 4096",
    SEND + b"\n" + b"x" * 100_000: "larger than 4096",
    SEND + b"a:" + b"x" * 100_000: "headers are larger",
    SEND + b"transaction:none\n\n\0": "no transaction",
    b"ACK\nid:1\n\n\0": "no message with the id",
    b"UNSUBSCRIBE\nid:1\n\n\0": "no subscription",
    b"SUBSCRIBE\nid:1\ndestination:/queue/q\nack:never\n\n\0": "`ack` must be",
    b"SUBSCRIBE\nid:1\ndestination:/queue/q\nselector:a >\n\n\0": "position 4",
    b"SUBSCRIBE\nid:1\ndestination:/topic/t\nselector:a >\n\n\0": "position 4",
}

MQTT_PACKETS = {
    packet(0x00): 0x83,
    packet(PUBLISH | 6, text("t") + b"\0\1\0"): 0x81,
    packet(PUBLISH | 2, text("t") + b"\0\0\0"): 0x81,
    packet(PUBLISH, b"\xff\xff"): 0x81,
    b"\x30\xff\xff\xff\xff\xff": 0x81,
    b"\x30\xff\xff\xff\x7f": 0x95,
    packet(PUBLISH, text("t") + b"\0" + b"x" * 4097): 0x95,
    packet(PUBLISH, text("a/+") + b"\0"): 0x90,
    packet(PUBLISH, text("a\0") + b"\0"): 0x90,
    packet(PUBLISH, text("a" * 256) + b"\0"): 0x90,
    packet(PUBLISH, text("t") + b"\3\x23\xff\xff"): 0x94,
    packet(PUBLISH, text("") + b"\3\x23\0\1"): 0x82,
    connect(level=5): 0x82,
    packet(PUBLISH | DUP, text("t") + b"\0"): 0x81,
    packet(PUBLISH, text("t") + b"\5\2\0"): 0x81,
    packet(SUBSCRIBE, b"\0\1\0" + text("t") + b"\x41"): 0x81,
    packet(PINGREQ, b"\0"): 0x81,
}


def test_bad_stomp_frames(sluice: Sluice) -> None:
    sluice.start(SMALL_MESSAGES)
    good = b"SEND\ndestination:/queue/kept\nreceipt:good\n\nx\0"
    for frame, cause in STOMP_FRAMES.items():
        _, receipt, error, rest = Raw(sluice, "stomp", STOMP_CONNECT + good + frame).rest().decode().split("\0")
        assert (receipt.split(), error.split()[0], rest) == (["RECEIPT", "receipt-id:good"], "ERROR", ""), cause
        assert cause in error.split("\n\n", 1)[1]
    assert Amqp(sluice).depth("kept") == len(STOMP_FRAMES)


def test_bad_stomp_handshakes(sluice: Sluice) -> None:
    sluice.start()
    for frame, cause in {
        SEND + b"\n\0": b"expected CONNECT",
        b"CONNECT\naccept-version:2.0\n\n\0": b"supported versions",
        b"CONNECT\nlogin:guest\npasscode:wrong\n\n\0": b"access refused",
        b"CONNECT\nhost:elsewhere\n\n\0": b"not found",
        b"CONNECT\naccept-version:1.1\nheart-beat:often\n\n\0": b"two numbers",
    }.items():
        answer = Raw(sluice, "stomp", frame).rest()
        assert answer.startswith(b"ERROR\n")
        assert cause in answer
    Stomp(sluice).send("/queue/q", "still serving")


def test_bad_mqtt_packets(sluice: Sluice) -> None:
    sluice.start(SMALL_MESSAGES)
    for bad, reason in MQTT_PACKETS.items():
        client = RawMqtt(sluice, level=5)
        client.socket.sendall(bad)
        kind, body = client.read()
        assert (kind, body[0], client.rest()) == (DISCONNECT, reason, b""), bad[:20]
    for bad in packet(PUBLISH, text("a/#")), packet(SUBSCRIBE, b"\0\1" + text("t") + b"\5"):
        old = RawMqtt(sluice)
        old.socket.sendall(bad)
        assert old.rest() == b""


def test_bad_mqtt_handshakes(sluice: Sluice) -> None:
    sluice.start()
    for first, answer in {
        connect(level=9): packet(CONNACK, b"\0\1"),
        connect(name=""): packet(CONNACK, b"\0\2"),
        connect(name="x" * 238): packet(CONNACK, b"\0\2"),
        b"\x10\xff\xff\x7f" + connect()[2:]: b"",
        packet(0x10, connect(flags=0x40)[2:] + text("a password of nobody")): b"",
        b"GET / HTTP/1.1\r\n\r\n": b"",
    }.items():
        assert Raw(sluice, "mqtt", first).rest() == answer
    for stray_will_option in 0x08, 0x20:
        answer = Raw(sluice, "mqtt", connect(level=5, flags=stray_will_option)).rest()
        assert (answer[0], answer[3]) == (CONNACK, 0x81)
    assert Mqtt(sluice, will={"topic": "a/+"}).reason == "Topic name invalid"


def test_a_bad_filter_is_refused_alone(sluice: Sluice) -> None:
    filters = text("a/#/b") + b"\1" + text("good") + b"\1"
    assert RawMqtt(sluice.start()).exchange(0x82, b"\0\1" + filters)[1] == b"\0\1\x80\1"


def test_a_reason_string_gives_way_to_the_maximum_packet_size(sluice: Sluice) -> None:
    client = RawMqtt(sluice.start(), level=5, MaximumPacketSize=128)
    answer = client.exchange(SUBSCRIBE, b"\0\1\0" + (text("a#") + b"\0") * 100)
    assert answer == (SUBACK, b"\0\1\0" + b"\x8f" * 100)
