"""ActiveMQ's destinations, groups and schedules, over STOMP."""

import pytest
from harness import Sluice, wait_for

from .clients import Amqp, Stomp, queue_names

A_YEAR_MS = 31_536_000_000


@pytest.mark.parametrize("composite", ["/queue/a,b%2Cc,topic://t", "/topic/t, /queue/a,queue://b%2Cc,/queue/a"])
def test_a_composite_send_reaches_each_member_once(sluice: Sluice, composite: str) -> None:
    subscriber = Stomp(sluice.start()).subscribe("/topic/t")
    Stomp(sluice).send(composite, "copy")
    assert (subscriber.bodies(1), Amqp(sluice).drain("a"), Amqp(sluice).drain("b,c")) == (["copy"],) * 3


def test_a_composite_send_that_one_member_refuses_reaches_none(sluice: Sluice) -> None:
    amqp = Amqp(sluice.start())
    amqp.declare("full", max_length=0, overflow="reject-publish")
    assert "is full" in Stomp(sluice).refusal("SEND", "lost?", destination="/queue/a,full")
    assert amqp.drain("a") == []


def test_one_ack_covers_all_the_members_of_a_subscription(sluice: Sluice) -> None:
    client = Stomp(sluice.start()).subscribe("/queue/a,b.*,/topic/t", ack="client")
    frames = []
    for destination in "/queue/a", "/queue/b.new", "/topic/t":
        client.send(destination, "one")
        frames.append(client.take())
        assert frames[-1].headers["destination"] == destination
    client.settle(frames[-1])
    client.close()
    assert (Amqp(sluice).drain("a"), Amqp(sluice).drain("b.new")) == ([], [])


def test_a_wildcard_follows_queues_as_they_come_and_go_until_it_is_unsubscribed(sluice: Sluice) -> None:
    sender, amqp = Stomp(sluice.start()), Amqp(sluice)
    sender.send("/queue/orders.eu", "old")
    reader = Stomp(sluice).subscribe("/queue/orders.>")
    assert reader.bodies(1) == ["old"]
    amqp.channel.queue_delete("orders.eu")
    amqp.send(amqp.declare("orders.eu"), "again")
    assert reader.bodies(1) == ["again"]
    reader.call("UNSUBSCRIBE", id=1)
    sender.send("/queue/orders.us", "late")
    assert (amqp.drain("orders.us"), sorted(queue_names(sluice))) == (["late"], ["orders.eu", "orders.us"])
    assert "wildcard" in sender.refusal("SEND", destination="/queue/orders.*")


def test_a_virtual_topics_queue_collects_through_a_crash(sluice: Sluice) -> None:
    Stomp(sluice.start()).subscribe("/queue/Consumer.a.VirtualTopic.orders").close()
    sluice.crash()
    Stomp(sluice).send("/topic/VirtualTopic.orders", "order")
    assert Amqp(sluice).drain("Consumer.a.VirtualTopic.orders") == ["order"]


def test_others_stand_by_while_there_is_an_exclusive_consumer(sluice: Sluice) -> None:
    plain, sender = Stomp(sluice.start()).subscribe("/queue/jobs"), Stomp(sluice)
    first, second = (Stomp(sluice).subscribe("/queue/jobs", **{"activemq.exclusive": "true"}) for _ in range(2))
    for consumer in first, second, plain:
        sender.send("/queue/jobs", "a", "b", "c")
        assert consumer.bodies(3) == ["a", "b", "c"]
        consumer.close()


def test_a_group_keeps_to_one_consumer_unless_its_queue_forbids_that(sluice: Sluice) -> None:
    Amqp(sluice.start()).declare("loose", jms_groups=False)
    for name, shares in ("grouped", [0, 4]), ("loose", [2, 2]):
        inboxes = [Stomp(sluice).subscribe(f"/queue/{name}").inbox for _ in range(2)]
        Stomp(sluice).send(f"/queue/{name}", *"abcd", JMSXGroupID="g")
        wait_for("the deliveries", lambda inboxes=inboxes: sum(inbox.qsize() for inbox in inboxes) == 4)
        assert sorted(inbox.qsize() for inbox in inboxes) == shares


@pytest.mark.parametrize("destination", ["/queue/jobs", "/topic/jobs"])
def test_a_scheduled_message_waits_and_repeats(sluice: Sluice, destination: str) -> None:
    client = Stomp(sluice.start()).subscribe(destination)

    def schedule(body: str, **headers: int) -> None:
        named = {f"AMQ_SCHEDULED_{name.upper()}": str(value) for name, value in headers.items()}
        client.link.send(destination, body, headers=named)

    schedule("next year", delay=A_YEAR_MS)
    schedule("tick", period=10, repeat=1)
    assert [(it.body, it.headers["destination"]) for it in (client.take(), client.take())] == [
        ("tick", destination)
    ] * 2
    client.send(destination, "now")
    assert client.bodies(1) == ["now"]
