"""Endpoints, from the console."""

from bridges.web import call
from command.tools import bodies
from harness import Sluice

from .browser import Browser
from .tools import JOBS, add_user, visit

LISTED = '[[endpoint]]\nname = "listed"\nto = { queue = "jobs" }\n'


def test_an_endpoint_is_added_watched_paused_and_removed(sluice: Sluice, browser: Browser) -> None:
    visit(browser, sluice.start(JOBS + LISTED), "endpoints")
    browser.see("listed")
    assert "Remove" not in browser.text("main")
    browser.press("New endpoint")
    browser.fill("Called", "quotes")
    browser.fill("Name", "listed\n")
    browser.see("The endpoint listed already exists.")
    browser.fill("Name", "a b\n")
    browser.see("letters, digits")
    browser.audit()
    browser.fill("Name", "quotes\n")
    browser.see_column(2, ["running"] * 2)

    assert call(sluice, "/in/quotes", "12 euros").status == 202
    assert bodies(sluice, "quotes") == ["12 euros"]
    browser.until("rate", lambda: browser.column(5)[1] not in ("–", "0/s"))
    browser.click("Pause")
    browser.press("Pause")
    browser.see_column(2, ["running", "paused"])
    assert call(sluice, "/in/quotes").status == 503
    browser.press("quotes")
    browser.see("503 ×")
    assert "paused" in browser.column(7)[1]
    browser.audit()

    browser.click("Resume")
    browser.confirm("Resume", "Resumed quotes.")
    assert call(sluice, "/in/quotes").status == 202
    browser.click("Remove")
    browser.confirm("Remove the endpoint", "Removed quotes.")
    assert call(sluice, "/in/quotes").status == 404


def test_others_only_see_endpoints(sluice: Sluice, browser: Browser) -> None:
    add_user(sluice.start(JOBS + LISTED), "zoe", "management")
    visit(browser, sluice, "endpoints", "zoe")
    browser.see("listed")
    assert [button.text for button in browser.all("main button")] == ["listed"]
    assert "Bridges" not in browser.text("aside")
