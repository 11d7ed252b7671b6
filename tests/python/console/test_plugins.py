"""Plugins in production, from the console: deploys, shadows, pauses, logs, tables and state."""

import json
from typing import Any

from command.tools import api, bodies
from harness import REPOSITORY, Sluice, interceptor

from .browser import Browser
from .tools import JOBS, MARKUP, add_user, send, visit

GATE = "sluice/v1/deployments/%2F/gate"
EU = {"when": "region = 'eu'"}


def deploy(sluice: Sluice, **settings: Any) -> None:
    api(sluice, "POST", GATE, {"plugin": "filter", "queues": ["jobs"], "config": EU, **settings})


def send_regions(sluice: Sluice, *regions: str) -> None:
    send(sluice, [(region, {"region": region}) for region in regions])


def test_a_module_is_deployed_shadowed_promoted_and_rolled_back(sluice: Sluice, browser: Browser) -> None:
    visit(browser, sluice.start(JOBS), "plugins")
    browser.press("Deploy a plugin")
    browser.fill("Name of the interceptor", "gate")
    browser.upload(REPOSITORY / "broker/sandbox/bundled/filter.wasm")
    browser.fill("Names", "jobs")
    browser.fill("Settings", "when = 1")
    browser.confirm("Deploy", "The settings must be a JSON object")
    browser.fill("Settings", '{"wen": 1}')
    browser.confirm("Deploy", "`wen`")
    browser.click("More options", "summary")
    browser.audit()
    browser.fill("Settings", json.dumps(EU))
    browser.confirm("Deploy", "Version 1 of gate runs.")

    browser.click("New version")
    browser.confirm("Deploy", "Nothing changed")
    browser.click("New version")
    browser.fill("Settings", json.dumps({"when": "region <> 'us'"}))
    browser.click("As a shadow")
    browser.confirm("Deploy", "Nothing compared yet")
    send_regions(sluice, "eu", "us", MARKUP)
    browser.press("enqueue")
    assert browser.text(".message pre") == MARKUP
    assert [tile.text for tile in browser.all(".tiles dd")] == ["3", "1", "0", "0"]
    assert bodies(sluice, "jobs") == ["us", MARKUP]
    browser.audit()

    browser.press("Promote")
    browser.confirm("Promote", "Version 2 of gate runs.")
    browser.see_column(2, ["current", "kept"])
    send_regions(sluice, "jp")
    browser.press("Version 2")
    browser.see("region <> 'us'")
    browser.audit()
    browser.press("Roll back to 1")
    browser.press("Roll back")
    browser.see_column(2, ["kept", "current"])
    send_regions(sluice, "br")
    assert bodies(sluice, "jobs") == ["us", MARKUP, "br"]


def test_a_new_version_keeps_what_was_not_edited_and_a_name_is_taken_once(sluice: Sluice, browser: Browser) -> None:
    deploy(sluice.start(JOBS), on_failure="park", limits={"fuel_per_byte": 7})
    visit(browser, sluice, "plugins")
    browser.click("Deploy a plugin")
    browser.fill("Names", "*")
    browser.fill("Or a bundled plugin", "dedup")
    browser.fill("Name of the interceptor", "gate\n")
    browser.see("The interceptor gate already exists.")
    browser.dismiss()

    browser.click("gate", "td a")
    browser.click("New version")
    browser.choose("Mode", "observe")
    browser.click("As a shadow")
    browser.confirm("Deploy", "Version 2 beside version 1")
    first, second = (version["settings"] for version in api(sluice, "GET", GATE)["versions"])
    assert second == {**first, "mode": "observe"}
    browser.click("Remove the shadow")
    browser.confirm("Remove the shadow", "Removed the shadow.")
    assert api(sluice, "GET", GATE)["shadow"] is None


def test_an_interceptor_is_paused_resumed_and_removed(sluice: Sluice, browser: Browser) -> None:
    deploy(sluice.start(JOBS))
    api(sluice, "POST", "sluice/v1/tables/%2F/gate/tiers", {"set": {"acme": "gold"}})
    visit(browser, sluice, "plugins/gate")
    browser.click("Pause")
    browser.confirm("Pause", "It is paused.")
    send_regions(sluice, "eu", "us")
    browser.see("Waiting in front of it: 2 messages.")
    browser.audit()
    browser.click("Resume")
    browser.confirm("Resume", "Resumed gate.")
    browser.until("message", lambda: bodies(sluice, "jobs") == ["us"])

    browser.click("Remove")
    browser.click("Drop its keys, state and tables")
    browser.confirm("Remove", "Removed gate, and dropped its state.")
    browser.see("No interceptor runs here")
    deploy(sluice)
    assert api(sluice, "GET", "sluice/v1/tables/%2F/gate") == []


