"""One Chromium for all of the console's tests."""

from collections.abc import Iterator

import pytest

from .browser import Browser


@pytest.fixture(scope="package")
def chromium() -> Iterator[Browser]:
    started = Browser()
    yield started
    started.driver.quit()


@pytest.fixture
def browser(chromium: Browser) -> Iterator[Browser]:
    yield chromium
    print(chromium.text())
    chromium.driver.get("about:blank")
    assert chromium.errors() == []
