"""A real RabbitMQ, from RABBITMQ_PREFIX, with its management API and shovels."""

import base64
import json
import os
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest
from harness import DEADLINE_SECONDS, free_port, wait_for

PLUGINS = "rabbitmq_management, rabbitmq_shovel, rabbitmq_shovel_management, rabbitmq_consistent_hash_exchange"
PLUGINS += ", rabbitmq_random_exchange"


class RabbitMq:
    """On free loopback ports, which it keeps through restarts, as it does its data."""

    def __init__(self, folder: Path, statistics_ms: int = 500, plugins: str = PLUGINS) -> None:
        assert "RABBITMQ_PREFIX" in os.environ, "run `. tests/setup.sh; need_rabbitmq` first, as tests/run does"
        self.prefix, self.folder = Path(os.environ["RABBITMQ_PREFIX"]).resolve(), folder
        self.amqp_port, self.http_port, names_port, nodes_port = (free_port() for _ in range(4))
        (folder / "plugins").write_text(f"[{plugins}].\n")
        http = "management" if "rabbitmq_management" in plugins else "prometheus"
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.default = 127.0.0.1:{self.amqp_port}\n"
            f"{http}.tcp.ip = 127.0.0.1\n{http}.tcp.port = {self.http_port}\n"
            f"distribution.listener.interface = 127.0.0.1\ncollect_statistics_interval = {statistics_ms}\n"
        )
        self.environment = os.environ | {
            "PATH": f"{self.prefix / 'bin'}:{os.environ['PATH']}",
            "HOME": str(folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(names_port),
            "RABBITMQ_DIST_PORT": str(nodes_port),
            "RABBITMQ_NODENAME": "old@localhost",
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_PID_FILE": str(folder / "pid"),
            # Idle schedulers would spin.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }
        # Erlang would otherwise start its name server as a daemon, which outlives the tests.
        self.names = subprocess.Popen([self.prefix / "bin/epmd"], env=self.environment)
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        log = self.folder / "log"
        with log.open("w") as output:
            command = [self.prefix / "lib/rabbitmq/sbin/rabbitmq-server"]
            process = self.process = subprocess.Popen(
                command, env=self.environment, cwd=self.folder, stdout=output, stderr=output
            )

        def has_settled() -> bool:
            return "Server startup complete" in log.read_text() or process.poll() is not None

        # On a loaded machine it takes longer than one wait.
        with suppress(AssertionError):
            wait_for("RabbitMQ", has_settled)
        wait_for("RabbitMQ", has_settled)
        assert process.poll() is None, log.read_text()[-2000:]

    def wait_until_saved(self, quorum_queue: str) -> None:
        """It lists a new one on disk half a second late. Killed sooner, it comes back with that queue leaderless."""

        def is_listed() -> bool:
            return any(quorum_queue.encode() in file.read_bytes() for file in self.folder.glob("data/**/names.dets"))

        wait_for("RabbitMQ to save the queue", is_listed)

    def kill(self) -> None:
        """`kill -9` of the Erlang machine, after which its start script ends."""
        process, self.process = self.process, None
        if process and process.poll() is None:
            os.kill(int((self.folder / "pid").read_text()), 9)
            process.wait(DEADLINE_SECONDS)

    def close(self) -> None:
        try:
            self.kill()
        finally:
            self.names.kill()
            self.names.wait()

    def amqp_url(self, vhost: str = "%2f") -> str:
        return f"amqp://guest:guest@127.0.0.1:{self.amqp_port}/{vhost}"

    def http_url(self) -> str:
        return f"http://127.0.0.1:{self.http_port}"

    def api(self, method: str, path: str, body: Any = None) -> Any:
        headers = {"Authorization": "Basic " + base64.b64encode(b"guest:guest").decode()}
        headers["Content-Type"] = "application/json"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.http_url()}/api/{path}", data, headers, method=method)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=DEADLINE_SECONDS) as answer:
            return json.loads(answer.read() or "null")


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory: pytest.TempPathFactory) -> Iterator[RabbitMq]:
    """One for all tests, so each uses names or a vhost of its own."""
    broker = RabbitMq(tmp_path_factory.mktemp("rabbitmq"))
    try:
        broker.start()
        yield broker
    finally:
        broker.close()
