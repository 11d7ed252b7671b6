"""STOMP, with stomp.py."""

import time

import pytest
import stomp
from harness import Sluice, interceptor, wait_for

from .clients import Amqp, Stomp
from .raw import STOMP_CONNECT, Raw


@pytest.mark.parametrize("kind", [stomp.Connection10, stomp.Connection11, stomp.Connection12])
def test_every_version_sends_receives_and_acks(sluice: Sluice, kind: type) -> None:
    client = Stomp(sluice.start(), kind)
    client.send("/queue/jobs", "a", "b", url="http://x")
    client.subscribe("/queue/jobs", ack="client-individual")
    first, _ = client.take(), client.take()
    assert (first.body, first.headers["url"], first.headers["destination"]) == ("a", "http://x", "/queue/jobs")
    name = "id" if kind is stomp.Connection12 else "message-id"
    client.call("ACK", subscription=1, **{name: first.headers["message-id"]})
    client.close()
    assert Amqp(sluice).drain("jobs") == ["b"]


def test_a_cumulative_ack_covers_only_its_own_subscription(sluice: Sluice) -> None:
    client = Stomp(sluice.start()).subscribe("/queue/a", id="a", ack="client").subscribe("/queue/b", ack="client")
    for name, body in ("a", "a1"), ("b", "b1"), ("a", "a2"), ("a", "a3"):
        client.send(f"/queue/{name}", body)
    frames = {frame.body: frame for frame in (client.take() for _ in range(4))}
    client.settle(frames["a2"])
    client.close()
    assert [Amqp(sluice).drain(name) for name in "ab"] == [["a3"], ["b1"]]


def test_a_nack_requeues_or_dead_letters(sluice: Sluice) -> None:
    amqp = Amqp(sluice.start())
    amqp.declare("dead")
    amqp.declare("jobs", dead_letter_exchange="", dead_letter_routing_key="dead")
    client = Stomp(sluice).subscribe("/queue/jobs", ack="client-individual")
    client.send("/queue/jobs", "job")
    client.settle(client.take(), "NACK")
    again = client.take()
    assert again.headers["redelivered"] == "true"
    client.settle(again, "NACK", requeue="false")
    assert amqp.drain("dead") == ["job"]


def test_unsubscribing_gives_back_what_was_not_acked(sluice: Sluice) -> None:
    client = Stomp(sluice.start()).subscribe("/queue/jobs", ack="client", prefetch_count=1)
    client.send("/queue/jobs", "a", "b")
    assert (client.take().body, Amqp(sluice).depth("jobs")) == ("a", 1)
    client.call("UNSUBSCRIBE", id=1)
    amqp = Amqp(sluice)
    wait_for("the requeue", lambda: amqp.depth("jobs") == 2)


def test_transactions_are_separate_and_cover_sends_and_acks(sluice: Sluice) -> None:
    client, amqp = Stomp(sluice.start()).subscribe("/queue/in", ack="client-individual"), Amqp(sluice)
    client.send("/queue/in", "order")
    order = client.take()
    for name in "aborted", "committed":
        client.call("BEGIN", transaction=name)
        client.settle(order, transaction=name)
        client.send("/queue/out", name, transaction=name)
    assert amqp.depth("out") == 0
    client.call("ABORT", transaction="aborted")
    client.call("COMMIT", transaction="committed")
    client.close()
    assert (amqp.drain("in"), amqp.drain("out")) == ([], ["committed"])


def test_a_receipt_means_that_a_persistent_message_is_on_disk(sluice: Sluice) -> None:
    Stomp(sluice.start()).send("/queue/jobs", "job", persistent="true")
    sluice.crash()
    assert Stomp(sluice).subscribe("/queue/jobs").bodies(1) == ["job"]


def test_a_refused_send_is_an_error_that_names_its_receipt(sluice: Sluice) -> None:
    client = Stomp(sluice.start(interceptor("dedup", 'duplicate = "nack"')))
    client.send("/queue/jobs", "job")
    assert "refused" in client.refusal("SEND", "job", destination="/queue/jobs")


