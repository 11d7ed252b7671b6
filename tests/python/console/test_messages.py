"""Browsing and searching messages, in a queue and at an exchange."""

import datetime
import urllib.error

import pytest
from command.tools import api, bodies
from harness import Sluice, interceptor

from .browser import Browser
from .tools import JOBS, MARKUP, add_user, send, visit

BODY = 4
# A search may end between two looks of the test.
WATCH_PROGRESS = """
const look = () => (window.hadProgress ||= !!document.querySelector(".status progress"));
new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
"""
ORDERS = """
[[exchange]]
name = "orders"
type = "fanout"
[[binding]]
exchange = "orders"
queue = "jobs"
"""
ON_ORDERS = 'exchanges = ["orders"]'


def test_a_search_goes_through_the_whole_queue(sluice: Sluice, browser: Browser) -> None:
    send(sluice.start(JOBS), [(str(n), {"order-kind": "rare" if n % 150 == 149 else "plain"}) for n in range(5000)])
    rare = [str(n) for n in range(149, 5000, 150)]
    visit(browser, sluice, "queues/jobs/messages")
    browser.fill("Condition", "order-kind = 'rare'")
    browser.until("hint", lambda: browser.text(".notice code") == "\"order-kind\" = 'rare'")
    browser.driver.execute_script(WATCH_PROGRESS)
    browser.fill("Condition", browser.text(".notice code"))
    browser.see("Matches: 33 of 5,000 messages")
    assert browser.driver.execute_script("return window.hadProgress")
    assert browser.column(BODY) == rare[:25]
    browser.audit()
    browser.click("Next")
    browser.see_column(BODY, rare[25:])
    send(sluice, [("late", {"order-kind": "rare"})])
    browser.see("Matches: 34 of 5,001 messages")
    browser.see_column(BODY, [*rare[25:], "late"])


def test_the_list_follows_the_queue_but_not_while_a_message_is_ticked(sluice: Sluice, browser: Browser) -> None:
    send(sluice.start(JOBS), [("a", {}), ("b", {})])
    visit(browser, sluice, "queues/jobs/messages")
    browser.see_column(BODY, ["a", "b"])
    api(sluice, "POST", "sluice/v1/messages/%2F/jobs", {"action": "delete", "messages": [1]})
    browser.see_column(BODY, ["b"])

    browser.click("Tick message")
    browser.see("The list stands still")
    send(sluice, [("c", {})])
    browser.until("new count", lambda: browser.text(".tabs .badge") == "2")
    assert browser.column(BODY) == ["b"]
    browser.click("Tick message")
    browser.see_column(BODY, ["b", "c"])


def test_numbers_are_exact_times_are_dates_and_a_body_is_saved_whole(sluice: Sluice, browser: Browser) -> None:
    sent = datetime.datetime(2031, 6, 15, 12, tzinfo=datetime.UTC)
    headers = {"id": 2**63 - 1, "sent": sent, "created-at": 2_034_000_000_000, "amount": 2_100_000_000_000}
    body = "é\r\n" * 100_000
    send(sluice.start(JOBS), [("other", {}), (body, headers)])
    visit(browser, sluice, "queues/jobs/messages")
    browser.press("#2")
    browser.see("Headers")
    shown = dict(pair.text.split("\n", 1) for pair in browser.all(".message .facts > div"))
    assert (shown["id"], shown["amount"]) == (str(2**63 - 1), "2100000000000")
    assert ", 2031, " in shown["sent"]
    assert ", 2034, " in shown["created-at"]
    browser.audit()
    assert browser.download("Download", sluice.folder / "message-2.bin").read_bytes() == body.encode()

    api(sluice, "DELETE", "queues/%2F/jobs/contents")
    browser.click("Download")
    browser.see("Message 2 is no longer there")


