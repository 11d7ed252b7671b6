"""The providers that the tests share, and leave as they are."""

from collections.abc import Iterator

import pytest

from .directory import Directory
from .issuer import Issuer


@pytest.fixture(scope="session")
def issuer(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Issuer]:
    started = Issuer(tmp_path_factory.mktemp("issuer")).start("rsa", "p256", "p384", "ed25519")
    yield started
    started.stop()


@pytest.fixture(scope="session")
def directory(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Directory]:
    started = Directory(tmp_path_factory.mktemp("directory"))
    yield started
    started.stop()
