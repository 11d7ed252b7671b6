"""Bridges between queues: within one Sluice, to another, and to RabbitMQ."""

import struct

import pytest
from amqp.client import BODY, Connection, frame, header_frame, method_frame
from command.tools import api, bodies, browse
from harness import interceptor, wait_for
from pika.spec import Basic
from released.nodes import Node

from .rabbitmq import RabbitMq
from .servers import certify
from .tools import (
    at,
    bridge,
    channel,
    depth,
    numbers,
    parked,
    queue,
    receive,
    ring,
    send,
    status,
    take,
    unique,
    wait_for_depth,
    wait_for_error,
    wait_until,
)


@pytest.fixture(params=["sluice", "rabbitmq"])
def url(request: pytest.FixtureRequest) -> str:
    """Of a far broker of either kind."""
    if request.param == "sluice":
        return request.getfixturevalue("far").start().amqp_url()
    return request.getfixturevalue("rabbitmq").amqp_url()


def declare(url: str, name: str | None = None, **arguments: object) -> str:
    with channel(url) as there:
        arguments = {"x-" + key.replace("_", "-"): value for key, value in arguments.items()}
        return there.queue_declare(name or unique(), durable=True, arguments=arguments).method.queue


def test_properties_and_bodies_arrive_byte_for_byte(near: Node, url: str, request: pytest.FixtureRequest) -> None:
    near.start(ring(url, declare(url)))
    fields = [b"\x01zs\x00\x07", b"\x01ax\x00\x00\x00\x02\xff\x00"]
    # RabbitMQ itself sorts them.
    headers = b"".join(sorted(fields) if "rabbitmq" in request.node.name else fields)
    hops = b"\x0dx-sluice-hopsl" + struct.pack(">q", 2)
    rest = b"\x02\x03\xff\xfe\x00\x02id"

    def properties(table: bytes) -> bytes:
        return b"\x34\x80" + struct.pack(">I", len(table)) + table + rest

    link = Connection(near.port("amqp")).open()
    sender, body = link.channel(confirms=False), bytes(range(256)) * 1000
    parts = b"".join(frame(BODY, 1, body[start : start + 100_000]) for start in range(0, len(body), 100_000))
    link.socket.sendall(
        method_frame(1, Basic.Publish(routing_key="out")) + header_frame(1, len(body), properties(headers)) + parts
    )
    wait_for_depth(near, "back", 1)
    sender.send(Basic.Get(queue="back", no_ack=True))
    came = sender.reply()
    assert (came.encoded_properties, came.content) == (properties(headers + hops), body)


def test_messages_wait_at_the_source_until_the_far_queue_is_there(near: Node, url: str) -> None:
    name = unique()
    near.start(bridge('queue = "out"', at(url, name)))
    send(near.amqp_url(), "out", ["a", "b"])
    wait_for_error(near, "NOT_FOUND")
    assert (status(near)["backlog"], browse(near, "out")[0]["redelivered"]) == (2, False)
    declare(url, name)
    assert take(url, name, 2) == ["a", "b"]

    with channel(url) as there:
        there.queue_delete(name)
    send(near.amqp_url(), "out", ["c"])
    wait_for_error(near, "NOT_FOUND")
    declare(url, name)
    assert take(url, name, 1) == ["c"]
    assert wait_until(near, state="running", backlog=0)["refused"] == 0


def test_a_transient_message_that_its_source_has_given_up_outlasts_a_crash(near: Node, url: str) -> None:
    name = declare(url)
    with channel(url) as there:
        there.confirm_delivery()
        there.basic_publish("", name, "transient")
    near.start(bridge(at(url, name), 'queue = "in"'))
    wait_until(near, moved=1, in_flight=0)
    near.crash()
    assert take(near.amqp_url(), "in", 1) == ["transient"]


def test_a_full_target_only_slows_the_bridge(near: Node, url: str) -> None:
    name = declare(url, max_length=7, overflow="reject-publish")
    near.start(bridge('queue = "out"', at(url, name)))
    send(near.amqp_url(), "out", numbers(0, 100))
    wait_for_error(near, "full")
    assert take(url, name, 100) == numbers(0, 100)
    assert wait_until(near, state="running", backlog=0)["refused"] == 0


