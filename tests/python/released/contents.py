"""One of everything that a broker stores: `fill` puts it there, and `check` finds it again by using it."""

from pathlib import Path
from typing import Any

import pika
import pytest
from harness import wait_for
from protocols.clients import Amqp, Mqtt
from protocols.raw import DUP, PUBCOMP, PUBLISH, PUBREC, PUBREL, QOS2, RawMqtt, text

from .nodes import Node

# Holds and windows must outlast the fixtures.
CENTURY, CENTURY_MS, NEVER = "36500d", 36500 * 86_400_000, 0xFFFFFFFF
LARGE = "".join(f"{number:07}" for number in range(20_000))
PACKET_ID = b"\0\7"
PROPERTIES = {
    "content_type": "text/plain",
    "correlation_id": "c-1",
    "message_id": "m-1",
    "timestamp": 1_700_000_000,
    "headers": {"text": "Grüße", "number": -7, "flag": True, "list": [1, "two"], "table": {"bytes": b"\xff\0"}},
}
RIGHTS = {"user": "ann", "vhost": "shop", "configure": "^a", "write": "^(amq|b)", "read": "^orders$"}

# Name, plugin, where it is attached, and its config.
INTERCEPTORS = [
    ("once", "dedup", 'queues = ["invoices"]', ""),
    ("window", "dedup", 'queues = ["events"]', f'until = "window", window = "{CENTURY}"'),
    ("newest", "replace", 'queues = ["prices"]', 'key = "header:sku"'),
    ("later", "delay", 'queues = ["reminders"]', ""),
    ("sticky", "groups", 'queues = ["chats"]', 'key = "header:room"'),
    ("again", "retry", 'queues = ["jobs"]', f'pause = "{CENTURY}", max_pause = "{CENTURY}"'),
    ("slowly", "rate-limit", 'queues = ["calls"]', f'limit = 1, per = "{CENTURY}", key = "header:user"'),
    ("whole", "join", 'queues = ["parts"]', f'parts = 2, format = "concat", timeout = "{CENTURY}"'),
    ("latest", "last-value", 'exchanges = ["quotes"]', ""),
]
PLUGINS = sorted({plugin for _, plugin, _, _ in INTERCEPTORS})
QUEUES = ["invoices", "events", "prices", "reminders", "chats", "jobs", "calls", "parts", "classic", "dead", "qos2"]
LISTED = """
[[user]]
name = "guest"
password = "guest"
tags = ["administrator"]
[[permission]]
user = "guest"
configure = ".*"
write = ".*"
read = ".*"
[[policy]]
name = "listed"
pattern = "^classic$"
definition = { dead-letter-exchange = "", dead-letter-routing-key = "dead" }
"""


def config(modules: Path | None = None) -> str:
    """With the modules in that folder, or else the bundled ones."""
    tables = [LISTED]
    for name, plugin, on, settings in INTERCEPTORS:
        module = modules / f"{plugin}.wasm" if modules else plugin
        tables.append(f'[[interceptor]]\nname = "{name}"\nplugin = "{module}"\n{on}\nconfig = {{ {settings} }}\n')
    return "".join(tables)


def fill(node: Node) -> None:
    fill_directory(node)
    amqp = Amqp(node)
    for queue in QUEUES:
        amqp.declare(queue)
    fill_queues(node, amqp)
    fill_plugins(amqp)
    fill_mqtt(node, amqp)
    amqp.connection.close()


def check(node: Node) -> None:
    check_directory(node)
    amqp = Amqp(node)
    check_queues(node, amqp)
    check_plugins(node, amqp)
    check_mqtt(node, amqp)


def fill_directory(node: Node) -> None:
    node.http("vhosts/shop", "PUT", {"description": "The shop", "tags": ["eu"]})
    node.http("users/ann", "PUT", {"password": "secret", "tags": "monitoring"})
    node.http("permissions/shop/ann", "PUT", {right: RIGHTS[right] for right in ("configure", "write", "read")})
    node.http("permissions/shop/guest", "PUT", {"configure": ".*", "write": ".*", "read": ".*"})
    node.http("queues/shop/orders", "PUT", {"durable": True})
    order = {"routing_key": "orders", "payload": "order 1", "properties": {"delivery_mode": 2}}
    node.http("exchanges/shop/amq.default/publish", "POST", order)


