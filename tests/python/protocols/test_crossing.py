"""A message sent in one protocol and received in another."""

import itertools
import socket
import ssl
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack

import pytest
import stomp
from harness import Sluice, interceptor

from .clients import WEBSOCKETS, Amqp, Mqtt, Stomp, api
from .raw import connect

PROTOCOLS = ["amqp", "stomp", "mqtt"]
FORGERY = "x\nforged:1\r\n\n\0MESSAGE\ndestination:/forged\n\n"


def send(sluice: Sluice, protocol: str, body: str) -> None:
    match protocol:
        case "amqp":
            Amqp(sluice).send("jobs.new", body, "amq.topic")
        case "stomp":
            Stomp(sluice).send("/topic/jobs.new", body)
        case "mqtt":
            Mqtt(sluice).send("jobs/new", body)


def subscribe(sluice: Sluice, protocol: str) -> Callable[[int], list[str]]:
    if protocol == "amqp":
        client = Amqp(sluice)
        client.subscribe(client.declare("jobs", topic="jobs.*"))
        return client.bodies
    return (
        Stomp(sluice).subscribe("/topic/jobs.*") if protocol == "stomp" else Mqtt(sluice).subscribe("jobs/+")
    ).bodies


@pytest.mark.parametrize(("source", "target"), list(itertools.product(PROTOCOLS, repeat=2)))
def test_a_duplicate_sent_in_one_protocol_arrives_once_in_another(sluice: Sluice, source: str, target: str) -> None:
    bodies = subscribe(sluice.start(interceptor("dedup", 'until = "window"')), target)
    for protocol, body in (source, "job"), (source, "job"), (target, "job"), (source, "end"):
        send(sluice, protocol, body)
    assert bodies(2) == ["job", "end"]


def listeners(sluice: Sluice) -> tuple[Amqp, Stomp, Mqtt]:
    amqp = Amqp(sluice.start())
    amqp.subscribe(amqp.declare("all", topic="ask"))
    return amqp, Stomp(sluice).subscribe("/topic/ask"), Mqtt(sluice).subscribe("ask")


@pytest.mark.parametrize("source", PROTOCOLS)
def test_body_headers_priority_and_expiry_cross_over(sluice: Sluice, source: str) -> None:
    amqp, text, mqtt = listeners(sluice)
    body, kind = "grüße\0", "text/plain"
    if source == "amqp":
        values = {"priority": 7, "expiration": "600000", "content_type": kind, "correlation_id": "c"}
        amqp.send("ask", body, "amq.topic", headers={"size": 50}, **values)
    elif source == "stomp":
        values = {"priority": 7, "expires": int(time.time() * 1000) + 600_000, "content_type": kind}
        text.send("/topic/ask", body, size=50, correlation_id="c", content_length=len(body.encode()), **values)
    else:
        values = {"MessageExpiryInterval": 600, "ContentType": kind, "CorrelationData": b"c"}
        mqtt.send("ask", body, UserProperty=[("size", "50"), ("priority", "7")], **values)

    _, got, payload = amqp.take()
    assert (payload.decode(), str(got.headers["size"]), got.priority) == (body, "50", 7)
    assert (got.content_type, got.correlation_id) == (kind, "c")
    assert 400_000 < int(got.expiration) <= 600_000
    frame = text.take()
    assert (frame.body, frame.headers["size"], frame.headers["priority"]) == (body, "50", "7")
    assert (frame.headers["content-type"], frame.headers["correlation-id"]) == (kind, "c")
    assert 400_000 < int(frame.headers["expiration"]) <= 600_000
    got = mqtt.take()
    assert (got.payload.decode(), dict(got.properties.UserProperty)) == (body, {"size": "50", "priority": "7"})
    assert (got.properties.ContentType, got.properties.CorrelationData) == (kind, b"c")
    assert 400 < got.properties.MessageExpiryInterval <= 600


@pytest.mark.parametrize("source", PROTOCOLS)
def test_every_protocol_can_answer_a_request(sluice: Sluice, source: str) -> None:
    amqp, text, mqtt = listeners(sluice)
    if source == "amqp":
        asker = Amqp(sluice)
        asker.subscribe(asker.declare("answers"))
        asker.send("ask", "?", "amq.topic", reply_to="answers")
    elif source == "stomp":
        asker = Stomp(sluice)
        asker.send("/topic/ask", "?", reply_to="/temp-queue/answers")
    else:
        asker = Mqtt(sluice).subscribe("answers/v1.0")
        asker.send("ask", "?", ResponseTopic="answers/v1.0")

    request = amqp.take()[1]
    if source == "mqtt":
        amqp.send(request.headers["x-reply-to-topic"], "amqp", "amq.topic")
    else:
        amqp.send(request.reply_to, "amqp")
    text.send(text.take().headers["reply-to"], "stomp")
    mqtt.send(mqtt.take().properties.ResponseTopic, "mqtt")
    assert asker.bodies(3) == PROTOCOLS


