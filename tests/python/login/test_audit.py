"""The audit trail, and its events on `amq.rabbitmq.event`."""

import json
import time
from typing import Any

import pika
import pytest
from command.tools import api, must, run
from harness import Sluice, interceptor, wait_for
from protocols.clients import Stomp

from .tools import PROTOCOLS, amqp, http, trail

EVENTS = "amq.rabbitmq.event"
ALL = {"configure": ".*", "write": ".*", "read": ".*"}


def told(sluice: Sluice, **query: Any) -> list[str]:
    return [" ".join([it["user"], it["protocol"], it["event"], it["name"]]).strip() for it in trail(sluice, **query)]


def add_tenant(sluice: Sluice, name: str, vhost: str, tags: str = "") -> None:
    api(sluice, "PUT", f"users/{name}", {"password": name, "tags": tags})
    api(sluice, "PUT", f"permissions/{vhost}/{name}", ALL)


class Listener:
    def __init__(self, connection: pika.BlockingConnection, key: str = "#") -> None:
        self.channel, self.events = connection.channel(), []
        self.queue = self.channel.queue_declare("", exclusive=True).method.queue
        self.channel.queue_bind(self.queue, EVENTS, key)

    def headers_of(self, key: str, name: str) -> Any:
        """Takes events until this one has come."""

        def look() -> Any:
            method, properties, _ = self.channel.basic_get(self.queue, auto_ack=True)
            if method:
                assert (properties.delivery_mode, method.exchange) == (2, EVENTS)
                self.events.append((method.routing_key, properties.headers))
            return next((headers for event, headers in self.events if (event, headers["name"]) == (key, name)), None)

        return wait_for(f"{key} of {name}", look)


def test_changes_over_every_way_in_are_kept_through_a_crash_without_their_secrets(sluice: Sluice) -> None:
    sluice.start()
    start = {"since": int(time.time() * 1000) + 1, "class": "administration,topology"}
    wait_for("a later time", lambda: time.time() * 1000 > start["since"])
    api(sluice, "PUT", "users/ann", {"password": "hunter1", "tags": "administrator"})
    api(sluice, "PUT", "users/ann", {"password": "hunter2", "tags": "administrator"})
    api(sluice, "PUT", "permissions/%2F/ann", ALL)
    ann, own = ("ann", "hunter2"), "sluice/v1"
    bridge = {"from": {"queue": "done"}, "to": {"url": "amqp://u:hunter3@127.0.0.1:1", "queue": "b"}, "paused": True}
    channel = amqp(sluice, *ann).channel()
    channel.confirm_delivery()
    for queue in "jobs", "done":
        channel.queue_declare(queue, durable=True)
    channel.queue_declare("jobs", durable=True)
    channel.queue_bind("jobs", "amq.direct", "k")
    for body in "ab":
        channel.basic_publish("", "jobs", body)
    for method, path, body in [
        ("POST", f"{own}/messages/%2F/jobs", {"action": "move", "messages": "all", "to": "done"}),
        ("PUT", "policies/%2F/short", {"pattern": "^x", "definition": {"max-length": 1}}),
        ("PUT", "vhost-limits/%2F/max-queues", {"value": 99}),
        ("PUT", f"{own}/bridges/%2F/out", bridge),
    ]:
        assert not isinstance(http(sluice, ann, path, method, body), int), path
    assert http(sluice, ann, "queues/%2F/missing", "DELETE") == 404
    Stomp(sluice).send("/queue/made", "x")
    must(sluice, "plugin", "deploy", "priority", "--name", "priority", "--queues", "none")
    assert sluice.reload('[[queue]]\nname = "listed"\n' + interceptor("filter", 'when = "a = 1"', 'queues = ["none"]'))
    sluice.config.write_text('[[vhost]]\nname = "eu"\n')
    http(sluice, ann, f"{own}/reload", "POST")
    channel.queue_purge("done")
    channel.queue_delete("jobs")
    sluice.crash()

    assert told(sluice, **start) == [
        "guest http user.created ann",
        "guest http user.tags.set ann",
        "guest http user.password.changed ann",
        "guest http permission.created ann",
        "ann amqp queue.created jobs",
        "ann amqp queue.created done",
        "ann amqp binding.created jobs",
        "ann http messages.moved jobs",
        "ann http policy.set short",
        "ann http vhost.limits.set /",
        "ann http parameter.set out",
        "guest stomp queue.created made",
        "guest http interceptor.deployed priority",
        "config config.reloaded",
        "config interceptor.deployed filter",
        "config queue.created listed",
        "ann config vhost.created eu",
        "ann config config.reloaded",
        "ann config interceptor.removed filter",
        "ann amqp queue.purged done",
        "ann amqp queue.deleted jobs",
    ]
    entries = {entry["event"]: entry for entry in trail(sluice) if entry["protocol"] != "config"}
    assert entries["messages.moved"]["details"] == {"to": "done", "messages": 2, "kind": "queue"}
    assert entries["interceptor.deployed"]["details"]["version"] == 1
    assert all(entries[event]["connection"].startswith("127.0.0.1:") for event in ("policy.set", "queue.purged"))
    assert not any("hunter" in file.read_text() for file in (sluice.folder / "data/audit").glob("*/*"))

    api(sluice, "POST", f"{own}/backup", {"path": str(sluice.folder / "copy")})
    before = told(sluice)
    sluice.stop()
    must(sluice, "data", "restore", "copy", "--data-dir", "restored")
    assert told(sluice.start('data_dir = "restored"')) == before[:-1]


