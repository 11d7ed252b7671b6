"""One random sequence of operations, and what a broker makes of it.

The next operation depends only on the seed and on the answers so far. The sequences keep clear of what RabbitMQ
leaves to chance (one channel that holds messages of two queues, two queues that dead-letter into a third), and of
the deliberate differences in docs/amqp.md.
"""

import contextlib
import json
import random
import re
import time
from collections.abc import Callable
from typing import TypeVar

from pika import spec
from pika.amqp_object import Method
from pika.spec import Basic, Exchange, Queue, Tx

from .client import Channel, Closed, Connection, Received, Table, unique

OPERATIONS = 40
KEYS = ["", "a", "b", "a.b", "a.b.c", "a..c"]
PATTERNS = [*KEYS, "#", "*", "a.*", "a.#", "#.c", "*.b.#", "#.#", "a.*.c"]
KINDS = ["direct", "fanout", "topic", "headers"]
CONSUMER_COUNT = re.compile(r', \d+ consumers|"consumer_count": \d+, ')
REDELIVERY = re.compile(r'"redelivered": true, |, "redelivered": true|"x-delivery-count": \d+, ')

# An operation, and then a line for each thing that followed.
Step = list[str]
Item = TypeVar("Item")


def describe(method: Method) -> str:
    fields = {name: value for name, value in vars(method).items() if value and not name.startswith("_")}
    return f"{method.NAME} {json.dumps(fields, sort_keys=True)}"


def describe_received(received: Received) -> str:
    properties = {name: value for name, value in vars(received.properties).items() if value is not None}
    for death in properties.get("headers", {}).get("x-death", []):
        death["routing-keys"].sort()
    content = json.dumps(properties, sort_keys=True, default=lambda value: type(value).__name__)
    return f"{describe(received.method)} {received.body} {content}"


class Actor:
    """A channel, which is opened again whenever it closes. It holds messages of one queue only."""

    def __init__(self, name: str, connection: Connection, queue: str, mode: str) -> None:
        self.name, self.queue, self.mode = name, queue, mode
        self.channel = connection.channel(confirms=mode == "confirm")
        self.begin()

    def begin(self) -> None:
        # Each tag's consumer, which is empty for a get.
        self.unacked: dict[int, str] = {}
        self.consumers: list[str] = []
        self.shared_prefetch = False
        if self.mode == "tx":
            self.channel.call(Tx.Select())

    def holds_mixed(self) -> bool:
        """RabbitMQ settles several deliveries consumer by consumer, where Sluice goes by their tags."""
        return len(set(self.unacked.values())) > 1

    def reopen(self) -> None:
        self.channel.open(confirms=self.mode == "confirm")
        # Whether a delivery overtook the close is chance.
        self.channel.unasked.clear()
        self.begin()


