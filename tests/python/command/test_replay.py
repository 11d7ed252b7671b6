"""`sluice plugin run --from-queue`."""

import json

from harness import Sluice, interceptor, wait_for
from protocols.clients import Amqp

from .tools import browse, must, run


def replay(sluice: Sluice, *arguments: str) -> list[dict]:
    output = must(sluice, "plugin", "run", "--from-queue", "orders", "--json", *arguments)
    return [json.loads(line) for line in output.splitlines()]


def test_a_backlog_of_several_pages_is_replayed_oldest_first_and_stays_as_it_was(sluice: Sluice) -> None:
    amqp = Amqp(sluice.start())
    amqp.declare("orders", max_priority=9)
    amqp.send("orders", b"\xff\0", headers={"n": 1}, user_id="guest", timestamp=5, delivery_mode=1)
    amqp.send("orders", b"\xfe\0", priority=9)
    must(sluice, "send", "orders", "-", "--lines", given="".join(f"{number % 1000}\n" for number in range(1100)))
    amqp.channel.basic_get("orders")
    before = browse(sluice, "orders")

    steps = replay(sluice, "dedup", '{ key = "body" }')
    assert [step["id"] for step in steps if step["step"] == "send"] == list(range(1, 1103))
    assert steps[-1]["tally"] == {"dedup": {"pass": 1002, "drop": 100}}
    first = next(step["message"] for step in steps if step["step"] == "receive")
    assert first["headers"] == {"n": 1} and first["routing_key"] == "orders"
    assert first["properties"] == {"delivery_mode": 1, "timestamp": 5, "user_id": "guest"}
    assert (browse(sluice, "orders"), amqp.depth("orders")) == (before, 1101)

    cut = run(sluice, "plugin", "run", "dedup", "--from-queue", "orders", "-n", "2")
    assert "total: messages 2; dedup: pass 2" in cut.stdout and "raise --limit" in cut.stderr
    assert "nowhere" in run(sluice, "plugin", "run", "dedup", "--from-queue", "nowhere").stderr


def test_a_configs_chain_sees_the_queues_name_and_the_time_between_messages(sluice: Sluice) -> None:
    amqp = Amqp(sluice.start())
    amqp.declare("orders")

    def span_ms() -> int:
        amqp.send("orders", "same")
        arrivals = [message["arrival"] for message in browse(sluice, "orders")]
        return arrivals[-1] - arrivals[0]

    wait_for("a message after the window", lambda: span_ms() > 50)
    config = interceptor("dedup", 'until = "window", window = "50ms"', 'queues = ["orders"]')
    (sluice.folder / "next.toml").write_text(config)
    assert replay(sluice, "--config", "next.toml")[-1]["tally"]["dedup"]["pass"] >= 2