def check_directory(node: Node) -> None:
    shop = node.http("vhosts/shop")
    assert (shop["description"], shop["tags"]) == ("The shop", ["eu"])
    assert node.http("whoami", login="ann:secret")["tags"] == ["monitoring"]
    assert node.http("users/ann/permissions") == [RIGHTS]
    with pika.BlockingConnection(pika.URLParameters(f"amqp://ann:secret@127.0.0.1:{node.port('amqp')}/shop")) as ann:
        assert ann.channel().basic_get("orders", auto_ack=True)[2] == b"order 1"
        with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
            ann.channel().queue_declare("forbidden", durable=True)


def fill_queues(node: Node, amqp: Amqp) -> None:
    channel = amqp.channel
    cap = {"pattern": "^ranked$", "definition": {"max-length": 3}, "priority": 4, "apply-to": "queues"}
    node.http("policies/%2F/cap", "PUT", cap)
    amqp.declare("ranked", max_priority=9)
    amqp.declare("quorum", queue_type="quorum")
    amqp.declare("stream", queue_type="stream")
    for name, kind in ("news", "topic"), ("sorter", "headers"):
        channel.exchange_declare(name, kind, durable=True)
    channel.exchange_bind("sorter", "news", "eu.#")
    channel.queue_bind("quorum", "sorter", "", {"x-match": "all", "kind": "sport"})
    for body in "acked", "rejected", "requeued":
        amqp.send("classic", body)
    amqp.send("classic", LARGE, **PROPERTIES)
    channel.basic_ack(channel.basic_get("classic")[0].delivery_tag)
    channel.basic_reject(channel.basic_get("classic")[0].delivery_tag, requeue=False)
    channel.basic_reject(channel.basic_get("classic")[0].delivery_tag, requeue=True)
    for priority in 1, 9, 5:
        amqp.send("ranked", f"priority {priority}", priority=priority)
    amqp.send("quorum", "replicated")
    for number in range(3):
        amqp.send("stream", f"event {number}")
    reader = Amqp(node)
    reader.subscribe("stream", stream_group="billing", stream_offset="first")
    assert reader.bodies(1) == ["event 0"]
    reader.connection.close()


def check_queues(node: Node, amqp: Amqp) -> None:
    channel = amqp.channel
    policies = {policy["name"]: policy for policy in node.http("policies/%2F")}
    assert sorted(policies) == ["cap", "listed"]
    assert (policies["cap"]["definition"], policies["cap"]["priority"]) == ({"max-length": 3}, 4)
    kinds = [node.http(f"queues/%2F/{name}")["type"] for name in ("classic", "quorum", "stream")]
    assert kinds == ["classic", "quorum", "stream"]
    method, _, body = channel.basic_get("classic", auto_ack=True)
    assert (body, method.redelivered) == (b"requeued", True)
    _, properties, body = channel.basic_get("classic", auto_ack=True)
    assert (body.decode(), {name: getattr(properties, name) for name in PROPERTIES}) == (LARGE, PROPERTIES)
    assert amqp.drain("classic") == []
    _, properties, body = channel.basic_get("dead", auto_ack=True)
    assert (body, properties.headers["x-death"][0]["queue"]) == (b"rejected", "classic")
    assert amqp.drain("ranked") == ["priority 9", "priority 5", "priority 1"]
    for key, kind in ("eu.de", "sport"), ("eu.de", "art"), ("us.ny", "sport"):
        amqp.send(key, f"{key} {kind}", "news", headers={"kind": kind})
    assert amqp.drain("quorum") == ["replicated", "eu.de sport"]
    for group, unread in ("billing", ["event 1", "event 2"]), ("new", ["event 0", "event 1", "event 2"]):
        reader = Amqp(node)
        reader.subscribe("stream", stream_group=group, stream_offset="first")
        assert reader.bodies(len(unread)) == unread


