"""Writes the fixtures with a released build: `python -m released.make BINARY CHECKOUT`, in `tests/python`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from . import contents
from .nodes import FIXTURES, Node, cluster_in, running


def pack(archive: str, folder: Path, names: list[str]) -> None:
    """With GNU tar, as stores are mostly holes. The cache of compiled plugins is for one machine only."""
    options = ["--sparse", "--hole-detection=raw", "--exclude=plugin-cache", "--owner=0", "--group=0"]
    subprocess.run(["tar", *options, "-cJf", FIXTURES / f"{archive}.tar.xz", "-C", folder, *names], check=True)


def make_single(binary: Path, folder: Path) -> None:
    node = Node(folder, binary)
    with running(node):
        contents.fill(node.start(contents.config()))
        node.http("sluice/v1/backup", "POST", {"path": str(folder / "backup")})
        # So that the folder is as a crash leaves it, and the backup as a clean stop does.
        node.kill()
    pack("data", folder, ["data"])
    pack("backup", folder, ["backup"])


def make_cluster(binary: Path, folder: Path) -> None:
    with cluster_in(folder, binary) as cluster:
        cluster.configure(contents.config())
        cluster.form()
        contents.fill(cluster.follower())
        cluster.settle()
        for node in cluster.nodes:
            node.kill()
    pack("cluster", folder, [f"{node.folder.name}/data" for node in cluster.nodes])


def make_project(binary: Path, folder: Path) -> None:
    subprocess.run([binary, "plugin", "new", folder / "latest-price"], check=True)
    pack("project", folder, ["latest-price"])


def main() -> None:
    binary, checkout = (Path(argument).resolve() for argument in sys.argv[1:])
    pack("plugins", checkout / "broker/sandbox/bundled", [f"{plugin}.wasm" for plugin in contents.PLUGINS])
    for make in make_single, make_cluster, make_project:
        with tempfile.TemporaryDirectory() as folder:
            make(binary, Path(folder))


if __name__ == "__main__":
    main()
