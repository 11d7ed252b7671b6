"""Which ends of a subscription cost a job one of `retry`'s attempts. Here it has only one."""

import pytest
from harness import Sluice, interceptor, wait_for
from paho.mqtt.packettypes import PacketTypes

from .clients import Amqp, Mqtt, Stomp
from .raw import DISCONNECT, STOMP_CONNECT, Raw, RawMqtt, properties

ONE_ATTEMPT = interceptor("retry", "attempts = 1", 'queues = ["jobs", "mqtt-*"]')


def fate(sluice: Sluice, queue: str) -> str:
    amqp = Amqp(sluice)
    return wait_for("the job", lambda: (amqp.depth(queue) and "kept") or (amqp.depth("sluice.failed") and "spent"))


@pytest.mark.parametrize(
    ("last", "expected"),
    [(b"DISCONNECT\n\n\0", "kept"), (b"UNSUBSCRIBE\nid:1\n\n\0", "kept"), (b"FLY\n\n\0", "spent"), (b"", "spent")],
)
def test_a_stomp_worker_spends_an_attempt_only_by_failing(sluice: Sluice, last: bytes, expected: str) -> None:
    Stomp(sluice.start(ONE_ATTEMPT)).send("/queue/jobs", "job")
    worker = Raw(sluice, "stomp", STOMP_CONNECT + b"SUBSCRIBE\nid:1\ndestination:/queue/jobs\nack:client\n\n\0")
    while not worker.reader.readline().endswith(b"MESSAGE\n"):
        pass
    worker.socket.sendall(last) if last else worker.socket.shutdown(2)
    assert fate(sluice, "jobs") == expected


@pytest.mark.parametrize(
    ("topic", "queue"), [("jobs", "mqtt-subscription-raw"), ("$share/crew/jobs", "mqtt-shared-crew/jobs")]
)
@pytest.mark.parametrize(("reason", "expected"), [(b"\0", "kept"), (b"\4", "kept"), (b"\x80", "spent"), (b"", "spent")])
def test_an_mqtt_worker_spends_an_attempt_only_by_failing(
    sluice: Sluice, topic: str, queue: str, reason: bytes, expected: str
) -> None:
    worker = RawMqtt(sluice.start(ONE_ATTEMPT), level=5, SessionExpiryInterval=3600).subscribe(topic, 1)
    Mqtt(sluice).send("jobs", "job")
    worker.take()
    worker.write(DISCONNECT, reason) if reason else worker.vanish()
    assert fate(sluice, queue) == expected


def test_a_lost_worker_spends_an_attempt_while_its_will_waits(sluice: Sluice) -> None:
    will = {"topic": "gone", "properties": properties(PacketTypes.WILLMESSAGE, WillDelayInterval=3600)}
    worker = Mqtt(sluice.start(ONE_ATTEMPT), "worker", expiry=3600, will=will, manual_ack=True).subscribe("jobs")
    Mqtt(sluice).send("jobs", "job")
    worker.take()
    worker.vanish()
    assert fate(sluice, "mqtt-subscription-worker") == "spent"


@pytest.mark.parametrize("unsubscribes", [True, False])
def test_a_job_that_never_reached_the_worker_keeps_its_attempts(sluice: Sluice, unsubscribes: bool) -> None:
    Mqtt(sluice.start(ONE_ATTEMPT), "patient", expiry=3600).subscribe("$share/crew/jobs").close()
    worker = RawMqtt(sluice, level=5, ReceiveMaximum=1).subscribe("busy", 1).subscribe("$share/crew/jobs", 1)
    Mqtt(sluice).send("busy", "fills the window")
    worker.take()
    Mqtt(sluice).send("jobs", "job")
    worker.subscribe("sync", 0).ping()
    worker.unsubscribe("$share/crew/jobs") if unsubscribes else worker.vanish()
    amqp = Amqp(sluice)
    assert wait_for("the job", lambda: amqp.drain("mqtt-shared-crew/jobs")) == ["job"]
