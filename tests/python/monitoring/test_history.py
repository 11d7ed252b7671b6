"""Where did my message go? From the command line, with real plugins."""

import json

from bridges.tools import queue
from command.tools import must
from harness import Sluice, interceptor
from protocols.clients import Amqp


def test_an_acked_message_is_found_by_a_key_of_two_parts_after_a_crash(sluice: Sluice) -> None:
    amqp = Amqp(sluice.start(queue("jobs") + interceptor("dedup", 'key = ["header:tenant", "header:id"]')))
    # Like ActiveMQ's ids, they differ only at the end.
    first, second = (f"ID:{'host' * 30}:{number}" for number in (1, 2))
    amqp.send("jobs", "", message_id=first, headers={"tenant": "acme & co", "id": 7})
    amqp.channel.basic_ack(amqp.channel.basic_get("jobs")[0].delivery_tag)
    amqp.send("jobs", "", message_id=second, headers={"tenant": "acme & co", "id": 8})
    sluice.crash()

    def steps(*arguments: str) -> list[tuple[str, str]]:
        return [(it["message_id"], it["text"]) for it in json.loads(must(sluice, "trace", "--json", *arguments))]

    way = [(first, "enqueued"), (first, "delivered"), (first, "acked")]
    assert steps("--message", first) == steps("jobs", "--key", "acme & co", "--key", "7") == way
    assert steps("--all") == [*way, (second, "enqueued")]
    assert steps() == steps("--key", "acme & co") == []
