"""The way of every message, on the trace's page."""

from harness import Sluice, interceptor
from protocols.clients import Amqp

from .browser import Browser
from .tools import JOBS, MARKUP, visit


def test_an_acked_message_is_found_by_its_id_and_its_key_after_a_restart(sluice: Sluice, browser: Browser) -> None:
    amqp = Amqp(sluice.start(JOBS + interceptor("dedup", 'key = ["header:tenant", "header:id"]')))
    amqp.send("jobs", "", message_id=MARKUP, headers={"tenant": "acme", "id": 7})
    amqp.channel.basic_nack(amqp.channel.basic_get("jobs")[0].delivery_tag)
    amqp.channel.basic_ack(amqp.channel.basic_get("jobs")[0].delivery_tag)
    amqp.send("jobs", "", message_id="other", headers={"tenant": "acme", "id": 8})
    sluice.restart()
    way = ["acked", "delivered, attempt 2", "requeued", "delivered", "enqueued"]

    visit(browser, sluice, "trace")
    browser.see("Nothing was dropped")
    browser.click("Arrivals and acks too")
    browser.see_column(5, ["enqueued", *way])
    browser.fill("Find a message", MARKUP)
    browser.see_column(5, way)
    assert browser.column(3) == [f"#1 {MARKUP}"] * 5
    browser.audit()

    browser.open("Queues")
    browser.click("jobs", "td a")
    browser.tab("Trace")
    browser.fill("Find by a plugin's key", "acme")
    browser.see("No trace of “acme”")
    browser.click("Add a part")
    browser.fill("Part 2", "7")
    browser.see_column(4, way)
    browser.audit()
