"""The table of docs/mapping.md, between AMQP 1.0 and each protocol but OpenWire, which has test_jms_crossing.py."""

import time
import uuid
from datetime import datetime, timezone
from typing import Any

import pytest
from harness import Sluice
from protocols.clients import Amqp, Mqtt, Stomp
from proton import (
    Described,
    byte,
    char,
    decimal64,
    float32,
    int32,
    short,
    symbol,
    timestamp,
    ubyte,
    uint,
    ulong,
    ushort,
)

from .client import Capabilities, Peer, body_of, symbols

BODY, SECONDS = "grüße", 1_700_000_000
HEADERS = {"text": "café", "size": 2**40, "flag": True}
AS_TEXT = {"text": "café", "size": str(2**40), "flag": "true"}
# A row of the table: what AMQP 1.0, AMQP 0-9-1, STOMP and MQTT call it, and its value. MQTT's names with a dash or in
# lower case are user properties.
ROWS = [
    ("priority", "priority", "priority", "priority", 7),
    ("correlation_id", "correlation_id", "correlation-id", "CorrelationData", "c1"),
    ("content_type", "content_type", "content-type", "ContentType", "text/plain"),
    ("content_encoding", "content_encoding", "content-encoding", "content-encoding", "identity"),
    ("id", "message_id", "amqp-message-id", "message-id", "m1"),
    ("subject", "type", "type", "type", "order"),
]
NOT_IN_MQTT = [("creation_time", "timestamp", "timestamp", SECONDS), ("user_id", "user_id", "user-id", "guest")]
PROTOCOLS = ["amqp10", "amqp", "stomp", "mqtt"]


def column(protocol: str, with_rest: bool = True) -> dict[str, Any]:
    rows = ROWS + (NOT_IN_MQTT if with_rest and protocol != "mqtt" else [])
    return {row[PROTOCOLS.index(protocol)]: row[-1] for row in rows}


def send(sluice: Sluice, protocol: str) -> None:
    values = column(protocol)
    if protocol == "amqp10":
        values |= {"user_id": b"guest", "annotations": {symbol("x-basic-app-id"): "shop"}}
        Peer(sluice).sender("/topic/a.b").send(
            BODY.encode(), ttl=600, reply_to="/topic/r", properties=HEADERS, **values
        )
    elif protocol == "amqp":
        values |= {"expiration": "600000", "reply_to": "/topic/r", "app_id": "shop"}
        Amqp(sluice).send("a.b", BODY, "amq.topic", headers=HEADERS, **values)
    elif protocol == "stomp":
        values |= {"expiration": 600_000, "reply_to": "/topic/r", "app_id": "shop", "persistent": "true"}
        Stomp(sluice).send("/topic/a.b", BODY, **AS_TEXT, **values)
    else:
        own = {"CorrelationData": values.pop("CorrelationData").encode(), "ContentType": values.pop("ContentType")}
        users = [(name, str(value)) for name, value in (values | AS_TEXT).items()]
        Mqtt(sluice).send("a/b", BODY, MessageExpiryInterval=600, ResponseTopic="r", UserProperty=users, **own)


def spelled(values: dict[str, Any]) -> dict[str, str]:
    return {name: value.decode() if isinstance(value, bytes) else str(value) for name, value in values.items()}


@pytest.mark.parametrize("source", PROTOCOLS)
def test_every_row_crosses_to_every_protocol(sluice: Sluice, source: str) -> None:
    amqp, receiver = Amqp(sluice.start()), Peer(sluice).receiver("/topic/a.*")
    amqp.subscribe(amqp.declare("all", topic="a.*"))
    stomp, mqtt = Stomp(sluice).subscribe("/topic/a.*"), Mqtt(sluice).subscribe("a/+")
    send(sluice, source)
    headers, has_rest = HEADERS if source.startswith("amqp") else AS_TEXT, source != "mqtt"
    app = "shop" if has_rest else None

    got, wanted = receiver.take(), column("amqp10", has_rest)
    wanted |= {"user_id": b"guest"} if has_rest else {}
    assert {name: getattr(got, name) for name in wanted} == wanted
    assert (body_of(got), got.properties, got.durable, got.ttl) == (BODY.encode(), headers, True, 600)
    annotations = [got.annotations.get(name) for name in ("x-exchange", "x-routing-key", "x-basic-app-id")]
    assert (got.reply_to, annotations) == ("/topic/r", ["amq.topic", "a.b", app])

    (method, got, body), wanted = amqp.take(), column("amqp", has_rest)
    assert {name: getattr(got, name) for name in wanted} == wanted
    assert (body.decode(), {name: got.headers[name] for name in headers}, got.delivery_mode) == (BODY, headers, 2)
    assert (method.routing_key, got.expiration, got.reply_to, got.app_id) == ("a.b", "600000", "/topic/r", app)

    got, wanted = stomp.take(), spelled(column("stomp", has_rest)) | AS_TEXT
    wanted |= {"destination": "/topic/a.b", "persistent": "true", "expiration": "600000", "reply-to": "/topic/r"}
    assert (got.body, {name: got.headers[name] for name in wanted}, got.headers.get("app-id")) == (BODY, wanted, app)

    got, wanted = mqtt.take(), spelled(column("mqtt")) | AS_TEXT | {"ResponseTopic": "r"}
    seen = spelled(vars(got.properties) | dict(got.properties.UserProperty))
    assert (got.payload.decode(), got.topic, got.qos) == (BODY, "a/b", 1)
    assert {name: seen[name] for name in wanted} == wanted
    assert 400 < got.properties.MessageExpiryInterval <= 600


