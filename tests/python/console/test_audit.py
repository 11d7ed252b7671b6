"""The audit trail's page."""

from command.tools import api
from harness import Sluice
from login.tools import amqp, http

from .browser import Browser
from .tools import MARKUP, add_user, visit


def test_the_trail_is_searched_filtered_and_paged(sluice: Sluice, browser: Browser) -> None:
    channel = amqp(sluice.start()).channel()
    for number in range(60):
        channel.queue_declare(f"jobs-{number}", durable=True)
    channel.queue_declare("scratch", exclusive=True)
    api(sluice, "PUT", "vhosts/eu", {})
    api(sluice, "PUT", "queues/eu/jobs-eu", {"durable": True})
    http(sluice, (MARKUP, "wrong"))
    visit(browser, sluice, "audit")
    browser.see(MARKUP)
    assert "scratch" not in browser.text()
    browser.choose("Show", "Logins")
    browser.see_column(3, ["user.authentication.success", "user.authentication.failure"])
    browser.click("", "td button")
    browser.see("wrong user name or password")
    browser.audit()

    browser.choose("Show", "Everything")
    browser.see("scratch")
    browser.fill("Search", "JOBS-")
    browser.see_column(5, ["jobs-eu", *(f"jobs-{number}" for number in range(59, 10, -1))])
    browser.click("Next")
    browser.see_column(5, [f"jobs-{number}" for number in range(10, -1, -1)])
    browser.click("Only this vhost")
    browser.see_column(5, [f"jobs-{number}" for number in range(59, 9, -1)])
    api(sluice, "DELETE", "queues/%2F/jobs-7")
    browser.until("new entry", lambda: browser.column(3)[0] == "queue.deleted")
    browser.audit()
    browser.fill("Search", "no such thing")
    browser.see("Nothing matches")


def test_others_are_told_that_the_trail_takes_an_administrator(sluice: Sluice, browser: Browser) -> None:
    add_user(sluice.start(), "zoe", "monitoring")
    visit(browser, sluice, "audit", "zoe")
    browser.see("needs the tag administrator")
    assert "Audit" not in browser.text("aside")
