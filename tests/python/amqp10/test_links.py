"""Addresses, credit, outcomes and filters."""

import random
import time

import pytest
from command.tools import api
from harness import REPOSITORY, Sluice, wait_for
from protocols.clients import Amqp, Stomp, queue_names
from proton import Link, symbol, timestamp, ulong
from proton.reactor import AtMostOnce, Copy, DurableSubscription, LinkOption, Selector
from proton.utils import LinkDetached

from .client import ACCEPTED, MODIFIED, REJECTED, RELEASED, Capabilities, Peer, Receiver, body_of, filters, refusal
from .frames import FLOW, TRANSFER, Frames, attach, frame

OFFSET = "rabbitmq:stream-offset-spec"


def test_the_manuals_example_runs(sluice: Sluice, capsys: pytest.CaptureFixture[str]) -> None:
    example = (REPOSITORY / "docs/amqp10.md").read_text().split("```python\n")[1].split("```")[0]
    exec(example.replace("5672", str(sluice.start().port("amqp"))), {})
    assert (capsys.readouterr().out.strip(), Amqp(sluice).depth("invoices.eu")) == ("invoice 7", 0)


def test_a_plain_name_makes_its_queue_and_a_path_does_not(sluice: Sluice) -> None:
    peer = Peer(sluice.start())
    for link in peer.sender, peer.receiver:
        assert refusal(link, "/queues/a%2Fb").startswith("amqp:not-found")
    peer.sender("a/b").send("plain")
    peer.sender("/queues/a%2Fb").send("path")
    assert peer.receiver("queue://a/b").drain() == ["plain", "path"]


def test_a_refused_link_costs_no_other(sluice: Sluice) -> None:
    peer = Peer(sluice.start())
    sender = peer.sender("jobs")
    assert refusal(peer.sender, "/exchanges/missing/key").startswith("amqp:not-found")
    for address in "/other/jobs", "a,b", "jobs.*":
        assert refusal(peer.receiver, address).startswith(f'amqp:invalid-field: invalid address "{address}"')
    assert "position 7" in refusal(peer.receiver, "jobs", Selector("size >"))
    sender.send("served")


def test_an_exchange_releases_what_no_queue_wants_and_a_topic_accepts_it(sluice: Sluice) -> None:
    amqp, peer = Amqp(sluice.start()), Peer(sluice)
    amqp.declare("eu", topic="eu.*")
    addresses = ["/exchanges/amq.topic/eu.fr", "/exchanges/amq.topic/us.ny", "/topic/us.ny", "topic://eu.de"]
    assert [peer.sender(address).offer(address) for address in addresses] == [ACCEPTED, RELEASED, ACCEPTED, ACCEPTED]
    peer.sender("/exchange/amq.topic").send("by subject", subject="eu.it")
    assert amqp.drain("eu") == [addresses[0], addresses[3], "by subject"]


def test_the_anonymous_relay_answers_each_message_for_itself(sluice: Sluice) -> None:
    peer = Peer(sluice.start())
    relay = peer.sender(None).send("made", address="jobs").send("path", address="/queues/jobs")
    assert relay.offer("nowhere", address="/queues/missing") == RELEASED
    assert relay.offer("nowhere", address="/exchanges/missing").startswith("amqp:not-found")
    assert relay.offer("nowhere", address="jobs.>").startswith("amqp:invalid-field")
    assert "needs a `to`" in relay.offer("nowhere")
    relay.send("last", address="jobs")
    assert (peer.receiver("jobs").drain(), queue_names(sluice)) == (["made", "path", "last"], ["jobs"])


def test_credit_bounds_deliveries_and_a_drain_uses_up_the_rest(sluice: Sluice) -> None:
    amqp, peer = Amqp(sluice.start()), Peer(sluice)
    sender, receiver = peer.sender("jobs").send(*"abcde"), peer.receiver("jobs")
    assert amqp.depth("jobs") == 5
    assert (receiver.drain(2), amqp.depth("jobs")) == (["a", "b"], 3)
    assert (receiver.drain(10), receiver.drain(10), receiver.link.credit) == (["c", "d", "e"], [], 0)
    sender.send("late")
    assert (amqp.depth("jobs"), receiver.take().body) == (1, "late")


def test_each_outcome_has_its_effect(sluice: Sluice) -> None:
    amqp, peer = Amqp(sluice.start()), Peer(sluice)
    amqp.declare("jobs", dead_letter_exchange="", dead_letter_routing_key=amqp.declare("dead"))
    peer.sender("jobs").send("bad", "good")
    receiver, seen = peer.receiver("jobs"), []
    for outcome, failed in (RELEASED, False), (MODIFIED, False), (MODIFIED, True), (REJECTED, False), (ACCEPTED, False):
        got = receiver.take()
        seen.append((got.body, got.first_acquirer, got.delivery_count))
        receiver.settle(outcome, failed)
    assert seen == [("bad", True, 0), ("bad", False, 0), ("bad", False, 0), ("bad", False, 1), ("good", True, 0)]
    peer.close()
    assert (amqp.depth("jobs"), amqp.drain("dead")) == (0, ["bad"])