TYPED = {
    "byte": byte(-3),
    "ubyte": ubyte(200),
    "short": short(-300),
    "ushort": ushort(65_000),
    "int": int32(7),
    "uint": uint(2**31),
    "ulong": ulong(9),
    "huge": ulong(2**63),
    "float": float32(1.5),
    "double": 0.1,
    "decimal": decimal64(12),
    "char": char("é"),
    "symbol": symbol("s"),
    "time": timestamp(SECONDS * 1000 + 123),
    "uuid": uuid.UUID(int=7),
    "null": None,
    "x-plain": "a property",
    "CC": "no queue",
}


def with_types(values: dict[str, Any]) -> dict[str, Any]:
    return {name: (type(value), value) for name, value in values.items()}


def test_a_message_returns_unchanged_after_a_restart(sluice: Sluice) -> None:
    fields = {"id": uuid.UUID(int=1), "correlation_id": 9, "address": "anywhere", "reply_to": "/queues/a%2Fb"}
    fields |= {"group_id": "g", "group_sequence": 3, "reply_to_group_id": "r", "subject": "s" * 300}
    fields |= {"creation_time": SECONDS + 0.125, "expiry_time": int(time.time()) + 600, "ttl": 0}
    annotations = {symbol("x-list"): symbols("a"), symbol("other"): 1, ulong(7): "numbered"}
    bodies = ["text", b"\xff", None, 7, [1, ["two"]], TYPED, {1: 2}, Described(symbol("d"), "v")]
    Amqp(sluice.start()).declare("jobs", jms_groups=False)
    Peer(sluice).sender("jobs").send(*bodies, properties=TYPED, annotations=annotations, **fields)
    sluice.restart()
    receiver = Peer(sluice).receiver("jobs")
    for body in bodies:
        got = receiver.take()
        assert (body_of(got), {name: getattr(got, name) for name in fields}) == (body, fields)
        assert with_types(got.properties) == with_types(TYPED)
        assert got.annotations == annotations | {"x-exchange": "", "x-routing-key": "jobs"}
        if body is TYPED:
            assert with_types(got.body) == with_types(TYPED)


def test_types_that_0_9_1_lacks_become_the_nearest(sluice: Sluice) -> None:
    Peer(sluice.start()).sender("jobs").send("text", properties=TYPED, id=uuid.UUID(int=1), correlation_id=9)
    _, got, body = Amqp(sluice).channel.basic_get("jobs")
    assert (body, got.message_id, got.correlation_id) == (b"text", uuid.UUID(int=1).urn, "9")
    wanted = {"ulong": 9, "huge": str(2**63), "char": "é", "symbol": "s", "uuid": str(TYPED["uuid"]), "null": None}
    wanted |= {"time": datetime.fromtimestamp(SECONDS, timezone.utc).replace(tzinfo=None), "x-jms-body": "text"}
    assert {name: got.headers[name] for name in wanted} == wanted


def test_a_reply_queue_is_spelled_as_the_receivers_own_address_is(sluice: Sluice) -> None:
    amqp, peer = Amqp(sluice.start()), Peer(sluice)
    amqp.declare("questions")
    for source, options, address in [
        ("/queues/questions", [], "/queues/my%20answers"),
        ("questions", [], "my answers"),
        ("/queues/questions", [Capabilities("queue")], "my answers"),
    ]:
        amqp.send("questions", "?", reply_to=amqp.declare("my answers"))
        assert peer.receiver(source, *options).take().reply_to == address
        peer.sender(address).send("!", reply_to=address)
        assert amqp.channel.basic_get("my answers", auto_ack=True)[1].reply_to == "my answers"
