"""A user `ann` in the vhost `/`, and her connections."""

from collections.abc import Callable
from typing import Any

import pika
import pytest
from command.tools import api
from harness import Sluice, wait_for

ANN = ("ann", "ann")
PERSISTENT = pika.BasicProperties(delivery_mode=2)


def add_ann(sluice: Sluice, *vhosts: str) -> Sluice:
    api(sluice, "PUT", "users/ann", {"password": "ann", "tags": "management"})
    for vhost in ("%2F", *vhosts):
        api(sluice, "PUT", f"vhosts/{vhost}", {})
        api(sluice, "PUT", f"permissions/{vhost}/ann", dict.fromkeys(("configure", "write", "read"), ".*"))
    return sluice


def restrict(sluice: Sluice, write: str, read: str, exchange: str = "amq.topic") -> Sluice:
    api(sluice, "PUT", "topic-permissions/%2F/ann", {"exchange": exchange, "write": write, "read": read})
    return sluice


def limit(sluice: Sluice, path: str, value: int) -> None:
    api(sluice, "PUT", path, {"value": value})


def connect(sluice: Sluice, vhost: str = "%2F", user: str = "ann") -> pika.BlockingConnection:
    url = f"amqp://{user}:{user}@127.0.0.1:{sluice.port('amqp')}/{vhost}?heartbeat=0"
    return pika.BlockingConnection(pika.URLParameters(url))


def confirming(connection: pika.BlockingConnection) -> Any:
    channel = connection.channel()
    channel.confirm_delivery()
    return channel


def refusal(connection: pika.BlockingConnection, act: Callable[[Any], Any]) -> str:
    """Why the broker closes a new channel on which this is done."""
    with pytest.raises(pika.exceptions.ChannelClosedByBroker) as closed:
        act(confirming(connection))
    return f"{closed.value.reply_code} {closed.value.reply_text}"


def connection_refusal(act: Callable[[], Any]) -> str:
    with pytest.raises(pika.exceptions.AMQPConnectionError) as closed:
        act()
    return repr(closed.value).replace("\\", "")


def fill_until_blocked(connection: pika.BlockingConnection, queue: str) -> tuple[int, list[Any]]:
    """Sends bodies of 64 KiB. Returns how many it sent, and a list that gets each notice of a block or its end."""
    notices: list[Any] = []
    connection.add_on_connection_blocked_callback(lambda _, frame: notices.append(frame.method.reason))
    connection.add_on_connection_unblocked_callback(lambda *_: notices.append("unblocked"))
    channel, sent = connection.channel(), 0
    channel.queue_declare(queue, durable=True)

    def send() -> list[Any]:
        nonlocal sent
        channel.basic_publish("", queue, bytes(1 << 16), PERSISTENT)
        sent += 1
        connection.process_data_events()
        return notices

    wait_for("a block", send)
    return sent, notices
