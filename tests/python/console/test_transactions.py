"""Transactions in doubt, and the connections of JMS and AMQP 1.0 clients."""

import struct

from command.tools import api, bodies
from harness import Sluice
from protocols.raw import Raw
from protocols.test_openwire import LOGIN, frame, string

from .browser import Browser
from .tools import JOBS, add_user, visit

TRANSACTION, BYTES_MESSAGE = 7, 24
BEGIN, PREPARE, END = b"\0", b"\1", b"\7"


def array(content: bytes) -> bytes:
    return struct.pack(">BI", 1, len(content)) + content


def prepare(sluice: Sluice, body: bytes) -> Raw:
    """Sends `body` to `jobs` in an XA branch whose global id it is too, and leaves that in doubt."""
    xid = b"\1\x70" + struct.pack(">i", 7) + array(body) + array(b"\1")
    producer = b"\1\x7b" + string(f"ID:{body.hex()}") + struct.pack(">qq", 1, 1)
    message_id = b"\1\x6e\0" + producer + struct.pack(">qq", 1, 0)
    # No group, persistent, for ever, at priority 4, and then nothing but the body.
    content = bytes(7) + b"\1" + bytes(8) + b"\4" + bytes(10) + array(body) + bytes(18)
    message = producer + b"\1\x64" + string("jobs") + xid + b"\0" + message_id + content
    step = b"\0" + xid
    commands = [(TRANSACTION, step + BEGIN), (BYTES_MESSAGE, message), (TRANSACTION, step + END)]
    commands.append((TRANSACTION, step + PREPARE))
    frames = [frame(struct.pack(">BiB", kind, id_, 1) + rest) for id_, (kind, rest) in enumerate(commands, 2)]
    return Raw(sluice, "openwire", LOGIN.replace(string("raw"), string(body.decode()[:3])) + b"".join(frames))


def test_transactions_in_doubt_are_committed_rolled_back_and_forgotten(sluice: Sluice, browser: Browser) -> None:
    visit(browser, sluice.start(JOBS), "transactions")
    browser.see("Nothing is in doubt")
    clients = [prepare(sluice, body) for body in (b"paid", b"void")]
    browser.see_column(2, ["in doubt"] * 2)
    assert bodies(sluice, "jobs") == []
    browser.click("7:", "td button")
    browser.see("jobs")
    browser.audit()

    for body, action, state in (b"paid", "Commit", "committed"), (b"void", "Roll back", "rolled back"):
        browser.fill("Filter", body.hex())
        browser.see_column(1, [f"7:{body.hex()}:01"])
        browser.press(action)
        browser.see("Its 1 message and 0 acks")
        browser.press(action)
        browser.see_column(2, [f"{state} by hand"])
    assert bodies(sluice, "jobs") == ["paid"]

    browser.click("Forget")
    browser.confirm("Forget the decision", "Nothing matches")
    assert [it["state"] for it in api(sluice, "GET", "sluice/v1/transactions")] == ["heuristic_commit"]
    for client in clients:
        client.socket.close()


def test_others_are_told_that_transactions_take_an_administrator(sluice: Sluice, browser: Browser) -> None:
    add_user(sluice.start(), "zoe", "monitoring")
    visit(browser, sluice, "transactions", "zoe")
    browser.see("needs the tag administrator")
    assert "Transactions" not in browser.text("aside")
