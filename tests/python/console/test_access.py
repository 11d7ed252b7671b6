"""Every page can be read, in both themes."""

import pytest
from harness import Sluice, interceptor

from .browser import Browser
from .tools import JOBS, send


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_axe_has_no_serious_finding_on_any_page(sluice: Sluice, browser: Browser, theme: str) -> None:
    send(sluice.start(JOBS + interceptor("dedup")), [("twice", {})] * 2)
    browser.driver.get(sluice.http_url())
    browser.see("Log in to the console")
    browser.audit()
    browser.log_in(sluice.http_url())
    if theme == "dark":
        browser.click("Use the dark theme")
    browser.see("Deepest queues")
    for page in [link.text for link in browser.all("aside nav a")]:
        browser.open(page)
        browser.audit()
    for page, name in ("Queues", "jobs"), ("Plugins", "dedup"):
        browser.open(page)
        browser.click(name, "td a")
        browser.tab("Overview")
        browser.audit()
