"""Jobs whose cost must grow no faster than they do. Each figure is for one unit of the job."""

import base64
import json
import random
import socket
import struct
import time
import urllib.request
from collections.abc import Iterator

import raw_amqp as amqp
from brokers import PATIENCE_SECONDS, BenchError
from subject import MIB, Figure, Subject


def _declare_all(client: amqp.Connection, count: int) -> None:
    client.call(b"".join(amqp.declare(f"q{number}", wait=False) for number in range(count)) + amqp.declare("last"))


def unbinding(broker: Subject, scale: float) -> Iterator[Figure]:
    """An exchange is deleted that has 100,000 bindings with one routing key."""
    count = int(100_000 * scale)
    broker.start()
    client = broker.connect()
    _declare_all(client, count)
    for kind in "direct", "topic":
        client.call(amqp.method(40, 10, b"\0\0" + amqp.short("x") + amqp.short(kind) + b"\x02" + bytes(4)))
        rest = amqp.short("x") + amqp.short("key") + b"\x01" + bytes(4)
        binds = b"".join(amqp.method(50, 20, b"\0\0" + amqp.short(f"q{number}") + rest) for number in range(count))
        client.call(binds + amqp.declare("last"))
        began = time.monotonic()
        client.call(amqp.method(40, 20, b"\0\0" + amqp.short("x") + b"\0"))
        yield f"{kind}: µs for each binding", 1e6 * (time.monotonic() - began) / count, "no growth"


def scattered(broker: Subject, scale: float) -> Iterator[Figure]:
    """500,000 messages of 1 KiB expire in random order within 20 s, into another queue."""
    count, body, draw = int(500_000 * scale), bytes(1024), random.Random(1)
    broker.start('[limits]\nmessage_cache = "8MiB"\n')
    client, dead_letters = broker.connect(), {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "expired"}
    client.call(amqp.declare("expired"))
    client.call(amqp.declare("waiting", texts=dead_letters))
    for first in range(0, count, 1000):
        ttls = (draw.randrange(10_000, 30_000) for _ in range(first, min(first + 1000, count)))
        client.socket.sendall(b"".join(amqp.publish("waiting", body, ttl_ms=ttl) for ttl in ttls))
    client.depth("expired")
    before = broker.bytes_read()
    while client.depth("expired") < count:
        time.sleep(0.1)
    yield "bytes read for each byte of a body", (broker.bytes_read() - before) / count / len(body), "no growth"


def listing(broker: Subject, scale: float) -> Iterator[Figure]:
    """One page of 50,000 queues, sorted by a field that only their details have."""
    count = int(50_000 * scale)
    broker.start()
    _declare_all(broker.connect(), count)
    url = f"http://127.0.0.1:{broker.http_port}/api/queues?page=1&page_size=100&sort=message_bytes"
    request = urllib.request.Request(
        url, headers={"Authorization": "Basic " + base64.b64encode(b"guest:guest").decode()}
    )
    before = broker.memory_mib("VmRSS")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        if json.load(answer)["total_count"] < count:
            raise BenchError("queues are missing")
    yield "added peak memory, bytes for each queue", (broker.memory_mib() - before) * MIB / count, "no growth"


def _packet(kind: int, *texts: str, head: bytes = b"", tail: bytes = b"") -> bytes:
    """An MQTT packet of under 128 bytes."""
    payload = head + b"".join(struct.pack(">H", len(text)) + text.encode() for text in texts) + tail
    return bytes([kind, len(payload)]) + payload


def retained(broker: Subject, scale: float) -> Iterator[Figure]:
    """`+/DEVICE/state` finds ten of 200,000 retained messages, which are on ten sites."""
    devices = int(20_000 * scale)
    broker.start()
    with socket.create_connection(("127.0.0.1", broker.mqtt_port), PATIENCE_SECONDS) as client:
        stream = client.makefile("rb")

        def await_packets(kind: int, count: int) -> None:
            while count:
                first, size = stream.read(2)
                stream.read(size)
                count -= first >> 4 == kind

        client.sendall(_packet(0x10, "bench", "guest", "guest", head=b"\0\x04MQTT\x04\xc2\0\0"))
        for site in range(10):
            topics = (f"site{site}/device{device}/state" for device in range(devices))
            client.sendall(b"".join(_packet(0x31, topic, tail=b"on") for topic in topics))
        client.sendall(_packet(0x32, "end", tail=b"\0\x01"))
        await_packets(4, 1)
        began = time.monotonic()
        for device in range(20):
            client.sendall(_packet(0x82, f"+/device{device}/state", head=b"\0\x02", tail=b"\0"))
            await_packets(3, 10)
        yield "ms for each subscription", 1000 * (time.monotonic() - began) / 20, "no growth"


CASES = [unbinding, scattered, listing, retained]
