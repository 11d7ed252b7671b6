"""Asks a broker about its deployed interceptor `tally`, on the queue `orders`."""

import json
from typing import Any

from command.tools import must, run
from harness import Sluice

ORDERS = ("--name", "tally", "--queues", "orders")


def plugin(sluice: Sluice, *arguments: Any) -> str:
    return must(sluice, "plugin", *map(str, arguments))


def refusal(sluice: Sluice, *arguments: Any) -> str:
    ran = run(sluice, "plugin", *map(str, arguments))
    assert ran.returncode == 1, ran
    return ran.stderr


def answer(sluice: Sluice, *arguments: Any) -> Any:
    return json.loads(plugin(sluice, *arguments, "--json"))


def statuses(sluice: Sluice, name: str = "tally") -> list[str]:
    return [version["status"] for version in answer(sluice, "versions", name)["versions"]]


def tallies(sluice: Sluice) -> dict[str, Any]:
    return {it["key"]: it["decoded"] for it in answer(sluice, "state", "tally", "--queue", "orders")["items"]}