def test_failed_logins_are_recorded_on_every_protocol(sluice: Sluice) -> None:
    api(sluice.start(), "PUT", "users/ann", {"password": "right", "tags": "management"})
    assert [log_in(sluice, "ann", "hunter2") for log_in in PROTOCOLS] == [None] * 5
    assert http(sluice, ("ann", "hunter2")) == http(sluice, ("eyJa.hunter2.b", "")) == 401
    assert PROTOCOLS[0](sluice, "ann", "right") is None
    failures = [
        f"ann {it} user.authentication.failure ann" for it in ("amqp", "amqp", "mqtt", "stomp", "openwire", "http")
    ]
    rest = ["(a token) http user.authentication.failure (a token)", "ann amqp connection.refused ann"]
    assert told(sluice, **{"class": "login"}) == failures + rest
    assert "hunter2" not in json.dumps(trail(sluice)) + sluice.log()


def test_floods_stay_within_the_limit_and_push_out_no_change(sluice: Sluice) -> None:
    channel = amqp(sluice.start('[audit]\nmax_size = "1MiB"')).channel()
    channel.queue_declare("jobs", durable=True)
    changes = told(sluice)
    for number in range(500):
        channel.queue_declare(f"{number} {'x' * 200}", exclusive=True)
        http(sluice, (f"{number} {'x' * 200}", "wrong"))
    assert told(sluice, **{"class": "administration,topology"}) == changes
    for flood in "temporary", "login":
        kept = [int(entry["name"].split()[0]) for entry in trail(sluice, **{"class": flood})]
        assert kept == list(range(500 - len(kept), 500)) and 50 < len(kept) < 300
    assert sum(file.stat().st_size for file in (sluice.folder / "data/audit").glob("*/*")) < 300_000


def test_the_command_searches_and_only_administrators_may(sluice: Sluice) -> None:
    channel = amqp(sluice.start()).channel()
    for number in range(600):
        channel.queue_declare(f"q{number}", exclusive=True)
    channel.queue_declare("Odd\x1b[2J", durable=True)
    wait_for("the last entry", lambda: trail(sluice, text="odd"))
    listed = json.loads(must(sluice, "audit", "--class", "temporary", "-n", "550", "--since", "1h", "--json"))
    assert [entry["name"] for entry in listed] == [f"q{number}" for number in range(50, 600)]
    _, line = must(sluice, "audit", "odd", "--event", "queue", "--by", "guest", "--vhost", "/").splitlines()
    assert "queue.created" in line and "amqp 127.0.0.1:" in line and "\x1b" not in line
    assert json.loads(must(sluice, "audit", "--until", "2001-01-01", "--json")) == []
    assert "such as 2h" in run(sluice, "audit", "--since", "yesterday").stderr
    add_tenant(sluice, "zoe", "%2F", "monitoring")
    assert "needs the tag administrator" in run(sluice, "audit", "--user", "zoe", "--password", "zoe").stderr


