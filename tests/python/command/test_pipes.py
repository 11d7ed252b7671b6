"""Output that nobody reads changes neither a command's work nor its exit status."""

from harness import Sluice

from .tools import bodies, closed_pipe, must, run

COMMANDS = {
    "--help": 0,
    "nonsense": 2,
    "check --config sluice.toml": 0,
    "check --config missing.toml": 1,
    "completions bash": 0,
    "hash-password secret": 0,
    "plugin list": 0,
    "plugin inspect dedup": 0,
    "plugin new mine": 0,
    "plugin run dedup": 0,
    "plugin check dedup --runs 1 --steps 100": 0,
    "status": 0,
    "queues": 0,
    "users": 0,
    "receive jobs": 0,
    "send jobs first": 0,
    "peek jobs": 0,
    "trace": 0,
    "definitions export": 0,
    "definitions import bad.json": 1,
    "data import jobs two.jsonl": 1,
    "data export jobs": 1,
    "data backup backup": 0,
    "data verify -d backup": 0,
    "data restore backup -d restored": 0,
}


def test_a_closed_pipe_panics_no_command_and_hides_no_failure(sluice: Sluice) -> None:
    sluice.start('[[queue]]\nname = "jobs"\narguments = { x-max-length = 2, x-overflow = "reject-publish" }\n')
    (sluice.folder / "bad.json").write_text('{"queues": [{"name": "jobs", "vhost": "/", "durable": false}]}')
    (sluice.folder / "two.jsonl").write_text('{"payload": "second"}\n{"payload": "refused"}\n')
    with closed_pipe() as pipe:
        codes = {line: run(sluice, *line.split(), stdout=pipe, stderr=pipe).returncode for line in COMMANDS}
    assert codes == COMMANDS
    assert bodies(sluice, "jobs") == ["first", "second"]
    assert "1 messages good" in must(sluice, "data", "verify", "-d", "restored")
