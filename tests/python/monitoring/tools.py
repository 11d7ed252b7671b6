"""Scrapes a broker, and runs promtool."""

import re
import subprocess
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from harness import DEADLINE_SECONDS


@dataclass
class Scrape:
    text: str

    def series(self) -> list[tuple[str, dict[str, str], float]]:
        lines = re.findall(r"^(\w+)(\{.*\})? (\S+)$", self.text, re.MULTILINE)
        return [(name, dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value)) for name, labels, value in lines]

    def values(self, name: str, **wanted: str) -> list[float]:
        return [value for found, labels, value in self.series() if found == name and wanted.items() <= labels.items()]

    def sum(self, name: str, **wanted: str) -> float:
        return sum(self.values(name, **wanted))

    def labels(self, name: str) -> set[str]:
        return {label for found, labels, _ in self.series() if found == name for label in labels}

    def types(self, prefix: str = "") -> dict[str, str]:
        return dict(re.findall(rf"^# TYPE ({prefix}\w+) (\w+)$", self.text, re.MULTILINE))


def scrape(url: str, path: str = "metrics") -> Scrape:
    request = urllib.request.Request(f"{url}/{path}", headers={"Authorization": "Basic Z3Vlc3Q6Z3Vlc3Q="})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=DEADLINE_SECONDS) as answer:
        return Scrape(answer.read().decode())


def promtool(*arguments: str | Path, given: str = "") -> "subprocess.CompletedProcess[str]":
    """`need_promtool`, in tests/setup.sh, puts it on PATH."""
    return subprocess.run(["promtool", *arguments], input=given, capture_output=True, text=True)
