"""The `sluice` fixture: the real binary in a folder of its own, on free loopback ports."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import Sluice


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """One worker runs all of a folder, whose tests share servers, a browser or a build."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


@pytest.fixture
def sluice(tmp_path: Path) -> Iterator[Sluice]:
    """A broker that has yet to `start`."""
    broker = Sluice(tmp_path)
    yield broker
    print(broker.log())
    if broker.process:
        broker.kill()
