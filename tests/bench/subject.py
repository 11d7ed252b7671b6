"""The broker that the scale benchmark measures."""

import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import raw_amqp as amqp
from brokers import BenchError, free_ports, server, sluice_binary

MIB = 1 << 20
# What was measured, its value, and the target at full size.
Figure = tuple[str, float, str]


class Subject:
    """A broker that can be killed and started again on the same folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.running, self.pid = folder, ExitStack(), 0
        self.port, self.http_port, self.mqtt_port = free_ports(3)

    def configure(self, config: str) -> None:
        ports = f'amqp = "127.0.0.1:{self.port}"\nhttp = "127.0.0.1:{self.http_port}"\n'
        others = f'mqtt = "127.0.0.1:{self.mqtt_port}"\nstomp = false\nopenwire = false\n'
        (self.folder / "sluice.toml").write_text(f"[listen]\n{ports}{others}{config}")

    def start(self, config: str = "") -> None:
        self.configure(config)
        command = [sluice_binary(), "serve", "--config", "sluice.toml"]
        self.pid = self.running.enter_context(server(command, {}, self.folder / "log", self.port))

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        self.running.close()

    def connect(self) -> amqp.Connection:
        return amqp.Connection(self.port)

    def command(self, *arguments: str) -> None:
        url = f"http://127.0.0.1:{self.http_port}"
        done = subprocess.run([sluice_binary(), *arguments, "--url", url], capture_output=True, text=True, check=False)
        if done.returncode:
            raise BenchError(done.stderr)

    def memory_mib(self, field: str = "VmHWM") -> float:
        """Resident memory: by default its peak."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def bytes_read(self) -> int:
        """From files and sockets, whether or not the kernel had them in its cache."""
        return int(Path(f"/proc/{self.pid}/io").read_text().split()[1])

    def disk_mib(self) -> float:
        return sum(file.stat().st_blocks for file in (self.folder / "data").rglob("*")) * 512 / MIB

    def cpu_ticks(self) -> int:
        return sum(map(int, Path(f"/proc/{self.pid}/stat").read_text().split()[13:15]))

    def idle_disk_mib(self) -> float:
        """Waits until the broker has finished its upkeep."""
        before = -1_000
        while (ticks := self.cpu_ticks()) - before > 2:
            before = ticks
            time.sleep(4)
        return self.disk_mib()

    def bench(self, messages: int, *options: str) -> float:
        """Messages a second."""
        url = f"amqp://guest:guest@127.0.0.1:{self.port}/%2f"
        command = [sluice_binary(), "bench", url, "--json", "--quiet", "-n", str(messages), *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise BenchError(done.stderr)
        return float(json.loads(done.stdout)["messages_per_second"])