def fill_plugins(amqp: Amqp) -> None:
    channel = amqp.channel
    amqp.send("invoices", "invoice 7")
    amqp.send("events", "seen")
    assert amqp.drain("events") == ["seen"]
    for sku in "ab":
        amqp.send("prices", f"old {sku}", headers={"sku": sku})
    amqp.send("reminders", "far off", headers={"x-delay": CENTURY_MS})
    for line in "first", "second":
        amqp.send("chats", line, headers={"room": "red"})
    amqp.send("jobs", "failed once")
    channel.basic_reject(channel.basic_get("jobs")[0].delivery_tag, requeue=True)
    for call in "allowed", "too soon":
        amqp.send("calls", call, headers={"user": "ann"})
    assert amqp.drain("calls") == ["allowed"]
    amqp.send("parts", "left ", correlation_id="pair", headers={"x-part": 1})
    channel.exchange_declare("quotes", "direct", durable=True)
    amqp.send("gold", "1900", "quotes", **PROPERTIES)


def check_plugins(node: Node, amqp: Amqp) -> None:
    def release(queue: str) -> Any:
        return node.http(f"sluice/v1/messages/%2F/{queue}", "POST", {"action": "release", "messages": "all"})["count"]

    channel = amqp.channel
    for queue, body in ("invoices", "invoice 7"), ("invoices", "invoice 8"), ("events", "seen"), ("events", "unseen"):
        amqp.send(queue, body)
    assert (amqp.drain("invoices"), amqp.drain("events")) == (["invoice 7", "invoice 8"], ["unseen"])
    amqp.send("prices", "new a", headers={"sku": "a"})
    assert amqp.drain("prices") == ["new a", "old b"]

    amqp.send("reminders", "soon", headers={"x-delay": 50})
    assert wait_for("the delay", lambda: amqp.drain("reminders")) == ["soon"]
    assert (release("reminders"), amqp.drain("reminders")) == (1, ["far off"])
    assert (amqp.drain("jobs"), release("jobs"), amqp.drain("jobs")) == ([], 1, ["failed once"])

    method, _, body = channel.basic_get("chats")
    assert (body, amqp.drain("chats")) == (b"first", [])
    channel.basic_ack(method.delivery_tag)
    assert amqp.drain("chats") == ["second"]

    amqp.send("calls", "another user's", headers={"user": "bob"})
    assert amqp.drain("calls") == ["another user's"]
    # The released module holds what is over the limit, and today's leaves it in its place.
    calls, holds = node.http("queues/%2F/calls"), "rate-limit.wasm" in node.config.read_text()
    assert (calls["messages"], calls["messages_held"]) == (1, int(holds))

    amqp.send("parts", "right", correlation_id="pair", headers={"x-part": 2})
    assert amqp.drain("parts") == ["left right"]

    # The plugin kept this message in its state, as a snapshot.
    channel.queue_bind(amqp.declare("watcher"), "quotes", "gold")
    _, properties, body = channel.basic_get("watcher", auto_ack=True)
    assert (body, {name: getattr(properties, name) for name in PROPERTIES}) == (b"1900", PROPERTIES)


def fill_mqtt(node: Node, amqp: Amqp) -> None:
    Mqtt(node, "meter", expiry=NEVER).subscribe("power/+", identifier=7).close()
    sender = Mqtt(node)
    sender.send("power/1", "missed")
    sender.send("room/1", "21 degrees", retain=True, UserProperty=[("unit", "C")])
    sender.close()
    amqp.channel.queue_bind("qos2", "amq.topic", "half")
    half = RawMqtt(node, "half")
    assert half.exchange(PUBLISH | QOS2, text("half") + PACKET_ID + b"once") == (PUBREC, PACKET_ID)


def check_mqtt(node: Node, amqp: Amqp) -> None:
    meter = Mqtt(node, "meter", expiry=NEVER)
    missed = meter.take()
    assert (meter.resumed, missed.payload, missed.properties.SubscriptionIdentifier) == (True, b"missed", [7])
    meter.send("power/2", "live")
    assert meter.bodies(1) == ["live"]
    kept = Mqtt(node).subscribe("room/#").take()
    assert (kept.payload, kept.retain, kept.properties.UserProperty) == (b"21 degrees", True, [("unit", "C")])
    half = RawMqtt(node, "half")
    assert half.exchange(PUBLISH | QOS2 | DUP, text("half") + PACKET_ID + b"once") == (PUBREC, PACKET_ID)
    assert half.exchange(PUBREL, PACKET_ID) == (PUBCOMP, PACKET_ID)
    assert amqp.drain("qos2") == ["once"]
