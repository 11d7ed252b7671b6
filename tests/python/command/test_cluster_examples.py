"""The configs inside the examples for Compose and Kubernetes."""

import json
import os
import subprocess
import textwrap
from pathlib import Path

import pytest
from harness import BINARY, REPOSITORY


@pytest.mark.parametrize(
    ("example", "hosts"),
    [("compose", ["mq1", "mq2", "mq3"]), ("kubernetes", [f"sluice-{n}.sluice-members" for n in range(3)])],
)
def test_an_example_has_a_config_that_the_broker_takes(example: str, hosts: list[str], tmp_path: Path) -> None:
    document = (REPOSITORY / f"docs/cluster/{example}.yaml").read_text()
    config = textwrap.dedent(document.split(": |\n")[1].split("---")[0]).replace("$$", "$")
    assert "peers = " + json.dumps([f"{host}:25672" for host in hosts]) in config
    (tmp_path / "sluice.toml").write_text(config)
    secrets = {"CLUSTER_SECRET": "sixteen bytes or more", "ADMIN_PASSWORD": "a password"}
    subprocess.run([BINARY, "check", "--config", "sluice.toml"], cwd=tmp_path, env=os.environ | secrets, check=True)
