"""Measures memory, disk and recovery at scale, during changes of plugins, and beside clients that misbehave.

Run it as `SLUICE=target/release/sluice python3 tests/bench/scale.py`. It needs Linux, and 25 GiB of disk at full size.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import growth
import raw_amqp as amqp
from brokers import BenchError
from probe import probing
from subject import MIB, Figure, Subject


def backlog(broker: Subject, scale: float) -> Iterator[Figure]:
    """10 million queued 1 KiB messages, a kill, and a drain."""
    tenth, queue = int(1_000_000 * scale), ("--queue", "backlog")
    broker.start()
    rates = [broker.bench(tenth, "--mode", "fill", *queue) for _ in range(10)]
    yield "first tenth, messages a second", rates[0], ""
    yield "last tenth against the first, %", 100 * rates[-1] / rates[0], "≥ 70"
    yield "peak memory, MiB", broker.memory_mib(), "< 500"
    yield "data folder, MiB", broker.disk_mib(), ""
    broker.kill()
    began = time.monotonic()
    broker.start()
    if broker.connect().depth("backlog") != 10 * tenth:
        raise BenchError("messages were lost")
    yield "serving again after kill -9, seconds", time.monotonic() - began, "< 10"
    yield "drain, messages a second", broker.bench(10 * tenth, "--mode", "drain", *queue), ""
    yield "peak memory in recovery and drain, MiB", broker.memory_mib(), "< 500"
    yield "data folder once idle, MiB", broker.idle_disk_mib(), ""


def small_backlog(broker: Subject, scale: float, kind: str = "classic") -> Iterator[Figure]:
    """100 million queued messages of 16 bytes, and a kill."""
    count = int(100_000_000 * scale)
    broker.start()
    queue = ("--queue", "small", "--arg", f"x-queue-type={kind}")
    yield "fill, messages a second", broker.bench(count, "--mode", "fill", "--size", "16", *queue), ""
    yield "memory, MiB", broker.memory_mib("VmRSS"), "≤ 150"
    broker.kill()
    began = time.monotonic()
    broker.start()
    if broker.connect().depth("small", kind) != count:
        raise BenchError("messages were lost")
    yield "serving again after kill -9, seconds", time.monotonic() - began, "≤ 3"
    yield "peak memory in recovery, MiB", broker.memory_mib(), "≤ 150"


def small_stream(broker: Subject, scale: float) -> Iterator[Figure]:
    """The same in a stream."""
    return small_backlog(broker, scale, "stream")


def keys(broker: Subject, scale: float) -> Iterator[Figure]:
    """50 million live dedup keys, whose messages have been consumed, and a kill."""
    count, keyed = int(50_000_000 * scale), ("--size", "64", "--key-header", "key", "--queue")
    settings = '{ key = "header:key", until = "window", window = "1d" }'
    config = f'[[interceptor]]\nname = "once"\nplugin = "dedup"\nqueues = ["*"]\nconfig = {settings}\n'
    broker.start(config)
    few = broker.bench(count // 50, *keyed, "few")
    before = broker.memory_mib("VmRSS")
    rate = broker.bench(count, *keyed, "keys")
    yield "messages a second", rate, ""
    yield "against a fiftieth as many, %", 100 * rate / few, "≥ 50"
    yield "memory for each key, bytes", (broker.memory_mib("VmRSS") - before) * MIB / count, "≤ 12"
    broker.kill()
    began = time.monotonic()
    broker.start(config)
    broker.connect().depth("keys")
    yield "serving again after kill -9, seconds", time.monotonic() - began, ""
    yield "peak memory in recovery for each key, bytes", (broker.memory_mib() - before) * MIB / count, ""


def stuck(broker: Subject, scale: float) -> Iterator[Figure]:
    """20 GiB pass through in backlogs of 200 MiB, and one message of each stays behind."""
    rounds, peak = max(1, round(103 * scale)), 0.0
    broker.start()
    client = broker.connect()
    client.call(amqp.declare("stuck"))
    client.call(amqp.SELECT_CONFIRMS)
    for _ in range(rounds):
        broker.bench(25_600, "--mode", "fill", "--queue", "passing", "--size", "4096")
        client.call(amqp.publish("stuck", bytes(1024)))
        broker.bench(25_600, "--mode", "fill", "--queue", "passing", "--size", "4096")
        broker.bench(51_200, "--mode", "drain", "--queue", "passing")
        peak = max(peak, broker.disk_mib())
    if client.depth("stuck") != rounds:
        raise BenchError("messages were lost")
    yield "data folder at its largest, MiB", peak, "< 512"
    yield "data folder once idle, MiB", broker.idle_disk_mib(), ""


def queues(broker: Subject, scale: float) -> Iterator[Figure]:
    """100,000 durable queues with a message each."""
    count = int(100_000 * scale)
    broker.start()
    broker.bench(count, "--mode", "fill", "--queue", "many", "--queues", str(count))
    yield "peak memory, MiB", broker.memory_mib(), "< 500"


def connections(broker: Subject, scale: float) -> Iterator[Figure]:
    """10,000 connections, each with a consumer."""
    broker.start()
    clients = [broker.connect() for _ in range(int(10_000 * scale))]
    clients[0].call(amqp.declare("shared"))
    for client in clients:
        client.call(amqp.consume("shared"))
    yield "peak memory, MiB", broker.memory_mib(), "< 500"


def vhosts(broker: Subject, scale: float) -> Iterator[Figure]:
    """200 vhosts that have nothing to do."""
    broker.start()
    for number in range(int(200 * scale)):
        broker.command("vhosts", "create", f"v{number}")
    # The pool keeps a spare thread for ten seconds.
    time.sleep(12)
    yield "threads", len(list(Path(f"/proc/{broker.pid}/task").iterdir())), "no growth"
    yield "memory, MiB", broker.memory_mib("VmRSS"), ""


def rekey(broker: Subject, scale: float) -> Iterator[Figure]:
    """dedup's key changes on a backlog of a million, while a publisher sends each new message twice."""
    count, interceptor = int(1_000_000 * scale), '[[interceptor]]\nname = "once"\nplugin = "dedup"\nqueues = ["keys"]\n'
    broker.start(interceptor + 'config = { key = "header:key" }\n')
    client = broker.connect()
    client.call(amqp.declare("keys"))
    client.call(amqp.SELECT_CONFIRMS)
    broker.bench(count, "--mode", "fill", "--queue", "keys", "--key-header", "key")
    client.call(amqp.publish("keys", b"0"))
    broker.configure(interceptor + 'config = { key = "body" }\n')
    with probing(broker.connect(), "other", lambda _: b"x") as other:
        broker.command("reload")
        began = time.monotonic()
        # The first two are duplicates of the backlog's last message.
        with probing(broker.connect(), "keys", lambda number: b"%d" % (number // 2)) as own:
            while client.depth("keys") == count + 1:
                time.sleep(0.05)
            restored = time.monotonic() - began
    client.call(amqp.publish("keys", b"last"))
    while (depth := client.depth("keys")) < (expected := count + 2 + (own.sent - 1) // 2):
        time.sleep(0.05)
    if depth != expected:
        raise BenchError(f"{depth - expected} duplicates got in")
    yield "keys restored, seconds", restored, ""
    yield "its publisher's longest wait, ms", own.longest_ms, "< 1,000"
    yield "another queue's longest wait, ms", other.longest_ms, "< 20"


def deploys(broker: Subject, scale: float) -> Iterator[Figure]:
    """Plugins are changed in each way on a backlog of 100,000, in a vhost with 10,000 queues."""
    broker.start()
    idle = b"".join(amqp.declare(f"idle-{number}", wait=False) for number in range(int(10_000 * scale)))
    broker.connect().call(idle + amqp.declare("work"))
    broker.bench(int(100_000 * scale), "--mode", "fill", "--queue", "work", "--key-header", "key")
    broker.idle_disk_mib()
    module = str(Path(__file__).resolve().parents[2] / "broker/sandbox/bundled/dedup.wasm")
    deploy = partial(broker.command, "plugin", "deploy", module, "--name", "once", "--queues", "work")
    steps: dict[str, Callable[[], object]] = {
        "no change": lambda: None,
        "a reload": partial(broker.command, "reload"),
        "a deploy": partial(deploy, '{ key = "header:key" }'),
        "a shadow": partial(deploy, '{ key = "body" }', "--shadow"),
        **{
            f"`{it}`": partial(broker.command, "plugin", it, "once")
            for it in ["promote", "pause", "resume", "rollback"]
        },
        "a client's first use of a plugin": partial(
            broker.connect().call, amqp.declare("asked", switch="x-jms-groups")
        ),
    }
    broker.configure(
        '[[interceptor]]\nname = "turns"\nplugin = "fair"\nqueues = ["work"]\nconfig = { key = "routing_key" }\n'
    )
    for what, step in steps.items():
        with (
            probing(broker.connect(), "other", lambda _: b"x") as other,
            probing(broker.connect(), "transient", lambda _: b"x", persistent=False) as transient,
        ):
            step()
            time.sleep(3)
        yield f"another queue's longest wait in {what}, ms", other.longest_ms, "< 20"
        yield "the same for transient messages, which need no sync", transient.longest_ms, "< 20"


def _beside(broker: Subject, misbehave: Callable[[amqp.Connection], object]) -> Iterator[Figure]:
    broker.start()
    alone = sorted(broker.bench(200_000) for _ in range(3))[1]
    before, client = broker.memory_mib(), broker.connect()
    client.call(amqp.declare("other"))
    misbehave(client)
    yield "added peak memory, MiB", broker.memory_mib() - before, "bounded"
    yield "another client's speed, %", 100 * sorted(broker.bench(200_000) for _ in range(3))[1] / alone, ""


def deaf_consumer(broker: Subject, scale: float) -> Iterator[Figure]:
    """A consumer with no prefetch limit never reads, while 1 GiB arrives for it."""

    def misbehave(client: amqp.Connection) -> None:
        client.call(amqp.consume("other"))
        broker.bench(int(65_536 * scale), "--mode", "fill", "--queue", "other", "--size", "16384")

    return _beside(broker, misbehave)


def deaf_publisher(broker: Subject, scale: float) -> Iterator[Figure]:
    """A publisher sends 20 million unroutable messages, and never reads their confirms."""

    def misbehave(client: amqp.Connection) -> None:
        client.call(amqp.SELECT_CONFIRMS)
        client.flood(amqp.publish("nowhere", bytes(16)) * 1000, int(20_000 * scale))

    return _beside(broker, misbehave)


def endless_transaction(broker: Subject, scale: float) -> Iterator[Figure]:
    """A transaction is given 4 GiB, and is never committed."""

    def misbehave(client: amqp.Connection) -> None:
        client.call(amqp.SELECT_TRANSACTIONS)
        client.flood(amqp.publish("other", bytes(1024)) * 1024, int(4096 * scale))

    return _beside(broker, misbehave)


AT_SCALE = [
    backlog,
    small_backlog,
    small_stream,
    keys,
    stuck,
    queues,
    connections,
    vhosts,
    rekey,
    deploys,
    *growth.CASES,
]
CASES = {case.__name__: case for case in [*AT_SCALE, deaf_consumer, deaf_publisher, endless_transaction]}


def measure(name: str, scale: float, parent: Path) -> list[Figure]:
    with tempfile.TemporaryDirectory(dir=parent.resolve(), prefix="scale.") as folder:
        broker = Subject(Path(folder))
        with broker.running:
            return list(CASES[name](broker, scale))


def main() -> None:
    cases = "\n".join(f"  {name:20} {case.__doc__}" for name, case in CASES.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=cases, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="by default, all")
    parser.add_argument("--scale", type=float, default=1, help="a share of the full size; a tenth of it is run too")
    parser.add_argument("--folder", type=Path, default=Path("target"), help="where the data goes")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(f"| Case | Figure | At {args.scale / 10:g} | At {args.scale:g} | Target at 1 |\n|---|---|--:|--:|---|")
    for name in args.cases or CASES:
        small, large = (measure(name, scale, args.folder) for scale in (args.scale / 10, args.scale))
        for (what, tenth, target), (_, full, _) in zip(small, large, strict=True):
            print(f"| {name} | {what} | {tenth:,.1f} | {full:,.1f} | {target} |", flush=True)


if __name__ == "__main__":
    main()
