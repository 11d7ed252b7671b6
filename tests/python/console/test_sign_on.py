"""Single sign-on, through a real issuer's pages."""

from collections.abc import Iterator

import pytest
from harness import Sluice
from login.issuer import Issuer, prefixed, resource
from login.tools import last_refusal, trail

from .browser import Browser
from .tools import JOBS

BUTTON = "Log in with single sign-on"
SCOPES = prefixed("tag:management read:%2F/*")


@pytest.fixture(scope="module")
def issuer(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Issuer]:
    started = Issuer(tmp_path_factory.mktemp("issuer")).start("rsa")
    yield started
    started.stop()


def start(sluice: Sluice, browser: Browser, issuer: Issuer, client: str, ttl: int = 600) -> None:
    """Goes as far as the issuer's form."""
    asked = f'scopes = {["openid", *SCOPES.split()]}\nparameters = {{ resource = "{resource(ttl=ttl, scope=SCOPES)}" }}'
    sluice.start(JOBS + issuer.config(f"[oauth.console]\n{client}\n{asked}"))
    browser.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
    browser.driver.get(f"{sluice.http_url()}/#/%2F/queues")
    browser.see(BUTTON)
    browser.audit()
    browser.press(BUTTON)
    browser.until("the issuer's form", lambda: browser.all("input[name=login]"))


def sign_in(browser: Browser, user: str) -> None:
    browser.all("input[name=login]")[0].send_keys(user)
    browser.all("input[name=password]")[0].send_keys("any\n")
    browser.until("the issuer's consent", lambda: browser.all("input[value=consent]"))
    browser.click("Continue")


def test_a_user_signs_on_and_stays_while_the_token_is_refreshed(
    sluice: Sluice, browser: Browser, issuer: Issuer
) -> None:
    start(sluice, browser, issuer, 'client_id = "console"', ttl=10)
    sign_in(browser, "ann")
    browser.see_column(1, ["jobs"])
    assert (browser.text(".who"), browser.driver.current_url) == ("ann", f"{sluice.http_url()}/#/%2F/queues")
    assert [entry["user"] for entry in trail(sluice, event="user.authentication")] == ["ann"]
    browser.until("second refresh", lambda: issuer.log().count("granted refresh_token") >= 2)
    browser.open("Exchanges")
    browser.see("amq.topic")
    browser.click("Log out")
    browser.see(BUTTON)


def test_a_refusal_by_the_broker_is_shown(sluice: Sluice, browser: Browser, issuer: Issuer) -> None:
    start(sluice, browser, issuer, 'client_id = "private console"\nclient_secret = "a secret: 100%"')
    sign_in(browser, "guest")
    browser.see("The single sign-on was refused")
    assert last_refusal(sluice) == 'the name "guest" belongs to a local user'


def test_a_cancelled_sign_on_and_one_from_elsewhere_log_nobody_in(
    sluice: Sluice, browser: Browser, issuer: Issuer
) -> None:
    start(sluice, browser, issuer, 'client_id = "console"')
    browser.click("[ Cancel ]")
    browser.see("The sign-on was refused: End-User aborted")
    browser.driver.get(f"{sluice.http_url()}/?code=theirs&state=theirs")
    browser.see("This sign-on was not begun here")
    assert trail(sluice, event="user.authentication") == []
