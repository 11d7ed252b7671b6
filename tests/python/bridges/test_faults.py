"""Either side is killed, or the link is cut, while messages are on their way and answers have been lost.

SLUICE_BRIDGE_ROUNDS sets how often, and SLUICE_BRIDGE_SEED how.
"""

import itertools
import os
import random
import time
from collections.abc import Callable
from contextlib import closing

import pytest
from harness import DEADLINE_SECONDS, interceptor, wait_for
from released.nodes import Node

from .cable import BACK, OUT, Cable
from .rabbitmq import RabbitMq
from .servers import ActiveMq, Database, Mosquitto
from .tools import at, bridge, channel, depth, numbers, queue, ring, send, take_through, unique, wait_until

ROUNDS = int(os.environ.get("SLUICE_BRIDGE_ROUNDS", "3"))
SEED = int(os.environ.get("SLUICE_BRIDGE_SEED", "1"))
pytestmark = pytest.mark.timeout(240 + 30 * ROUNDS)


def strike(
    near: Node,
    cable: Cable,
    crash_far: Callable[[], object],
    load: Callable[[list[str]], object],
    count: int,
    least_bytes: int,
    half_open: bool = False,
) -> list[str]:
    """Loads `count` messages in each round, and returns them. Each takes `least_bytes` or more of the cable."""
    chance, names = random.Random(SEED), [it["name"] for it in near.http("sluice/v1/bridges")]
    for number in range(ROUNDS):
        for name in names:
            wait_until(near, name, state="running")
        wait_for("the round before", lambda sent=number * count: depth(near, "back") >= sent)
        cable.lose_after(chance.randrange(count * least_bytes), BACK if number % 2 else OUT)
        load(numbers(number * count, (number + 1) * count))
        assert cable.is_losing.wait(2 * DEADLINE_SECONDS), "nothing crossed"
        time.sleep(chance.random() / 10)
        if number % 3 == 0:
            near.kill()
        elif number % 3 == 1:
            crash_far()
        cable.cut(tell_far_side=not half_open or chance.random() < 0.5)
        if not near.process:
            near.launch()
    return numbers(0, ROUNDS * count)


def round_trips(
    near: Node, cable: Cable, crash_far: Callable[[], object], count: int, least_bytes: int, **options: bool
) -> list[str]:
    """What came back, in its order."""
    sent = strike(
        near, cable, crash_far, lambda bodies: send(near.amqp_url(), "out", bodies), count, least_bytes, **options
    )
    wait_for("the way out to be empty", lambda: depth(near, "out") == 0)
    send(near.amqp_url(), "out", ["last"])
    came = take_through(near.amqp_url(), "back", "last")
    print(f"{len(sent)} were sent in {ROUNDS} rounds, and {len(came)} came")
    return came


def restart(server: RabbitMq | ActiveMq | Mosquitto | Database) -> Callable[[], object]:
    return lambda: (server.kill(), server.start())


def test_between_sluices_each_arrives_once_and_in_order_both_ways(near: Node, far: Node) -> None:
    far.start(queue("there"))
    with closing(Cable(far.port("amqp"))) as cable:
        near.start(ring(f"amqp://127.0.0.1:{cable.port}", "there"))
        assert round_trips(near, cable, far.crash, 1500, 200, half_open=True) == numbers(0, ROUNDS * 1500)


@pytest.mark.parametrize("way", ["push", "pull"])
def test_a_message_that_the_chain_has_replaced_does_not_come_again(near: Node, far: Node, way: str) -> None:
    """A second copy of an older message would replace the newer one, and be counted."""
    source, target = (near, far) if way == "push" else (far, near)
    chain = interceptor("replace", 'key = "header:k"', 'queues = ["in"]')
    far.start(queue("out") + queue("in") + chain)
    with closing(Cable(far.port("amqp"))) as cable:
        url = f'url = "amqp://127.0.0.1:{cable.port}", '
        ends = (url * (way == "pull") + 'queue = "out"', url * (way == "push") + 'queue = "in"')
        near.start(chain + bridge(*ends, "b"))
        wait_until(near, state="running")
        # The way in which the messages go stays open, so all are taken and none is settled.
        cable.lose_after(0, BACK if way == "push" else OUT)
        send(source.amqp_url(), "out", numbers(0, 100), headers={"k": "same"})
        wait_for(
            "the last", lambda: [it["payload"] for it in target.http("sluice/v1/messages/%2F/in")["items"]] == ["99"]
        )
        before = target.http("sluice/v1/messages/%2F/in")["items"]
        # So that the target has them on its disk.
        send(target.amqp_url(), "in", ["other"], headers={"k": "other"})
        source.kill()
        cable.cut()
        target.crash()
        source.launch()
        wait_for("the source to be empty", lambda: depth(source, "out") == 0)
        after = target.http("sluice/v1/messages/%2F/in")["items"]
        assert [(it["id"], it["payload"]) for it in after[:-1]] == [(before[0]["id"], "99")]


def test_each_row_arrives_once(near: Node, database: Database) -> None:
    table = unique()
    database(f"create table {table} (id {database.serial} primary key, body text)")

    def insert(bodies: list[str]) -> None:
        database(f"insert into {table} (body) values " + ",".join(f"('{body}')" for body in bodies))

    with closing(Cable(database.port)) as cable:
        near.start(bridge(at(database.url(cable.port), table, "table"), 'queue = "back"'))
        sent = strike(near, cable, restart(database), insert, 3000, 16)
        wait_for("an empty table", lambda: database(f"select count(*) from {table}") == "0")
        insert(["last"])
        assert take_through(near.amqp_url(), "back", "last") == sent


def test_with_rabbitmq_nothing_is_lost_or_overtaken(near: Node, rabbitmq: RabbitMq) -> None:
    name = unique()
    with channel(rabbitmq.amqp_url()) as there:
        there.queue_declare(name, durable=True, arguments={"x-queue-type": "quorum", "x-delivery-limit": -1})
    rabbitmq.wait_until_saved(name)
    # It takes long to start, so at three in four of its turns only the link is cut.
    turns = itertools.cycle([restart(rabbitmq), *[lambda: None] * 3])
    with closing(Cable(rabbitmq.amqp_port)) as cable:
        near.start(ring(f"amqp://127.0.0.1:{cable.port}", name))
        assert list(dict.fromkeys(round_trips(near, cable, lambda: next(turns)(), 300, 180))) == numbers(
            0, ROUNDS * 300
        )


def test_with_activemq_nothing_is_lost(near: Node, activemq: ActiveMq) -> None:
    with closing(Cable(activemq.port)) as cable:
        near.start(ring(activemq.url(cable.port), unique()))
        assert set(round_trips(near, cable, restart(activemq), 100, 350)) == set(numbers(0, ROUNDS * 100))


def test_with_mosquitto_nothing_is_lost(near: Node, mosquitto: Mosquitto) -> None:
    with closing(Cable(mosquitto.port)) as cable:
        near.start(ring(mosquitto.url(cable.port), unique(), "topic"))
        assert set(round_trips(near, cable, restart(mosquitto), 300, 80)) == set(numbers(0, ROUNDS * 300))
