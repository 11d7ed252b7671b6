"""Measures Sluice and its peers in turn, and writes results.md, results.json and chart.svg."""

import argparse
import json
import os
import platform
import re
import signal
import sys
import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import brokers
import chart
import cluster
import jms
import watched
from brokers import BenchError, Broker
from procedures import Load, Sample, disk_limit
from results import METRICS, Results, Series, show, tables
from rows import ROWS, Case, Row

WARM_UP_MESSAGES = 20_000
BODY_BYTES = 1024


def parse_options() -> argparse.Namespace:
    epilog = "rows:\n" + "\n".join(f"  {row.name:12} {row.title}" for row in ROWS)
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("tests/bench/run", description=__doc__, epilog=epilog, formatter_class=formatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="the rows to run (default: all)")
    parser.add_argument("--runs", type=int, default=3, help="runs of each case (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of messages")
    parser.add_argument("--full", action="store_true", help="full sizes, the same for every broker; takes hours")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=URL", help="a further running broker")
    parser.add_argument("--no-rabbitmq", action="store_true", help="leave RabbitMQ and Mosquitto out")
    parser.add_argument("--out", type=Path, default=Path("target/bench"), help="for the results and the brokers' data")
    parser.add_argument("--append", action="store_true", help="keep the other rows of the last results")
    options = parser.parse_args()
    if unknown := set(options.rows) - {row.name for row in ROWS}:
        parser.error(f"no such row: {', '.join(sorted(unknown))}; --help lists them")
    if options.runs < 1 or options.scale <= 0:
        parser.error("--runs and --scale must be above 0")
    if not all(re.fullmatch(r"[^=]+=amqps?://.*", peer) for peer in options.peer):
        parser.error("--peer takes NAME=URL, such as LavinMQ=amqp://127.0.0.1:5673")
    return options


class Bench:
    def __init__(self, options: argparse.Namespace, stack: ExitStack) -> None:
        self.options = options
        self.stack = stack
        self.rabbitmq: Broker | None = None

    def cases(self, row: Row) -> list[Case]:
        """A further peer runs what the row's first RabbitMQ case does, on its default kind of queue."""
        left_out = ("rabbitmq", "mosquitto") if self.options.no_rabbitmq else ()
        cases = [case for case in row.cases if case.broker not in left_out]
        takes_peers = not (row.is_mqtt or row.is_cluster or row.is_bridge)
        for model in [case for case in row.cases if case.broker == "rabbitmq" and takes_peers][:1]:
            for name, url in (peer.split("=", 1) for peer in self.options.peer):
                cases.append(replace(model, label=name, broker=url, options=_without_quorum(model.options)))
        return cases

    def messages(self, row: Row, case: Case) -> int:
        count = (row.full_messages or row.messages) if self.options.full else row.messages
        is_peer = case.broker not in ("sluice", "disk")
        share = case.share * (row.peer_share if is_peer and not self.options.full else 1)
        return max(1, round(count * share * float(self.options.scale)))

    def measure(self, row: Row) -> dict[str, Series]:
        """The cases take turns, so that a slow spell of the machine falls on all of them."""
        cases = self.cases(row)
        results = {case.label: Series(self.messages(row, case)) for case in cases}
        for run in range(self.options.runs):
            for case in cases:
                series, start = results[case.label], time.monotonic()
                try:
                    sample = self.sample(row, case, series.messages)
                    series.samples.append(sample)
                    said = ", ".join(f"{show(sample[key])} {METRICS[key].unit}" for key in row.metrics if key in sample)
                except BenchError as error:
                    series.errors.append(said := str(error))
                took = time.monotonic() - start
                print(f"{row.name} {run + 1}/{self.options.runs}, {case.label}: {said} ({took:.0f} s)", file=sys.stderr)
        return results

    def sample(self, row: Row, case: Case, messages: int) -> Sample:
        # What the last case left unwritten must not be this one's to wait for.
        os.sync()
        if case.broker == "disk":
            return disk_limit(self.options.out, messages, row.disk_batch, BODY_BYTES)
        with ExitStack() as stack:
            if row.is_bridge:
                broker = Broker(case.broker, folder=self.options.out)
            elif row.is_mqtt:
                broker = stack.enter_context(brokers.with_mqtt(case.broker, self.options.out))
            elif row.is_jms:
                broker = stack.enter_context(jms.start(case.broker, self.options.out, case.config))
            elif row.is_cluster:
                broker = stack.enter_context(cluster.start(case.broker, self.options.out, case.config, case.options))
            elif case.is_watched:
                broker = stack.enter_context(watched.sluice(self.options.out, case.config))
            elif case.broker == "sluice":
                broker = stack.enter_context(brokers.sluice(self.options.out, case.config))
            else:
                broker = self.warm_rabbitmq() if case.broker == "rabbitmq" else Broker(case.broker)
            return row.procedure(Load(broker, messages, f"{row.options} {case.options}"))

    def warm_rabbitmq(self) -> Broker:
        if not self.rabbitmq:
            self.rabbitmq = self.stack.enter_context(brokers.rabbitmq(self.options.out))
            for options in ("", "--arg x-queue-type=quorum"):
                Load(self.rabbitmq, WARM_UP_MESSAGES, options).run()
        return self.rabbitmq


def _without_quorum(options: str) -> str:
    return options.replace("--arg x-queue-type=quorum", "")


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    system = f"{platform.system()} {platform.release()}"
    return f"{cores} cores of {model[1] if model else platform.machine()}, {memory_gib:.0f} GiB, {system}"


def read_results(file: Path) -> Results:
    rows = json.loads(file.read_text())["rows"] if file.exists() else {}
    return {name: {label: Series(**series) for label, series in cases.items()} for name, cases in rows.items()}


def write_results(folder: Path, results: Results) -> None:
    rows = [row for row in ROWS if row.name in results]
    plain = {name: {label: asdict(series) for label, series in cases.items()} for name, cases in results.items()}
    (folder / "results.json").write_text(json.dumps({"machine": machine(), "rows": plain}, indent=1) + "\n")
    (folder / "results.md").write_text(f"Measured on {machine()}.\n\n{tables(rows, results)}")
    (folder / "chart.svg").write_text(chart.draw(rows, results))


def main() -> int:
    options = parse_options()
    # So that TERM, like an interrupt, stops the brokers on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options.out.mkdir(parents=True, exist_ok=True)
    results = read_results(options.out / "results.json") if options.append else {}
    with ExitStack() as stack:
        bench = Bench(options, stack)
        for row in ROWS:
            if row.name in options.rows or not options.rows:
                results[row.name] = bench.measure(row)
                write_results(options.out, results)
    print((options.out / "results.md").read_text())
    print(f"The tables, the samples and the chart are in {options.out}.", file=sys.stderr)
    return int(any(series.errors for cases in results.values() for series in cases.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
