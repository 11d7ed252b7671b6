"""The commands that do what the console's screens do."""

import json
import shlex
from typing import Any

from harness import Sluice, interceptor, wait_for
from protocols.clients import Amqp, Mqtt

from .tools import api, bodies, browse, must, run


def do(sluice: Sluice, line: str) -> str:
    return must(sluice, *shlex.split(line))


def rows(sluice: Sluice, line: str) -> list[list[str]]:
    return [row.split() for row in do(sluice, line).splitlines()[1:]]


def parsed(sluice: Sluice, line: str) -> Any:
    return json.loads(do(sluice, f"{line} --json"))


def failure(sluice: Sluice, line: str, status: int = 1) -> str:
    ran = run(sluice, *shlex.split(line))
    assert ran.returncode == status, ran
    return ran.stdout + ran.stderr


def test_messages_are_moved_replayed_reprioritised_and_discarded(sluice: Sluice) -> None:
    guest = Amqp(sluice.start())
    guest.declare("dead"), guest.declare("aside", max_length=1, overflow="reject-publish")
    guest.declare("jobs", dead_letter_exchange="", dead_letter_routing_key="dead")
    for number in range(4):
        guest.send("jobs", f"job {number}", headers={"n": number})
        guest.channel.basic_reject(guest.channel.basic_get("jobs")[0].delivery_tag, requeue=False)
    wait_for("the dead letters", lambda: guest.depth("dead") == 4)

    assert "--all" in failure(sluice, "discard dead", 2) and "--all" in failure(sluice, "discard dead --selector ''", 2)
    assert do(sluice, "replay dead --selector 'n >= 2'") == "replayed 2\n"
    last = browse(sluice, "jobs")[-1]["id"]
    do(sluice, f"set-priority jobs 5 --id {last}")
    assert bodies(sluice, "jobs") == ["job 3", "job 2"] and do(sluice, f"peek jobs --body {last}") == "job 3"
    said = failure(sluice, "move dead aside --all")
    assert "moved 1" in said and "is full" in said and bodies(sluice, "aside") == ["job 0"]
    assert "1 of the messages were not deleted" in failure(sluice, f"discard jobs --id {last},999")
    assert bodies(sluice, "jobs") == ["job 2"] and parsed(sluice, "discard dead --all")["count"] == 1


def test_a_selector_reaches_past_one_page(sluice: Sluice) -> None:
    guest = Amqp(sluice.start())
    guest.declare("jobs")
    with guest.connection.channel() as channel:
        for _ in range(1200):
            channel.basic_publish("", "jobs", b"")
    guest.send("jobs", "kept", headers={"keep": True})
    assert do(sluice, "discard jobs --selector 'keep IS NULL'") == "deleted 1200\n"
    assert bodies(sluice, "jobs") == ["kept"]


def test_exchanges_bindings_and_held_messages(sluice: Sluice) -> None:
    do(sluice.start(), "queues create jobs")
    do(sluice, "exchanges create later --type x-delayed-message -a x-delayed-type=topic")
    for binding in "jobs 'a.#'", "jobs 'a.#' -a x-tag=7", "amq.fanout --to-exchange":
        do(sluice, f"bindings add later {binding}")
    do(sluice, "bindings remove later jobs 'a.#'")
    assert "no binding" in failure(sluice, "bindings remove later jobs 'a.#'")
    assert sorted(row[3:] for row in rows(sluice, "bindings")) == [["amq.fanout"], ["jobs", "a.#", "x-tag=7"]]

    do(sluice, "send a.b tomorrow --exchange later -H x-delay=86400000")
    assert "tomorrow" in do(sluice, "peek later --exchange")
    assert rows(sluice, "exchanges")[-1][1:6] == ["later", "x-delayed-message", "0", "0", "1"]
    do(sluice, "release later --exchange --all")
    wait_for("its release", lambda: bodies(sluice, "jobs") == ["tomorrow"])
    assert "in use" in failure(sluice, "exchanges delete later --if-unused")
    do(sluice, "bindings remove later jobs 'a.#' -a x-tag=7"), do(sluice, "exchanges delete later")
    assert parsed(sluice, "bindings") == []


