"""Limits on users and vhosts, and operator policies."""

import urllib.error

import pika
import pytest
from amqp10.client import Peer
from command.tools import api, bodies, must
from harness import Sluice, wait_for
from protocols.clients import Amqp, Mqtt, Stomp
from proton import ConnectionException

from .tools import ANN, PERSISTENT, add_ann, confirming, connect, connection_refusal, fill_until_blocked, limit, refusal

MIB = 1 << 20


def test_a_users_connections_count_over_all_vhosts_and_protocols(sluice: Sluice) -> None:
    first = connect(add_ann(sluice.start(), "other"), "other")
    limit(sluice, "user-limits/ann/max-connections", 2)
    Mqtt(sluice, "device", user=ANN)
    text = "530) NOT_ALLOWED - connection refused for user 'ann': user connection limit (2) is reached"
    assert text in connection_refusal(lambda: connect(sluice)).replace('"', "")
    assert Mqtt(sluice, "another", user=ANN).reason == "Quota exceeded"
    with pytest.raises(ConnectionException, match="resource-limit-exceeded"):
        Peer(sluice, "ann:ann")
    # It takes the place of the connection with its id.
    assert Mqtt(sluice, "device", user=ANN).reason == "Success"
    must(sluice, "queues", "create", "by-http", "--user=ann", "--password=ann")
    first.close()
    assert connect(sluice).is_open
    limit(sluice, "user-limits/ann/max-connections", -1)
    assert connect(sluice).is_open and api(sluice, "GET", "user-limits") == []


def test_a_vhosts_connections_count_over_all_users(sluice: Sluice) -> None:
    limit(add_ann(sluice.start(), "other"), "vhost-limits/%2F/max-connections", 1)
    sluice.crash()
    guest = Stomp(sluice)
    assert "refused for user 'ann': connection limit (1) is reached" in connection_refusal(lambda: connect(sluice))
    assert connect(sluice, "other").is_open
    guest.close()
    wait_for("its place", lambda: Mqtt(sluice, user=ANN).reason == "Success")


def test_a_users_channels_count_over_all_connections(sluice: Sluice) -> None:
    limit(add_ann(sluice.start()), "user-limits/ann/max-channels", 2)
    first, second, third = (connect(sluice) for _ in range(3))
    kept, closed = first.channel(), second.channel()
    assert "has reached the maximum allowed user limit of 2" in connection_refusal(third.channel)
    closed.close()
    refusal(first, lambda it: it.queue_declare("missing", passive=True))
    first.process_data_events()
    kept.basic_qos(prefetch_count=1)
    assert second.channel().is_open


def test_temporary_queues_count_but_replies_and_the_brokers_own_do_not(sluice: Sluice) -> None:
    limit(add_ann(sluice.start()), "vhost-limits/%2F/max-queues", 2)
    ann, other = connect(sluice), connect(sluice)
    ann.channel().basic_consume("amq.rabbitmq.reply-to", print, auto_ack=True)
    ann.channel().queue_declare("kept", durable=True)
    other.channel().queue_declare("", exclusive=True)
    text = "406 PRECONDITION_FAILED - cannot declare queue 'third': queue limit in vhost '/' (2) is reached"
    assert refusal(ann, lambda it: it.queue_declare("third")) == text
    assert [Mqtt(sluice).ask_for(topic) for topic in ("a", "$share/group/a")] == ["Quota exceeded"] * 2
    assert "queue limit" in Stomp(sluice).refusal("SUBSCRIBE", destination="/topic/a", id="1")
    ann.channel().queue_declare("kept", durable=True)
    ann.channel().basic_consume("amq.rabbitmq.reply-to", print, auto_ack=True)
    other.close()
    ann.channel().queue_declare("second", durable=True)

    sluice.config.write_text('[[queue]]\nname = "listed"\n')
    sluice.crash()
    assert Amqp(sluice).depth("listed") == 0
    assert "queue limit" in refusal(connect(sluice), lambda it: it.queue_declare("third"))


