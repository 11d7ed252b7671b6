"""MQTT, with paho-mqtt."""

import itertools
import threading

import paho.mqtt.client as paho
import pytest
from harness import Sluice, interceptor, wait_for
from paho.mqtt.packettypes import PacketTypes

from .clients import Amqp, Mqtt, queue_names, take
from .raw import DISCONNECT, PUBLISH, SUBACK, SUBSCRIBE, RawMqtt, packet, properties, text

VERSIONS = [paho.MQTTv31, paho.MQTTv311, paho.MQTTv5]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_message_arrives_at_the_lower_of_the_two_qos(sluice: Sluice, version: int) -> None:
    sender = Mqtt(sluice.start(), "sender", version)
    for granted in range(3):
        receiver = Mqtt(sluice, f"receiver{granted}", version).subscribe(f"t/{granted}", granted)
        for published in range(3):
            sender.send(f"t/{granted}", "x", qos=published)
            assert receiver.take().qos == min(granted, published)


def test_wildcards_match_as_mqtt_says_and_not_as_amqp_does(sluice: Sluice) -> None:
    client = Mqtt(sluice.start()).subscribe("+/*").subscribe("v1.2/#").subscribe("/+/")
    for topic in "a/b", "$SYS/*", "v1/2", "a/*", "v1.2", "v1.2/x.y/z", "/a/":
        client.send(topic, "x")
    assert [client.take().topic for _ in range(4)] == ["a/*", "v1.2", "v1.2/x.y/z", "/a/"]


def test_overlapping_subscriptions_bring_one_copy_with_both_identifiers(sluice: Sluice) -> None:
    client = Mqtt(sluice.start()).subscribe("a/+", 0, identifier=7).subscribe("a/#", 1, identifier=8)
    client.send("a/b", "both")
    client.unsubscribe("a/#")
    client.send("a/b/c", "neither")
    client.send("a/b", "one")
    seen = [
        (got.payload, got.qos, sorted(got.properties.SubscriptionIdentifier)) for got in (client.take(), client.take())
    ]
    assert seen == [(b"both", 1, [7, 8]), (b"one", 0, [7])]


def test_no_local_leaves_out_a_clients_own_messages(sluice: Sluice) -> None:
    client = Mqtt(sluice.start()).subscribe("chat", noLocal=True)
    client.send("chat", "own")
    Mqtt(sluice).send("chat", "foreign")
    assert client.bodies(1) == ["foreign"]


def test_a_topic_alias_stands_for_its_topic(sluice: Sluice) -> None:
    client = Mqtt(sluice.start()).subscribe("a/b")
    client.send("a/b", "first", TopicAlias=3)
    client.send("", "second", TopicAlias=3)
    assert [(got.topic, got.payload) for got in (client.take(), client.take())] == [
        ("a/b", b"first"),
        ("a/b", b"second"),
    ]


def test_user_properties_arrive_as_they_were_sent_and_still_set_properties(sluice: Sluice) -> None:
    amqp = Amqp(sluice.start())
    amqp.subscribe(amqp.declare("all", topic="t"))
    pairs = [("site", "1"), ("type", "a"), ("priority", "007"), ("type", "b"), ("CC", "x"), ("x-mqtt-retain", "1")]
    client = Mqtt(sluice).subscribe("t", retainAsPublished=True)
    client.send("t", "x", UserProperty=pairs)
    got, (_, seen, _) = client.take(), amqp.take()
    assert (got.properties.UserProperty, got.retain) == (pairs, False)
    assert (seen.type, seen.priority, seen.headers["site"]) == ("b", 7, "1")


def test_a_message_with_an_expiry_of_0_reaches_only_those_who_wait(sluice: Sluice) -> None:
    Mqtt(sluice.start(), "away", expiry=3600).subscribe("t").close()
    present, amqp = Mqtt(sluice).subscribe("t"), Amqp(sluice)
    present.send("t", "old", retain=True)
    present.send("t", "fleeting", retain=True, ContentType="text/plain", MessageExpiryInterval=0)
    assert (present.bodies(1), present.take().properties.MessageExpiryInterval) == (["old"], 0)
    wait_for("the expiry", lambda: amqp.depth("mqtt-subscription-away") == 1)
    late = Mqtt(sluice).subscribe("t")
    late.send("t", "live")
    assert late.bodies(1) == ["live"]
    will = {"topic": "t", "properties": properties(PacketTypes.WILLMESSAGE, MessageExpiryInterval=0)}
    assert Mqtt(sluice, will=will).reason == "Success"


def test_mqtt_5_assigns_a_client_id_even_without_a_clean_start(sluice: Sluice) -> None:
    RawMqtt(sluice.start(), "", level=5).ping()


