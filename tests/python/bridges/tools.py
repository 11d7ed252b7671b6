"""Defines bridges, asks how they are doing, and fills and empties queues."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pika
from command.tools import api, browse
from harness import Sluice, wait_for
from pika.adapters.blocking_connection import BlockingChannel


def bridge(source: str, target: str, name: str = "b", more: str = "") -> str:
    return f'[[bridge]]\nname = "{name}"\nfrom = {{ {source} }}\nto = {{ {target} }}\n{more}\n'


def queue(name: str, arguments: str = "") -> str:
    return f'[[queue]]\nname = "{name}"\narguments = {{ {arguments} }}\n'


def at(url: str, name: str, kind: str = "queue") -> str:
    return f'url = "{url}", {kind} = "{name}"'


def ring(url: str, name: str, kind: str = "queue", more: str = "") -> str:
    """From the queue `out` to the far side, and from there to the queue `back`."""
    there = at(url, name, kind) + more
    return bridge('queue = "out"', there, "push") + bridge(there, 'queue = "back"', "pull")


def unique() -> str:
    return f"t{uuid.uuid4().hex[:12]}"


def numbers(start: int, end: int) -> list[str]:
    return [str(number) for number in range(start, end)]


def status(sluice: Sluice, name: str = "b") -> Any:
    return api(sluice, "GET", f"sluice/v1/bridges/%2F/{name}")


def wait_until(sluice: Sluice, name: str = "b", **wanted: Any) -> Any:
    def look() -> Any:
        found = status(sluice, name)
        return found if wanted.items() <= found.items() else None

    return wait_for(f"bridge {name} to have {wanted}", look)


def wait_for_error(sluice: Sluice, text: str, name: str = "b") -> None:
    wait_for(f"the error {text!r}", lambda: text in (wait_until(sluice, name, state="waiting")["last_error"]["text"]))


def depth(sluice: Sluice, name: str) -> int:
    return api(sluice, "GET", f"queues/%2F/{name}")["messages"]


def wait_for_depth(sluice: Sluice, name: str, count: int) -> None:
    wait_for(f"{count} messages in {name}", lambda: depth(sluice, name) == count)


def parked(sluice: Sluice) -> dict[str, str]:
    """Each body, with the reason."""
    messages = browse(sluice, "sluice.failed")
    return {it["payload"]: it["properties"]["headers"]["x-sluice-failed-reason"] for it in messages}


@contextmanager
def channel(url: str) -> Iterator[BlockingChannel]:
    with pika.BlockingConnection(pika.URLParameters(url + "?heartbeat=0")) as connection:
        yield connection.channel()


def send(url: str, key: str, bodies: Iterable[str | bytes], exchange: str = "", **properties: Any) -> None:
    """Persistent messages, in one transaction."""
    with channel(url) as sender:
        sender.tx_select()
        for body in bodies:
            sender.basic_publish(exchange, key, body, pika.BasicProperties(delivery_mode=2, **properties))
        sender.tx_commit()


def receive(url: str, name: str, count: int) -> list[tuple[Any, Any, bytes]]:
    """Waits for so many, and acks them."""
    received: list[tuple[Any, Any, bytes]] = []
    with channel(url) as receiver:
        receiver.basic_qos(prefetch_count=1000)
        for message in receiver.consume(name, inactivity_timeout=60):
            assert message[0], f"only {len(received)} of {count} messages came"
            received.append(message)
            if len(received) % 500 == 0 or len(received) == count:
                receiver.basic_ack(message[0].delivery_tag, multiple=True)
            if len(received) == count:
                return received
    raise AssertionError("the consumer was cancelled")


def take(url: str, name: str, count: int) -> list[str]:
    return [body.decode() for _, _, body in receive(url, name, count)]


def take_through(url: str, name: str, last: str) -> list[str]:
    """All bodies before the first that is `last`."""
    bodies: list[str] = []
    with channel(url) as receiver:
        for method, _, body in receiver.consume(name, auto_ack=True, inactivity_timeout=60):
            assert method, f"{last!r} did not come after {len(bodies)} messages"
            if body.decode() == last:
                break
            bodies.append(body.decode())
    return bodies