def test_a_full_vhost_blocks_only_its_own_publishers_until_it_is_drained(sluice: Sluice) -> None:
    limit(add_ann(sluice.start(), "other"), "vhost-limits/%2F/max-disk-bytes", MIB)
    publisher = connect(sluice)
    sent, notices = fill_until_blocked(publisher, "jobs")
    assert notices == ["at this vhost's limit on disk"]
    assert MIB <= api(sluice, "GET", "vhosts/%2F")["stored_bytes"] < 6 * MIB
    with pytest.raises(urllib.error.HTTPError, match="503"):
        api(sluice, "POST", "exchanges/%2F/amq.default/publish", {"routing_key": "jobs", "payload": "no"})
    neighbour = confirming(connect(sluice, "other"))
    neighbour.queue_declare("jobs", durable=True)
    neighbour.basic_publish("", "jobs", bytes(2 * MIB), PERSISTENT)
    assert api(sluice, "GET", "overview")["alarms"] == []

    consumer = Amqp(sluice)
    consumer.subscribe("jobs")
    for _ in range(sent):
        consumer.bodies(1)
    wait_for("the block's end", lambda: publisher.process_data_events() or notices[-1] == "unblocked")


def test_a_worker_that_publishes_before_it_acks_drains_a_full_vhost_but_cannot_fill_the_disk(sluice: Sluice) -> None:
    worker = Amqp(add_ann(sluice.start()))
    worker.declare("jobs"), worker.declare("results")
    for _ in range(20):
        worker.send("jobs", bytes(MIB // 4))
    limit(sluice, "vhost-limits/%2F/max-disk-bytes", MIB)
    worker.subscribe("jobs", prefetch=1)
    for _ in range(20):
        tag = worker.take()[0].delivery_tag
        worker.send("results", "done")
        worker.channel.basic_ack(tag)

    hoarder = connect(sluice)
    assert hoarder.channel().basic_get("results")[2] == b"done"
    fill_until_blocked(hoarder, "hoard")
    assert 9 * MIB <= api(sluice, "GET", "vhosts/%2F")["stored_bytes"] < 14 * MIB


def test_a_full_vhost_stays_full_through_a_crash_until_it_is_purged_or_allowed_more(sluice: Sluice) -> None:
    guest = Amqp(sluice.start())
    guest.send(guest.declare("jobs"), bytes(MIB))

    def is_open() -> bool:
        try:
            return (
                api(sluice, "POST", "exchanges/%2F/amq.fanout/publish", {"routing_key": "", "payload": ""}) is not None
            )
        except urllib.error.HTTPError as error:
            assert "limit on disk" in error.read().decode()
            return False

    limit(sluice, "vhost-limits/%2F/max-disk-bytes", MIB)
    sluice.crash()
    assert not is_open()
    limit(sluice, "vhost-limits/%2F/max-disk-bytes", MIB + MIB // 50)
    assert is_open()
    limit(sluice, "vhost-limits/%2F/max-disk-bytes", MIB // 10)
    assert not is_open()
    must(sluice, "purge", "jobs")
    wait_for("room", is_open)


def test_an_operator_policy_caps_arguments_and_policies_and_keeps_their_dead_letters(sluice: Sluice) -> None:
    guest = Amqp(sluice.start())
    guest.declare("dead"), guest.declare("jobs", max_length=100), guest.declare("jobs-short", max_length=1)
    dead = {"dead-letter-exchange": "", "dead-letter-routing-key": "dead"}
    own = {"max-length": 50, "message-ttl": 600_000}
    api(sluice, "PUT", "policies/%2F/own", {"pattern": "^jobs", "definition": dead | own})
    for name, priority, length in ("cap", 1, 2), ("unused", 0, 0):
        definition = {"max-length": length, "message-ttl": 900_000}
        api(
            sluice,
            "PUT",
            f"operator-policies/%2F/{name}",
            {"pattern": "^jobs", "priority": priority, "definition": definition},
        )
    sluice.crash()
    guest = Amqp(sluice)
    for body in "abc":
        guest.send("jobs", body), guest.send("jobs-short", body.upper())
    assert [bodies(sluice, name) for name in ("jobs", "jobs-short", "dead")] == [["b", "c"], ["C"], ["A", "a", "B"]]
    jobs = api(sluice, "GET", "queues/%2F/jobs")
    assert (jobs["policy"], jobs["operator_policy"]) == ("own", "cap")
    assert jobs["effective_policy_definition"] == dead | own | {"max-length": 2}

    full = {"max-length": 2, "overflow": "reject-publish"}
    api(sluice, "PUT", "operator-policies/%2F/cap", {"pattern": "^jobs", "priority": 1, "definition": full})
    with pytest.raises(pika.exceptions.NackError):
        guest.send("jobs", "refused")
    for name in "unused", "cap":
        api(sluice, "DELETE", f"operator-policies/%2F/{name}")
    guest.send("jobs", "d")
    assert bodies(sluice, "jobs") == ["b", "c", "d"]
