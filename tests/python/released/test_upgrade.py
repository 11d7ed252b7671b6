"""A cluster that is upgraded one node at a time. It needs the released binary, which `RELEASED_SLUICE` names."""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import harness
import pytest
from amqp.client import Closed, Connection
from harness import DEADLINE_SECONDS, wait_for
from protocols.clients import Amqp

from . import contents
from .nodes import PROTECTED, Cluster, Node, cluster_in, unpack

RELEASED = Path(os.environ.get("RELEASED_SLUICE", ""))
SILENCE_SECONDS = 5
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


class Publisher:
    """Sends numbered messages through whichever node takes them, each until it is confirmed."""

    def __init__(self, nodes: list[Node], queue: str) -> None:
        self.nodes, self.queue, self.done, self.confirmed = nodes, queue, threading.Event(), list[str]()

    def wait_for_more(self, work: Future[None]) -> None:
        before = len(self.confirmed)
        wait_for(f"a confirm for {self.queue}", lambda: work.result() if work.done() else len(self.confirmed) > before)

    def run(self) -> None:
        for node in cycle(self.nodes):
            # A node that is starting has no port in its log yet.
            with suppress(Closed, EOFError, ConnectionError, AssertionError):
                self.send_through(node)
            if self.done.wait(0.05):
                return

    def send_through(self, node: Node) -> None:
        connection = Connection(node.port("amqp"))
        # The release can leave a client of its own unanswered when it hands a vhost over. An upgraded node may not.
        is_old = node.binary == RELEASED
        try:
            channel = connection.open().channel()
            if is_old:
                connection.socket.settimeout(SILENCE_SECONDS)
            channel.queue({"x-message-deduplication": True}, self.queue)
            while not self.done.wait(0.02):
                body = str(len(self.confirmed))
                if channel.publish(self.queue, body, headers={"x-deduplication-header": body}):
                    self.confirmed.append(body)
        except TimeoutError:
            if not is_old:
                raise
        finally:
            connection.drop()


@contextmanager
def under_load(cluster: Cluster) -> Iterator[Callable[[], None]]:
    """Gives a function that waits for each publisher to go on. Afterwards each message must be there once, in order."""
    publishers = [Publisher(cluster.nodes[first:] + cluster.nodes[:first], f"load-{first}") for first in range(3)]
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(publisher.run) for publisher in publishers]

        def goes_on() -> None:
            for publisher, work in zip(publishers, running, strict=True):
                publisher.wait_for_more(work)

        try:
            yield goes_on
        finally:
            for publisher in publishers:
                publisher.done.set()
    for publisher, work in zip(publishers, running, strict=True):
        work.result()
        kept, confirmed = Amqp(cluster.leader()).drain(publisher.queue), publisher.confirmed
        assert kept in (confirmed, [*confirmed, str(len(confirmed))])


def versions_spoken(address: str) -> range:
    """By the member's greeting. Version 1 is the one without TLS."""
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), DEADLINE_SECONDS) as member, member.makefile("rb") as reader:
        *_, oldest, newest = reader.read(len(b"SLUICEPR") + 2)
    return range(oldest, newest + 1)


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
            goes_on()
            node.binary = binary
            node.launch()
            settle(cluster)
            serve_through(cluster.nodes, "all are up")
            goes_on()

        with under_load(cluster) as goes_on:
            swap(first, harness.BINARY)
            swap(second, harness.BINARY)
            assert cluster.feature_level(first) == 1
            assert 1 in versions_spoken(cluster.address(first))
            assert "finish upgrading" in first.refusal("vhosts/vault", "PUT", PROTECTED)
            refusal = first.refusal("sluice/v1/deployments/%2F/extra", "POST", {"plugin": "dedup", "queues": ["*"]})
            assert 'not yet upgraded: [\\"c\\"]' in refusal
            # Until the last is upgraded, a node can go back, and lead with what the newer ones wrote.
            swap(second, RELEASED)
            swap(second, harness.BINARY)
            swap(last, harness.BINARY)

        for node in cluster.nodes:
            wait_for("the feature level", lambda node=node: "the cluster has feature level" in node.log())
        first.http("vhosts/vault", "PUT", PROTECTED)
        assert not any(1 in versions_spoken(cluster.address(node)) for node in cluster.nodes)
        contents.check(cluster.follower())
        last.stop()
        last.binary = RELEASED
        assert "use a newer Sluice" in last.run("serve", "--config", last.config).stderr
        late = Node(tmp_path / "late", RELEASED)
        late.config.write_text((last.folder / "command.toml").read_text().replace('name = "c"', 'name = "d"'))
        joining = late.run("cluster", "join", cluster.address(first), "--config", late.config)
        assert "it speaks versions 2 to 2 of the cluster protocol" in joining.stderr

        # Even a member that starts alone, and so hears nothing of the cluster's level.
        first.kill()
        second.kill()
        first.launch()
        assert 1 not in versions_spoken(cluster.address(first))
