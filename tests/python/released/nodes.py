"""Brokers and clusters that run a given binary, from folders that an archive can hold."""

import base64
import fcntl
import json
import shutil
import subprocess
import tarfile
import tempfile
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import harness
import pytest
from harness import DEADLINE_SECONDS, REPOSITORY, Sluice, wait_for

FIXTURES = REPOSITORY / "tests/fixtures/ea9078f"
# A debug build is slow to compile plugins, so nodes pass on what they have compiled.
COMPILED = REPOSITORY / "target/plugin-cache"
NAMES = "abc"
# A vhost that needs feature level 2.
PROTECTED = {"protected_from_deletion": True}


def unpack(archive: str, into: Path) -> Path:
    with tarfile.open(FIXTURES / f"{archive}.tar.xz") as tar:
        tar.extractall(into, filter="data")
    return into


class Node(Sluice):
    def __init__(self, folder: Path, binary: Path = harness.BINARY) -> None:
        folder.mkdir(exist_ok=True)
        super().__init__(folder)
        self.binary = binary

    def launch(self) -> None:
        # The harness takes each listener in the last log for a key of `[listen]`.
        self.log_file.write_text(self.log().replace("listening for cluster", "listening for members,"))
        own = self.folder / "data/plugin-cache"
        COMPILED.mkdir(0o700, parents=True, exist_ok=True)
        shutil.copytree(COMPILED, own, dirs_exist_ok=True)
        listeners = harness.DEFAULT_LISTENERS
        if self.binary != harness.BINARY:
            # The release has no OpenWire.
            listeners = tuple(listener for listener in listeners if listener != "openwire")
            self.log_file.write_text(self.log().replace("listening for openwire", "listening for JMS,"))
        with patch.multiple(harness, BINARY=self.binary, DEFAULT_LISTENERS=listeners):
            super().launch()
        self.share_compiled()

    def share_compiled(self) -> None:
        """Passes on what it has compiled since its start."""
        with suppress(FileNotFoundError):
            shutil.copytree(self.folder / "data/plugin-cache", COMPILED, dirs_exist_ok=True)

    def run(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        command = [self.binary, *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=4 * DEADLINE_SECONDS)

    def command(self, *arguments: str | Path) -> str:
        ran = self.run(*arguments)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def http(self, path: str, method: str = "GET", body: Any = None, login: str = "guest:guest") -> Any:
        headers = {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}
        headers["Content-Type"] = "application/json"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.http_url()}/api/{path}", data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "null")

    def refusal(self, path: str, method: str, body: Any) -> str:
        with pytest.raises(urllib.error.HTTPError) as refused:
            self.http(path, method, body)
        return refused.value.read().decode()


class Cluster:
    """Three nodes. Members find each other by the addresses that they stored, so those are always the same."""

    def __init__(self, folder: Path, binary: Path) -> None:
        self.nodes = [Node(folder / name, binary) for name in NAMES]

    @staticmethod
    def address(node: Node) -> str:
        return f"127.83.76.{1 + NAMES.index(node.folder.name)}:25672"

    def configure(self, config: str) -> None:
        for node in self.nodes:
            table = f'[cluster]\nname = "{node.folder.name}"\nlisten = "{self.address(node)}"\n'
            table += 'secret = "a secret that is only for tests"\nelection_timeout = "3s"\n'
            node.config.write_text(table + config)
            # Without the plugins, which a debug build is slow to compile.
            (node.folder / "command.toml").write_text(table)

    def ask(self, node: Node, *arguments: str) -> subprocess.CompletedProcess[str]:
        return node.run("cluster", *arguments, "--config", "command.toml")

    def insist(self, node: Node, *arguments: str) -> None:
        """Repeats a command that fails during an election."""
        wait_for(" ".join(arguments), lambda: self.ask(node, *arguments).returncode == 0)

    def form(self) -> None:
        first, *others = self.nodes
        self.insist(first, "init")
        first.launch()
        for node in others:
            self.insist(node, "join", self.address(first))
            node.launch()
        self.settle()

    def status(self, node: Node) -> Any:
        return node.http("sluice/v1/cluster")

    def feature_level(self, node: Node) -> int:
        return json.loads(node.command("cluster", "status", "--json", "--config", "command.toml"))["feature_level"]

    def settle(self) -> None:
        """Waits until every node sees a leader for every group, and three voters that lack nothing."""

        def is_whole(group: Any) -> bool:
            return group["leader"] and [(one["voter"], one["lag"]) for one in group["replicas"]] == [(True, 0)] * 3

        for node in self.nodes:
            wait_for("a whole cluster", lambda node=node: all(map(is_whole, self.status(node)["groups"])))

    def leader(self) -> Node:
        """Of the vhost `/`."""
        name = wait_for("a leader", lambda: self.status(self.nodes[0])["groups"][1]["leader"])
        return self.nodes[NAMES.index(name)]

    def follower(self) -> Node:
        return self.nodes[(self.nodes.index(self.leader()) + 1) % 3]


@contextmanager
def running(*nodes: Node) -> Iterator[None]:
    """Ends the nodes afterwards, and shows their logs."""
    try:
        yield
    finally:
        for node in nodes:
            print(f"---- {node.folder.name} ----\n{node.log()}")
            if node.process:
                node.process.kill()
                node.process.wait()
                node.share_compiled()


@contextmanager
def cluster_in(folder: Path, binary: Path = harness.BINARY) -> Iterator[Cluster]:
    """As the addresses are fixed, a machine runs one at a time."""
    with (Path(tempfile.gettempdir()) / "sluice-released-cluster.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        cluster = Cluster(folder, binary)
        with running(*cluster.nodes):
            yield cluster
