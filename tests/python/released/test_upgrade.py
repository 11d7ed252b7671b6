"""A cluster that is upgraded one node at a time. It needs the released binary, which `RELEASED_SLUICE` names."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import harness
import pika
import pytest
from harness import wait_for
from protocols.clients import Amqp

from . import contents
from .nodes import PROTECTED, Cluster, Node, cluster_in, unpack

RELEASED = Path(os.environ.get("RELEASED_SLUICE", ""))
pytestmark = [pytest.mark.skipif(not RELEASED.is_file(), reason="no RELEASED_SLUICE"), pytest.mark.timeout(900)]


def serve_through(nodes: list[Node], step: str) -> None:
    """Each of these takes a message and its duplicate, and the next delivers it once."""
    for sender, receiver in zip(nodes, nodes[1:] + nodes[:1], strict=True):
        body = f"{step}, through {sender.folder.name}"
        amqp = Amqp(sender)
        amqp.declare("mixed", message_deduplication=True)
        for _ in range(2):
            amqp.send("mixed", body, headers={"x-deduplication-header": body})
        assert receiver.http("queues/%2F/mixed")["messages"] == 1
        look = {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}
        assert [got["payload"] for got in receiver.http("queues/%2F/mixed/get", "POST", look)] == [body]
        action = {"action": "set_priority", "priority": 1, "messages": "all"}
        assert receiver.http("sluice/v1/messages/%2F/mixed", "POST", action)["count"] == 1
        assert Amqp(receiver).drain("mixed") == [body]


@contextmanager
def under_load(cluster: Cluster) -> Iterator[None]:
    """Publishes throughout, through whichever node takes it. Afterwards each message must be there once, in order."""
    done, confirmed = threading.Event(), list[str]()

    def publish() -> None:
        for node in cycle(cluster.nodes):
            # A node that is starting has no port in its log yet.
            with suppress(pika.exceptions.AMQPError, AssertionError):
                amqp = Amqp(node)
                amqp.declare("load", message_deduplication=True)
                while not done.wait(0.02):
                    body = str(len(confirmed))
                    amqp.send("load", body, headers={"x-deduplication-header": body})
                    confirmed.append(body)
                return
            if done.wait(0.05):
                return

    with ThreadPoolExecutor() as pool:
        publishing = pool.submit(publish)
        try:
            yield
        finally:
            done.set()
        publishing.result()
    kept = Amqp(cluster.leader()).drain("load")
    assert confirmed and kept in (confirmed, [*confirmed, str(len(confirmed))])


def settle(cluster: Cluster) -> None:
    """Also waits until the chains that most members have are the cluster's, and one of those leads."""
    most = max((node.binary for node in cluster.nodes), key=[node.binary for node in cluster.nodes].count)
    fit = {node.folder.name for node in cluster.nodes if node.binary == most}

    def has_settled(node: Node) -> bool:
        status = cluster.status(node)
        able = {member["name"] for member in status["members"] if member["reachable"] and not member["cannot_lead"]}
        return fit <= able and all(group["leader"] in able for group in status["groups"][1:])

    for node in cluster.nodes:
        wait_for("the chains to settle", lambda node=node: has_settled(node))
    cluster.settle()


def test_a_cluster_serves_throughout_an_upgrade_and_then_refuses_the_old_release(tmp_path: Path) -> None:
    with cluster_in(unpack("cluster", tmp_path), RELEASED) as cluster:
        cluster.configure(contents.config())
        for node in cluster.nodes:
            node.launch()
        settle(cluster)
        first, second, last = cluster.nodes

        def swap(node: Node, binary: Path) -> None:
            others = [other for other in cluster.nodes if other is not node]
            node.stop()
            up = {one.folder.name for one in others}
            wait_for(
                "leaders", lambda: {group["leader"] for one in others for group in cluster.status(one)["groups"]} <= up
            )
            serve_through(others, "one is down")
            node.binary = binary
            node.launch()
            settle(cluster)
            serve_through(cluster.nodes, "all are up")

        with under_load(cluster):
            swap(first, harness.BINARY)
            swap(second, harness.BINARY)
            assert cluster.feature_level(first) == 1
            assert "finish upgrading" in first.refusal("vhosts/vault", "PUT", PROTECTED)
            refusal = first.refusal("sluice/v1/deployments/%2F/once", "POST", {"plugin": "dedup", "queues": ["*"]})
            assert 'not yet upgraded: [\\"c\\"]' in refusal
            # Until the last is upgraded, a node can go back, and lead with what the newer ones wrote.
            swap(second, RELEASED)
            swap(second, harness.BINARY)
            swap(last, harness.BINARY)

        for node in cluster.nodes:
            wait_for("the feature level", lambda node=node: "the cluster has feature level" in node.log())
        first.http("vhosts/vault", "PUT", PROTECTED)
        contents.check(cluster.follower())
        last.stop()
        last.binary = RELEASED
        assert "use a newer Sluice" in last.run("serve", "--config", last.config).stderr
        late = Node(tmp_path / "late", RELEASED)
        late.config.write_text((last.folder / "command.toml").read_text().replace('name = "c"', 'name = "d"'))
        joining = late.run("cluster", "join", cluster.address(first), "--config", late.config)
        assert "it speaks versions 2 to 2 of the cluster protocol" in joining.stderr