class Sequence:
    """On classic queues."""

    priorities = (0, 1, 3, 9)
    channels = 4
    has_shared_prefetch = True

    def __init__(self, seed: int, port: int, pause_seconds: float) -> None:
        self.random, self.pause_seconds, self.prefix = random.Random(seed), pause_seconds, unique("diff") + "."
        self.queues = [f"{self.prefix}q{index}" for index in range(3)]
        self.exchanges = [f"{self.prefix}x{index}" for index in range(3)]
        self.connections = [Connection(port).open() for _ in range(2)]
        modes = self.pick([["confirm"], ["confirm", "plain"], ["confirm", "plain", "tx"]])
        self.transactions = "tx" in modes
        self.actors = [
            Actor(f"c{index}", self.connections[index % 2], self.queues[index % 3], self.pick(modes))
            for index in range(self.channels)
        ]
        self.probes = [self.connections[0].channel(confirms=False) for _ in self.queues]
        self.declared: dict[str, Method] = {}
        self.bindings: list[Method] = []
        self.no_ack_consumers: set[str] = set()
        self.steps: list[Step] = []

    def pick(self, items: list[Item]) -> Item:
        return self.random.choice(items)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def some(self, share: float, **choices: list[object]) -> Table:
        return {name.replace("_", "-"): self.pick(values) for name, values in choices.items() if self.chance(share)}

    def note(self, actor: Actor, text: str) -> None:
        self.steps[-1][0] += f" {actor.name}/{actor.mode} {text};"

    def send(self, actor: Actor, method: Method) -> None:
        self.note(actor, describe(method))
        actor.channel.send(method)

    def call(self, actor: Actor, method: Method) -> Received:
        self.send(actor, method)
        received = actor.channel.reply()
        self.steps[-1].append(describe_received(received))
        return received

    def declare(self, actor: Actor, name: str, fresh: Method) -> None:
        """Mostly as it was declared before, so that few declares fail."""
        method = self.declared[name] if name in self.declared and self.chance(0.6) else fresh
        self.call(actor, method)
        self.declared[name] = method

    def declare_queue(self, actor: Actor, name: str | None = None) -> None:
        name = name or self.pick(self.queues)
        refusing = [] if self.transactions else ["reject-publish", "reject-publish-dlx"]
        arguments = self.some(0.3, x_max_length=[0, 1, 2, 3], x_overflow=["drop-head", *refusing])
        arguments |= self.some(0.15, x_max_priority=[1, 5], x_max_length_bytes=[5, 10], x_queue_type=["classic"])
        arguments |= self.some(0.1, x_single_active_consumer=[True, False], x_message_ttl=[0, 600_000])
        arguments |= self.some(0.01, x_max_length=[-1, "1"], x_overflow=["x"], x_expires=[0], x_message_ttl=[-1])
        if dead_lettering := self.dead_lettering(name):
            arguments |= dead_lettering
            if arguments.get("x-message-ttl") == 0 and {"x-max-length", "x-max-length-bytes"} & set(arguments):
                del arguments["x-message-ttl"]
        flags = {"durable": self.chance(0.5), "exclusive": self.chance(0.05), "auto_delete": self.chance(0.1)}
        self.declare(actor, name, Queue.Declare(queue=name, arguments=arguments, **flags))

    def dead_lettering(self, queue: str) -> Table:
        if queue != self.queues[0] or not self.chance(0.7):
            return {}
        exchange = {"x-dead-letter-exchange": self.pick(["", *self.exchanges])}
        return exchange | self.some(0.6, x_dead_letter_routing_key=["a", *self.queues])

    def declare_exchange(self, actor: Actor, name: str | None = None) -> None:
        name = name or self.pick(self.exchanges)
        flags = {"durable": self.chance(0.5), "auto_delete": self.chance(0.15), "internal": self.chance(0.05)}
        arguments = self.some(0.25, alternate_exchange=self.exchanges)
        self.declare(actor, name, Exchange.Declare(exchange=name, type=self.pick(KINDS), arguments=arguments, **flags))

    def bind(self, actor: Actor) -> None:
        arguments = self.some(0.3, x_match=["all", "any", "all-with-x", "any-with-x"], h=[1, "1"], g=[2], x_h=[1])
        source, key = self.pick(self.exchanges), self.pick(PATTERNS)
        if self.chance(0.25):
            fields, kind = {"destination": self.pick(self.exchanges), "source": source}, Exchange
        else:
            fields, kind = {"queue": self.pick(self.queues), "exchange": source}, Queue
        self.bindings.append(kind.Unbind(routing_key=key, arguments=arguments, **fields))
        self.call(actor, kind.Bind(routing_key=key, arguments=arguments, **fields))

    def unbind(self, actor: Actor) -> None:
        self.call(actor, self.pick(self.bindings))

    def publish(self, actor: Actor) -> None:
        count = self.pick([1, 1, 3])
        prioritised = any("x-max-priority" in method.arguments for method in self.declared.values())
        for index in range(count):
            exchange = self.pick(["", "", *self.exchanges])
            keys = KEYS if exchange else self.queues
            headers = self.some(0.3, h=[1, "1"], g=[2, 3], x_h=[1])
            headers |= self.some(0.1, CC=[[self.pick(keys)]], BCC=[[self.pick(keys)]])
            options = self.some(0.4, priority=[*self.priorities], mandatory=[True])
            options |= self.some(0.1, expiration=["600000"])
            options |= {"headers": headers or None, "delivery_mode": self.pick([1, 2])}
            if actor.mode == "tx" and count > 1 and prioritised:
                # A transaction's messages arrive together here, so a later one could overtake.
                options.pop("priority", None)
            key, body = self.pick(keys), f"{len(self.steps)}.{index}"
            self.note(actor, f"publish {body} to {exchange!r} {key!r} {options}")
            self.steps[-1].append(f"{body} accepted: {actor.channel.publish(key, body, exchange, **options)}")
            time.sleep(self.pause_seconds)
        if actor.mode == "tx":
            self.end_transaction(actor)

    def get(self, actor: Actor) -> None:
        no_ack = self.chance(0.2)
        received = self.call(actor, Basic.Get(queue=self.pick(self.queues) if no_ack else actor.queue, no_ack=no_ack))
        if isinstance(received.method, Basic.GetOk) and not no_ack:
            actor.unacked[received.tag] = ""

    def consume(self, actor: Actor) -> None:
        tag, no_ack = f"t{len(self.steps)}", self.chance(0.2)
        if self.chance(0.6):
            shared = self.chance(0.15) and not actor.unacked and self.has_shared_prefetch
            prefetch = self.pick([0, 1, 1, 2])
            self.call(actor, Basic.Qos(prefetch_count=prefetch, global_qos=shared))
            actor.shared_prefetch = shared and prefetch > 0
        options = {"no_ack": no_ack, "exclusive": self.chance(0.05), "arguments": self.some(0.15, x_priority=[-1, 5])}
        self.call(actor, Basic.Consume(queue=actor.queue, consumer_tag=tag, **options))
        actor.consumers.append(tag)
        if no_ack:
            self.no_ack_consumers.add(tag)

    def cancel(self, actor: Actor) -> None:
        self.call(actor, Basic.Cancel(self.pick(actor.consumers or ["unknown"])))

    def settle(self, actor: Actor) -> None:
        if not actor.unacked and self.chance(0.9):
            return self.get(actor)
        tag, multiple, requeue = self.pick(list(actor.unacked) or [999]), self.chance(0.25), self.chance(0.5)
        multiple &= not actor.holds_mixed()
        requeue &= self.may_requeue(actor)
        method = self.pick([Basic.Ack(tag, multiple), Basic.Nack(tag, multiple, requeue), Basic.Reject(tag, requeue)])
        self.send(actor, method)
        lowest = 0 if getattr(method, "multiple", False) else tag
        if actor.mode != "tx" or self.end_transaction(actor):
            actor.unacked = {other: by for other, by in actor.unacked.items() if not lowest <= other <= tag}

    def may_requeue(self, actor: Actor) -> bool:
        """RabbitMQ frees a channel's prefetch only after the requeue, so another channel may get there first."""
        rivals = [other for other in self.actors if other is not actor and other.queue == actor.queue]
        return not (actor.shared_prefetch and any(other.consumers for other in rivals))

    def end_transaction(self, actor: Actor) -> bool:
        commits = self.chance(0.8)
        self.call(actor, Tx.Commit() if commits else Tx.Rollback())
        return commits

    def recover(self, actor: Actor) -> None:
        if actor.holds_mixed():
            return self.settle(actor)
        self.call(actor, Basic.Recover(requeue=True))
        actor.unacked.clear()

    def reopen(self, actor: Actor) -> None:
        self.call(actor, spec.Channel.Close(200, "", 0, 0))
        self.restart(actor)

    def restart(self, actor: Actor) -> None:
        """After its channel has closed."""
        actor.reopen()

    def deletion(self, queue: str, if_unused: bool) -> Method:
        return Queue.Delete(queue=queue, if_unused=if_unused, if_empty=self.chance(0.5))

    def tidy(self, actor: Actor) -> None:
        queue, exchange, if_unused = self.pick(self.queues), self.pick(self.exchanges), self.chance(0.5)
        methods = [
            Queue.Purge(queue=queue),
            self.deletion(queue, if_unused),
            Exchange.Delete(exchange=exchange, if_unused=if_unused),
            Exchange.Declare(exchange=exchange, passive=True),
        ]
        self.call(actor, self.pick(methods))

    def step(self, operation: Callable[[Actor], None]) -> None:
        actor = self.pick(self.actors)
        self.steps.append([""])
        try:
            operation(actor)
            actor.channel.sync()
        except Closed as closed:
            assert not closed.whole_connection, f"{closed} after {self.steps[-1]}"
            self.steps[-1].append(f"closed with {closed.code} at {divmod(closed.method, 1 << 16)}")
            self.restart(actor)
        time.sleep(self.pause_seconds)
        self.steps[-1] += self.observe()

    def observe(self) -> list[str]:
        """Each queue's numbers, and what each channel was sent unasked."""
        for probe, queue in zip(self.probes, self.queues, strict=True):
            probe.send(Queue.Declare(queue=queue, passive=True))
        lines = [f"{queue}: {self.probe(probe)}" for probe, queue in zip(self.probes, self.queues, strict=True)]
        for actor in self.actors:
            actor.channel.send(spec.Channel.Flow(True))
        for actor in self.actors:
            actor.channel.reply()
            for received in actor.channel.unasked:
                method = received.method
                if isinstance(method, Basic.Deliver) and method.consumer_tag not in self.no_ack_consumers:
                    actor.unacked[received.tag] = method.consumer_tag
            lines += sorted(f"{actor.name} {describe_received(received)}" for received in actor.channel.unasked)
            actor.channel.unasked.clear()
        return lines

    @staticmethod
    def probe(channel: Channel) -> str:
        try:
            method = channel.reply().method
        except Closed as closed:
            channel.open()
            return str(closed.code)
        return f"{method.message_count} ready, {method.consumer_count} consumers"

    def comparable(self, line: str) -> str:
        return line.replace(self.prefix, "")

    def run(self) -> None:
        for name in self.queues:
            self.step(lambda actor, name=name: self.declare_queue(actor, name))
        for name in self.exchanges:
            self.step(lambda actor, name=name: self.declare_exchange(actor, name))
        weights = {self.publish: 30, self.settle: 20, self.get: 8, self.consume: 7, self.bind: 6, self.tidy: 4}
        weights |= {self.declare_queue: 4, self.declare_exchange: 2, self.unbind: 2, self.cancel: 2}
        weights |= {self.reopen: 2, self.recover: 1}
        for operation in [self.bind] * 4 + self.random.choices(list(weights), list(weights.values()), k=OPERATIONS):
            self.step(operation)

    def clean_up(self) -> None:
        """Deletes all that it declared, and reads what the queues still hold."""
        self.steps.append(["what is left"])
        for queue in self.queues:
            with contextlib.suppress(Closed):
                channel = self.connections[0].channel(confirms=False)
                self.steps[-1] += map(describe_received, iter(lambda c=channel, q=queue: c.get(q, no_ack=True), None))
        self.connections[1].close()
        channel = self.connections[0].channel(confirms=False)
        for exchange in self.exchanges:
            channel.call(Exchange.Delete(exchange=exchange))
        for queue in self.queues:
            channel.call(Queue.Delete(queue=queue))
        self.connections[0].close()


