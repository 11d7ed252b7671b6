"""A publisher that measures how long a queue keeps it waiting."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import raw_amqp as amqp

INTERVAL_SECONDS = 0.001


@dataclass
class Waits:
    sent: int = 0
    longest_ms: float = 0


@contextmanager
def probing(
    client: amqp.Connection, queue: str, body: Callable[[int], bytes], persistent: bool = True
) -> Iterator[Waits]:
    """Sends a message, waits for its confirm, and so on until the block ends."""
    waits, stop = Waits(), threading.Event()

    def send() -> None:
        for number in itertools.count():
            began = time.monotonic()
            client.call(amqp.publish(queue, body(number), persistent))
            waits.sent, waits.longest_ms = number + 1, max(waits.longest_ms, 1000 * (time.monotonic() - began))
            if stop.wait(INTERVAL_SECONDS):
                return

    client.call(amqp.declare(queue))
    client.call(amqp.SELECT_CONFIRMS)
    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send)
        try:
            yield waits
        finally:
            stop.set()
        sender.result()
