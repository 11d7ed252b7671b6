"""Deployed interceptors in a cluster of three."""

import contextlib
import itertools
import shutil
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pika
from harness import wait_for
from protocols.clients import Amqp
from released.nodes import Cluster, Node, cluster_in

from .tools import ORDERS, answer, plugin, refusal, statuses, tallies

QUEUE = '[[queue]]\nname = "orders"\n'


class Load:
    """A publisher and a consumer, which go on through any member that answers."""

    def __init__(self, nodes: list[Node]) -> None:
        self.urls = [node.amqp_url() for node in nodes]
        self.numbers = itertools.count()
        self.confirmed: list[str] = []
        self.delivered: list[tuple[str, bool, dict[str, str]]] = []
        self.ending = {self.publish: threading.Event(), self.consume: threading.Event()}

    def publish(self, channel: Any) -> None:
        channel.confirm_delivery()
        while not self.ending[self.publish].wait(0.002):
            number = next(self.numbers)
            body = f"{['acme', 'init'][number % 2]}-{number}"
            channel.basic_publish("", "orders", body, pika.BasicProperties(delivery_mode=2))
            self.confirmed.append(body)

    def consume(self, channel: Any) -> None:
        channel.basic_qos(prefetch_count=20)
        for method, properties, body in channel.consume("orders", inactivity_timeout=0.1):
            if self.ending[self.consume].is_set():
                return
            if method:
                self.delivered.append((body.decode(), method.redelivered, properties.headers))
                channel.basic_ack(method.delivery_tag)

    def keep(self, work: Callable[[Any], None]) -> None:
        urls = itertools.cycle(self.urls)
        while not self.ending[work].wait(0.05):
            url = pika.URLParameters(next(urls))
            with contextlib.suppress(pika.exceptions.AMQPError, OSError), pika.BlockingConnection(url) as connection:
                work(connection.channel())

    def goes_on(self) -> None:
        confirmed, delivered = len(self.confirmed) + 50, len(self.delivered) + 50
        wait_for("traffic", lambda: len(self.confirmed) > confirmed and len(self.delivered) > delivered)


@contextlib.contextmanager
def load_on(cluster: Cluster) -> Iterator[Load]:
    """Ends when the queue is empty."""
    load = Load(cluster.nodes)
    publisher, consumer = (threading.Thread(target=load.keep, args=[work], daemon=True) for work in load.ending)
    publisher.start()
    consumer.start()
    try:
        yield load
        load.ending[load.publish].set()
        publisher.join()
        alive = next(node for node in cluster.nodes if node.process)
        wait_for("an empty queue", lambda: alive.http("queues/%2F/orders")["messages"] == 0)
    finally:
        for ending in load.ending.values():
            ending.set()
    consumer.join()


def test_a_plugin_is_deployed_shadowed_promoted_and_rolled_back_under_load(
    tmp_path: Path, versions: list[Path]
) -> None:
    with cluster_in(tmp_path) as cluster:
        cluster.configure(QUEUE)
        cluster.form()
        operator, leader = cluster.follower(), cluster.leader()
        with load_on(cluster) as load:
            load.goes_on()
            plugin(operator, "deploy", versions[0], *ORDERS)
            before_deploy = len(load.confirmed) + 1
            load.goes_on()

            plugin(operator, "deploy", versions[1], "--name", "tally", "--shadow")
            wait_for("differences", lambda: answer(operator, "diff", "tally")["differing"] > 20)
            diff = answer(operator, "diff", "tally")
            samples = [sample for kind in diff["kinds"] for sample in kind["samples"]]
            assert samples and all("acme" in it["payload"] and "tier" in it["shadow"] for it in samples), diff
            assert diff["failures"] == 0 and diff["differing"] < diff["compared"]
            assert not any(headers and "tier" in headers for _, _, headers in load.delivered)

            plugin(operator, "promote", "tally")
            wait_for("the new version's edits", lambda: "tier" in load.delivered[-1][2])
            leader.kill()
            load.goes_on()
            assert statuses(operator) == ["kept", "current"]
            assert all(len(tally) == 2 for tally in tallies(operator).values())

            plugin(operator, "rollback", "tally")
            after_rollback = len(load.confirmed) + 1
            load.goes_on()

        headers = {body: headers or {} for body, _, headers in load.delivered}
        assert set(load.confirmed) <= set(headers)
        unflagged = Counter(body for body, redelivered, _ in load.delivered if not redelivered)
        first = {body: redelivered for body, redelivered, _ in reversed(load.delivered)}
        assert all(count == 1 and not first[body] for body, count in unflagged.items())
        assert all("order-id" in headers[body] for body in load.confirmed[before_deploy:])
        assert not any("tier" in headers[body] for body in load.confirmed[after_rollback:])
        # Through two migrations and a failover, the state has counted each message once.
        tagged = [body for body in headers if "order-id" in headers[body]]
        assert tallies(operator) == Counter(body.split("-")[0] + "/" for body in tagged)
        assert len({headers[body]["order-id"] for body in tagged}) == len(tagged)


def test_members_that_were_down_or_join_later_get_the_modules(tmp_path: Path) -> None:
    secret = '[[secret]]\nname = "key"\nvalue_file = "key"\n'
    deploy = ("deploy", "dedup", '{ key = { from_secret = "key" } }', *ORDERS)
    with cluster_in(tmp_path) as cluster:
        cluster.configure(QUEUE + secret)
        first, absent, late = cluster.nodes
        for node, key in zip(cluster.nodes, ["body", "body", "routing_key"], strict=True):
            (node.folder / "key").write_text(key)
        cluster.form()
        assert 'member "c" cannot run it: a secret' in refusal(first, *deploy)
        (late.folder / "key").write_text("body")
        assert late.reload(late.config.read_text())

        absent.stop()
        wait_for("leaders", lambda: all(group["leader"] in ("a", "c") for group in cluster.status(first)["groups"]))
        plugin(first, *deploy)
        absent.launch()
        late.stop()
        shutil.rmtree(late.folder / "data")
        cluster.insist(late, "join", cluster.address(first))
        late.launch()
        cluster.settle()

        for node in absent, late:
            cluster.insist(node, "transfer", node.folder.name)
            Amqp(node).send("orders", "the same")
            assert len(list((node.folder / "data/modules").iterdir())) == 1
        assert Amqp(first).drain("orders") == ["the same"]
