"""Policies, from the console."""

from command.tools import api
from harness import Sluice

from .browser import Browser
from .tools import JOBS, MARKUP, add_user, visit

LISTED = '[[policy]]\nname = "listed"\npattern = "^old"\ndefinition = { max-length = 1 }\n'


def test_a_policymaker_makes_edits_and_deletes_a_policy(sluice: Sluice, browser: Browser) -> None:
    add_user(sluice.start(JOBS + LISTED), "zoe", "policymaker")
    visit(browser, sluice, "policies", "zoe")
    browser.click("Delete")
    browser.confirm("Delete the policy", "config")
    browser.dismiss()

    browser.press("New policy")
    browser.fill("Pattern", "^jobs$")
    browser.fill("Definition", "max-lenght=5")
    browser.fill("Name", "listed\n")
    browser.see("The policy listed already exists.")
    browser.fill("Name", "short\n")
    browser.see("not a policy setting")
    browser.fill("Definition", f'max-length=5\ndead-letter-exchange={MARKUP}\ndead-letter-routing-key="7"')
    browser.confirm("Create", f"dead-letter-exchange={MARKUP}")
    browser.audit()

    browser.click("Edit")
    browser.fill("Priority", "3\n")
    browser.see_column(5, ["0", "3"])
    definition = {"max-length": 5, "dead-letter-exchange": MARKUP, "dead-letter-routing-key": "7"}
    assert api(sluice, "GET", "queues/%2F/jobs")["effective_policy_definition"] == definition
    browser.click("Delete")
    browser.confirm("Delete the policy", "Deleted short.")
    assert api(sluice, "GET", "queues/%2F/jobs")["policy"] is None


def test_others_only_see_policies(sluice: Sluice, browser: Browser) -> None:
    add_user(sluice.start(LISTED), "zoe", "management")
    visit(browser, sluice, "policies", "zoe")
    browser.see("max-length=1")
    assert browser.all(":is(.heading, tbody) button") == []
