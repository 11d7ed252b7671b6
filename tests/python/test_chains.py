"""The bundled plugins in the real broker: after an upgrade, beside a user's own, and at the broker's limits."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import harness
import pytest
from harness import REPOSITORY, Sluice, interceptor, wait_for
from protocols.clients import Amqp
from released.nodes import Node, running

RELEASED = Path(os.environ.get("RELEASED_SLUICE", ""))


@pytest.fixture
def released(tmp_path: Path) -> Iterator[Node]:
    if not RELEASED.is_file():
        pytest.skip("no RELEASED_SLUICE")
    node = Node(tmp_path, RELEASED)
    with running(node):
        yield node


def upgrade(node: Node) -> Amqp:
    node.kill()
    node.binary = harness.BINARY
    node.launch()
    return Amqp(node)


@pytest.mark.parametrize("before", ["", interceptor("groups")], ids=["alone", "after groups"])
def test_what_the_released_rate_limit_held_flows_in_order(released: Node, before: str) -> None:
    amqp = Amqp(released.start(before + interceptor("rate-limit", 'limit = 1, per = "200ms"')))
    amqp.declare("work")
    for body in "abcde":
        amqp.send("work", body, headers={"JMSXGroupID": "g"})
    early = amqp.drain("work")
    amqp.send("work", "f", headers={"JMSXGroupID": "g"})
    amqp = upgrade(released)
    amqp.subscribe("work")
    assert early + amqp.bodies(6 - len(early)) == list("abcdef")


def test_a_backlog_that_aged_under_the_release_keeps_its_levels_and_goes_on_ageing(released: Node) -> None:
    slow = interceptor("priority", 'from = "header:level", age = "1h"', 'queues = ["slow"]')
    fast = interceptor("priority", 'from = "header:level", age = "10ms"', 'queues = ["fast"]')
    amqp = Amqp(released.start(slow + fast.replace('name = "priority"', 'name = "fast"')))
    for queue in amqp.declare("slow"), amqp.declare("fast"):
        for level in 1, 7:
            amqp.send(queue, f"old {level}", headers={"level": level})
    sent = time.monotonic()
    amqp = upgrade(released)
    wait_for("ten spans to pass", lambda: time.monotonic() > sent + 0.1)
    for queue in "slow", "fast":
        amqp.send(queue, "new 4", headers={"level": 4})
    assert amqp.drain("slow") == ["old 7", "new 4", "old 1"]
    assert amqp.drain("fast") == ["old 7", "old 1", "new 4"]


def test_tenants_keep_the_turns_that_the_release_gave_them(released: Node) -> None:
    amqp = Amqp(released.start(interceptor("fair", 'key = "header:tenant"')))
    amqp.declare("work", max_priority=9)
    for body, priority in ("A1", 0), ("A2", 0), ("A3", 5), ("A4", 5):
        amqp.send("work", body, headers={"tenant": body[0]}, priority=priority)
    amqp = upgrade(released)
    for body, priority in ("A5", 0), ("B1", 0), ("A6", 5), ("B2", 5):
        amqp.send("work", body, headers={"tenant": body[0]}, priority=priority)
    assert amqp.drain("work") == ["B2", "A3", "A4", "A6", "A1", "B1", "A2", "A5"]


def test_a_window_that_the_release_opened_on_an_exchange_still_drops_duplicates(released: Node) -> None:
    amqp = Amqp(released.start(interceptor("dedup", on='exchanges = ["amq.topic"]')))
    amqp.declare("all", topic="#")
    amqp.send("eu", "old", "amq.topic")
    amqp = upgrade(released)
    for key, body in ("eu", "old"), ("eu", "new"), ("us", "new"), ("eu", "new"):
        amqp.send(key, body, "amq.topic")
    assert amqp.drain("all") == ["old", "new", "new"]


@pytest.mark.parametrize("name", ["batch", "debounce", "concurrency"])
def test_a_users_module_with_the_name_of_a_bundled_one_wins(sluice: Sluice, name: str) -> None:
    # The replace module under another name. Spaces keep its manifest as long as it was.
    module = (REPOSITORY / "broker/sandbox/bundled/replace.wasm").read_bytes()
    before = b'"name":"replace","version":"0.1.0"'
    assert module.count(before) == 1
    renamed = f'"name":"{name}","version":"1"'.encode().ljust(len(before))
    (sluice.folder / f"{name}.wasm").write_bytes(module.replace(before, renamed))
    tables = f'[[plugin]]\nmodule = "{name}.wasm"\n[[plugin]]\nmodule = "replace"\non_request = false\n'
    amqp = Amqp(sluice.start(tables + interceptor(f"{name}.wasm", 'key = "routing_key"', 'queues = ["listed"]')))
    for queue in amqp.declare("listed"), amqp.declare("asked", replace_key="routing_key"):
        for body in "old", "new":
            amqp.send(queue, body)
        assert amqp.drain(queue) == ["new"]


def test_a_batch_that_is_larger_than_a_message_may_be_is_delivered_in_its_parts(sluice: Sluice) -> None:
    amqp = Amqp(sluice.start('[limits]\nmessage_size = "4KiB"\n' + interceptor("batch", 'format = "concat"')))
    parts = [letter * 3000 for letter in "ab"]
    amqp.subscribe(amqp.declare("work"))
    amqp.channel = amqp.connection.channel()
    amqp.channel.tx_select()
    for part in parts:
        amqp.send("work", part)
    amqp.channel.tx_commit()
    assert [amqp.take()[2].decode() for _ in parts] == parts
    assert "delivered one by one" in sluice.log()