class QuorumSequence(Sequence):
    """Keeps clear, too, of the differences of quorum queues. Most of the care goes to the order after a requeue."""

    priorities = (0, 1, 3, 4)
    channels = 3
    has_shared_prefetch = False

    def declare_queue(self, actor: Actor, name: str | None = None) -> None:
        name = name or self.pick(self.queues)
        arguments = {"x-queue-type": "quorum"} | self.some(0.4, x_delivery_limit=[-1, 0, 1, 2])
        arguments |= self.some(0.2, x_max_length=[1, 2, 3], x_max_length_bytes=[5, 10], x_overflow=["drop-head"])
        arguments |= self.some(0.1, x_message_ttl=[600_000], x_quorum_initial_group_size=[1])
        arguments |= self.some(0.01, x_max_length=[-1, "1"], x_max_priority=[5], x_queue_mode=["lazy"], x_expires=[0])
        arguments |= self.dead_lettering(name)
        flags = {"durable": self.chance(0.98), "exclusive": self.chance(0.02), "auto_delete": self.chance(0.02)}
        self.declare(actor, name, Queue.Declare(queue=name, arguments=arguments, **flags))

    def deletion(self, queue: str, if_unused: bool) -> Method:
        return Queue.Delete(queue=queue)

    def consume(self, actor: Actor) -> None:
        """One at a time, since consumers that were full take their turns in another order."""
        if actor.consumers:
            self.call(actor, Basic.Cancel(actor.consumers.pop()))
        super().consume(actor)

    def step(self, operation: Callable[[Actor], None]) -> None:
        """RabbitMQ counts a get, or a cancelled consumer, as a consumer until its messages are settled."""
        super().step(operation)
        for queue in (actor.queue for actor in self.actors if actor.unacked):
            self.steps[-1] = [CONSUMER_COUNT.sub("", line) if queue in line else line for line in self.steps[-1]]

    def comparable(self, line: str) -> str:
        """RabbitMQ lets a dead letter keep its delivery count."""
        return super().comparable(REDELIVERY.sub("", line) if '"x-death"' in line else line)

    def may_requeue(self, actor: Actor) -> bool:
        return len(actor.unacked) == 1

    def recover(self, actor: Actor) -> None:
        return super().recover(actor) if len(actor.unacked) <= 1 else self.settle(actor)

    def restart(self, actor: Actor) -> None:
        """Several messages that went back together may wait in another order, so they are purged."""
        held = len(actor.unacked)
        super().restart(actor)
        if held > 1:
            time.sleep(self.pause_seconds)
            try:
                self.call(actor, Queue.Purge(queue=actor.queue))
            except Closed:
                super().restart(actor)


SEQUENCES = {"classic": Sequence, "quorum": QuorumSequence}


def play(queue_type: str, seed: int, port: int, pause_seconds: float) -> list[Step]:
    sequence = SEQUENCES[queue_type](seed, port, pause_seconds)
    sequence.run()
    sequence.clean_up()
    return [[sequence.comparable(line) for line in step] for step in sequence.steps]