def test_what_an_exchange_routes_nowhere_is_parked_unless_it_is_to_be_dropped(near: Node, url: str) -> None:
    name = declare(url)
    with channel(url) as there:
        there.queue_bind(name, "amq.direct", name)
    config = queue("out") + '[[binding]]\nexchange = "amq.fanout"\nqueue = "out"\n'
    near.start(config + bridge('queue = "out"', at(url, "amq.direct", "exchange")))
    for key, body in (name, "a"), ("nowhere", "lost"), (name, "b"):
        send(near.amqp_url(), key, [body], "amq.fanout")
    assert take(url, name, 2) == ["a", "b"]
    wait_until(near, backlog=0)
    assert parked(near)["lost"].startswith('bridge "b": the exchange routes it to no queue')

    assert near.reload(config + bridge('queue = "out"', at(url, "amq.direct", "exchange") + ', unroutable = "drop"'))
    send(near.amqp_url(), "nowhere", ["dropped"], "amq.fanout")
    assert wait_until(near, backlog=0)["refused"] == 1


def test_a_message_that_the_far_broker_refuses_is_dead_lettered_with_the_reason(near: Node, url: str) -> None:
    name, dead = declare(url), '"x-dead-letter-exchange" = "", "x-dead-letter-routing-key" = "dead"'
    user = '[[user]]\nname = "ann"\npassword = "pw"\n[[permission]]\nuser = "ann"\nwrite = ".*"\n'
    user += '[[user]]\nname = "guest"\npassword = "guest"\ntags = ["administrator"]\n'
    user += '[[permission]]\nuser = "guest"\nconfigure = ".*"\nwrite = ".*"\nread = ".*"\n'
    config = user + queue("out", dead) + queue("dead")
    near.start(config)
    send(near.amqp_url(), "out", ["a"])
    send(near.amqp_url().replace("guest:guest", "ann:pw"), "out", ["ann's"], user_id="ann")
    send(near.amqp_url(), "out", ["b", "last"])
    assert near.reload(config + bridge('queue = "out"', at(url, name)))
    [(_, properties, body)] = receive(near.amqp_url(), "dead", 1)
    assert body == b"ann's" and "user_id property set to 'ann'" in properties.headers["x-sluice-refusal"]
    wait_until(near, backlog=0, moved=3, refused=1)
    with channel(url) as there:
        came = [body for _, _, body in iter(lambda: there.basic_get(name, True), (None, None, None))]
    assert list(dict.fromkeys(came)) == [b"a", b"b", b"last"]


def test_a_stream_is_read_from_its_start_and_then_from_where_it_was_left(near: Node, url: str) -> None:
    name = declare(url, queue_type="stream")

    def append(body: str) -> None:
        with channel(url) as there:
            there.confirm_delivery()
            there.basic_publish("", name, body)

    append("old")
    near.start(bridge(at(url, name), 'queue = "in"'))
    assert take(near.amqp_url(), "in", 1) == ["old"]
    near.stop()
    append("new")
    near.launch()
    assert take(near.amqp_url(), "in", 1) == ["new"]


def test_a_quorum_queue_is_drained_once_through_pauses(near: Node, rabbitmq: RabbitMq) -> None:
    name = declare(rabbitmq.amqp_url(), queue_type="quorum")
    send(rabbitmq.amqp_url(), name, numbers(0, 2000))
    near.start(bridge(at(rabbitmq.amqp_url(), name), 'queue = "in"', more="prefetch = 50"))
    for _ in range(3):
        wait_until(near, state="running")
        api(near, "POST", "sluice/v1/bridges/%2F/b/pause", {})
        api(near, "POST", "sluice/v1/bridges/%2F/b/resume", {})
    assert wait_until(near, backlog=0)["promise"] == "at-least-once"
    assert sorted(take(near.amqp_url(), "in", 2000)) == sorted(numbers(0, 2000)) and depth(near, "in") == 0


