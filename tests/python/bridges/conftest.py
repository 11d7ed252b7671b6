"""The far sides of bridges. All tests share the servers, so each uses names of its own."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from released.nodes import Node, running

from .rabbitmq import rabbitmq
from .servers import ActiveMq, Database, MariaDb, Mosquitto, Postgres, Server

__all__ = ["rabbitmq"]


def _serve(kind: type[Server]) -> Iterator[Server]:
    # Not among pytest's folders, which another user cannot enter, and whose names are too long for a socket.
    with tempfile.TemporaryDirectory() as folder, kind(Path(folder)).running() as server:
        yield server


@pytest.fixture(scope="package")
def postgres() -> Iterator[Server]:
    yield from _serve(Postgres)


@pytest.fixture(scope="package")
def mariadb() -> Iterator[Server]:
    yield from _serve(MariaDb)


@pytest.fixture(scope="package")
def mosquitto() -> Iterator[Server]:
    yield from _serve(Mosquitto)


@pytest.fixture(scope="package")
def activemq() -> Iterator[Server]:
    yield from _serve(ActiveMq)


@pytest.fixture(params=["postgres", "mariadb"])
def database(request: pytest.FixtureRequest) -> Database:
    return request.getfixturevalue(request.param)


@pytest.fixture
def near(tmp_path: Path) -> Iterator[Node]:
    """The broker that has the bridges. It has yet to `start`."""
    node = Node(tmp_path / "near")
    with running(node):
        yield node


@pytest.fixture
def far(tmp_path: Path) -> Iterator[Node]:
    """Another Sluice, which has yet to `start`."""
    node = Node(tmp_path / "far")
    with running(node):
        yield node
