"""Bridges to ActiveMQ over STOMP, and to Mosquitto."""

import json
import socket
from contextlib import closing

import pytest
from command.tools import api
from harness import DEADLINE_SECONDS
from released.nodes import Node

from .servers import ActiveMq, Mosquitto
from .tools import at, bridge, parked, receive, ring, send, take, unique, wait_for_error, wait_until

BYTES = bytes(range(256))
PROPERTIES = {"content_type": "a/b", "correlation_id": "c:1", "message_id": "m", "reply_to": "answers", "type": "t"}


def send_over_stomp(activemq: ActiveMq, destination: str, headers: str, body: str) -> None:
    with closing(socket.create_connection(("127.0.0.1", activemq.port), DEADLINE_SECONDS)) as link:
        link.sendall(
            f"CONNECT\n\n\0SEND\ndestination:{destination}\nreceipt:1\npersistent:true\n{headers}\n{body}\0".encode()
        )
        heard = b""
        while b"RECEIPT" not in heard:
            heard += link.recv(4096)
            assert b"ERROR" not in heard, heard


@pytest.mark.parametrize("kind", ["activemq", "mosquitto"])
def test_a_message_comes_back_as_it_went(near: Node, kind: str, request: pytest.FixtureRequest) -> None:
    near.start(ring(request.getfixturevalue(kind).url(), unique(), "topic"))
    wait_until(near, "pull", state="running")
    send(near.amqp_url(), "out", [BYTES], headers={"tenant": "Åsa: \\ 1"}, priority=7, **PROPERTIES)
    [(_, properties, body)] = receive(near.amqp_url(), "back", 1)
    assert (body, properties.delivery_mode, properties.priority) == (BYTES, 2, 7)
    assert {name: getattr(properties, name) for name in PROPERTIES} == PROPERTIES
    assert (properties.headers["tenant"], properties.headers["x-sluice-hops"]) == ("Åsa: \\ 1", 2)


@pytest.mark.parametrize(("kind", "options"), [("activemq", ""), ("mosquitto", ""), ("mosquitto", "?version=3.1.1")])
def test_a_subscription_outlasts_the_bridges_broker(
    near: Node, far: Node, kind: str, options: str, request: pytest.FixtureRequest
) -> None:
    topic = at(request.getfixturevalue(kind).url() + options, unique(), "topic")
    wait_until(near.start(bridge(topic, 'queue = "in"')), state="running")
    near.kill()
    far.start(bridge('queue = "out"', topic))
    send(far.amqp_url(), "out", ["while it was down"])
    wait_until(far, moved=1)
    near.launch()
    assert take(near.amqp_url(), "in", 1) == ["while it was down"]


def test_activemqs_texts_stay_texts_and_its_maps_keep_their_entries(near: Node, activemq: ActiveMq) -> None:
    name, entries = unique(), {"map": {"entry": {"string": ["customer", "ann"]}}}
    send_over_stomp(activemq, f"/queue/{name}", "", "a text")
    send_over_stomp(activemq, f"/queue/{name}", "transformation:jms-map-json\n", json.dumps(entries))
    near.start(bridge(at(activemq.url(), name), 'queue = "out"') + ring(activemq.url(), unique()))
    (_, properties, text), (_, _, map_body) = receive(near.amqp_url(), "back", 2)
    assert (text, properties.headers["x-jms-body"]) == (b"a text", "text")
    assert properties.timestamp < 10**10
    assert b'"customer"' in map_body and b'"ann"' in map_body


def test_what_activemq_refuses_is_parked(near: Node, activemq: ActiveMq) -> None:
    near.start(ring(activemq.url(), unique()))
    api(near, "POST", "sluice/v1/bridges/%2F/push/pause", {})
    send(near.amqp_url(), "out", ["named"], headers={"amq-msg-type": "unknown"})
    # For this one it only hangs up.
    send(near.amqp_url(), "out", ["unnamed"], headers={"JMSXGroupSeq": "not a number"})
    send(near.amqp_url(), "out", ["good"])
    api(near, "POST", "sluice/v1/bridges/%2F/push/resume", {})
    assert take(near.amqp_url(), "back", 1) == ["good"]
    wait_until(near, "push", backlog=0)
    assert list(parked(near)) == ["named", "unnamed"] and "Unsupported message type" in parked(near)["named"]


def test_topics_and_routing_keys_stand_for_each_other(near: Node, mosquitto: Mosquitto) -> None:
    root, url = unique(), f"mqtts://localhost:{mosquitto.tls_port}"
    config = bridge(
        f'queue = "out", exchange = "amq.topic", routing_key = "{root}.#"', f'url = "{mosquitto.url()}"', "push"
    )
    config += bridge(
        at(url, f"{root}/+/heat", "topic") + f', ca_file = "{mosquitto.folder}/ca.pem"', 'exchange = "amq.fanout"'
    )
    near.start(config + '[[queue]]\nname = "in"\n[[binding]]\nexchange = "amq.fanout"\nqueue = "in"\n')
    wait_until(near, state="running")
    send(near.amqp_url(), f"{root}.a.light", ["other"], "amq.topic")
    send(near.amqp_url(), f"{root}.a.heat", ["poison"], "amq.topic", headers={"trace": "two\nlines"})
    send(near.amqp_url(), f"{root}.a.heat", ["21"], "amq.topic")
    [(method, _, body)] = receive(near.amqp_url(), "in", 1)
    assert (method.routing_key, body) == (f"{root}.a.heat", b"21")
    wait_until(near, "push", backlog=0)
    assert "control character" in parked(near)["poison"]


def test_a_port_of_another_protocol_is_an_error_and_no_hang(near: Node, far: Node) -> None:
    far.start()
    near.start(bridge('queue = "out"', at(f"amqp://127.0.0.1:{far.port('http')}", "q")))
    wait_for_error(near, "does not speak AMQP")