@pytest.mark.parametrize("way", ["push", "pull"])
def test_what_a_plugin_refuses_is_parked_and_the_rest_keep_their_order(near: Node, far: Node, way: str) -> None:
    schema = interceptor("schema", 'schema = { type = "integer" }', 'queues = ["in"]')
    far.start(queue("out") + queue("in") + schema * (way == "push"))
    source, target = (near, far) if way == "push" else (far, near)
    there = f'url = "{far.amqp_url()}", '
    near.start(
        schema * (way == "pull")
        + bridge(there * (way == "pull") + 'queue = "out"', there * (way == "push") + 'queue = "in"')
    )
    sent = [f'"{number}"' if number % 97 == 0 else str(number) for number in range(1200)]
    send(source.amqp_url(), "out", sent)
    good = [body for body in sent if body.isdigit()]
    assert take(target.amqp_url(), "in", len(good)) == good
    wait_for_depth(source, "out", 0)
    assert list(parked(near)) == [body for body in sent if not body.isdigit()]
    assert all("integer" in reason for reason in parked(near).values())
    assert status(near)["promise"] == "exactly-once"


def test_a_cycle_ends_after_sixteen_hops(near: Node, far: Node) -> None:
    there = at(far.start(queue("there")).amqp_url(), "there")
    near.start(bridge('queue = "here"', there, "push") + bridge(there, 'queue = "here"', "pull"))
    send(near.amqp_url(), "here", ["round"])
    wait_until(near, "push", refused=1, backlog=0)
    assert "16 bridges" in parked(near)["round"] and status(near, "push")["moved"] == 8


def test_a_copy_key_does_not_send_a_message_to_other_queues_again(near: Node) -> None:
    near.start(queue("copy") + bridge('queue = "a"', 'queue = "b"'))
    send(near.amqp_url(), "a", ["one"], headers={"CC": ["copy"]})
    wait_for_depth(near, "b", 1)
    assert depth(near, "copy") == 1


def test_a_queue_that_is_made_again_is_not_taken_for_the_old_one(near: Node) -> None:
    near.start(bridge('queue = "a"', 'queue = "b"'))
    for count in 1, 2:
        send(near.amqp_url(), "a", ["same"])
        wait_until(near, backlog=0, moved=count)
        api(near, "DELETE", "queues/%2F/a")
        wait_for("the queue", lambda: "a" in [it["name"] for it in api(near, "GET", "queues")])
    assert bodies(near, "b") == ["same", "same"]


def test_a_body_over_the_limit_is_parked(near: Node, far: Node) -> None:
    far.start(queue("there"))
    send(far.amqp_url(), "there", ["x" * 5000, "small"])
    near.start('[limits]\nmessage_size = "4KiB"\n' + bridge(at(far.amqp_url(), "there"), 'queue = "in"'))
    assert take(near.amqp_url(), "in", 1) == ["small"]
    wait_for_depth(far, "there", 0)
    assert "larger than 4096 bytes" in parked(near)["x" * 5000]


@pytest.mark.parametrize(
    ("scheme", "listener", "kind"),
    [("amqps", "amqp_tls", "queue"), ("stomps", "stomp_tls", "queue"), ("mqtts", "mqtt_tls", "topic")],
)
def test_tls_is_verified(near: Node, far: Node, scheme: str, listener: str, kind: str) -> None:
    certify(far.folder)
    far.start(
        f'[listen]\n{listener} = "127.0.0.1:0"\n[tls]\ncertificate = "localhost.pem"\nkey = "localhost.key"\n'
        + queue("there")
    )
    url, trust = f"{scheme}://guest:guest@localhost:{far.port(listener)}", f', ca_file = "{far.folder}/ca.pem"'
    near.start(ring(url, "there", kind))
    wait_for_error(near, "UnknownIssuer", "push")
    assert near.reload(ring(url.replace("localhost", "127.0.0.1"), "there", kind, trust))
    wait_for_error(near, "not valid for name", "push")
    assert near.reload(ring(url, "there", kind, trust))
    wait_until(near, "pull", state="running")
    send(near.amqp_url(), "out", ["a", "x" * 300_000])
    assert take(near.amqp_url(), "back", 2) == ["a", "x" * 300_000]