def test_the_log_follows_with_the_shadows_lines_until_it_is_stopped(sluice: Sluice, browser: Browser) -> None:
    starved = {"on_failure": "skip", "limits": {"fuel": 1, "fuel_per_byte": 0}}
    deploy(sluice.start(JOBS), **starved)
    visit(browser, sluice, "plugins/gate/log")
    browser.see("Nothing logged")
    send_regions(sluice, "eu")
    browser.see("out of fuel")
    lines = len(browser.column(2))

    browser.click("Follow")
    deploy(sluice, shadow=True, config={"when": "region = 'us'"})
    send_regions(sluice, "us")
    api(sluice, "POST", "sluice/v1/interceptors/%2F/gate/pause")
    browser.see("It is paused.")
    assert len(browser.column(2)) == lines
    browser.click("Follow")
    expected = [False] * 2 * lines + [True] * lines
    browser.until("lines", lambda: sorted("shadow" in level for level in browser.column(2)) == expected)
    browser.audit()


def test_a_table_is_loaded_paged_edited_and_cleared(sluice: Sluice, browser: Browser) -> None:
    def rows() -> dict[str, str]:
        page = api(sluice, "GET", "sluice/v1/tables/%2F/gate/tiers")
        return {row["key"]: row["value"] for row in page["items"]}

    deploy(sluice.start(JOBS))
    visit(browser, sluice, "plugins/gate/tables")
    tiers, file = {f"tenant-{n:02}": "gold plus" for n in range(52)}, sluice.folder / "tiers.txt"
    text = "".join(f"{key}\t{value} \r\n" for key, value in tiers.items())
    browser.click("Load a file")
    browser.fill("Table", "tiers")
    for encoding, outcome in ("utf-16", "is not UTF-8 text"), ("utf-8-sig", "The table tiers has 52 rows."):
        file.write_bytes(text.encode(encoding))
        browser.upload(file)
        browser.confirm("Load", outcome)
    assert rows() == tiers

    browser.click("Next")
    browser.see_column(1, ["tenant-50", "tenant-51"])
    browser.press("Edit")
    browser.fill("Value", MARKUP)
    browser.confirm("Save", MARKUP)
    browser.audit()
    browser.click("Delete", "td button")
    browser.confirm("Delete the row", "The table tiers has 51 rows.")
    del tiers["tenant-51"]
    assert rows() == {**tiers, "tenant-50": MARKUP}

    browser.click("Clear")
    browser.confirm("Clear the table", "The table tiers has 0 rows.")
    browser.click("Set a row")
    browser.fill("Table", "blocked")
    browser.fill("Key", "__proto__\n")
    browser.see_column(1, ["__proto__"])


def test_state_is_decoded_searched_and_paged(sluice: Sluice, browser: Browser) -> None:
    sluice.start(interceptor("last-value", on='exchanges = ["amq.direct", "amq.topic"]'))
    for n in range(30):
        send(sluice, [(f"{n} euros", {})], "amq.direct", f"price-{n:02}")
    send(sluice, [(MARKUP, {})], "amq.topic", MARKUP)
    visit(browser, sluice, "plugins/last-value")
    browser.click("State", "td a")
    browser.see_column(1, [MARKUP])
    assert f'"body":"{MARKUP}"' in browser.column(2)[0]
    browser.click("<img", "td button")
    browser.see("Value · decoded")
    browser.audit()

    keys = [f"price-{n:02}" for n in range(30)]
    browser.choose("At", "exchange amq.direct")
    browser.see_column(1, keys[:25])
    browser.click("Next")
    browser.see_column(1, keys[25:])
    browser.fill("Keys that start with", "price-1")
    browser.see_column(1, keys[10:20])


def test_only_an_administrator_is_offered_the_controls(sluice: Sluice, browser: Browser) -> None:
    deploy(sluice.start(JOBS))
    add_user(sluice, "zoe", "monitoring")
    visit(browser, sluice, "plugins", "zoe")
    browser.see("version 1")
    assert browser.all("main button") == []
    browser.click("gate", "td a")
    browser.see("Only administrators see settings.")
    assert browser.all("main button") == []
    assert [tab.text for tab in browser.all(".tabs a")] == ["Overview", "State", "Log"]


def test_long_names_stay_within_the_page(sluice: Sluice, browser: Browser) -> None:
    name, patterns = "invoices_" * 12, [f"{'accounts.receivable.' * 4}{n}.*" for n in range(3)]
    sluice.start(f'[[interceptor]]\nname = "{name}"\nplugin = "dedup"\nqueues = {json.dumps(patterns)}\n')
    visit(browser, sluice, "plugins")
    browser.see(name)
    [table] = browser.all(".scroll")
    assert table.get_property("scrollWidth") == table.get_property("clientWidth")
    browser.audit()
