"""Drives the console in Chromium, by what a user sees: labels, buttons and text."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import DEADLINE_SECONDS, REPOSITORY
from selenium import webdriver
from selenium.common import ElementClickInterceptedException, StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

FIND_CONTROL = """
const [selector, label] = arguments;
const name = (control) => (control.ariaLabel ?? (control.labels?.[0] ?? control).innerText).trim();
const controls = [...(document.querySelector("dialog") ?? document).querySelectorAll(selector)];
return controls.findLast((control) => !control.disabled && name(control).startsWith(label));
"""
AXE = REPOSITORY / "tests/console/node_modules/axe-core/axe.min.js"
FIND_VIOLATIONS = """
const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
return serious.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}: ${node.failureSummary}`));
"""


class Browser:
    def __init__(self) -> None:
        driver = shutil.which("chromedriver")
        assert driver, "chromedriver is not installed"
        options = webdriver.ChromeOptions()
        for flag in ("headless=new", "no-sandbox", "no-proxy-server", "disable-dev-shm-usage", "window-size=1440,1000"):
            options.add_argument(f"--{flag}")
        # Nothing but loopback can be reached, so the console must bring all that it needs.
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(driver))

    def until(self, what: str, look: Callable[[], Any]) -> Any:
        passing = [StaleElementReferenceException, ElementClickInterceptedException]
        return WebDriverWait(self.driver, DEADLINE_SECONDS, 0.1, passing).until(lambda _: look(), f"no {what}")

    def all(self, selector: str) -> list[WebElement]:
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def text(self, selector: str = "body") -> str:
        """Of the first match, once there is one. A refresh can replace it between the search and the read."""
        texts: list[str] = self.until(selector, lambda: [found.text for found in self.all(selector)[:1]])
        return texts[0]

    def see(self, text: str) -> None:
        self.until(repr(text), lambda: text in self.text())

    def _act(self, selector: str, label: str, act: Callable[[WebElement], None]) -> None:
        """Acts on the last control whose name starts with `label`. While a dialog is open, only its own count."""

        def attempt() -> bool:
            if control := self.driver.execute_script(FIND_CONTROL, selector, label):
                act(control)
            return bool(control)

        self.until(f"control {label!r}", attempt)

    def click(self, label: str, selector: str = "a, button, input") -> None:
        self._act(selector, label, WebElement.click)

    def fill(self, label: str, text: str) -> None:
        self._act("input, textarea", label, lambda control: control.clear() or control.send_keys(text))

    def choose(self, label: str, option: str) -> None:
        self._act("select", label, lambda control: Select(control).select_by_visible_text(option))

    def upload(self, file: Path) -> None:
        self._act("input[type=file]", "", lambda control: control.send_keys(str(file)))

    def download(self, label: str, file: Path) -> Path:
        """Clicks a button, and waits for the file that it saves."""
        behaviour = {"behavior": "allow", "downloadPath": str(file.parent)}
        self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        self.click(label, "button")
        self.until(file.name, lambda: file.exists() and not any(file.parent.glob("*.crdownload")))
        return file

    def confirm(self, action: str, outcome: str) -> None:
        self.click(action, "dialog button")
        self.see(outcome)

    def dismiss(self) -> None:
        self.type(Keys.ESCAPE)
        self.until("end of the dialog", lambda: not self.all("dialog"))

    def type(self, keys: str) -> None:
        ActionChains(self.driver).send_keys(keys).perform()

    def press(self, label: str) -> None:
        """Reaches a control with Tab, and presses Enter on it."""
        self._act("a, button", label, lambda _: None)
        for _ in range(40):
            if self.driver.execute_script("return document.activeElement.innerText.trim()") == label:
                return self.type(Keys.ENTER)
            self.type(Keys.TAB)
        raise AssertionError(f"Tab does not reach {label!r}")

    def column(self, number: int) -> list[str]:
        """The cells of the page's tables, from 1."""
        script = "return [...document.querySelectorAll(arguments[0])].map((cell) => cell.innerText.trim())"
        return self.driver.execute_script(script, f"main tbody tr:not(.detail) td:nth-child({number})")

    def see_column(self, number: int, cells: list[str]) -> None:
        self.until(f"column {cells}", lambda: self.column(number) == cells)

    def audit(self) -> None:
        """What is shown has no serious finding from axe, and no user's text in it has become an image."""
        if not self.driver.execute_script("return 'axe' in window"):
            self.driver.execute_script(AXE.read_text())
        findings = self.driver.execute_script(FIND_VIOLATIONS)
        assert not findings, "\n".join(findings)
        assert not self.all(":is(main:not(.login), dialog, #toasts) img"), "text became an image"

    def open(self, page: str) -> None:
        self.click(page, "aside a")
        self.until(f"page {page}", lambda: [title.text for title in self.all("h1")] == [page])

    def tab(self, name: str) -> None:
        self.click(name, ".tabs a")
        self.until(f"tab {name}", lambda: self.text(".tabs [aria-current]").startswith(name))

    def log_in(self, url: str, user: str = "guest", password: str = "guest") -> None:
        self.driver.get(url)
        self.fill("User", user)
        self.fill("Password", f"{password}\n")

    def errors(self) -> list[str]:
        """Exceptions and breaches of the content policy. An answer such as 404 is the page's to handle."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["source"] != "network"]
