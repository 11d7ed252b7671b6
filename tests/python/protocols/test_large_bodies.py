"""Large bodies on their way in share one budget, whatever brings them."""

import base64
import json
import socket
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from amqp.checks import connect as connect_amqp
from amqp.client import Channel, Closed, Connection
from harness import Sluice, wait_for
from pika import spec

from .clients import WEBSOCKETS, Amqp, api
from .raw import CONNACK, PUBACK, PUBLISH, QOS1, STOMP_CONNECT, Raw, RawMqtt, connect, packet, text

MIB = 1 << 20
# The budget is an eighth of the watermark, so each of these bodies is larger than it well before its end.
CONFIG = WEBSOCKETS + '[watermarks]\nmemory = "160MiB"\n'
BODY = b"x" * (32 * MIB)


@dataclass
class Publisher:
    socket: socket.socket
    publish: bytes
    is_confirmed: Callable[[], bool]

    def run(self) -> bool:
        self.socket.sendall(self.publish)
        return self.is_confirmed()


def amqp(sluice: Sluice) -> Publisher:
    channel = connect_amqp(sluice)
    publish = channel.message("t", BODY, "amq.topic")
    return Publisher(channel.connection.socket, publish, lambda: channel.next().method == spec.Basic.Ack(1))


def stomp(sluice: Sluice) -> Publisher:
    raw = Raw(sluice, "stomp", STOMP_CONNECT)
    publish = b"SEND\ndestination:/topic/t\npersistent:true\nreceipt:1\n\n" + BODY + b"\0"
    return Publisher(raw.socket, publish, lambda: any(b"receipt-id:1" in line for line in raw.reader))


def mqtt(sluice: Sluice) -> Publisher:
    raw = RawMqtt(sluice, f"client{len(api(sluice, 'connections'))}")
    publish = packet(PUBLISH | QOS1, text("t") + b"\0\1" + BODY)
    return Publisher(raw.socket, publish, lambda: raw.read() == (PUBACK, b"\0\1"))


def websocket(sluice: Sluice) -> Publisher:
    def message(payload: bytes) -> bytes:
        return struct.pack(">BBQI", 0x82, 0xFF, len(payload), 0) + payload

    upgrade = "GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    upgrade += "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    name = f"client{len(api(sluice, 'connections'))}"
    raw = Raw(sluice, "mqtt_ws", upgrade.encode())
    assert b"\r\n" in raw.reader
    raw.socket.sendall(message(connect(name)))
    assert raw.reader.read(6)[2] == CONNACK
    publish = message(packet(PUBLISH | QOS1, text("t") + b"\0\1" + BODY))
    return Publisher(raw.socket, publish, lambda: raw.reader.read(6)[2] == PUBACK)


def http(sluice: Sluice) -> Publisher:
    body = json.dumps({"routing_key": "t", "payload": BODY.decode(), "properties": {"delivery_mode": 2}})
    head = "POST /api/exchanges/%2F/amq.topic/publish HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Authorization: Basic {base64.b64encode(b'guest:guest').decode()}\r\nContent-Length: {len(body)}\r\n\r\n"
    raw = Raw(sluice, "http", b"")
    return Publisher(raw.socket, (head + body).encode(), lambda: b" 200 " in raw.reader.readline())


@pytest.mark.parametrize("protocol", [amqp, stomp, mqtt, websocket])
def test_bodies_that_together_pass_the_watermark_all_arrive(
    sluice: Sluice, protocol: Callable[[Sluice], Publisher]
) -> None:
    watcher = Amqp(sluice.start(CONFIG))
    watcher.declare("all", topic="t")
    publishers = [protocol(sluice) for _ in range(6)]
    with ThreadPoolExecutor(len(publishers)) as pool:
        assert all(pool.map(Publisher.run, publishers))
    assert watcher.depth("all") == len(publishers)
    watcher.send("all", "small")


@pytest.mark.parametrize("protocol", [amqp, stomp, mqtt, websocket, http])
def test_a_client_that_stalls_in_a_body_makes_way(sluice: Sluice, protocol: Callable[[Sluice], Publisher]) -> None:
    watcher = Amqp(sluice.start(CONFIG))
    watcher.declare("all", topic="t")
    stalled = protocol(sluice)
    stalled.socket.sendall(stalled.publish[:-100])
    watcher.send("all", "small messages do not wait")
    assert amqp(sluice).run()
    assert watcher.depth("all") == 2
    if protocol is amqp:
        with pytest.raises(Closed, match="320.*a large message stalled"):
            stalled.is_confirmed()
    while stalled.socket.recv(MIB):
        pass


def test_a_large_body_is_told_of_a_memory_alarm_and_goes_on_after_it(sluice: Sluice) -> None:
    channel = connect_amqp(sluice.start('[watermarks]\nmemory = "1MiB"\n'))
    queue = channel.queue()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(channel.connection.socket.sendall, channel.message(queue, BODY))
        assert channel.connection.control.next().method == spec.Connection.Blocked("low on memory")
        wait_for("it to show", lambda: api(sluice, "connections")[0]["state"] == "blocked")
        assert sluice.reload("")
        sending.result()
    assert channel.connection.control.next().method == spec.Connection.Unblocked()
    assert channel.next().method == spec.Basic.Ack(1)


def test_transactions_that_together_pass_the_watermark_all_commit(sluice: Sluice) -> None:
    watcher = Amqp(sluice.start(CONFIG))
    watcher.declare("all")
    channels = [Connection(sluice.port("amqp")).open().channel(confirms=False) for _ in range(8)]

    def commit(channel: Channel) -> None:
        channel.call(spec.Tx.Select())
        for _ in range(300):
            channel.publish("all", BODY[:100_000])
        assert channel.call(spec.Tx.Commit()) == spec.Tx.CommitOk()

    with ThreadPoolExecutor(len(channels)) as pool:
        list(pool.map(commit, channels))
    assert watcher.depth("all") == 300 * len(channels)
