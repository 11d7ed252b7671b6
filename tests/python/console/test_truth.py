"""The console says what is so, where a quicker answer would mislead."""

import json
import signal
from pathlib import Path

from command.tools import api, run
from harness import Sluice
from released.nodes import cluster_in

from .browser import Browser
from .tools import JOBS, add_user, send, visit


def test_a_name_that_exists_is_not_created(sluice: Sluice, browser: Browser) -> None:
    api(sluice.start(JOBS), "PUT", "vhosts/shop", {"description": "Orders"})
    browser.log_in(sluice.http_url())
    for page, kind, name in [
        ("Queues", "queue", "jobs"),
        ("Exchanges", "exchange", "amq.direct"),
        ("Users", "vhost", "shop"),
    ]:
        browser.open(page)
        browser.click(f"New {kind}")
        browser.fill("Name", f"{name}\n")
        browser.see(f"The {kind} {name} already exists.")
        browser.dismiss()
    assert api(sluice, "GET", "vhosts/shop")["description"] == "Orders"


def test_one_vhosts_definitions_are_exported_and_go_into_the_vhost_chosen(sluice: Sluice, browser: Browser) -> None:
    api(sluice.start(JOBS), "PUT", "vhosts/shop", {})
    browser.log_in(sluice.http_url())
    browser.click("Export")
    browser.choose("Of the vhost", "/")
    file = browser.download("Download", sluice.folder / "definitions.json")
    assert "users" not in json.loads(file.read_text())

    browser.click("Import")
    browser.upload(file)
    browser.choose("Into the vhost", "shop")
    browser.confirm("Import", "Imported: queues 1.")
    assert api(sluice, "GET", "queues/shop/jobs")["vhost"] == "shop"


def test_a_user_at_another_vhosts_address_comes_to_their_own(sluice: Sluice, browser: Browser) -> None:
    api(sluice.start(JOBS), "PUT", "vhosts/shop", {})
    add_user(sluice, "zoe", "management", "shop")
    visit(browser, sluice, "queues/jobs", "zoe")
    browser.see("zoe has no vhost /. This is shop.")
    browser.see("in vhost shop")
    assert browser.driver.current_url.endswith("#/shop/overview")


def test_a_broker_that_hangs_shows_and_so_does_an_action_that_waits(sluice: Sluice, browser: Browser) -> None:
    visit(browser, sluice.start(JOBS), "queues/jobs")
    browser.click("Purge")
    assert sluice.process
    sluice.process.send_signal(signal.SIGSTOP)
    browser.confirm("Purge", "Waiting for the broker.")
    assert browser.all("dialog [data-busy]")
    browser.see("The broker is not answering. What you see may be out of date.")
    browser.audit()
    sluice.process.send_signal(signal.SIGCONT)
    browser.see("Purged jobs.")
    browser.until("end of the warning", lambda: "not answering" not in browser.text())


def test_an_action_that_fails_after_its_dialog_was_closed_says_so(sluice: Sluice, browser: Browser) -> None:
    visit(browser, sluice.start(JOBS), "queues/jobs")
    browser.click("Purge")
    assert sluice.process
    sluice.process.send_signal(signal.SIGSTOP)
    browser.click("Purge", "dialog button")
    browser.dismiss()
    sluice.kill()
    browser.see("It may or may not have done this.")


def test_a_dead_member_is_not_counted_among_the_replicas(tmp_path: Path, browser: Browser) -> None:
    with cluster_in(tmp_path) as cluster:
        cluster.configure(JOBS)
        cluster.form()
        leader, viewed = cluster.leader(), cluster.follower()
        visit(browser, viewed, "overview")
        browser.see("3 of 3 replicas up")
        leader.kill()
        browser.see("2 of 3 replicas up")
        browser.open("Connections")
        browser.see(f"No answer from {leader.folder.name}")
        assert f"no answer from {leader.folder.name}" in run(viewed, "connections").stderr
        next(node for node in cluster.nodes if node not in (leader, viewed)).kill()
        browser.open("Overview")
        browser.see("is not serving")
        browser.see("unreachable")


def test_the_focus_stays_in_the_page_when_its_control_is_disabled(sluice: Sluice, browser: Browser) -> None:
    send(sluice.start(JOBS), [("a", {})])
    visit(browser, sluice, "queues/jobs/messages")
    browser.click("Tick message")
    browser.click("Delete", ".card button")
    browser.confirm("Delete", "Deleted 1 message.")
    browser.until("focus", lambda: browser.all("main:focus"))
