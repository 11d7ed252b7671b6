"""Runs `sluice serve` for tests with Python clients."""

import itertools
import os
import random
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = REPOSITORY / os.environ.get("SLUICE", "target/debug/sluice")
DEADLINE_SECONDS = 60
DEFAULT_LISTENERS = ("amqp", "stomp", "mqtt", "openwire", "http")
# Each of pytest's workers has ports of its own.
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
OWN_PORTS = range(16_000 + WORKER, 25_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
PORTS = itertools.cycle(random.sample(OWN_PORTS, len(OWN_PORTS)))

Found = TypeVar("Found")


def wait_for(what: str, look: Callable[[], Found | None]) -> Found:
    """Blocks until `look` returns something true."""
    end = time.monotonic() + DEADLINE_SECONDS
    while not (found := look()):
        assert time.monotonic() < end, f"timed out waiting for {what}"
        time.sleep(0.02)
    return found


def free_port() -> int:
    """One below the range that the system hands out, so that nothing takes it while its server is down."""
    while True:
        port = next(PORTS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def interceptor(plugin: str, config: str = "", on: str = 'queues = ["*"]') -> str:
    """An `[[interceptor]]` table for a bundled plugin."""
    return f'[[interceptor]]\nname = "{plugin}"\nplugin = "{plugin}"\n{on}\nconfig = {{ {config} }}\n'


class Sluice:
    """A broker on free ports, which it keeps through restarts. Give a further listener the address `127.0.0.1:0`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = folder / "sluice.toml"
        self.log_file = folder / "sluice.log"
        self.process: subprocess.Popen[bytes] | None = None
        self.log_file.touch()

    def start(self, config: str = "") -> "Sluice":
        self.config.write_text(config)
        self.launch()
        return self

    def launch(self) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SLUICE_")}
        for listener in DEFAULT_LISTENERS:
            if not re.search(rf"^\s*{listener} =", self.config.read_text(), re.MULTILINE):
                environment[f"SLUICE_LISTEN_{listener.upper()}"] = f"127.0.0.1:{free_port()}"
        for listener, address in re.findall(r"listening for (\w+) on ([^\s\"]+)", self.log()):
            environment[f"SLUICE_LISTEN_{listener.upper()}"] = address
        print(self.log())
        with self.log_file.open("w") as log:
            command = [str(BINARY), "serve", "--config", str(self.config)]
            process = self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        wait_for("the broker to serve", lambda: "Sluice is ready" in self.log() or process.poll() is not None)
        assert process.poll() is None, "the broker did not start"

    def log(self) -> str:
        """What the latest process has logged."""
        return self.log_file.read_text(errors="replace")

    def port(self, listener: str) -> int:
        """A listener's port, by its key under `[listen]`."""
        found = re.search(rf"listening for {listener} on [^\s\"]+:(\d+)", self.log())
        assert found, f"{listener} is off"
        return int(found[1])

    def amqp_url(self) -> str:
        return f"amqp://guest:guest@127.0.0.1:{self.port('amqp')}/%2f"

    def http_url(self) -> str:
        return f"http://127.0.0.1:{self.port('http')}"

    def kill(self) -> None:
        """`kill -9`."""
        self._end(signal.SIGKILL)

    def stop(self) -> None:
        """Sends TERM, and expects a clean exit."""
        assert self._end(signal.SIGTERM) == 0

    def crash(self) -> None:
        self.kill()
        self.launch()

    def restart(self) -> None:
        self.stop()
        self.launch()

    def reload(self, config: str) -> bool:
        """Writes the config, sends HUP, and says whether the broker took it."""
        assert self.process
        before = len(self.log())
        self.config.write_text(config)
        self.process.send_signal(signal.SIGHUP)
        outcome = wait_for("the reload", lambda: re.search("reloaded the config|reload failed", self.log()[before:]))
        return outcome[0] != "reload failed"

    def _end(self, how: signal.Signals) -> int:
        process, self.process = self.process, None
        assert process and process.poll() is None, "the broker died"
        process.send_signal(how)
        return process.wait(DEADLINE_SECONDS)
