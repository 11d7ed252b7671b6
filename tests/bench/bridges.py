"""Bridges that drain a backlog: from a table, and from one broker to another. Each case starts its own servers."""

import base64
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import brokers
from brokers import BenchError, Broker
from procedures import Load, Sample
from raw_amqp import Connection

BATCH_ROWS = 1000
BODY_BYTES = 1024
WARM_UP_MESSAGES = 20_000
# One client, which receives the rows. It knows their ids, as a reader would have them from the first statement.
SELECT_AND_DELETE = f"""
SELECT id, body FROM outbox ORDER BY id LIMIT {BATCH_ROWS};
\\set last :last + {BATCH_ROWS}
DELETE FROM outbox WHERE id > :last - {BATCH_ROWS} AND id <= :last;
"""


def _run(*command: str, given: str = "", cwd: str | None = None, user: str | None = None) -> str:
    done = subprocess.run(command, input=given, cwd=cwd, user=user, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{command[0]}: {done.stderr.strip()}")
    return done.stdout.strip()


def _put(port: int, path: str, body: object) -> None:
    headers = {"Authorization": "Basic " + base64.b64encode(b"guest:guest").decode()}
    headers["Content-Type"] = "application/json"
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/api/{path}", json.dumps(body).encode(), headers, method="PUT"
    )
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


def _wait(is_done: Callable[[], bool]) -> None:
    end = time.monotonic() + 10 * brokers.PATIENCE_SECONDS
    while not is_done():
        if time.monotonic() > end:
            raise BenchError("the backlog was not drained")
        time.sleep(0.01)


def _arrivals(target: Broker, queue: str, count: int, begin: Callable[[], None]) -> float:
    """The seconds from the start until all are in the queue."""
    watcher = Connection(urlsplit(target.url).port or 0)
    watcher.depth(queue)
    start = time.perf_counter()
    begin()
    _wait(lambda: watcher.depth(queue) >= count)
    seconds = time.perf_counter() - start
    time.sleep(0.2)
    if (depth := watcher.depth(queue)) != count:
        raise BenchError(f"{depth - count} repeated")
    return seconds


@contextmanager
def _postgres(parent: Path) -> Iterator[str]:
    """With its defaults. It does not run as root, and then its data go where another user can reach them."""
    (port,) = brokers.free_ports(1)
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(dir=None if user else parent.resolve(), prefix="postgres.") as folder:
        if user:
            shutil.chown(folder, user)
        _run("initdb", "-Atrust", "-Ubench", "-EUTF8", "--no-locale", "-N", "data", cwd=folder, user=user)
        command = f"postgres -D data -h 127.0.0.1 -p {port} --unix_socket_directories=".split()
        server = subprocess.Popen(command, cwd=folder, user=user, stderr=subprocess.DEVNULL)
        url = f"postgres://bench@127.0.0.1:{port}/postgres"
        try:
            _wait(lambda: subprocess.run(["pg_isready", "-qd", url], check=False).returncode == 0)
            yield url
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()


def from_table(load: Load) -> Sample:
    parent, batches = load.broker.folder or Path(), max(1, load.messages // BATCH_ROWS)
    rows = batches * BATCH_ROWS
    with ExitStack() as stack:
        url = stack.enter_context(_postgres(parent))
        body = f"repeat(md5(n::text), {BODY_BYTES // 32})"
        fill = f"INSERT INTO outbox (body) SELECT {body} FROM generate_series(1, {rows}) n"
        for sql in "CREATE TABLE outbox (id bigserial PRIMARY KEY, body text)", fill, "VACUUM ANALYZE", "CHECKPOINT":
            _run("psql", url, "-Xc", sql)
        if load.broker.url == "postgres":
            start = time.perf_counter()
            _run("pgbench", "-nf-", "-Dlast=0", f"-t{batches}", url, given=SELECT_AND_DELETE)
            seconds = time.perf_counter() - start
        else:
            (http,) = brokers.free_ports(1)
            sluice = stack.enter_context(brokers.sluice(parent, listen={"http": http}))
            brokers.wait_for_port(http)
            bridge = {"from": {"url": url, "table": "outbox"}, "to": {"queue": "in"}}
            seconds = _arrivals(sluice, "in", rows, lambda: _put(http, "sluice/v1/bridges/%2F/b", bridge))
        if (left := _run("psql", url, "-XAtc", "SELECT count(*) FROM outbox")) != "0":
            raise BenchError(f"{left} rows are left")
        return {"rate": rows / seconds}


def between_brokers(load: Load) -> Sample:
    """The bridge, or the shovel, runs in the source's broker. Each has its defaults."""
    parent, (http,) = load.broker.folder or Path(), brokers.free_ports(1)
    with ExitStack() as stack:
        if load.broker.url == "sluice":
            source = stack.enter_context(brokers.sluice(parent, listen={"http": http}))
            target = stack.enter_context(brokers.sluice(parent))
        else:
            settings = ["management.tcp.ip = 127.0.0.1", f"management.tcp.port = {http}"]
            source = stack.enter_context(brokers.rabbitmq(parent, ["rabbitmq_shovel", "rabbitmq_management"], settings))
            target = stack.enter_context(brokers.rabbitmq(parent))
        brokers.wait_for_port(http)

        def drain(queue: str, count: int) -> float:
            Load(source, count, f"--mode fill --queue {queue}").run()
            os.sync()
            shovel = {"src-uri": "amqp://", "src-queue": queue, "dest-uri": target.url, "dest-queue": queue}
            return _arrivals(
                target, queue, count, lambda: _put(http, f"parameters/shovel/%2F/{queue}", {"value": shovel})
            )

        drain("warm-up", min(WARM_UP_MESSAGES, load.messages))
        return {"rate": load.messages / drain("backlog", load.messages)}