def test_a_retained_message_never_follows_a_newer_one(sluice: Sluice) -> None:
    sender, done = RawMqtt(sluice.start()), threading.Event()
    for number in range(1500):
        sender.write(PUBLISH | 1, text(f"plant/{number}/heat") + b"0")
    sender.write(PUBLISH | 1, text("plant/gate") + b"0")
    assert RawMqtt(sluice, "first", level=5).subscribe("plant/gate", 0).take().body == "0"

    def count() -> None:
        for number in itertools.takewhile(lambda _: not done.wait(0.0005), itertools.count(1)):
            sender.write(PUBLISH, text("plant/gate") + str(number).encode())

    counter = threading.Thread(target=count)
    counter.start()
    try:
        for _ in range(30):
            reader = RawMqtt(sluice, "reader", level=5).subscribe("plant/+", 0)
            assert reader.take().body == "0"
            reader.vanish()
    finally:
        done.set()
        counter.join()


def test_a_message_does_not_overtake_one_at_qos_2(sluice: Sluice) -> None:
    Mqtt(sluice.start()).send("lamp", "off", qos=2, retain=True)
    client = RawMqtt(sluice)
    client.socket.sendall(packet(SUBSCRIBE, b"\0\1" + text("lamp") + b"\2") + packet(PUBLISH, text("lamp") + b"on"))
    assert (client.read()[0], client.take().body, client.take().body) == (SUBACK, "off", "on")


def test_the_latest_retained_message_survives_a_crash_until_it_is_cleared(sluice: Sluice) -> None:
    sender = Mqtt(sluice.start())
    for topic, body in ("room/1", "old"), ("room/1", "new"), ("room/2", "cleared"), ("room/2", ""), ("roomy", "other"):
        sender.send(topic, body, retain=True)
    sluice.crash()
    client = Mqtt(sluice).subscribe("room/#")
    client.send("room/3", "live", retain=True)
    assert [(got.payload, got.retain) for got in (client.take(), client.take())] == [(b"new", True), (b"live", False)]


def test_retain_options_are_honoured(sluice: Sluice) -> None:
    client = Mqtt(sluice.start())
    client.send("t", "kept", retain=True)
    client.subscribe("t", retainHandling=2).subscribe("t", retainHandling=1, retainAsPublished=True)
    client.send("t", "live", retain=True)
    got = client.take()
    assert (got.payload, got.retain) == (b"live", True)
    assert client.subscribe("t").bodies(1) == ["live"]


def test_a_retained_message_passes_the_publishers_chain_and_the_subscribers(sluice: Sluice) -> None:
    on_exchange = interceptor("dedup", 'key = "header:id"', 'exchanges = ["amq.topic"]')
    on_queue = interceptor("dedup", 'until = "window"').replace('name = "dedup"', 'name = "per-subscriber"')
    sender = Mqtt(sluice.start(on_exchange + on_queue)).subscribe("t/#")
    sender.send("t/a", "first", retain=True, UserProperty=[("id", "1")])
    sender.send("t/a", "dropped at the exchange", retain=True, UserProperty=[("id", "1")])
    sender.send("t/b", "first", retain=True)
    client = Mqtt(sluice).subscribe("t/#")
    sender.send("t/c", "last")
    assert client.bodies(2) == ["first", "last"]


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_a_session_keeps_its_subscriptions_and_messages_through_a_crash(sluice: Sluice, version: int) -> None:
    first = Mqtt(sluice.start(), "meter", version, expiry=3600).subscribe("t")
    first.close()
    Mqtt(sluice).send("t", "missed")
    sluice.crash()
    second = Mqtt(sluice, "meter", version, expiry=3600)
    second.send("t", "live")
    assert (first.resumed, second.resumed, second.bodies(2)) == (False, True, ["missed", "live"])
    assert not Mqtt(sluice, "meter", version).resumed
    assert Amqp(sluice).depth("mqtt-subscription-meter") is None


def test_a_session_expires_by_its_latest_interval(sluice: Sluice) -> None:
    amqp = Amqp(sluice.start())
    Mqtt(sluice, "shortened", expiry=3600).subscribe("t").close(SessionExpiryInterval=1)
    Mqtt(sluice, "ended", expiry=3600).subscribe("t").close(SessionExpiryInterval=0)
    Mqtt(sluice, "lengthened", expiry=1).subscribe("t").close(SessionExpiryInterval=3600)
    Mqtt(sluice, "clock", expiry=2).close()
    # Looking at a queue counts as using it, so the API's list is watched instead.
    wait_for("sessions to expire", lambda: queue_names(sluice) == ["mqtt-subscription-lengthened"])
    assert amqp.depth("mqtt-subscription-lengthened") == 0


def test_an_expired_message_is_not_delivered_and_the_rest_say_what_is_left(sluice: Sluice) -> None:
    Mqtt(sluice.start(), "late", expiry=3600).subscribe("t").close()
    sender, amqp = Mqtt(sluice), Amqp(sluice)
    sender.send("t", "brief", retain=True, MessageExpiryInterval=1)
    sender.send("t", "lasting", MessageExpiryInterval=1000)
    wait_for("the expiry", lambda: amqp.depth("mqtt-subscription-late") == 1)
    got = Mqtt(sluice, "late", expiry=3600).take()
    assert got.payload == b"lasting"
    assert 800 < got.properties.MessageExpiryInterval <= 1000
    sender.subscribe("t").send("t", "live")
    assert sender.bodies(1) == ["live"]