def test_each_topic_subscriber_gets_what_its_pattern_and_selector_match(sluice: Sluice) -> None:
    sender = Stomp(sluice.start()).subscribe("/topic/#", no_local="true")
    one_level, deep = Stomp(sluice).subscribe("/topic/price.*"), Stomp(sluice).subscribe("/topic/price.>")
    picky = Stomp(sluice).subscribe("/exchange/amq.topic/#", selector="market = 'eu'")
    sender.send("/topic/price.a.b", "deep", market="us")
    sender.send("/topic/price.a", "shallow", market="eu")
    Stomp(sluice).send("/topic/news", "foreign")
    assert (one_level.bodies(1), deep.bodies(2)) == (["shallow"], ["deep", "shallow"])
    assert (picky.bodies(1), sender.bodies(1)) == (["shallow"], ["foreign"])


def test_under_replace_a_slow_subscriber_gets_the_latest_and_a_fast_one_all(sluice: Sluice) -> None:
    sluice.start(interceptor("replace", 'key = "routing_key"', 'queues = ["stomp-subscription-*"]'))
    slow = Stomp(sluice).subscribe("/topic/price.*", ack="client-individual", prefetch_count=1)
    fast = Stomp(sluice).subscribe("/topic/price.*")
    for price in "1234":
        fast.send("/topic/price.acme", price)
        assert fast.bodies(1) == [price]
    first = slow.take()
    slow.settle(first)
    assert (first.body, slow.take().body) == ("1", "4")


@pytest.mark.parametrize(
    "durable", [{"activemq.subscriptionName": "audit"}, {"durable": "true", "auto-delete": "false"}]
)
def test_a_durable_subscription_lasts_until_it_is_unsubscribed_by_name(sluice: Sluice, durable: dict) -> None:
    Stomp(sluice.start(), client_id="app").subscribe("/topic/news", **durable).close()
    Stomp(sluice).send("/topic/news", "missed", persistent="true")
    sluice.crash()
    client = Stomp(sluice, client_id="app").subscribe("/topic/news", **durable)
    assert client.bodies(1) == ["missed"]
    client.call("UNSUBSCRIBE", id=1, **durable)
    client.send("/topic/news", "unwanted")
    client.subscribe("/topic/news", **durable).send("/topic/news", "wanted")
    assert client.bodies(1) == ["wanted"]


def test_a_durable_subscription_keeps_only_its_latest_selector(sluice: Sluice) -> None:
    name = {"activemq.subscriptionName": "audit"}
    Stomp(sluice.start()).subscribe("/topic/news", selector="kind = 'old'", **name).close()
    client = Stomp(sluice).subscribe("/topic/news", selector="kind = 'new'", **name)
    for kind in "old", "new":
        client.send("/topic/news", kind, kind=kind)
    assert client.bodies(1) == ["new"]


def test_members_of_a_shared_subscription_split_the_messages(sluice: Sluice) -> None:
    sluice.start()
    members = [
        Stomp(sluice).subscribe("/topic/jobs", x_queue_name="crew", ack="client", prefetch_count=1) for _ in "ab"
    ]
    members[0].send("/topic/jobs", "1", "2")
    assert sorted(member.take().body for member in members) == ["1", "2"]


def test_a_reply_finds_its_temporary_queue_which_ends_with_the_connection(sluice: Sluice) -> None:
    client, server = Stomp(sluice.start()), Stomp(sluice).subscribe("/queue/rpc")
    client.send("/queue/rpc", "ping", reply_to="/temp-queue/answers")
    address = server.take().headers["reply-to"]
    server.send(address, "pong")
    reply = client.take()
    assert (reply.body, reply.headers["subscription"]) == ("pong", "/temp-queue/answers")
    client.close()
    assert Amqp(sluice).depth(address.removeprefix("/reply-queue/")) is None
    server.send(address, "too late, and no error")


def test_a_browser_sees_what_matches_and_takes_nothing(sluice: Sluice) -> None:
    client = Stomp(sluice.start())
    for colour in "red", "blue":
        client.send("/queue/jobs", colour, colour=colour)
    client.subscribe("/queue/jobs", browser="true", selector="colour = 'blue'")
    assert (client.take().body, client.take().headers["browser"]) == ("blue", "end")
    client.call("UNSUBSCRIBE", id=1)
    assert Amqp(sluice).drain("jobs") == ["red", "blue"]


