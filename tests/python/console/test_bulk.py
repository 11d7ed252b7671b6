"""What a dialog says of the messages that it will touch is what it does."""

import pika
from command.tools import api, bodies
from harness import Sluice

from .browser import Browser


def fill(sluice: Sluice, browser: Browser, regions: list[str], config: str = "") -> None:
    """Opens the queue `jobs`, with a message for each region, whose body is the region too."""
    sluice.start(f'[[queue]]\nname = "jobs"\n{config}')
    with pika.BlockingConnection(pika.URLParameters(sluice.amqp_url())) as connection:
        channel = connection.channel()
        for region in regions:
            channel.basic_publish("", "jobs", region.encode(), pika.BasicProperties(headers={"region": region}))
        assert channel.queue_declare("jobs", passive=True).method.message_count == len(regions)
    browser.log_in(sluice.http_url())
    browser.open("Queues")
    browser.click("jobs", "td a")
    browser.tab("Messages")


def see_title(browser: Browser, title: str) -> None:
    browser.until(f"title {title!r}", lambda: browser.text("dialog h2") == title)


def test_every_message_means_those_that_the_search_finds(sluice: Sluice, browser: Browser) -> None:
    fill(sluice, browser, ["us", *["eu"] * 1200, "us"])
    browser.fill("Condition", "region = 'eu'")
    browser.until("search", lambda: browser.text("tbody .preview") == "eu")
    browser.click("Tick message")
    browser.click("Delete", ".card button")
    see_title(browser, "Delete: 1 message")
    browser.click("Apply to every message that meets the condition")
    see_title(browser, "Delete: 1,200 messages where region = 'eu'")

    late = {"routing_key": "jobs", "payload": "late", "properties": {"headers": {"region": "eu"}}}
    api(sluice, "POST", "exchanges/%2F/amq.default/publish", late)
    browser.click("Delete", "dialog button")
    browser.see("Deleted 1,200 messages.")
    assert bodies(sluice, "jobs") == ["us", "us", "late"]


def test_the_title_follows_the_box_both_ways(sluice: Sluice, browser: Browser) -> None:
    fill(sluice, browser, ["eu", "us", "jp"])
    for clicks, title, left in (2, "1 message", ["eu", "us"]), (1, "every message in the queue", []):
        browser.click("Tick message")
        browser.click("Delete", ".card button")
        for _ in range(clicks):
            browser.click("Apply to every message in the queue")
        see_title(browser, f"Delete: {title}")
        browser.click("Delete", "dialog button")
        browser.until("fresh list", lambda left=left: [row.text for row in browser.all("tbody .preview")] == left)
        assert bodies(sluice, "jobs") == left


def test_a_move_says_which_messages_were_left_and_why(sluice: Sluice, browser: Browser) -> None:
    fill(sluice, browser, ["eu", "us", "jp"], '[[queue]]\nname = "short"\narguments = { x-max-length = 2 }\n')
    browser.click("Tick all")
    browser.click("Move")
    browser.fill("To queue", "short\n")
    browser.see("Moved 2 of 3 messages.")
    [left] = api(sluice, "GET", "sluice/v1/messages/%2F/jobs")["items"]
    assert browser.text("dialog tbody").startswith(f"#{left['id']}")
    assert "short" in browser.text("dialog tbody")
    assert (left["payload"], bodies(sluice, "short")) == ("jp", ["eu", "us"])
