"""A real OpenID provider: oidc-provider, as `tests/issuer` sets it up."""

import base64
import json
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

from harness import DEADLINE_SECONDS, REPOSITORY, free_port, wait_for

SCRIPT = REPOSITORY / "tests/issuer/issuer.js"
ALL = "configure:*/* write:*/*/* read:*/*/*"


def resource(**wanted: Any) -> str:
    return "https://broker.invalid/?" + urllib.parse.urlencode(wanted)


def prefixed(scopes: str) -> str:
    return " ".join(f"sluice.{scope}" for scope in scopes.split())


class Issuer:
    """On a free loopback port, which it keeps through restarts."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, *keys: str) -> "Issuer":
        self.stop()
        with (self.folder / "issuer.log").open("w") as log:
            command = ["node", SCRIPT, str(self.port), self.folder, *keys]
            process = self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for("the issuer", lambda: "listening" in self.log() or process.poll() is not None)
        assert process.poll() is None, f"run `. tests/setup.sh; need_identity_providers` first\n{self.log()}"
        return self

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def log(self) -> str:
        return (self.folder / "issuer.log").read_text()

    def config(self, more: str = "") -> str:
        return f'[oauth]\nissuer = "{self.url}"\naudience = "sluice"\n{more}\n'

    def token(self, scopes: str = ALL, alg: str = "RS256", ttl: int = 600, **claims: Any) -> str:
        """For the user `ann`, unless the claims name another."""
        wanted = resource(alg=alg, ttl=ttl, claims=json.dumps({"sub": "ann", **claims}))
        form = {"grant_type": "client_credentials", "resource": wanted, "scope": prefixed(scopes)}
        headers = {"Authorization": "Basic " + base64.b64encode(b"app:app").decode()}
        request = urllib.request.Request(f"{self.url}/token", urllib.parse.urlencode(form).encode(), headers)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=DEADLINE_SECONDS) as answer:
            return str(json.load(answer)["access_token"])
