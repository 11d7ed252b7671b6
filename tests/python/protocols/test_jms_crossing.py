"""Messages between ActiveMQ's Java client and the other protocols, by the table in docs/mapping.md."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import proton
from harness import DEADLINE_SECONDS, REPOSITORY, Sluice
from proton.utils import BlockingConnection

from .clients import Amqp, Mqtt, Stomp

GREETING = "grüße 🚀"
TYPED = {"flag": True, "byte": 1, "short": 2, "int": 3, "long": 1 << 40, "double": 0.5, "text": "🚀"}
SPELLED = {name: str(value).lower() for name, value in TYPED.items()}
MAP_AS_TABLE = b"\x01nI\0\0\0\x07"


@contextmanager
def jms(sluice: Sluice) -> Iterator[Iterator[Any]]:
    """What tests/java/Peer.java prints."""
    command = [REPOSITORY / "tests/java/peer", f"tcp://127.0.0.1:{sluice.port('openwire')}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as peer:
        try:
            yield map(json.loads, peer.stdout)
        finally:
            peer.kill()


def amqp10(sluice: Sluice) -> closing[BlockingConnection]:
    return closing(BlockingConnection(f"amqp://guest:guest@127.0.0.1:{sluice.port('amqp')}", timeout=DEADLINE_SECONDS))


def among(found: Any, wanted: dict[str, Any]) -> dict[str, Any]:
    return {name: dict(found).get(name) for name in wanted}


def test_every_protocol_reads_and_answers_a_jms_message(sluice: Sluice) -> None:
    amqp = Amqp(sluice.start())
    amqp.subscribe(amqp.declare("old", topic="from.jms"))
    amqp.declare("new", topic="from.jms")
    text, mqtt = Stomp(sluice).subscribe("/topic/from.jms"), Mqtt(sluice).subscribe("from/jms")
    with jms(sluice) as lines, amqp10(sluice) as new:
        sent = next(lines)

        _, got, body = amqp.take()
        # pika reads a double as a whole number.
        assert (body.decode(), among(got.headers, TYPED) | {"double": 0.5}) == (GREETING, TYPED)
        assert (got.message_id, got.correlation_id, got.type) == (sent["id"], "c", "greeting")
        assert (got.delivery_mode, got.priority, got.timestamp) == (2, 7, sent["timestamp"] // 1000)
        assert 400_000 < int(got.expiration) <= 600_000
        assert [amqp.take()[2] for _ in range(2)] == [b"\0\1\2", MAP_AS_TABLE]
        amqp.send(got.reply_to, "amqp")

        receiver = new.create_receiver("/queues/new", credit=3)
        got = receiver.receive()
        assert (got.body, got.properties) == (GREETING, TYPED)
        assert [type(got.properties[name]) for name in ("byte", "short", "int")] == [
            proton.byte,
            proton.short,
            proton.int32,
        ]
        assert (got.id, got.correlation_id, got.subject) == (sent["id"], "c", "greeting")
        assert (got.durable, got.priority) == (True, 7)
        assert [round(it * 1000) for it in (got.creation_time, got.expiry_time)] == [sent["timestamp"], sent["expires"]]
        others = receiver.receive(), receiver.receive()
        assert (bytes(others[0].body), others[1].body) == (b"\0\1\2", {"n": 7})
        new.create_sender(got.reply_to).send(proton.Message("amqp10"))

        frame = text.take()
        fields = {"amqp-message-id": sent["id"], "correlation-id": "c", "type": "greeting", "priority": "7"}
        fields |= {"persistent": "true", "expires": str(sent["expires"]), **SPELLED}
        assert (frame.body, among(frame.headers, fields)) == (GREETING, fields)
        text.send(frame.headers["reply-to"], "stomp")

        got = mqtt.take()
        fields = {"message-id": sent["id"], "type": "greeting", "priority": "7", **SPELLED}
        assert (got.payload.decode(), among(got.properties.UserProperty, fields)) == (GREETING, fields)
        assert (got.qos, got.properties.CorrelationData) == (1, b"c")
        assert 400 < got.properties.MessageExpiryInterval <= 600
        mqtt.send(got.properties.ResponseTopic, "mqtt")

        assert [next(lines)["body"][1] for _ in range(4)] == ["amqp", "amqp10", "stomp", "mqtt"]


def test_jms_reads_and_answers_a_message_of_every_protocol(sluice: Sluice) -> None:
    amqp, text, mqtt = Amqp(sluice.start()), Stomp(sluice), Mqtt(sluice).subscribe("answers")
    amqp.subscribe(amqp.declare("answers"))
    with jms(sluice) as lines, amqp10(sluice) as new:
        next(lines)

        def check(size: list[Any]) -> None:
            got = next(lines)
            assert (got["body"], got["properties"]) == (["text", GREETING], {"size": size})
            assert (got["id"], got["correlation"], got["type"]) == ("ID:m", "c", "greeting")
            assert (got["priority"], got["persistent"]) == (7, True)
            assert 400 < got["expires"] / 1000 - time.time() <= 600

        both = {"correlation_id": "c", "priority": 7, "type": "greeting", "message_id": "m", "expiration": "600000"}
        amqp.send(
            "to.jms", GREETING, "amq.topic", headers={"size": 50}, content_type="text/plain", reply_to="answers", **both
        )
        check(["Integer", 50])

        sender = new.create_sender("/exchanges/amq.topic/to.jms")
        values = {"id": "m", "correlation_id": "c", "subject": "greeting", "priority": 7, "durable": True, "ttl": 600}
        values["annotations"] = {proton.symbol("x-opt-jms-msg-type"): proton.byte(5)}
        sender.send(
            proton.Message(GREETING, properties={"size": proton.short(50)}, reply_to="/queues/answers", **values)
        )
        check(["Short", 50])
        assert amqp.bodies(2) == ["jms", "jms"]

        text.send("/topic/to.jms", GREETING, size=50, persistent="true", reply_to="/temp-queue/answers", **both)
        check(["String", "50"])
        assert text.bodies(1) == ["jms"]

        names = [("size", "50"), ("priority", "7"), ("type", "greeting"), ("message-id", "m")]
        values = {"MessageExpiryInterval": 600, "ContentType": "application/json", "CorrelationData": b"c"}
        mqtt.send("to/jms", GREETING, UserProperty=names, ResponseTopic="answers", **values)
        check(["String", "50"])
        assert mqtt.bodies(1) == ["jms"]

        amqp.send("to.jms", "plain", "amq.topic")
        sender.send(proton.Message({"n": 7}))
        text.send("/topic/to.jms", "sized", content_length=5)
        text.send("/topic/to.jms", "named", content_length=5, amq_msg_type="text")
        kinds = [["bytes", "plain"], ["map", 7], ["bytes", "sized"], ["text", "named"]]
        assert [next(lines)["body"] for _ in kinds] == kinds

        sender.send(proton.Message("timed", properties={"at": proton.timestamp(1_700_000_000_123)}))
        assert next(lines)["properties"] == {"at": ["Long", 1_700_000_000_123]}