def test_what_is_undeliverable_here_waits_for_another_receiver_but_on_rabbitmqs_address(sluice: Sluice) -> None:
    amqp, peer = Amqp(sluice.start()), Peer(sluice)
    amqp.declare("jobs", dead_letter_exchange="", dead_letter_routing_key=amqp.declare("dead"))
    peer.sender("jobs").send("hard")
    for address in "jobs", "/queues/jobs":
        receiver = peer.receiver(address)
        assert (receiver.take().body, amqp.depth("dead")) == ("hard", 0)
        receiver.settle(MODIFIED, failed=True, undeliverable=True)
        assert receiver.drain() == []
    assert amqp.drain("dead") == ["hard"]


def test_modified_merges_its_annotations_into_what_is_requeued_or_dead_lettered(sluice: Sluice) -> None:
    amqp, peer = Amqp(sluice.start()), Peer(sluice)
    amqp.declare("jobs", dead_letter_exchange="", dead_letter_routing_key=amqp.declare("dead"))
    peer.sender("jobs").send("job", annotations={symbol("x-own"): 1, symbol("x-why"): "new"})
    receiver = peer.receiver("/queues/jobs")
    receiver.take()
    receiver.settle(MODIFIED, why="busy", death="forged")
    sluice.crash()
    receiver = Peer(sluice).receiver("/queues/jobs")
    assert receiver.take().annotations == {"x-own": 1, "x-why": "busy", "x-exchange": "", "x-routing-key": "jobs"}
    receiver.settle(MODIFIED, undeliverable=True, why="broken")
    assert Amqp(sluice).channel.basic_get("dead")[1].headers["x-why"] == "broken"


def test_a_receiver_may_have_the_broker_settle_first_or_at_once(sluice: Sluice) -> None:
    class Second(LinkOption):
        def apply(self, link: Link) -> None:
            link.rcv_settle_mode = Link.RCV_SECOND

    peer = Peer(sluice.start())
    peer.sender("jobs").send("second", "settled")
    receiver = peer.receiver("jobs", Second())
    receiver.take()
    receiver.deliveries[0].update(ACCEPTED)
    peer.wait(lambda: receiver.deliveries[0].settled)
    receiver = peer.receiver("jobs", AtMostOnce())
    assert (receiver.take().body, receiver.deliveries[0].settled) == ("settled", True)
    peer.close()
    assert Amqp(sluice).depth("jobs") == 0


def test_a_close_gives_deliveries_back_untried_and_a_lost_connection_as_tried(sluice: Sluice) -> None:
    peer = Peer(sluice.start())
    peer.sender("jobs").send("job")
    for leave in lambda it: it.blocking.close(), lambda it: it.peer.close():
        receiver = Peer(sluice).receiver("jobs")
        assert receiver.take().delivery_count == 0
        leave(receiver)
    lost = Frames(sluice, attach("jobs", is_receiver=True) + frame(FLOW, 0, 9, 0, 0, 0, 0, 1))
    lost.next(TRANSFER)
    lost.socket.shutdown(2)
    assert peer.receiver("jobs").take().delivery_count == 1


def test_links_end_with_their_queue(sluice: Sluice) -> None:
    peer = Peer(sluice.start())
    sender, receiver = peer.sender("jobs"), Peer(sluice).receiver("jobs")
    api(sluice, "DELETE", "queues/%2F/jobs")
    with pytest.raises(LinkDetached, match="amqp:resource-deleted"):
        receiver.take()
    with pytest.raises(LinkDetached, match="amqp:resource-deleted"):
        assert sender.offer("late") == RELEASED
        peer.wait(lambda: False)


def test_a_link_ends_with_its_exchange(sluice: Sluice) -> None:
    api(sluice.start(), "PUT", "exchanges/%2F/work", {"type": "direct"})
    sender = Peer(sluice).sender("/exchanges/work/key")
    api(sluice, "DELETE", "exchanges/%2F/work")
    with pytest.raises(LinkDetached, match="amqp:not-found"):
        sender.offer("late")


def test_a_selector_and_a_browser_leave_the_rest(sluice: Sluice) -> None:
    peer = Peer(sluice.start())
    sender = peer.sender("jobs")
    for size in 5, 50, 500:
        sender.send(size, properties={"size": size}, subject=f"s{size}")
    assert peer.receiver("jobs", Copy()).drain() == [5, 50, 500]
    assert peer.receiver("jobs", Selector("size > 9 AND JMSType <> 's500'")).drain() == [50]
    assert peer.receiver("jobs").drain() == [5, 500]


