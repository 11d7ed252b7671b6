"""Clients of every protocol go on through changes of leader, with the chain on.

A cluster is slow to form, so all the stories share one. Each is a generator, which yields where the leader changes.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import paho.mqtt.client as paho
import pika
import pytest
from amqp10.client import Peer, Transaction
from bridges.tools import at, bridge
from harness import DEADLINE_SECONDS, Sluice, interceptor, wait_for
from protocols.clients import Amqp, Mqtt, Stomp, api, queue_names, take
from released.nodes import Cluster, Node, cluster_in

# Neither plugin would drop a message that the broker had doubled: only those with an invoice have a key.
CHAIN = interceptor("dedup", 'key = "header:invoice", until = "window", window = "1h"') + interceptor(
    "concurrency", "limit = 2", on='queues = ["*.limited"]'
)

Story = Iterator[None]
CHANGING = threading.Event()


@contextmanager
def sending(send: Callable[[str], object]) -> Iterator[list[str]]:
    """Sends numbers: one before the leader changes, many meanwhile and one after. Gives the acknowledged."""
    sent: list[str] = []

    def send_next() -> None:
        send(str(len(sent)))
        sent.append(str(len(sent)))

    def run() -> None:
        CHANGING.wait(DEADLINE_SECONDS)
        while CHANGING.is_set() and len(sent) < 100:
            send_next()
            time.sleep(0.01)

    send_next()
    with ThreadPoolExecutor() as pool:
        sender = pool.submit(run)
        yield sent
        sender.result()
    send_next()


@contextmanager
def changing() -> Iterator[None]:
    CHANGING.set()
    try:
        yield
    finally:
        CHANGING.clear()


def amqp_consumer(node: Node, name: str) -> Story:
    client, queue = Amqp(node), f"{name}.limited"
    client.declare(queue)
    for invoice, body in enumerate(["acked late", "requeued late", "waiting"]):
        client.send(queue, body, headers={"invoice": invoice})
    client.subscribe(queue)
    (acked, _, _), (requeued, _, _) = client.take(), client.take()
    yield
    client.send(queue, "a twin", headers={"invoice": 0})
    assert (client.depth(queue), client.inbox) == (1, [])
    client.channel.basic_reject(requeued.delivery_tag)
    again, _, body = client.take()
    assert (body, again.redelivered, again.delivery_tag) == (b"requeued late", True, 3)
    client.channel.basic_ack(acked.delivery_tag)
    client.channel.basic_ack(again.delivery_tag)
    assert client.bodies(1) == ["waiting"]
    client.connection.close()
    assert Amqp(node).drain(queue) == []


def amqp_publisher(node: Node, name: str) -> Story:
    client, unconfirmed = Amqp(node), Amqp(node).connection.channel()
    queue, other = client.declare(name), client.declare(f"{name}.unconfirmed")
    publish = partial(unconfirmed.basic_publish, "", other, properties=pika.BasicProperties(delivery_mode=2))
    with sending(partial(client.send, queue)) as confirmed, sending(publish) as sent:
        yield
    unconfirmed.close()
    assert (client.drain(queue), client.drain(other)) == (confirmed, sent)


def amqp_temporaries(node: Node, name: str) -> Story:
    client, other = Amqp(node), Amqp(node)
    own = client.channel.queue_declare("", exclusive=True).method.queue
    client.channel.exchange_declare(name, "fanout", auto_delete=True)
    client.channel.queue_declare(name, auto_delete=True)
    for queue in own, name:
        client.channel.queue_bind(queue, name)
    client.subscribe(name)
    other.send("", "before", name)
    assert client.bodies(1) == ["before"]
    yield
    client.channel.queue_declare(name, auto_delete=True)
    other.send("", "after", name)
    assert (client.bodies(1), client.drain(own)) == (["after"], ["before", "after"])
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="RESOURCE_LOCKED"):
        other.drain(own)
    client.connection.close()
    wait_for("the queues to go", lambda: not {own, name} & set(queue_names(node)))


def amqp_transaction(node: Node, name: str) -> Story:
    client = Amqp(node)
    client.send(client.declare(name), "order")
    results, channel = client.declare(f"{name}.results"), client.connection.channel()
    channel.tx_select()
    channel.basic_ack(channel.basic_get(name)[0].delivery_tag)
    channel.basic_publish("", results, "first half")
    channel.queue_declare(name, passive=True)
    yield
    assert client.depth(results) == 0
    channel.basic_publish("", results, "second half")
    channel.tx_commit()
    channel.close()
    assert (client.drain(name), client.drain(results)) == ([], ["first half", "second half"])


def amqp_stream(node: Node, name: str) -> Story:
    reader, newcomer = Amqp(node), Amqp(node)
    reader.send(reader.declare(name, queue_type="stream"), "before")
    reader.subscribe(name, stream_offset="first")
    newcomer.subscribe(name)
    assert reader.bodies(1) == ["before"]
    yield
    reader.send(name, "after")
    assert (reader.bodies(1), newcomer.bodies(1)) == (["after"], ["after"])


def amqp10(node: Node, name: str) -> Story:
    peer = Peer(node)
    sender, receiver = peer.sender(name), peer.receiver(name)
    sender.send("held", properties={"invoice": 1})
    assert receiver.take().body == "held"
    receiver.link.flow(1)
    transaction = Transaction(peer).accept(receiver).send(sender, "result")
    with sending(Peer(node).sender(f"{name}.load").send) as sent:
        yield
    sender.send("a twin", properties={"invoice": 1})
    assert transaction.end() == "committed"
    peer.wait(lambda: receiver.inbox)
    assert receiver.drain() == ["result"]
    assert peer.receiver(f"{name}.load").drain(len(sent) + 1) == sent
    peer.close()
    assert Amqp(node).drain(name) == []


def stomp(node: Node, name: str) -> Story:
    client, queue = Stomp(node).subscribe(f"/queue/{name}.in.*", ack="client-individual"), f"/queue/{name}.in.a"
    listener = Stomp(node).subscribe(f"/topic/{name}")
    client.send(queue, "held", invoice=1, persistent="true")
    held = client.take()
    client.call("BEGIN", transaction="t")
    client.send(queue, "result", transaction="t")
    with sending(partial(Stomp(node).send, f"/queue/{name}.load", persistent="true")) as sent:
        yield
    client.send(queue, "a twin", invoice=1)
    client.settle(held, transaction="t")
    client.call("COMMIT", transaction="t")
    client.send(f"/queue/{name}.in.b", "in a new queue")
    client.send(f"/topic/{name}", "news")
    assert (client.bodies(2), listener.bodies(1)) == (["result", "in a new queue"], ["news"])
    consumers = [it["queue"]["name"] for it in api(node, "consumers")]
    assert consumers.count(f"{name}.in.a") == 1
    assert Amqp(node).drain(f"{name}.load") == sent


def mqtt(node: Node, name: str, version: int, qos: int, expiry: int) -> Story:
    subscriber = Mqtt(node, f"{name}-subscriber", version, expiry=expiry).subscribe(name, qos)
    publisher = Mqtt(node, f"{name}-publisher", version, expiry=expiry)
    with sending(partial(publisher.send, name, qos=qos)) as sent:
        yield
    publisher.send(name, "last", qos=qos)
    assert subscriber.bodies(len(sent) + 1) == [*sent, "last"]
    assert subscriber.endings.empty()
    # The new leader knows whose the client id is.
    Mqtt(node, f"{name}-publisher", version).close()
    take(publisher.endings)
    subscriber.close()


def http(node: Node, name: str) -> Story:
    def publish(body: str) -> None:
        message = {"routing_key": name, "payload": body, "payload_encoding": "string"}
        assert api(node, "exchanges/%2F/amq.default/publish", message | {"properties": {"delivery_mode": 2}})["routed"]
        assert name in queue_names(node)

    Amqp(node).declare(name)
    with sending(publish) as sent:
        yield
    assert Amqp(node).drain(name) == sent


def bridged(node: Node, _: str, far: Sluice) -> Story:
    """Another broker's bridge is this node's client."""

    def connections() -> list[str]:
        return [it["name"] for it in api(node, "connections") if "bridge" in str(it["client_properties"])]

    before, client = wait_for("the bridge", connections), Amqp(node)
    with sending(partial(Amqp(far).send, "out")) as sent:
        yield
    wait_for("all to arrive", lambda: client.depth("in") >= len(sent))
    assert (client.drain("in"), connections()) == (sent, before)


def transient(node: Node, name: str) -> Story:
    client = Amqp(node)
    client.channel.queue_declare(name)
    client.send(name, "transient", delivery_mode=1)
    yield
    assert client.drain(name) == ["transient"]


STORIES: dict[str, Callable[[Node, str], Story]] = {
    story.__name__: story
    for story in (amqp_consumer, amqp_publisher, amqp_temporaries, amqp_transaction, amqp_stream, amqp10, stomp, http)
} | {
    "mqtt3_once": partial(mqtt, version=paho.MQTTv311, qos=2, expiry=60),
    "mqtt3_clean": partial(mqtt, version=paho.MQTTv311, qos=1, expiry=0),
    "mqtt5_clean_once": partial(mqtt, version=paho.MQTTv5, qos=2, expiry=0),
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with cluster_in(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.configure(CHAIN + '[[queue]]\nname = "in"\n')
        cluster.form()
        yield cluster


@pytest.mark.parametrize("change", ["transfer_from_own_node", "transfer_to_own_node", "stop", "kill"])
def test_clients_go_on(cluster: Cluster, sluice: Sluice, change: str) -> None:
    node, other, _ = cluster.nodes
    first, second = (node, other) if change == "transfer_from_own_node" else (other, node)
    cluster.settle()
    cluster.insist(first, "transfer", first.folder.name)
    far = sluice.start(bridge('queue = "out"', at(node.amqp_url(), "in")) + '[[queue]]\nname = "out"\n')
    plots = STORIES | {"bridged": partial(bridged, far=far)} | ({} if change == "kill" else {"transient": transient})
    stories = [plot(node, f"{change}-{name}") for name, plot in plots.items()]
    for story in stories:
        next(story)

    own = Amqp(other)
    with changing():
        if change in ("stop", "kill"):
            getattr(other, change)()
        else:
            cluster.insist(second, "transfer", second.folder.name)
    if change == "stop":
        with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="shutdown"):
            own.take()

    for story in stories:
        assert next(story, "over") == "over"
    if not other.process:
        other.launch()


def test_clients_that_connect_during_a_hand_over_are_served(cluster: Cluster) -> None:
    node, done = cluster.nodes[0], threading.Event()
    message = {"routing_key": "arrivals", "payload": "", "payload_encoding": "string"}
    message |= {"properties": {"delivery_mode": 2}}

    def publish() -> int:
        """Each request is a new client of the vhost."""
        count = 0
        while not done.is_set():
            count += api(node, "exchanges/%2F/amq.default/publish", message)["routed"]
        return count

    cluster.settle()
    Amqp(node).declare("arrivals")
    with ThreadPoolExecutor(8) as pool:
        senders = [pool.submit(publish) for _ in range(8)]
        try:
            for leader in cluster.nodes * 5:
                cluster.insist(leader, "transfer", leader.folder.name)
        finally:
            done.set()
    assert Amqp(node).depth("arrivals") == sum(sender.result() for sender in senders) > 0


def test_a_dead_leaders_own_client_comes_back_to_its_names_and_the_rest_is_cleared_away(cluster: Cluster) -> None:
    node, leader, _ = cluster.nodes
    cluster.settle()
    cluster.insist(leader, "transfer", leader.folder.name)
    Mqtt(leader, "sensor").subscribe("commands")
    returning, gone = Amqp(leader), Amqp(leader)
    returning.channel.queue_declare("mine", exclusive=True)
    gone.channel.queue_declare("left behind", exclusive=True)
    gone.channel.queue_declare("consumed", auto_delete=True)
    gone.subscribe("consumed")
    leader.kill()

    sensor, returning = Mqtt(node, "sensor").subscribe("commands"), Amqp(node)
    returning.channel.queue_declare("mine", exclusive=True)
    wait_for("the queues to go", lambda: not {"left behind", "consumed"} & set(queue_names(node)))
    sensor.send("commands", "report")
    returning.send("mine", "kept")
    assert (sensor.bodies(1), returning.drain("mine")) == (["report"], ["kept"])
    leader.launch()
