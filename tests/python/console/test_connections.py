"""Connections of every protocol show alike."""

import pika
import pytest
from command.tools import api
from harness import Sluice
from protocols.raw import Raw
from protocols.test_openwire import LOGIN
from proton.utils import BlockingConnection

from .browser import Browser
from .tools import JOBS, add_user, visit


@pytest.mark.parametrize("protocol", ["OpenWire 12", "AMQP 1-0"])
def test_a_connection_is_shown_and_closed(sluice: Sluice, browser: Browser, protocol: str) -> None:
    sluice.start(JOBS)
    if protocol == "AMQP 1-0":
        client = BlockingConnection(f"amqp://guest:guest@127.0.0.1:{sluice.port('amqp')}", allow_insecure_mechs=True)
        receiver, name = client.create_receiver("jobs"), client.container.container_id
        assert receiver
    else:
        client, name = Raw(sluice, "openwire", LOGIN), "raw"
    visit(browser, sluice, "connections")
    browser.see_column(4, [protocol])
    assert (browser.column(2), browser.column(3)) == ([name], ["guest"])
    browser.click("127.0.0.1", "td a")
    browser.see("What the client says of itself")
    assert browser.text("h1") == name
    assert "()" not in browser.text("main")
    browser.audit()
    browser.click("Close")
    browser.confirm("Close the connection", "No connections")
    assert api(sluice, "GET", "connections") == []


def test_connections_are_filtered_by_user_name_or_protocol(sluice: Sluice, browser: Browser) -> None:
    add_user(sluice.start(), "zoe", "management")
    parameters = pika.URLParameters(sluice.amqp_url().replace("guest", "zoe"))
    parameters.client_properties = {"connection_name": "billing"}
    with pika.BlockingConnection(parameters), Raw(sluice, "openwire", LOGIN).socket:
        visit(browser, sluice, "connections")
        for typed, names in ("Zoe", ["billing"]), ("openwire", ["raw"]), ("bill", ["billing"]), ("nobody", []):
            browser.fill("Filter", typed)
            browser.see_column(2, names)
