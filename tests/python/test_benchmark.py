"""The benchmark command, at a size that measures nothing but shows that it works."""

import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from harness import BINARY, REPOSITORY, Sluice


def test_each_case_gives_figures_and_a_further_peer_is_measured_too(sluice: Sluice, tmp_path: Path) -> None:
    sluice.start()
    command = [str(REPOSITORY / "tests/bench/run"), "--no-rabbitmq", "--runs", "1", "--scale", "0.002"]
    command += ["--out", str(tmp_path), "--peer", f"A & B={sluice.amqp_url()}", "chain", "backlog", "latency", "seek"]
    command += ["watched", "mqtt", "groups", "amqp10", "jms-tx", "history"]
    command += ["outbox", "bridge"]
    tables = subprocess.check_output(command, env=os.environ | {"SLUICE": str(BINARY)}, text=True)

    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert list(rows["chain"]) == ["Sluice, three plugins", "Sluice", "Plain file, fdatasync", "A & B"]
    assert all(len(series["samples"]) == 1 for cases in rows.values() for series in cases.values())
    assert "| Sluice, three plugins against RabbitMQ classic | not measured |" in tables
    assert "A & B" in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
