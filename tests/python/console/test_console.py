"""The console, in real Chromium."""

import json

import pika
from command.tools import api
from harness import Sluice, interceptor

from .browser import Browser
from .tools import MARKUP

DEDUP = interceptor("dedup", 'key = "property:message_id"')
INVOICES = '[[queue]]\nname = "invoices"\n'


def open_queue(browser: Browser, name: str, tab: str) -> None:
    browser.open("Queues")
    browser.click(name, "td a")
    browser.tab(tab)


def publish(browser: Browser, body: str, message_id: str) -> None:
    browser.fill("Body", body)
    browser.fill("Message id", message_id)
    browser.click("Publish", "button")
    browser.see("Confirmed at")


def test_a_duplicate_is_explained_in_the_trace(sluice: Sluice, browser: Browser) -> None:
    sluice.start(INVOICES + DEDUP)
    browser.log_in(sluice.http_url())
    for _ in range(2):
        open_queue(browser, "invoices", "Publish")
        publish(browser, "for 12 euros", "invoice-7")

    browser.open("Trace")
    browser.fill("Find a message", "invoice-8")
    browser.see("No trace of “invoice-8”")
    browser.fill("Find a message", "invoice-7")
    browser.see("dropped by dedup: duplicate of message 1")

    open_queue(browser, "invoices", "Overview")
    assert browser.text(".stage .badge").split() == ["drop", "1"]


def test_a_parked_message_is_replayed_after_a_reload(sluice: Sluice, browser: Browser) -> None:
    sluice.start(f'{INVOICES}{DEDUP}on_failure = "park"\nlimits = {{ fuel = 1, fuel_per_byte = 0 }}\n')
    browser.log_in(sluice.http_url())
    open_queue(browser, "invoices", "Publish")
    publish(browser, "for 12 euros", "invoice-7")

    sluice.config.write_text(INVOICES + DEDUP)
    browser.open("Overview")
    browser.click("Reload config")
    browser.click("Reload", "dialog button")
    browser.see("Reloaded the config.")
    browser.click("Review and replay")
    browser.click("Tick message 1")
    browser.click("Replay")
    browser.click("Replay", "dialog button")
    browser.see("Replayed 1 message.")
    browser.see("No messages")

    open_queue(browser, "invoices", "Messages")
    browser.see("for 12 euros")


def test_markup_in_names_headers_and_bodies_is_shown_as_text(sluice: Sluice, browser: Browser) -> None:
    sluice.start(DEDUP)
    parameters = pika.URLParameters(sluice.amqp_url())
    parameters.client_properties = {"connection_name": MARKUP}
    with pika.BlockingConnection(parameters) as connection:
        channel = connection.channel()
        channel.queue_declare(MARKUP, durable=True)
        channel.confirm_delivery()
        for _ in range(2):
            properties = pika.BasicProperties(message_id=MARKUP, headers={f"name{MARKUP}": f"value{MARKUP}"})
            channel.basic_publish("", MARKUP, f"body{MARKUP}".encode(), properties)

        browser.log_in(sluice.http_url())
        for page in ("Overview", "Queues", "Trace", "Connections"):
            browser.open(page)
            browser.see(MARKUP)
            assert browser.all("main img") == []
    open_queue(browser, MARKUP, "Messages")
    browser.click("#1")
    for part in ("name", "value", "body"):
        browser.see(part + MARKUP)
    assert browser.text("h1") == MARKUP
    assert browser.all("main img") == []


def test_ten_thousand_queues_are_searched_by_keyboard_a_page_at_a_time(sluice: Sluice, browser: Browser) -> None:
    sluice.start()
    file = sluice.folder / "definitions.json"
    file.write_text(json.dumps({"queues": [{"name": f"tenant-{n:04}", "vhost": "/"} for n in range(10_000)]}))
    browser.log_in(sluice.http_url())
    browser.click("Import")
    browser.upload(file)
    browser.click("Import", "dialog button")
    browser.see("Imported: queues 10000.")

    browser.open("Queues")
    browser.see("1–50 of 10,000")
    assert len(browser.all("tbody tr")) == 50
    browser.type("/7777")
    browser.see("1–1 of 1")
    browser.press("tenant-7777")
    browser.see("No interceptors")


def test_a_user_made_in_the_console_logs_in_and_is_told_what_they_may_not_do(sluice: Sluice, browser: Browser) -> None:
    sluice.start(INVOICES)
    browser.log_in(sluice.http_url(), password="wrong")
    browser.see("Wrong user name or password")
    browser.fill("Password", "guest\n")
    browser.open("Users")
    browser.click("New user")
    browser.fill("Name", "zoe")
    browser.click("management")
    browser.fill("Password", "secret\n")
    browser.until("row for zoe", lambda: "zoe" in browser.text("tbody"))
    browser.click("Grant")
    browser.fill("May consume from", "^mine\n")
    browser.see("some rights")
    rights = api(sluice, "GET", "permissions/%2F/zoe")
    assert [rights[right] for right in ("configure", "write", "read")] == ["", "", "^mine"]
    browser.click("Log out")
    browser.see("Log in to the console")

    browser.log_in(sluice.http_url(), "zoe", "secret")
    open_queue(browser, "invoices", "Messages")
    browser.see("The messages cannot be shown")
    assert "Users" not in browser.text("aside")


def test_a_page_keeps_its_figures_and_says_so_when_the_broker_goes(sluice: Sluice, browser: Browser) -> None:
    sluice.start(INVOICES)
    browser.log_in(sluice.http_url())
    browser.open("Queues")
    sluice.stop()
    browser.see("What you see may be out of date.")
    assert "invoices" in browser.text()


def test_a_key_is_found_and_released(sluice: Sluice, browser: Browser) -> None:
    sluice.start(INVOICES + DEDUP)
    browser.log_in(sluice.http_url())
    open_queue(browser, "invoices", "Publish")
    publish(browser, "for 12 euros", "invoice-7")

    browser.open("Plugins")
    browser.click("dedup", "td a")
    browser.click("Find a key")
    browser.fill("Key", "invoice-7\n")
    browser.see("Message #1 holds it until it is removed.")
    browser.click("Release it")
    browser.click("Look up")
    browser.see("Released the key of message #1.")
    browser.until("end of the key", lambda: "Find a key" not in browser.text())


def test_an_exchange_and_a_queue_are_made_bound_and_deleted(sluice: Sluice, browser: Browser) -> None:
    sluice.start()
    browser.log_in(sluice.http_url())
    browser.see("No queues yet")
    for page, button, name in [("Queues", "New queue", "a/b #1"), ("Exchanges", "New exchange", "shop")]:
        browser.open(page)
        browser.click(button)
        browser.fill("Name", f"{name}\n")
        browser.see(f"Created {name}.")
    browser.click("shop", "td a")
    browser.click("Add a binding")
    browser.fill("Named", "missing\n")
    browser.see("No queue 'missing'")
    browser.fill("Named", "a/b #1\n")
    browser.see("Unbind")
    browser.tab("Publish")
    publish(browser, "routed", "order-1")

    open_queue(browser, "a/b #1", "Messages")
    browser.see("routed")
    browser.click("Delete", ".heading button")
    browser.see("with its 1 message")
    browser.click("Delete the queue")
    browser.see("No queues yet")
