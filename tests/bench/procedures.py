"""The ways of taking one sample from a broker, and from the disk alone."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from brokers import BenchError, Broker, sluice_binary

Sample = dict[str, float]
STREAM = "--arg x-queue-type=stream"


@dataclass(frozen=True)
class Load:
    broker: Broker
    messages: int
    options: str

    def run(self, options: str = "", messages: int | None = None) -> dict[str, Any]:
        """One `sluice bench`. A run that lost, repeated or refused a message does not count."""
        command = [sluice_binary(), "bench", self.broker.url, "--json", "--quiet"]
        command += ["--messages", str(messages or self.messages), *f"{self.options} {options}".split()]
        command += ["--pid", str(self.broker.pid)] if self.broker.pid and Path("/proc/self").exists() else []
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise BenchError(done.stderr.strip())
        report: dict[str, Any] = json.loads(done.stdout)
        if faults := [f"{report[kind]} {kind}" for kind in ("nacked", "missing", "repeated") if report[kind]]:
            raise BenchError(", ".join(faults))
        return report


Procedure = Callable[[Load], Sample]


def flow(load: Load) -> Sample:
    report = load.run()
    sample = {
        "rate": report["messages_per_second"],
        "cpu": report["broker_cpu_us_per_message"],
        "p99": report["delivery_ms"]["p99"],
        "stall": report["delivery_ms"]["max"],
    }
    return {metric: value for metric, value in sample.items() if value}


def fill_then_drain(load: Load) -> Sample:
    fill, drain = load.run("--mode fill"), load.run("--mode drain")
    return {
        "fill": fill["messages_per_second"],
        "drain": drain["messages_per_second"],
        "seconds": fill["seconds"] + drain["seconds"],
    }


def drain_keyed(load: Load) -> Sample:
    """Each key has ten messages, in two bursts of five."""
    load.run(f"--mode fill --key-header key --keys {max(1, load.messages // 10)} --key-burst 5")
    return {"drain": load.run("--mode drain")["messages_per_second"]}


def replay(load: Load) -> Sample:
    load.run(f"--mode fill {STREAM}")
    return {"rate": load.run("--mode drain --consumer-arg x-stream-offset=first")["messages_per_second"]}


def seek(load: Load) -> Sample:
    """From subscribing in the middle of a stream to the first message: the median of several places."""
    load.run(f"--mode fill {STREAM}")
    options = "--mode drain --keep --prefetch 1 --consumer-arg x-stream-offset="
    reports = [load.run(f"{options}{load.messages * place // 40}", messages=1) for place in range(5, 20)]
    return {"seek": median(report["seconds"] for report in reports) * 1000}


def disk_limit(parent: Path, messages: int, batch: int, size: int) -> Sample:
    """Appends the bodies to a plain file, and syncs after each batch."""
    sync = getattr(os, "fdatasync", os.fsync)
    data, batches = os.urandom(batch * size), max(1, messages // batch)
    with tempfile.NamedTemporaryFile(dir=parent) as file:
        start = time.perf_counter()
        for _ in range(batches):
            file.write(data)
            file.flush()
            sync(file.fileno())
        return {"rate": batches * batch / (time.perf_counter() - start)}