def test_a_stomp_reply_queue_is_a_bare_name_in_amqp_and_unchanged_in_stomp(sluice: Sluice) -> None:
    amqp, text, _ = listeners(sluice)
    text.send("/topic/ask", "?", reply_to="/queue/answers")
    assert (amqp.take()[1].reply_to, text.take().headers["reply-to"]) == ("answers", "/queue/answers")


def test_a_header_cannot_forge_a_frame_or_a_header(sluice: Sluice) -> None:
    amqp, new, mqtt = listeners(sluice)
    old = Stomp(sluice, stomp.Connection10).subscribe("/topic/ask")
    headers = {"note": FORGERY, FORGERY: "x", "destination": "/forged", "content-length": 0, "ack": "forged"}
    amqp.send("ask", "real", "amq.topic", headers=headers, correlation_id=FORGERY)
    amqp.send("ask", "end", "amq.topic")
    for client in old, new:
        frame = client.take()
        assert (frame.body, frame.headers["destination"], client.take().body) == ("real", "/topic/ask", "end")
        assert not {"forged", "ack"} & set(frame.headers)
    assert frame.headers["note"] == dict(mqtt.take().properties.UserProperty)["note"] == FORGERY.replace("\0", "\ufffd")


def test_websocket_clients_meet_each_other(sluice: Sluice) -> None:
    sluice.start(WEBSOCKETS)
    text = Stomp(sluice, stomp.WSConnection, "stomp_ws").subscribe("/topic/from.mqtt")
    mqtt = Mqtt(sluice, listener="mqtt_ws").subscribe("from/stomp")
    bodies = ["short", "long" * 50_000]
    text.send("/topic/from.stomp", *bodies)
    mqtt.send("from/mqtt", *bodies)
    assert text.bodies(2) == mqtt.bodies(2) == bodies


def make_certificate(sluice: Sluice, key: str, certificate: str, name: str) -> None:
    """Self-signed, and so its own authority."""
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {key} -out {certificate}"
    command += f" -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run(command.split(), cwd=sluice.folder, check=True, capture_output=True)


def test_tls_clients_meet_each_other(sluice: Sluice) -> None:
    make_certificate(sluice, "key.pem", "certificate.pem", "127.0.0.1")
    sluice.start("""
        tls = { certificate = "certificate.pem", key = "key.pem" }
        listen = { stomp_tls = "127.0.0.1:0", mqtt_tls = "127.0.0.1:0", mqtt_wss = "127.0.0.1:0" }
    """)
    receivers = [Mqtt(sluice, listener=listener).subscribe("t") for listener in ("mqtt_tls", "mqtt_wss")]
    Stomp(sluice, listener="stomp_tls").send("/topic/t", "secret")
    assert [receiver.bodies(1) for receiver in receivers] == [["secret"]] * 2


def test_a_client_certificate_stands_for_a_login(sluice: Sluice) -> None:
    make_certificate(sluice, "key.pem", "certificate.pem", "127.0.0.1")
    make_certificate(sluice, "meter.key", "meter.pem", "meter")
    sluice.start("""
        tls = { certificate = "certificate.pem", key = "key.pem", client_ca = "meter.pem" }
        listen = { stomp_tls = "127.0.0.1:0", mqtt_tls = "127.0.0.1:0" }
        user = [{ name = "meter", password = "unused" }, { name = "guest", password = "guest", tags = "monitoring" }]
        permission = [{ user = "meter", vhost = "/", configure = ".*", write = ".*", read = ".*" }]
    """)
    context = ssl.create_default_context(cafile=sluice.folder / "certificate.pem")
    context.load_cert_chain(sluice.folder / "meter.pem", sluice.folder / "meter.key")
    with ExitStack() as links:
        for listener, hello in ("stomp_tls", b"CONNECT\n\n\0"), ("mqtt_tls", connect()):
            plain = socket.create_connection(("127.0.0.1", sluice.port(listener)))
            link = links.enter_context(context.wrap_socket(plain, server_hostname="127.0.0.1"))
            link.sendall(hello)
            link.recv(1)
        assert [connection["user"] for connection in api(sluice, "connections")] == ["meter"] * 2


def test_operators_see_connections_of_every_protocol(sluice: Sluice) -> None:
    clients = listeners(sluice)
    protocols = sorted(connection["protocol"] for connection in api(sluice, "connections"))
    assert (len(clients), protocols) == (3, ["AMQP 0-9-1", "MQTT 5-0", "STOMP 1.2"])
