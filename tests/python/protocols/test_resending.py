"""What a resumed MQTT session sends again."""

import time
from collections.abc import Callable
from typing import Any

import pytest
from harness import Sluice, wait_for

from .clients import Amqp, Mqtt
from .raw import PUBCOMP, PUBREC, PUBREL, RawMqtt

NO_RETAINED = 0x20
Interruption = Callable[[Sluice, RawMqtt], None]


def lasting(sluice: Sluice, **values: Any) -> RawMqtt:
    return RawMqtt(sluice, level=5, SessionExpiryInterval=3600, **values)


def lose_the_connection(_sluice: Sluice, client: RawMqtt) -> None:
    client.vanish()


def crash(sluice: Sluice, client: RawMqtt) -> None:
    client.subscribe("sync", 0)
    sluice.crash()


@pytest.fixture(params=[lose_the_connection, crash, lambda _sluice, _client: None], ids=["lost", "crash", "takeover"])
def interrupt(request: pytest.FixtureRequest) -> Interruption:
    return request.param


def test_a_message_keeps_its_packet_id_and_no_other_gets_it(sluice: Sluice, interrupt: Interruption) -> None:
    client, sender = lasting(sluice.start()).subscribe("$share/crew/jobs", 1).subscribe("notices", 1), Mqtt(sluice)
    sender.send("jobs", "job")
    job = client.take()
    sender.send("notices", "old")
    old = client.take()
    client.finish(job)
    client.ping()
    interrupt(sluice, client)
    client = lasting(sluice)
    Mqtt(sluice).send("notices", "new")
    again, new = client.take(), client.take()
    assert (again, again.dup, new.body, new.dup) == (old, True, "new", False)
    assert new.id != old.id


def test_messages_are_resent_in_their_first_order(sluice: Sluice, interrupt: Interruption) -> None:
    client, sender = lasting(sluice.start()).subscribe("t", 2), Mqtt(sluice)
    for number, qos in enumerate([1, 2, 2, 1, 1, 2, 1]):
        sender.send("t", str(number), qos=qos)
    first = [client.take() for _ in range(7)]
    interrupt(sluice, client)
    client = lasting(sluice)
    assert [delivery.body for delivery in first] == list("0123456")
    assert [client.take() for _ in first] == first


@pytest.mark.parametrize("change", [lambda it: it.unsubscribe("t"), lambda it: it.subscribe("t", 0, NO_RETAINED)])
def test_a_message_is_resent_as_it_was_whatever_became_of_its_subscription(
    sluice: Sluice, interrupt: Interruption, change: Callable[[RawMqtt], Any]
) -> None:
    Mqtt(sluice.start()).send("t", "order", retain=True)
    client = lasting(sluice).subscribe("t", 1, SubscriptionIdentifier=5)
    first = client.take()
    change(client)
    interrupt(sluice, client)
    assert (first.qos, first.retain, first.properties) == (1, True, {"SubscriptionIdentifier": [5]})
    assert lasting(sluice).take() == first


@pytest.mark.parametrize("qos", [1, 2])
def test_resent_messages_respect_a_smaller_receive_maximum(sluice: Sluice, qos: int) -> None:
    client = lasting(sluice.start()).subscribe("t", qos)
    Mqtt(sluice).send("t", *"abc", qos=qos)
    first = [client.take() for _ in "abc"]
    client = lasting(sluice, ReceiveMaximum=1)
    for delivery in first:
        assert client.take() == delivery
        client.ping()
        client.finish(delivery)


def test_a_pubrec_for_what_has_yet_to_be_resent_spares_the_copy(sluice: Sluice) -> None:
    client, sender = lasting(sluice.start()).subscribe("t", 2), Mqtt(sluice)
    sender.send("t", "a", "b", qos=2)
    first, second = client.take(), client.take()
    client = lasting(sluice, ReceiveMaximum=1)
    assert client.take() == first
    assert client.exchange(PUBREC, second.id)[0] == PUBREL
    client.write(PUBCOMP, second.id)
    client.finish(first)
    sender.send("t", "c")
    assert client.take().body == "c"


def test_a_message_that_has_left_the_queue_does_not_hold_up_the_rest(sluice: Sluice) -> None:
    client, sender, amqp = lasting(sluice.start()).subscribe("t", 2), Mqtt(sluice), Amqp(sluice)
    sender.send("t", "taken", qos=1)
    sender.send("t", "kept", qos=2)
    _, kept = client.take(), client.take()
    client.vanish()
    wait_for("the requeue", lambda: amqp.drain("mqtt-subscription-raw"))
    assert lasting(sluice).take() == kept


@pytest.mark.parametrize("qos", [1, 2])
def test_a_resent_message_says_how_much_of_its_life_is_left(sluice: Sluice, interrupt: Interruption, qos: int) -> None:
    client = lasting(sluice.start()).subscribe("t", qos)
    Mqtt(sluice).send("t", "offer", qos=qos, MessageExpiryInterval=1000)
    first, sent = client.take().properties["MessageExpiryInterval"], time.monotonic()
    interrupt(sluice, client)
    wait_for("a second to pass", lambda: time.monotonic() > sent + 1.1)
    assert 800 < lasting(sluice).take().properties["MessageExpiryInterval"] < first