def test_a_will_is_published_only_without_a_goodbye(sluice: Sluice) -> None:
    watcher = Mqtt(sluice.start()).subscribe("gone")
    Mqtt(sluice, will={"topic": "gone", "payload": "polite"}).close()
    Mqtt(sluice, will={"topic": "gone", "payload": "lost", "qos": 1, "retain": True}).vanish()
    assert watcher.bodies(1) == ["lost"]
    assert Mqtt(sluice).subscribe("gone").bodies(1) == ["lost"]


def test_a_delayed_will_is_cancelled_by_resuming_and_due_when_the_session_ends(sluice: Sluice) -> None:
    def vanish(name: str, delay: int) -> None:
        will = {"topic": "gone", "payload": name, "qos": 1}
        will["properties"] = properties(PacketTypes.WILLMESSAGE, WillDelayInterval=delay)
        Mqtt(sluice, name, expiry=3600, will=will).vanish()

    watcher = Mqtt(sluice.start()).subscribe("gone")
    vanish("resumes", 3600)
    Mqtt(sluice, "resumes", expiry=3600).close()
    Mqtt(sluice, "resumes")
    vanish("starts-afresh", 3600)
    Mqtt(sluice, "starts-afresh")
    vanish("stays-away", 1)
    assert watcher.bodies(2) == ["starts-afresh", "stays-away"]


def test_a_second_connection_takes_over_the_client_id(sluice: Sluice) -> None:
    first = RawMqtt(sluice.start(), "same", level=5)
    Mqtt(sluice, "same")
    kind, body = first.read()
    assert (kind, body[0]) == (DISCONNECT, 0x8E)


def test_a_missed_keep_alive_ends_the_connection(sluice: Sluice) -> None:
    client = RawMqtt(sluice.start(), level=5, keep_alive=1)
    kind, body = client.read()
    assert (kind, body[0]) == (DISCONNECT, 0x8D)


def test_a_group_shares_messages_and_takes_over_from_a_member_that_fails(sluice: Sluice) -> None:
    sluice.start()
    members = [Mqtt(sluice, manual_ack=True, ReceiveMaximum=1).subscribe("$share/crew/jobs/+") for _ in "ab"]
    Mqtt(sluice).send("jobs/x", "1", "2")
    kept, lost = (member.take() for member in members)
    assert {kept.payload, lost.payload} == {b"1", b"2"}
    members[1].vanish()
    members[0].link.ack(kept.mid, 1)
    assert members[0].take().payload == lost.payload


def test_a_group_waits_for_a_member_whose_session_lasts(sluice: Sluice) -> None:
    Mqtt(sluice.start(), "patient", expiry=3600).subscribe("$share/crew/jobs").close()
    Mqtt(sluice).subscribe("$share/crew/jobs").subscribe("$share/clock/jobs").close()
    wait_for("the other group to end", lambda: "mqtt-shared-clock/jobs" not in queue_names(sluice))
    Mqtt(sluice).send("jobs", "waiting")
    sluice.crash()
    assert Mqtt(sluice, "patient", expiry=3600).bodies(1) == ["waiting"]


def test_a_message_too_large_for_a_client_is_passed_over(sluice: Sluice) -> None:
    small = Mqtt(sluice.start(), MaximumPacketSize=100).subscribe("t", 2)
    for qos in range(3):
        Mqtt(sluice).send("t", "x" * 100, "fits", qos=qos)
        assert small.bodies(1) == ["fits"]


def test_a_refusal_is_a_reason_code_in_5_and_a_closed_connection_before(sluice: Sluice) -> None:
    amqp = Amqp(sluice.start(interceptor("dedup", 'duplicate = "nack"')))
    amqp.declare("jobs", topic="jobs")
    client = Mqtt(sluice, "new", expiry=60)
    client.send("jobs", "job")
    assert client.publish("jobs", "job").is_failure
    assert client.publish("jobs", "job", retain=True).is_failure
    client.send("jobs", "next", qos=2)
    old = Mqtt(sluice, "old", paho.MQTTv311)
    old.link.publish("jobs", "job", 1)
    assert take(old.endings).is_failure
    assert (old.answers.empty(), amqp.drain("jobs")) == (True, ["job", "next"])


def test_users_vhosts_and_permissions_apply(sluice: Sluice) -> None:
    sluice.start("""
        user = [{ name = "reader", password = "secret" }]
        permission = [{ user = "reader", vhost = "plant", configure = "", write = "", read = "amq.topic" },
                      { user = "reader", vhost = "blind", configure = "", write = "", read = "" }]
    """)
    assert Mqtt(sluice, user=("plant:reader", "wrong")).reason == "Bad user name or password"
    assert Mqtt(sluice, user=("reader", "secret")).reason == "Not authorized"
    assert Mqtt(sluice, user=("blind:reader", "secret")).ask_for("t") == "Not authorized"
    reader = Mqtt(sluice, user=("plant:reader", "secret")).subscribe("t")
    assert reader.publish("t", "x", retain=True) == "Not authorized"
    reader.link.publish("t", "x", 1)
    assert take(reader.endings).is_failure
