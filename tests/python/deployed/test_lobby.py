"""Clients of each protocol, and the broker's limits, meet a paused interceptor."""

from amqp10.client import Peer
from command.tools import run
from harness import interceptor, wait_for
from protocols.clients import Amqp, Mqtt, Stomp
from released.nodes import Node

from .tools import plugin

DEDUP = interceptor("dedup", 'key = "body"')


def held_back(node: Node) -> int:
    return node.http("sluice/v1/interceptors/%2F/dedup")["held_back"]


def test_each_protocols_sends_are_confirmed_and_pass_the_chain_after_a_crash(node: Node) -> None:
    node.start(DEDUP)
    amqp, stomp, mqtt = Amqp(node), Stomp(node), Mqtt(node, "sender", expiry=60)
    amqp.declare("orders", "orders")
    proton = Peer(node).sender("/exchanges/amq.topic/orders")
    plugin(node, "pause", "dedup")
    for _ in range(2):
        amqp.send("orders", "amqp")
        proton.send(b"amqp 1.0")
        stomp.send("/topic/orders", "stomp", persistent="true")
        mqtt.send("orders", "qos 1")
        mqtt.send("orders", "qos 2", qos=2)
        mqtt.send("orders", "retained", retain=True)
    assert (held_back(node), amqp.drain("orders")) == (12, [])
    assert node.http("queues/%2F/orders")["messages"] == 12
    export = run(node, "data", "export", "orders")
    assert export.returncode == 1 and "which is paused" in export.stderr
    late = Mqtt(node).subscribe("orders")
    assert (held_back(node), late.inbox.empty()) == (13, True)

    node.crash()
    plugin(node, "resume", "dedup")
    wait_for("an empty lobby", lambda: held_back(node) == 0)
    assert Amqp(node).drain("orders") == ["amqp", "amqp 1.0", "stomp", "qos 1", "qos 2", "retained"]


def test_a_lobby_is_emptied_while_an_alarm_blocks_its_publishers(node: Node) -> None:
    node.start(DEDUP)
    amqp = Amqp(node)
    amqp.declare("orders")
    plugin(node, "pause", "dedup")
    amqp.send("orders", "early")
    assert node.reload('[watermarks]\ndisk_free = "1000TB"\n' + DEDUP)
    wait_for("the alarm", lambda: node.http("nodes")[0]["disk_free_alarm"])
    plugin(node, "resume", "dedup")
    assert wait_for("what was held back", lambda: Amqp(node).drain("orders")) == ["early"]
