"""Limits, topic permissions and operator policies, from the console."""

from command.tools import api
from harness import Sluice
from selenium.webdriver import Keys

from .browser import Browser
from .tools import JOBS, MARKUP, add_user, visit


def test_limits_are_set_shown_beside_their_use_and_lifted(sluice: Sluice, browser: Browser) -> None:
    add_user(sluice.start(JOBS), "zoe", "management")
    visit(browser, sluice, "limits")
    browser.press("Edit the vhost's limits")
    browser.until("the dialog", lambda: browser.all("dialog"))
    browser.audit()
    browser.type(f"{Keys.TAB}1{Keys.TAB}1.5{Keys.ENTER}")
    browser.see_column(3, ["None", "1", "1.5 MiB"])
    assert browser.column(2)[:2] == ["0", "1"] and "reached" in browser.column(1)[1]
    assert api(sluice, "GET", "vhost-limits/%2F")[0]["value"] == {"max-queues": 1, "max-disk-bytes": 3 << 19}

    browser.click("Limit a user")
    browser.fill("Channels", "5")
    browser.fill("User", "zeo\n")
    browser.see('"zeo" not found')
    browser.fill("User", "zoe\n")
    browser.see_column(3, ["None", "1", "1.5 MiB", "5"])
    browser.audit()
    browser.click("Edit", "td button")
    browser.fill("Channels", "")
    browser.fill("Connections", "0\n")
    browser.see_column(3, ["None", "1", "1.5 MiB", "None"])
    assert api(sluice, "GET", "user-limits") == [{"user": "zoe", "value": {"max-connections": 0}}]


def test_topic_permissions_are_made_edited_and_deleted(sluice: Sluice, browser: Browser) -> None:
    visit(browser, sluice.start(), "topic-permissions")
    browser.press("New topic permission")
    browser.until("the dialog", lambda: browser.all("dialog"))
    browser.type(f"guest{Keys.TAB}{Keys.TAB}({Keys.ENTER}")
    browser.see("`write`")
    browser.audit()
    browser.fill("May publish with", MARKUP + "\n")
    browser.see_column(3, [MARKUP])
    browser.audit()

    browser.click("New topic permission")
    browser.fill("User", "guest\n")
    browser.see("The user guest already has one on amq.topic.")
    browser.dismiss()
    browser.click("Edit")
    browser.fill("May bind and subscribe with", "^{username}\n")
    browser.see_column(4, ["^{username}"])
    assert [(it["write"], it["read"]) for it in api(sluice, "GET", "topic-permissions")] == [(MARKUP, "^{username}")]
    browser.click("Delete")
    browser.confirm("Delete the topic permission", "No topic permissions")


def test_an_operator_policy_is_made_shown_on_its_queue_and_deleted(sluice: Sluice, browser: Browser) -> None:
    visit(browser, sluice.start(JOBS), "operator-policies")
    browser.press("New operator policy")
    browser.fill("Pattern", "^jobs$")
    browser.fill("Definition", "dead-letter-exchange=dead")
    browser.fill("Name", "cap\n")
    browser.see("not an operator policy setting")
    browser.fill("Definition", "max-length=5")
    browser.confirm("Create", "Created cap.")
    browser.see_column(1, ["cap"])
    browser.audit()
    browser.open("Queues")
    browser.click("jobs", "td a")
    browser.tab("Overview")
    browser.see("Operator policy\ncap")
    browser.open("Operator policies")
    browser.click("Delete")
    browser.confirm("Delete the operator policy", "No operator policies")


def test_a_policymaker_only_sees_what_restricts_them(sluice: Sluice, browser: Browser) -> None:
    add_user(
        sluice.start('[[operator_policy]]\nname = "cap"\npattern = ""\ndefinition = { expires = 9 }\n'),
        "zoe",
        "policymaker",
    )
    for user, most in ("zoe", 5), ("guest", 6):
        api(sluice, "PUT", f"user-limits/{user}/max-channels", {"value": most})
    visit(browser, sluice, "limits", "zoe")
    browser.see_column(3, ["None", "None", "None", "5"])
    assert browser.all("main button") == [] and "Topic permissions" not in browser.text("aside")
    browser.open("Operator policies")
    browser.see("expires=9")
    assert browser.all(":is(.heading, tbody) button") == []
