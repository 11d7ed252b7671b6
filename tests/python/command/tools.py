"""Runs the `sluice` command, and asks the API what came of it."""

import contextlib
import json
import os
import subprocess
import urllib.request
from collections.abc import Iterator
from typing import Any

from harness import BINARY, DEADLINE_SECONDS, Sluice


def launch(sluice: Sluice, *arguments: str, **streams: Any) -> "subprocess.Popen[str]":
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SLUICE_")}
    environment["SLUICE_URL"] = sluice.http_url()
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    return subprocess.Popen([BINARY, *arguments], cwd=sluice.folder, env=environment, text=True, **streams)


def run(sluice: Sluice, *arguments: str, given: str = "", **streams: Any) -> "subprocess.CompletedProcess[str]":
    process = launch(sluice, *arguments, **streams)
    stdout, stderr = process.communicate(given, DEADLINE_SECONDS)
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def must(sluice: Sluice, *arguments: str, given: str = "") -> str:
    ran = run(sluice, *arguments, given=given)
    assert ran.returncode == 0, ran
    return ran.stdout


def api(sluice: Sluice, method: str, path: str, body: Any = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    headers = {"Authorization": "Basic Z3Vlc3Q6Z3Vlc3Q="}
    request = urllib.request.Request(f"{sluice.http_url()}/api/{path}", data, headers, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=DEADLINE_SECONDS) as answer:
        return json.loads(answer.read() or "null")


def browse(sluice: Sluice, queue: str) -> Any:
    return api(sluice, "GET", f"sluice/v1/messages/%2F/{queue}?limit=1000")["items"]


def bodies(sluice: Sluice, queue: str) -> list[str]:
    return [message["payload"] for message in browse(sluice, queue)]


@contextlib.contextmanager
def closed_pipe() -> Iterator[Any]:
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        yield pipe