def test_priority_orders_and_expires_removes(sluice: Sluice) -> None:
    client = Stomp(sluice.start())
    client.send("/queue/jobs", "low", priority=1, x_max_priority=9, expires=0)
    client.send("/queue/jobs", "expired", priority=9, expires=int(time.time() * 1000) - 1)
    client.send("/queue/jobs", "high", priority=5)
    assert client.subscribe("/queue/jobs").bodies(2) == ["high", "low"]


def test_heart_beats_are_sent_and_expected(sluice: Sluice) -> None:
    answer = Raw(sluice.start(), "stomp", b"CONNECT\naccept-version:1.2\nheart-beat:700,100\n\n\0").rest()
    assert b"heart-beat:100,700" in answer
    assert b"\0\n" in answer
    assert b"heart-beats were missed" in answer


def test_permissions_apply_and_a_private_subscription_needs_only_the_topic(sluice: Sluice) -> None:
    sluice.start("""
        user = [{ name = "reader", password = "secret" }]
        permission = [{ user = "reader", vhost = "plant", configure = "", write = "", read = "amq.topic" }]
    """)
    login = b"CONNECT\nhost:plant\nlogin:reader\npasscode:secret\n\n\0"
    allowed = b"SUBSCRIBE\nid:1\ndestination:/topic/t\nreceipt:allowed\n\n\0"
    for refused in b"SEND\ndestination:/topic/t", b"SUBSCRIBE\nid:2\ndestination:/queue/q":
        _, receipt, error, _ = Raw(sluice, "stomp", login + allowed + refused + b"\n\n\0").rest().split(b"\0")
        assert receipt.startswith(b"RECEIPT")
        assert b"refused for user 'reader'" in error


def test_a_send_makes_a_deleted_queue_again(sluice: Sluice) -> None:
    client, amqp = Stomp(sluice.start()), Amqp(sluice)
    client.send("/queue/jobs", "first")
    amqp.channel.queue_delete("jobs")
    client.send("/queue/jobs", "second")
    assert amqp.drain("jobs") == ["second"]


def test_a_commit_makes_a_deleted_queue_again_in_the_shape_that_was_asked_for(sluice: Sluice) -> None:
    client, amqp = Stomp(sluice.start()), Amqp(sluice)
    client.call("BEGIN", transaction="t")
    for priority in "19":
        client.send("/queue/jobs", priority, priority=priority, x_max_priority=9, transaction="t")
    amqp.channel.queue_delete("jobs")
    client.call("COMMIT", transaction="t")
    assert amqp.drain("jobs") == ["9", "1"]


def test_a_commit_to_a_queue_that_must_exist_and_is_gone_applies_nothing(sluice: Sluice) -> None:
    client, amqp = Stomp(sluice.start()).subscribe("/queue/in", ack="client"), Amqp(sluice)
    client.send("/queue/in", "order")
    client.call("BEGIN", transaction="t")
    client.settle(client.take(), transaction="t")
    client.send("/queue/audit", "copy", transaction="t")
    client.send(f"/amq/queue/{amqp.declare('out')}", "invoice", transaction="t")
    amqp.channel.queue_delete("out")
    assert "no queue 'out'" in client.refusal("COMMIT", transaction="t")
    assert (wait_for("the order", lambda: amqp.drain("in")), amqp.drain("audit")) == (["order"], [])


def test_an_error_costs_an_auto_ack_subscriber_no_message(sluice: Sluice) -> None:
    frames = b"SUBSCRIBE\nid:1\ndestination:/queue/jobs\n\n\0SEND\ndestination:/amq/queue/missing\n\n\0"
    frames += b"SEND\ndestination:/amq/queue/jobs\nreceipt:late\n\njob\0" * 20
    answers = Raw(sluice.start(), "stomp", STOMP_CONNECT + frames).rest().split(b"\0")
    commands = [frame.split()[0] for frame in answers[1:-1]]
    assert commands == [b"MESSAGE"] * (20 - len(Amqp(sluice).drain("jobs"))) + [b"ERROR"]
