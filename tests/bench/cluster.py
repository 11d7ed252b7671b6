"""Three nodes on one machine: starting them, and timing a change of leader."""

import json
import os
import secrets
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import brokers
import raw_amqp as amqp
from brokers import PATIENCE_SECONDS, BenchError, Broker, sluice_binary
from procedures import Load, Sample

NAMES = ("one", "two", "three")
WARM_UP_MESSAGES = 10_000
QUEUE = "failover"
# Long enough for the nodes to finish what a fill or a change of leader has left them to do.
SETTLING_SECONDS = 2
TRANSFERS = 5
IDLE_SECONDS = 10


@contextmanager
def start(kind: str, parent: Path, config: str, options: str) -> Iterator[Broker]:
    """A fresh cluster of `sluice` or `rabbitmq`. Its first node leads what is declared through it."""
    if kind == "sluice":
        with _sluice(parent, config) as broker:
            yield broker
    else:
        with brokers.rabbitmq(parent, nodes=len(NAMES)) as broker:
            # Through each other node, which also shows that they have formed one cluster.
            for other in broker.others:
                Load(broker, WARM_UP_MESSAGES, options).run("--mode fill")
                if Load(other, WARM_UP_MESSAGES, options).run("--mode drain")["received"] != WARM_UP_MESSAGES:
                    raise BenchError("RabbitMQ's nodes did not form a cluster")
            yield broker


@contextmanager
def _sluice(parent: Path, config: str) -> Iterator[Broker]:
    peers, secret = [f"127.0.0.1:{port}" for port in brokers.free_ports(len(NAMES))], secrets.token_hex(24)
    with ExitStack() as stack:

        def launch(name: str, address: str) -> Broker:
            keys = {"name": name, "listen": address, "advertise": address, "peers": peers, "secret": secret}
            table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
            return stack.enter_context(brokers.sluice(parent, f"{config}\n[cluster]\n{table}"))

        # None opens its port until all have started.
        with ThreadPoolExecutor(len(NAMES)) as pool:
            first, *others = pool.map(launch, NAMES, peers)
        _wait_until(lambda: _is_formed(first), "the cluster did not form")
        _command(first, "transfer", NAMES[0])
        yield replace(first, others=tuple(others))


def _command(node: Broker, *arguments: str) -> str:
    command = [sluice_binary(), "cluster", *arguments, "--config", "sluice.toml"]
    done = subprocess.run(command, cwd=node.folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(done.stderr.strip())
    return done.stdout


def _is_formed(node: Broker) -> bool:
    groups = json.loads(_command(node, "status", "--json"))["groups"]
    voters = [sum(replica["voter"] for replica in group["replicas"]) for group in groups if group["leader"]]
    return len(groups) > 1 and voters == [len(NAMES)] * len(groups)


def _wait_until(holds: Callable[[], bool], failure: str) -> None:
    end = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > end:
            raise BenchError(failure)
        time.sleep(0.05)


class Publisher(threading.Thread):
    """Sends one persistent message at a time, and connects again whenever it must."""

    def __init__(self, node: Broker) -> None:
        super().__init__(daemon=True)
        self.port = urlsplit(node.url).port or 0
        self.confirms: list[tuple[float, float]] = []
        """When each confirmed message was sent, and when its confirm came."""
        self.is_wanted = True

    def run(self) -> None:
        while self.is_wanted:
            with suppress(BenchError, OSError):
                self._publish(amqp.Connection(self.port))
            time.sleep(0.001)

    def _publish(self, connection: amqp.Connection) -> None:
        with connection.socket:
            connection.call(amqp.SELECT_CONFIRMS)
            while self.is_wanted:
                sent = time.monotonic()
                if connection.is_confirmed(amqp.publish(QUEUE, bytes(1024))):
                    self.confirms.append((sent, time.monotonic()))

    def first_confirm_after(self, moment: float) -> float:
        """Of a message that was sent after it."""
        _wait_until(lambda: bool(self.confirms) and self.confirms[-1][0] > moment, "publishing did not resume")
        return next(confirmed for sent, confirmed in self.confirms if sent > moment)


@contextmanager
def _publishing(load: Load) -> Iterator[Publisher]:
    """Fills the queue through the leader, and then publishes to it through the last node."""
    load.run(f"--mode fill --queue {QUEUE}")
    time.sleep(SETTLING_SECONDS)
    publisher = Publisher(load.broker.others[-1])
    publisher.start()
    try:
        publisher.first_confirm_after(time.monotonic())
        yield publisher
    finally:
        publisher.is_wanted = False


def _time_fault(publisher: Publisher, leader: Broker, fault: signal.Signals) -> Sample:
    if not leader.pid:
        raise BenchError("the leader's process is not known")
    began = time.monotonic()
    os.kill(leader.pid, fault)
    try:
        # A signal takes a moment, in which the leader may still confirm. No election is as quick.
        return {"failover": publisher.first_confirm_after(time.monotonic() + 0.005) - began}
    finally:
        with suppress(ProcessLookupError):
            os.kill(leader.pid, signal.SIGKILL)


def failover(load: Load) -> Sample:
    """From `kill -9` of the leader until a client of another node has a new publish confirmed."""
    with _publishing(load) as publisher:
        return _time_fault(publisher, load.broker, signal.SIGKILL)


def hang(load: Load) -> Sample:
    """Likewise from `kill -STOP` of a leader that is under full load. It falls silent as one that is cut off does."""
    command = [sluice_binary(), "bench", load.broker.url, "--quiet", "--messages", str(10**8), *load.options.split()]
    with _publishing(load) as publisher, subprocess.Popen(command, stderr=subprocess.DEVNULL) as flow:
        try:
            time.sleep(SETTLING_SECONDS)
            if flow.poll() is not None:
                raise BenchError("the load ended early")
            return _time_fault(publisher, load.broker, signal.SIGSTOP)
        finally:
            flow.kill()


def transfer(load: Load) -> Sample:
    """The longest gap between two confirms while the lead moves between the other nodes: the median of several."""
    pauses = []
    with _publishing(load) as publisher:
        for move in range(TRANSFERS):
            first = len(publisher.confirms) - 1
            _command(load.broker, "transfer", NAMES[(move + 1) % 2])
            publisher.first_confirm_after(time.monotonic())
            pauses.append(max(later - earlier for (_, earlier), (_, later) in pairwise(publisher.confirms[first:])))
            time.sleep(SETTLING_SECONDS)
    return {"pause": median(pauses) * 1000}


def idle(load: Load) -> Sample:
    """The CPU time that a node takes once the leads are spread and every vhost rests."""

    def seconds(node: Broker) -> float:
        fields = Path(f"/proc/{node.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    nodes = [load.broker, *load.broker.others]
    _command(load.broker, "transfer")
    time.sleep(3 * SETTLING_SECONDS)
    before = [seconds(node) for node in nodes]
    time.sleep(IDLE_SECONDS)
    return {"idle": max(seconds(node) - was for node, was in zip(nodes, before, strict=True)) / IDLE_SECONDS * 100}