def test_events_have_rabbitmqs_keys_and_headers(sluice: Sluice) -> None:
    listener = Listener(amqp(sluice.start()))
    api(sluice, "PUT", "vhosts/eu", {})
    add_tenant(sluice, "ann", "eu", "management")
    api(sluice, "PUT", "topic-permissions/eu/ann", {"exchange": "amq.topic", "write": "a", "read": "b"})
    api(sluice, "PUT", "policies/eu/short", {"pattern": "x", "definition": {"max-length": 1}})
    channel = amqp(sluice, "ann", "ann", "eu").channel()
    channel.queue_declare("jobs", durable=True)
    channel.exchange_declare("work", "topic")
    channel.queue_bind("jobs", "work", "k")
    channel.queue_delete("jobs")
    http(sluice, ("ann", "wrong"))
    api(sluice, "DELETE", "users/ann")

    by_guest, by_ann = ({"user_who_performed_action": user} for user in ("guest", "ann"))
    ends = {"source_name": "work", "source_kind": "exchange", "destination_name": "jobs", "destination_kind": "queue"}
    for key, name, expected in [
        ("vhost.created", "eu", by_guest | {"default_queue_type": "classic"}),
        ("user.tags.set", "ann", by_guest | {"tags": ["management"]}),
        ("permission.created", "ann", by_guest | ALL | {"user": "ann", "vhost": "eu"}),
        ("topic.permission.created", "ann", by_guest | {"user": "ann", "exchange": "amq.topic", "write": "a"}),
        ("policy.set", "short", by_guest | {"vhost": "eu", "apply-to": "all", "definition": {"max-length": 1}}),
        ("queue.created", "jobs", by_ann | {"vhost": "eu", "durable": True, "type": "rabbit_classic_queue"}),
        ("exchange.created", "work", by_ann | {"type": "topic", "internal": False}),
        ("binding.created", "jobs", by_ann | ends | {"routing_key": "k"}),
        ("binding.deleted", "jobs", ends | {"user_who_performed_action": "rmq-internal"}),
        ("queue.deleted", "jobs", by_ann | {"vhost": "eu"}),
        ("user.authentication.failure", "ann", {"peer_host": "127.0.0.1"}),
        ("user.deleted", "ann", by_guest),
    ]:
        headers = listener.headers_of(key, name)
        assert headers == headers | expected, key
        assert abs(headers["timestamp_in_ms"] / 1000 - time.time()) < 600


def test_a_tenant_hears_only_of_its_own_vhost_and_can_forge_nothing(sluice: Sluice) -> None:
    sluice.start(f'[[queue]]\nname = "log"\n[[binding]]\nexchange = "{EVENTS}"\nqueue = "log"\nrouting_key = "user.#"')
    for name in "ann", "bob":
        api(sluice, "PUT", f"vhosts/{name}", {})
        add_tenant(sluice, name, name)
    listener = Listener(amqp(sluice, "ann", "ann", "ann"))
    add_tenant(sluice, "zoe", "%2F", "policymaker")
    zoe = amqp(sluice, "zoe", "zoe").channel()
    zoe.queue_declare("spare", durable=True)
    zoe.queue_bind("spare", "amq.fanout")
    policy = {"pattern": ".*", "apply-to": "exchanges", "definition": {"alternate-exchange": "amq.fanout"}}
    assert http(sluice, ("zoe", "zoe"), "policies/%2F/all", "PUT", policy) is None

    everything = Listener(amqp(sluice), "queue.deleted")
    http(sluice, ("bob", "wrong"))
    for name in "bob", "ann":
        channel = amqp(sluice, name, name, name).channel()
        channel.queue_declare(f"of {name}")
        channel.queue_delete(f"of {name}")
        everything.headers_of("queue.deleted", f"of {name}")
    listener.headers_of("queue.deleted", "of ann")
    assert {headers["vhost"] for _, headers in listener.events} == {"ann"}
    assert {key.split(".")[0] for key, _ in listener.events} <= {"queue", "binding"}
    assert zoe.queue_declare("spare", passive=True).method.message_count == 0
    assert zoe.queue_declare("log", passive=True).method.message_count > 0

    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match=r"403.*only an administrator"):
        zoe.queue_bind("spare", EVENTS, "#")
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
        channel.exchange_bind(EVENTS, "amq.fanout")
    listener.channel.confirm_delivery()
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
        listener.channel.basic_publish(EVENTS, "queue.deleted", "")
