"""ActiveMQ's Java client, against Sluice and against ActiveMQ. `run` puts the classes of `java/` on CLASSPATH."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import brokers
from brokers import BenchError, Broker
from procedures import Load, Sample

JAVA = ["java", "-Xmx1g", "-XX:+UseSerialGC"]


@contextmanager
def start(kind: str, parent: Path, config: str) -> Iterator[Broker]:
    """A fresh `sluice` or `activemq` that listens for OpenWire."""
    (port,) = brokers.free_ports(1)
    url = f"tcp://127.0.0.1:{port}"
    if kind == "sluice":
        with brokers.sluice(parent, config, {"openwire": port}) as broker:
            brokers.wait_for_port(port)
            yield replace(broker, url=url)
        return
    with tempfile.TemporaryDirectory(dir=parent.resolve(), prefix="activemq.") as name:
        command = [*JAVA, "sluice.bench.ActiveMq", name, url]
        with brokers.server(command, os.environ, Path(name, "log"), port) as pid:
            yield Broker(url, pid)


def flow(load: Load) -> Sample:
    """The options are the number of producers, and the messages in a transaction, or 1 for none; then `transient`."""
    arguments = [load.broker.url, str(load.broker.pid), str(load.messages), *load.options.split()]
    done = subprocess.run([*JAVA, "sluice.bench.Flow", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(done.stderr.strip())
    report = json.loads(done.stdout)
    messages = report["messages"]
    return {
        "rate": messages / report["seconds"],
        "cpu": report["broker_cpu_seconds"] * 1e6 / messages,
        "ceiling": messages * report["cores"] / max(report["client_cpu_seconds"], 0.01),
    }
