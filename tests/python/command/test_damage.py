"""No copy leaves out a damaged message without naming it and failing."""

import json
import re

import pytest
from harness import Sluice

from .tools import bodies, browse, must, run

QUEUES = "".join(
    f'[[queue]]\nname = "{name}"\n[[binding]]\nexchange = "amq.fanout"\nqueue = "{name}"\n'
    for name in ("jobs", "audit")
)
INVOICES = ["the first invoice", "the second invoice", "the third invoice"]


@pytest.fixture
def names(sluice: Sluice) -> list[str]:
    """Stops a broker and damages the second message of two queues. Gives the lines that name them."""
    sluice.start(QUEUES)
    must(sluice, "send", "any", "\n".join(INVOICES), "--lines", "--exchange", "amq.fanout")
    ids = {queue: browse(sluice, queue)[1]["id"] for queue in ("jobs", "audit")}
    sluice.stop()
    [store] = (sluice.folder / "data/vhosts").glob("*.redb")
    store.write_bytes(re.sub(b"second invoice", b"second invoicf", store.read_bytes()))
    return [f'message {number} of queue "{queue}" in vhost "/" is damaged' for queue, number in ids.items()]


def assert_named(sluice: Sluice, command: str, names: list[str]) -> None:
    ran = run(sluice, "data", *command.split())
    assert ran.returncode == 1, ran
    assert sorted(re.findall(r"message \d+ of .*", ran.stdout + ran.stderr)) == sorted(names), ran


def test_a_stopped_brokers_damage_is_named_by_every_command(sluice: Sluice, names: list[str]) -> None:
    for command in "verify", "backup backup --offline", "restore data -d restored", "salvage saved":
        assert_named(sluice, command, names)


def test_an_online_backup_names_what_it_lacks_and_keeps_the_rest(sluice: Sluice, names: list[str]) -> None:
    sluice.launch()
    assert_named(sluice, "backup backup", names)
    sluice.stop()
    (sluice.folder / "data").rename(sluice.folder / "old")
    assert_named(sluice, "salvage data -d backup", names)
    sluice.launch()
    assert must(sluice, "receive", "jobs", "-n", "3").splitlines() == INVOICES[::2]


def test_an_export_names_what_it_lacks_and_keeps_the_rest(sluice: Sluice, names: list[str]) -> None:
    sluice.launch()
    assert [message["state"] for message in browse(sluice, "jobs")] == ["ready", "damaged", "ready"]
    assert_named(sluice, "export jobs", names[:1])
    assert_named(sluice, "export jobs jobs.jsonl", names[:1])
    lines = (sluice.folder / "jobs.jsonl").read_text().splitlines()
    assert [json.loads(line)["payload"] for line in lines] == INVOICES[::2]


def test_an_import_takes_a_file_as_an_editor_saves_it(sluice: Sluice) -> None:
    sluice.start(QUEUES)
    (sluice.folder / "saved.jsonl").write_bytes(b'\xef\xbb\xbf{"payload": "a"}\r\n{"payload": "b"}\r\n\r\n')
    must(sluice, "data", "import", "jobs", "saved.jsonl")
    assert bodies(sluice, "jobs") == ["a", "b"]
