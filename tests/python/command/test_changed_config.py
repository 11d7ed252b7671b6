"""A config that passes `check` starts, and the queues and exchanges that exist become what it lists."""

from collections.abc import Callable

import pytest
from harness import Sluice

from .tools import api, bodies, must, run

Apply = Callable[[str], None]


def queue(arguments: str = "", name: str = "jobs", more: str = "") -> str:
    return f'[[queue]]\nname = "{name}"\narguments = {{ {arguments} }}\n{more}\n'


@pytest.fixture(params=["reload", "restart"])
def apply(sluice: Sluice, request: pytest.FixtureRequest) -> Apply:
    def change(config: str) -> None:
        sluice.config.write_text(config)
        must(sluice, "check", "--config", "sluice.toml")
        if request.param == "reload":
            must(sluice, "reload")
        else:
            sluice.restart()

    return change


def forget_config(sluice: Sluice) -> None:
    """What is left after this was stored."""
    sluice.config.write_text("")
    sluice.restart()


def test_a_changed_argument_applies_and_the_messages_stay(sluice: Sluice, apply: Apply) -> None:
    sluice.start(queue('x-max-length = 2, x-overflow = "reject-publish"'))
    must(sluice, "send", "jobs", "a\nb", "--lines")
    apply(queue('x-max-length = 3, x-overflow = "reject-publish", x-queue-type = "quorum"'))
    assert [run(sluice, "send", "jobs", body).returncode for body in "cd"] == [0, 1]
    apply(queue())
    must(sluice, "send", "jobs", "d")
    forget_config(sluice)
    assert api(sluice, "GET", "queues/%2F/jobs")["arguments"] == {"x-queue-type": "quorum"}
    assert bodies(sluice, "jobs") == list("abcd")


def test_a_plugin_follows_the_argument_that_it_reads(sluice: Sluice, apply: Apply) -> None:
    def send(body: str, a: int, b: int) -> None:
        must(sluice, "send", "jobs", body, "-H", f"a={a}", "-H", f"b={b}")

    sluice.start(queue())
    send("first", 1, 2)
    apply(queue('x-replace-key = "header:a"'))
    send("same a", 1, 2)
    assert bodies(sluice, "jobs") == ["same a"]
    apply(queue('x-replace-key = "header:b"'))
    send("b is the old a", 1, 1)
    send("same b", 3, 2)
    assert sorted(bodies(sluice, "jobs")) == ["b is the old a", "same b"]


def test_an_exchange_changes_its_arguments_and_type_and_keeps_its_bindings(sluice: Sluice, apply: Apply) -> None:
    def config(exchange: str) -> str:
        spare = '[[binding]]\nexchange = "amq.fanout"\nqueue = "spare"\n'
        return f'{queue()}{queue(name="spare")}{spare}[[exchange]]\nname = "shop"\n{exchange}\n'

    alternate = 'arguments = { alternate-exchange = "amq.fanout" }'
    sluice.start(config(""))
    api(sluice, "POST", "bindings/%2F/e/amq.direct/e/shop", {"routing_key": "eu.order"})
    api(sluice, "POST", "bindings/%2F/e/shop/q/jobs", {"routing_key": "eu.*"})
    for changed, body in (alternate, "by the alternate"), (f'type = "topic"\n{alternate}', "by topic"):
        apply(config(changed))
        must(sluice, "send", "eu.order", body, "--exchange", "amq.direct")
        forget_config(sluice)
        must(sluice, "send", "eu.order", body, "--exchange", "amq.direct")
    assert (bodies(sluice, "spare"), bodies(sluice, "jobs")) == (["by the alternate"] * 2, ["by topic"] * 2)


@pytest.mark.parametrize(
    ("changed", "name"),
    [(queue('x-queue-type = "stream"'), "x-queue-type"), (queue(more="durable = false"), "durable")],
)
def test_what_cannot_change_fails_a_reload_and_stops_no_start(sluice: Sluice, changed: str, name: str) -> None:
    sluice.start(queue())
    must(sluice, "send", "jobs", "kept")
    sluice.config.write_text(changed + queue(name="new"))
    refusal = run(sluice, "reload").stderr
    assert "sluice.toml:" in refusal and f"'{name}' cannot change" in refusal
    assert "new" not in must(sluice, "queues")
    sluice.restart()
    assert f"{name}" in sluice.log() and "cannot change" in sluice.log()
    assert (must(sluice, "receive", "jobs"), bodies(sluice, "new")) == ("kept\n", [])
    must(sluice, "queues", "delete", "jobs")
    must(sluice, "reload")