def test_a_dynamic_node_takes_replies_and_goes_with_its_link(sluice: Sluice) -> None:
    asker, server = Peer(sluice.start()), Peer(sluice)
    replies = asker.receiver(None, dynamic=True)
    address = replies.link.remote_source.address
    asker.sender("questions").send("?", reply_to=address)
    server.sender(server.receiver("questions").take().reply_to).send("!")
    assert refusal(server.receiver, address).startswith("amqp:resource-locked")
    assert replies.take().body == "!"
    replies.blocking.close()
    assert queue_names(sluice) == ["questions"]


def test_a_durable_subscription_outlives_a_crash_and_ends_when_its_link_is_closed(sluice: Sluice) -> None:
    def subscribe() -> Receiver:
        options = Capabilities("topic"), DurableSubscription(), Selector("size > 9")
        return Peer(sluice, container="app").receiver("prices.>", *options, name="mine")

    sluice.start()
    subscribe().peer.close()
    thief = Stomp(sluice).subscribe("/queue/>")
    sender = Peer(sluice).sender("prices.eu", Capabilities("topic"))
    sender.send("small", properties={"size": 1}).send("large", properties={"size": 10})
    thief.send("/queue/other", "end")
    assert thief.take().body == "end"
    sluice.crash()
    receiver = subscribe()
    assert receiver.drain() == ["large"]
    receiver.blocking.close()
    assert queue_names(sluice) == ["other"]


def test_no_local_leaves_out_what_the_subscribers_own_container_sends(sluice: Sluice) -> None:
    peer = Peer(sluice.start())
    receiver = peer.receiver("/topic/t", filters({"apache.org:no-local-filter:list": []}))
    peer.sender("/topic/t").send("own")
    Peer(sluice).sender("/topic/t").send("other")
    assert receiver.drain() == ["other"]


def test_shared_subscribers_take_turns_and_others_each_get_all(sluice: Sluice) -> None:
    peer = Peer(sluice.start())
    shared = [Peer(sluice).receiver("t", Capabilities("topic shared global"), name=f"all|{it}") for it in "12"]
    own = peer.receiver("/topic/t")
    peer.sender("/topic/t").send("a", "b")
    assert [receiver.drain(1) for receiver in shared] + [own.drain()] == [["a"], ["b"], ["a", "b"]]
    for receiver in *shared, own:
        receiver.blocking.close()
    wait_for("their queues to go", lambda: not queue_names(sluice))


def test_a_stream_is_read_from_an_offset_through_filters(sluice: Sluice) -> None:
    Amqp(sluice.start()).declare("log", queue_type="stream")
    peer = Peer(sluice)
    sender = peer.sender("/queues/log")
    for number, colour in enumerate(["red", "green", "red", "grey"]):
        annotations = {symbol("x-stream-filter-value"): colour}
        sender.send(number, subject=colour, properties={"number": number}, annotations=annotations)
    for wanted, numbers in [
        ({}, [0, 1, 2, 3]),
        ({OFFSET: ulong(2)}, [2, 3]),
        ({OFFSET: "next"}, []),
        ({OFFSET: timestamp(1000)}, [0, 1, 2, 3]),
        ({"rabbitmq:stream-filter": ["green", "grey"]}, [1, 3]),
        ({"amqp:properties-filter": {symbol("subject"): "&p:gr"}}, [1, 3]),
        ({"amqp:application-properties-filter": {"number": 2}}, [2]),
        ({"amqp:sql-filter": "p.subject = 'red' AND number > 0"}, [2]),
    ]:
        assert peer.receiver("/queues/log", filters({OFFSET: "first", **wanted})).drain() == numbers, wanted
    assert peer.receiver("/queues/log", filters({OFFSET: "last"})).take().annotations["x-stream-offset"] == 3


def test_a_message_waits_for_its_delivery_time(sluice: Sluice) -> None:
    peer = Peer(sluice.start())
    sender, receiver = peer.sender("jobs"), peer.receiver("jobs")
    sender.send("tomorrow", annotations={symbol("x-opt-delivery-time"): int(time.time() + 86_400) * 1000})
    sender.send("soon", annotations={symbol("x-opt-delivery-delay"): 50})
    assert (receiver.take().body, receiver.drain()) == ("soon", [])


def test_a_large_message_crosses_in_the_smallest_frames(sluice: Sluice) -> None:
    peer, body = Peer(sluice.start(), max_frame_size=512), random.Random(7).randbytes(1 << 20)
    peer.sender("jobs").send(body)
    assert body_of(peer.receiver("jobs").take()) == body
