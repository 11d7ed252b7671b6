"""The folders and plugins in `tests/fixtures`."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import wait_for

from . import contents
from .nodes import PROTECTED, Node, cluster_in, running, unpack


@pytest.fixture
def node(tmp_path: Path) -> Iterator[Node]:
    node = Node(tmp_path)
    with running(node):
        yield node


def test_a_released_data_folder_opens_whole(node: Node) -> None:
    unpack("data", node.folder)
    node.command("data", "verify", "--data-dir", "data")
    node.start(contents.config()).restart()
    contents.check(node)


def test_a_released_backup_is_restored_whole_under_the_plugins_that_it_was_made_with(node: Node) -> None:
    unpack("backup", node.folder)
    node.command("data", "restore", "backup", "--data-dir", "data")
    contents.check(node.start(contents.config(unpack("plugins", node.folder / "modules"))))


def test_plugins_compiled_for_a_release_run_as_a_users_modules(node: Node) -> None:
    contents.fill(node.start(contents.config(unpack("plugins", node.folder / "modules"))))
    node.crash()
    contents.check(node)


def test_a_released_cluster_serves_all_that_it_had_and_raises_its_level_once_all_are_back(tmp_path: Path) -> None:
    with cluster_in(unpack("cluster", tmp_path)) as cluster:
        cluster.configure(contents.config())
        first, second, last = cluster.nodes
        first.launch()
        second.launch()
        cluster.leader()
        first.http("vhosts/plain", "PUT", {})
        assert "finish upgrading" in first.refusal("vhosts/vault", "PUT", PROTECTED)
        assert cluster.feature_level(first) == 1

        last.launch()
        cluster.settle()
        for node in cluster.nodes:
            wait_for("a higher level", lambda node=node: cluster.feature_level(node) > 1)
        first.http("vhosts/vault", "PUT", PROTECTED)
        follower = cluster.follower()
        assert "once" in [one["name"] for one in follower.http("sluice/v1/interceptors/%2F")]
        contents.check(follower)