def test_an_exchanges_held_messages_are_shown_released_and_deleted(sluice: Sluice, browser: Browser) -> None:
    sluice.start(JOBS + ORDERS + interceptor("delay", 'default = "1h"', ON_ORDERS))
    send(sluice, [("a", {}), ("b", {}), (MARKUP, {})], "orders")
    visit(browser, sluice, "exchanges/orders")
    browser.tab("Held messages")
    browser.see_column(BODY, ["a", "b", MARKUP])
    browser.click("#3")
    browser.see("by delay, until")
    browser.audit()
    for number, action, done in (1, "Delete", "Deleted"), (2, "Release", "Released"):
        browser.click(f"Tick message {number}")
        browser.click(action, ".card button")
        browser.confirm(action, f"{done} 1 message.")
    browser.see_column(BODY, [MARKUP])
    assert bodies(sluice, "jobs") == ["b"]
    with pytest.raises(urllib.error.HTTPError, match="400"):
        api(sluice, "POST", "sluice/v1/held/%2F/orders", {"action": "move", "to": "jobs", "messages": "all"})
    sluice.crash()
    assert [it["payload"] for it in api(sluice, "GET", "sluice/v1/held/%2F/orders")["items"]] == [MARKUP]


@pytest.mark.parametrize(("user", "reason"), [("zoe", "access to exchange"), ("eve", "only masked messages")])
def test_held_messages_take_the_right_to_look(sluice: Sluice, browser: Browser, user: str, reason: str) -> None:
    masked = interceptor("mask", 'redact = ["body"]', 'users = ["eve"]')
    sluice.start(JOBS + ORDERS + interceptor("delay", 'default = "1h"', ON_ORDERS) + masked)
    add_user(sluice, user, "management", read="jobs" if user == "zoe" else ".*")
    send(sluice, [("private", {})], "orders")
    visit(browser, sluice, "exchanges/orders/held", user)
    browser.see(reason)
    assert "private" not in browser.text()


def test_a_drop_on_an_exchange_is_traced_with_its_key_there_and_at_the_queue(sluice: Sluice, browser: Browser) -> None:
    sluice.start(JOBS + ORDERS + interceptor("dedup", 'key = ["header:tenant", "header:id"]', ON_ORDERS))
    send(sluice, [("", {"tenant": "acme", "id": 7})] * 2, "orders")
    verdict = 'dropped by dedup: duplicate of message 1, whose key is "acme", "7"'
    visit(browser, sluice, "exchanges/orders")
    browser.click("Open the trace")
    browser.see("Live tap")
    browser.see(verdict)
    browser.open("Queues")
    browser.click("jobs", "td a")
    browser.tab("Trace")
    browser.see(verdict)
    assert browser.column(2) == ["orders"]
    browser.audit()


@pytest.mark.parametrize(
    ("config", "on", "parts"),
    [
        ("", 'queues = ["jobs"]', ["two\nlines"]),
        ('key = ["header:id", "body"]', 'queues = ["jobs"]', ["7", "two\nlines"]),
        ('key = ["header:id", "header:long"]', 'queues = ["jobs"]', ["7", "x" * 250]),
        ("", ON_ORDERS, ["two\nlines", "jobs"]),
    ],
    ids=["body", "parts", "long", "exchange"],
)
def test_a_key_of_any_form_is_found(sluice: Sluice, browser: Browser, config: str, on: str, parts: list[str]) -> None:
    sluice.start(JOBS + ORDERS + interceptor("dedup", config, on))
    send(sluice, [("two\nlines", {"id": 7, "long": "x" * 250})], "orders")
    visit(browser, sluice, "plugins/dedup")
    browser.click("Find a key")
    if on == ON_ORDERS:
        browser.click("Add a part")
    browser.confirm("Look up", "No message holds this key.")
    for label, part in zip(["Key", "Part 2"], parts, strict=False):
        browser.fill(label, part)
    browser.confirm("Look up", "Message #1 holds it")
    browser.audit()


@pytest.mark.parametrize("overflow", ["drop-head", "reject-publish"])
def test_an_overflow_raises_the_dropped_chart(sluice: Sluice, browser: Browser, overflow: str) -> None:
    sluice.start(f'{JOBS}arguments = {{ x-max-length = 1, x-overflow = "{overflow}" }}\n')
    visit(browser, sluice, "queues/jobs")
    browser.until("sample", lambda: api(sluice, "GET", "sluice/v1/history/%2F/jobs")["series"]["ready"][-1] == 0)
    send(sluice, [("", {})] * 41)
    browser.until("line", lambda: browser.all(".chart .line.warn"))
    assert browser.text(".pipeline .end b") == "41"
    browser.audit()