def test_a_tenant_is_set_up_and_taken_down(sluice: Sluice) -> None:
    do(sluice.start(), "vhosts create shop --description Orders --protected")
    assert "exists" in failure(sluice, "vhosts create shop") and "no vhost" in failure(sluice, "vhosts set shpo")
    for line in (
        "limits set max-disk-bytes 2GiB",
        "limits set max-channels 5 --of-user guest",
        "topic-permissions set guest --write '^{username}' --read '^a'",
        "policies set short '^j' max-length=5 --priority -1",
        "policies set cap '^j' max-length=3 --operator",
        "queues create jobs",
    ):
        do(sluice, f"{line} --vhost shop")
    assert rows(sluice, "limits --all") == [["shop", "max-disk-bytes", "2.0", "GiB"], ["guest", "max-channels", "5"]]
    assert "whole number" in failure(sluice, "limits set max-queues 1GiB")
    assert rows(sluice, "topic-permissions --all") == [["shop", "guest", "amq.topic", "^{username}", "^a"]]
    assert rows(sluice, "policies --all") == [["shop", "short", "^j", "all", "-1", "max-length=5"]]
    assert ["effective_policy_definition", "max-length=3"] in rows(sluice, "queues show jobs --vhost shop")

    for line in "limits clear max-disk-bytes", "topic-permissions clear guest", "policies delete cap --operator":
        do(sluice, f"{line} --vhost shop")
    assert [parsed(sluice, f"{it} --vhost shop") for it in ("limits", "topic-permissions", "policies --operator")] == [
        []
    ] * 3
    assert "protected" in failure(sluice, "vhosts delete shop")
    do(sluice, "vhosts set shop --protected=false")
    assert rows(sluice, "vhosts")[1][-1] == "Orders"
    do(sluice, "vhosts delete shop")
    assert [vhost["name"] for vhost in parsed(sluice, "vhosts")] == ["/"]


def test_connections_are_found_and_closed(sluice: Sluice) -> None:
    guest, device = Amqp(sluice.start()), Mqtt(sluice, "thermometer")
    (found,) = parsed(sluice, "connections --name thermo")
    assert len(rows(sluice, "connections")) == 2 and "MQTT" in must(sluice, "connections", "show", found["name"])
    must(sluice, "connections", "close", found["name"])
    wait_for("its end", lambda: not device.endings.empty())
    guest.declare("still-open")
    do(sluice, "connections close --of-user guest")
    wait_for("the end of all", lambda: parsed(sluice, "connections --all") == [])


def test_keys_and_endpoints(sluice: Sluice) -> None:
    do(
        sluice.start(interceptor("dedup", 'key = "header:id"')),
        "endpoints add orders --queue jobs --timeout 5s --header x-tenant",
    )
    do(sluice, "endpoints pause orders")
    assert rows(sluice, "endpoints")[0][:2] == ["orders", "paused"] and "5000" in do(sluice, "endpoints show orders")
    do(sluice, "endpoints resume orders"), do(sluice, "endpoints remove orders")
    assert api(sluice, "GET", "sluice/v1/endpoints") == []

    send = "send jobs order -H id=a"
    do(sluice, send), do(sluice, send)
    assert ["dedup", "dedup", "config"] in [row[1:4] for row in rows(sluice, "interceptors")]
    assert do(sluice, "keys find dedup a --queue jobs").startswith("message 1 holds the key until")
    do(sluice, "keys release dedup a --queue jobs")
    assert "no message holds" in failure(sluice, "keys find dedup a --queue jobs")
    do(sluice, send)
    assert bodies(sluice, "jobs") == ["order", "order"]
