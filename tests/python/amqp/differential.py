"""Sends seeded random sequences of operations to Sluice and to RabbitMQ, and compares all that comes back.

tests/differential runs it. It starts both brokers itself.
"""

import argparse
import json
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from brokers import rabbitmq
from harness import Sluice

from .sequence import SEQUENCES, Step, play

# RabbitMQ works in the background, so a step may be observed too early. A true difference survives these pauses.
RETRY_PAUSES_SECONDS = (0.01, 0.05, 0.25)


def first_difference(ours: list[Step], theirs: list[Step]) -> int | None:
    return next((index for index, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0] != pair[1]), None)


def reference(queue_type: str, seed: int, port: int, pause_seconds: float, cache: Path | None) -> list[Step]:
    file = cache / f"{queue_type}-{seed}-{pause_seconds}.json" if cache else None
    if file and file.exists():
        return json.loads(file.read_text())
    steps = play(queue_type, seed, port, pause_seconds)
    if file:
        file.write_text(json.dumps(steps))
    return steps


def compare(queue_type: str, seed: int, sluice_port: int, rabbitmq_port: int, cache: Path | None) -> bool:
    for pause_seconds in (0, *RETRY_PAUSES_SECONDS):
        ours = play(queue_type, seed, sluice_port, 0)
        theirs = reference(queue_type, seed, rabbitmq_port, pause_seconds, cache)
        if (index := first_difference(ours, theirs)) is None:
            return True
    print(f"seed {seed} on {queue_type} queues differs at step {index}:")
    for operation, *_ in theirs[: index + 1]:
        print(f"    {operation}")
    for name, mine, other in ("Sluice", ours[index], theirs[index]), ("RabbitMQ", theirs[index], ours[index]):
        print(f"  only {name}:", *([line for line in mine if line not in other] or ["(nothing)"]), sep="\n    ")
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rabbitmq-port", type=int, help="use this throwaway RabbitMQ on loopback")
    parser.add_argument("--queue-type", choices=SEQUENCES, help="only this one")
    parser.add_argument("--sequences", type=int, default=1000, help="for each queue type")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="a folder for RabbitMQ's answers; empty it when sequences change")
    options = parser.parse_args()
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)
    seeds = range(options.first_seed, options.first_seed + options.sequences)
    runs = [(kind, seed) for kind in SEQUENCES if options.queue_type in (None, kind) for seed in seeds]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        port = options.rabbitmq_port or urlsplit(stack.enter_context(rabbitmq(Path(folder))).url).port
        sluice = Sluice(Path(folder)).start()
        stack.callback(sluice.kill)
        agreed = sum(compare(*run, sluice.port("amqp"), port, options.cache) for run in runs)
    print(f"{agreed} of {len(runs)} sequences agree")
    sys.exit(agreed != len(runs))


if __name__ == "__main__":
    main()
