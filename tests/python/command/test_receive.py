"""`sluice receive` acks only what it has written out, and a look spends no attempt."""

import json
import urllib.error

import pytest
from harness import Sluice, interceptor, wait_for

from .tools import api, bodies, browse, closed_pipe, launch, must, run

# One return that counts would park the message.
JOBS = '[[queue]]\nname = "jobs"\narguments = { x-queue-type = "quorum", x-delivery-limit = 0 }\n'
RETRY = interceptor("retry", on='queues = ["jobs"]')


def states(sluice: Sluice) -> list[str]:
    return [message["state"] for message in browse(sluice, "jobs")]


def test_a_message_that_cannot_be_written_stays_ready(sluice: Sluice) -> None:
    sluice.start(JOBS + RETRY)
    must(sluice, "send", "jobs", "one\ntwo", "--lines")
    with open("/dev/full", "wb") as full, closed_pipe() as pipe:
        for output in full, pipe:
            for form in "--raw", "--json":
                ran = run(sluice, "receive", "jobs", "-n", "2", form, stdout=output)
                assert ran.returncode == 1 and "stays in the queue" in ran.stderr
                assert states(sluice) == ["ready", "ready"]
    with (sluice.folder / "out").open("w") as file:
        assert run(sluice, "receive", "jobs", "-n", "5", stdout=file).returncode == 0
    assert (sluice.folder / "out").read_text() == "one\ntwo\n"
    sluice.crash()
    assert bodies(sluice, "jobs") == []


@pytest.mark.parametrize("victim", ["command", "broker"])
def test_a_kill_in_the_middle_of_a_body_loses_nothing(sluice: Sluice, victim: str) -> None:
    sluice.start(JOBS + RETRY)
    body = "x" * 2_000_000  # More than a pipe holds.
    must(sluice, "send", "jobs", "-", given=body)
    with launch(sluice, "receive", "jobs") as receiver:
        assert receiver.stdout and receiver.stdout.read(1) == "x"
        assert states(sluice) == ["unacked"]
        if victim == "command":
            receiver.kill()
        else:
            sluice.crash()
            assert "may be delivered again" in receiver.communicate()[1] and receiver.returncode == 1
    wait_for("its return", lambda: states(sluice) == ["ready"])
    message = json.loads(must(sluice, "receive", "jobs", "--json"))
    assert message["redelivered"] and message["payload"] == body


def test_a_receipt_that_was_not_given_settles_nothing(sluice: Sluice) -> None:
    sluice.start(JOBS)
    with pytest.raises(urllib.error.HTTPError, match="404"):
        api(sluice, "POST", "sluice/v1/messages/%2F/jobs/settle", {"receipt": "none", "outcome": "ack"})
    assert "no queue" in run(sluice, "receive", "missing").stderr


@pytest.mark.parametrize("mode", ["ack_requeue_true", "reject_requeue_true"])
def test_a_look_over_http_spends_no_attempt(sluice: Sluice, mode: str) -> None:
    sluice.start(JOBS + RETRY)
    must(sluice, "send", "jobs", "job")
    for _ in range(25):
        assert [got["payload"] for got in api(sluice, "POST", "queues/%2F/jobs/get", {"ackmode": mode})] == ["job"]
    assert states(sluice) == ["ready"]


def test_a_selector_is_not_ignored_by_work_on_all_messages(sluice: Sluice) -> None:
    sluice.start(JOBS)
    must(sluice, "send", "jobs", "job")
    for query, more in ("?selector=a%3D1", {}), ("", {"selector": "a = 1"}):
        with pytest.raises(urllib.error.HTTPError, match="400"):
            api(sluice, "POST", f"sluice/v1/messages/%2F/jobs{query}", {"action": "delete", "messages": "all", **more})
    assert bodies(sluice, "jobs") == ["job"]
