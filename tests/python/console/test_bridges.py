"""Bridges, from the console."""

from command.tools import api, bodies
from harness import Sluice

from .browser import Browser
from .tools import JOBS, MARKUP, add_user, send, visit

STATE, BACKLOG, LAST_ERROR = 2, 6, 7
LISTED = '[[bridge]]\nname = "listed"\nfrom = { queue = "old" }\nto = { queue = "new" }\n'


def test_a_bridge_is_added_paused_and_removed(sluice: Sluice, browser: Browser) -> None:
    send(sluice.start(JOBS), [("a", {}), ("b", {})])
    visit(browser, sluice, "bridges")
    browser.see("No bridges")
    browser.press("New bridge")
    browser.fill("Source's name", "jobs")
    browser.fill("Target's name", MARKUP)
    browser.fill("Target's other keys", "routing-key=a")
    browser.click("Paused from the start")
    browser.fill("Name", "mover\n")
    browser.see("Unknown field `routing-key`")
    browser.audit()
    browser.fill("Target's other keys", "")
    browser.confirm("Create", "Created mover.")
    browser.see_column(STATE, ["paused"])
    browser.see_column(BACKLOG, ["2"])

    browser.press("Resume")
    browser.press("Resume")
    browser.press("mover")
    browser.see("2 moved, 0 refused")
    browser.see_column(BACKLOG, ["0"])
    assert (browser.column(STATE), browser.column(4), bodies(sluice, "jobs")) == (["running"], [MARKUP], [])
    browser.audit()
    browser.click("Pause")
    browser.confirm("Pause", "Paused mover.")
    browser.click("Remove")
    browser.confirm("Remove the bridge", "No bridges")


def test_a_monitor_sees_why_a_bridge_waits_but_no_password_and_no_controls(sluice: Sluice, browser: Browser) -> None:
    add_user(sluice.start(LISTED), "zoe", "monitoring")
    ends = {"from": {"url": sluice.amqp_url().replace(":guest@", ":hunter2@"), "queue": "a"}, "to": {"queue": "b"}}
    api(sluice, "PUT", "sluice/v1/bridges/%2F/remote", ends)
    visit(browser, sluice, "bridges", "zoe")
    browser.see_column(STATE, ["running", "waiting"])
    error = api(sluice, "GET", "sluice/v1/bridges/%2F/remote")["last_error"]["text"]
    assert error in browser.column(LAST_ERROR)[1]
    browser.click("remote")
    browser.see("Made by")
    assert "hunter2" not in browser.driver.page_source
    assert [button.text for button in browser.all("main button")] == ["listed", "remote"]
    browser.audit()
