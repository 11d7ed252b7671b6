"""Whose an MQTT session is, and what it is made of."""

from harness import Sluice, wait_for

from .clients import Amqp, Mqtt, api, queue_names, take
from .raw import RawMqtt

USERS = """
    user = [{ name = "guest", password = "guest", tags = ["administrator"] }, { name = "nobody", password = "secret" },
            { name = "reader", password = "secret" }, { name = "monitor", password = "secret" }]
    permission = [{ user = "guest", vhost = "/", configure = ".*", write = ".*", read = ".*" },
                  { user = "nobody", vhost = "/", configure = "", write = "", read = "" },
                  { user = "reader", vhost = "/", configure = "", write = "", read = "amq.topic" },
                  { user = "monitor", vhost = "/", configure = "", write = "", read = ".*" }]
"""
NOBODY, READER, MONITOR = ((name, "secret") for name in ("nobody", "reader", "monitor"))


def test_a_user_without_the_rights_to_a_session_cannot_take_it_over(sluice: Sluice) -> None:
    sluice.start(USERS)
    for name, expiry in ("lasting", 3600), ("clean", 0):
        owner = Mqtt(sluice, name, expiry=expiry).subscribe(name)
        for user in NOBODY, READER, MONITOR:
            assert Mqtt(sluice, name, user=user).reason.is_failure
            assert Mqtt(sluice, name, user=user, expiry=60).reason.is_failure
        owner.send(name, "still here")
        assert owner.bodies(1) == ["still here"]


def test_a_user_without_rights_neither_evicts_a_publisher_nor_takes_its_queues_name(sluice: Sluice) -> None:
    owner = Mqtt(sluice.start(USERS), "meter", user=READER)
    assert Mqtt(sluice, "meter", user=NOBODY).ask_for("t") == "Not authorized"
    owner.subscribe("t")
    Mqtt(sluice).send("t", "reading")
    assert owner.bodies(1) == ["reading"]


def test_the_same_user_takes_over_and_so_does_one_with_the_rights(sluice: Sluice) -> None:
    earlier = Mqtt(sluice.start(USERS), "meter", user=READER).subscribe("t")
    for user in READER, ("guest", "guest"):
        later = Mqtt(sluice, "meter", user=user).subscribe("t")
        assert take(earlier.endings) == "Session taken over"
        earlier = later


def restore(sluice: Sluice, queue: str) -> None:
    definitions = api(sluice, "definitions/%2F")
    Amqp(sluice).channel.queue_delete(queue)
    api(sluice, "definitions/%2F", definitions)


def test_a_session_restored_from_definitions_has_its_subscriptions_and_their_options(sluice: Sluice) -> None:
    client = Mqtt(sluice.start(), "meter", expiry=3600).subscribe("v1.0/+").subscribe("low/*", 0, noLocal=True)
    client.subscribe("high/#", 2, identifier=9, retainAsPublished=True).close()
    restore(sluice, "mqtt-subscription-meter")
    sender = Mqtt(sluice)
    for topic in "v1.0/a", "low/a", "low/*", "high":
        sender.send(topic, "x", qos=2, retain=True)
    client = Mqtt(sluice, "meter", expiry=3600)
    seen = {got.topic: got for got in (client.take() for _ in range(3))}
    assert client.resumed
    assert {topic: (got.qos, got.retain) for topic, got in seen.items()} == {
        "v1.0/a": (1, False),
        "low/*": (0, False),
        "high": (2, True),
    }
    assert seen["high"].properties.SubscriptionIdentifier == [9]
    for topic in "v1.0/+", "low/*", "high/#":
        client.unsubscribe(topic)
    assert api(sluice, "definitions/%2F")["bindings"] == []


def test_a_subscription_has_one_binding_through_changes_and_beside_its_twin(sluice: Sluice) -> None:
    client = Mqtt(sluice.start(), "meter", expiry=3600)
    for qos in 1, 0, 2, 1:
        client.subscribe("a/+", qos)
        assert len(api(sluice, "definitions/%2F")["bindings"]) == 1
    client.subscribe("a/*").unsubscribe("a/+")
    client = Mqtt(sluice, "meter", expiry=3600)
    client.send("a/b", "unwanted")
    client.send("a/*", "wanted")
    assert client.bodies(1) == ["wanted"]


def test_what_an_operators_binding_brings_is_delivered(sluice: Sluice) -> None:
    client, amqp = Mqtt(sluice.start(), "meter", expiry=3600).subscribe("t"), Amqp(sluice)
    client.subscribe("$share/crew/jobs")
    for queue in "mqtt-subscription-meter", "mqtt-shared-crew/jobs":
        amqp.channel.queue_bind(queue, "amq.topic", "alerts.#")
    client.send("alerts/fire", "fire")
    assert client.bodies(2) == ["fire", "fire"]


def test_an_unsubscribe_ends_the_filters_backlog(sluice: Sluice) -> None:
    client = RawMqtt(sluice.start(), level=5, ReceiveMaximum=1).subscribe("old", 1).subscribe("new", 1)
    Mqtt(sluice).send("old", "sent", "unwanted")
    sent = client.take()
    client.unsubscribe("old")
    client.finish(sent)
    Mqtt(sluice).send("new", "wanted")
    assert client.take().body == "wanted"


def test_a_member_that_leaves_its_group_may_still_acknowledge(sluice: Sluice) -> None:
    Mqtt(sluice.start(), "patient", expiry=3600).subscribe("$share/crew/jobs").close()
    client = RawMqtt(sluice, level=5, ReceiveMaximum=1).subscribe("$share/crew/jobs", 1)
    Mqtt(sluice).send("jobs", "done", "left")
    done = client.take()
    client.unsubscribe("$share/crew/jobs")
    client.finish(done)
    client.vanish()
    wait_for("the connection to end", lambda: "mqtt-subscription-raw" not in queue_names(sluice))
    assert Amqp(sluice).drain("mqtt-shared-crew/jobs") == ["left"]
