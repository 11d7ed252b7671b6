"""W3C trace context through every protocol and detour, and the spans of hooks at a collector."""

import base64
import json
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from amqp10.client import Peer
from bridges.tools import at, bridge, queue, send
from bridges.web import Post, Service, call, serving
from command.tools import browse, run
from google.protobuf import json_format
from harness import Sluice, interceptor, wait_for
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from protocols.clients import Amqp, Mqtt, Stomp
from protocols.test_jms_crossing import among, jms

from .tools import scrape

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
CONTEXT = {"traceparent": f"00-{TRACE}-{PARENT}-01", "tracestate": "rojo=00f067aa0ba902b7,congo=t61:rcWkgMzE"}


@pytest.fixture
def service() -> Iterator[Service]:
    with serving() as service:
        yield service


def test_the_context_passes_between_all_protocols(sluice: Sluice, service: Service) -> None:
    endpoint = '[[endpoint]]\nname = "in"\nto = { exchange = "amq.topic", routing_key = "to.jms" }\n'
    amqp = Amqp(sluice.start(endpoint + queue("hook") + bridge('queue = "hook"', f'url = "{service.url}"')))
    amqp.subscribe(amqp.declare("old", topic="to.jms"))
    amqp.channel.queue_bind("hook", "amq.topic", "to.jms")
    text, mqtt = Stomp(sluice).subscribe("/topic/to.jms"), Mqtt(sluice).subscribe("to/jms")
    with jms(sluice) as lines:
        next(lines)
        peer = Peer(sluice)
        new = peer.receiver(f"/queues/{amqp.declare('new', topic='to.jms')}")
        amqp.send("to.jms", "amqp", "amq.topic", headers=CONTEXT)
        peer.sender("/exchanges/amq.topic/to.jms").send("amqp10", properties=CONTEXT)
        text.send("/topic/to.jms", "stomp", **CONTEXT)
        mqtt.send("to/jms", "mqtt", UserProperty=list(CONTEXT.items()))
        assert call(sluice, "/in/in", "http", **CONTEXT).status == 202
        wait_for("the posts", lambda: len(service.posts) == 5)
        for post in service.posts:
            in_jms = {name: value for name, (_, value) in next(lines)["properties"].items()}
            seen = [amqp.take()[1].headers, new.take().properties, text.take().headers, post.headers, in_jms]
            for headers in [*seen, mqtt.take().properties.UserProperty]:
                assert among(headers, CONTEXT) == CONTEXT, post.body

    call(sluice, "/in/in", "garbled", **CONTEXT | {"traceparent": "00-1-2-01"})
    assert not amqp.take()[1].headers.keys() & CONTEXT.keys()


def test_the_context_outlasts_a_retry_a_dead_letter_a_bridge_and_a_reply(sluice: Sluice, service: Service) -> None:
    config = queue("jobs", 'x-dead-letter-exchange = "", x-dead-letter-routing-key = "dead"')
    config += queue("dead") + queue("far") + queue("answers") + bridge('queue = "far"', f'url = "{service.url}"')
    config += interceptor("retry", 'attempts = 2, pause = "1ms"', 'queues = ["jobs"]')
    sluice.start(config)
    assert sluice.reload(config + bridge('queue = "dead"', at(sluice.amqp_url(), "far"), "across"))
    Amqp(sluice).send("jobs", "job", headers=CONTEXT, reply_to="answers")
    worker = Stomp(sluice).subscribe("/amq/queue/jobs", ack="client-individual")
    for attempt in (None, "2"):
        frame = worker.take()
        assert (among(frame.headers, CONTEXT), frame.headers.get("x-sluice-attempt")) == (CONTEXT, attempt)
        worker.settle(frame, "NACK")
    [answer] = wait_for("the reply", lambda: browse(sluice, "answers"))
    assert among(answer["properties"]["headers"], CONTEXT) == among(service.posts[0].headers, CONTEXT) == CONTEXT


def decode(post: Post) -> Any:
    """By OpenTelemetry's own schema, which refuses an unknown field. Only in ids does OTLP's JSON differ from it."""

    def with_ids_in_base64(fields: dict[str, Any]) -> dict[str, Any]:
        ids = {name: fields[name] for name in ("traceId", "spanId", "parentSpanId") if name in fields}
        return fields | {name: base64.b64encode(bytes.fromhex(text)).decode() for name, text in ids.items()}

    assert (post.path, post.headers["Content-Type"]) == ("/v1/traces", "application/json")
    request = json_format.ParseDict(json.loads(post.body, object_hook=with_ids_in_base64), ExportTraceServiceRequest())
    [resource] = request.resource_spans
    return resource


def spans_at(service: Service) -> list[Any]:
    return [span for post in list(service.posts) for span in decode(post).scope_spans[0].spans]


def attributes(of: Any) -> dict[str, str]:
    return {it.key: it.value.string_value for it in of.attributes}


def test_each_hook_of_a_sampled_message_is_a_span(sluice: Sluice, service: Service) -> None:
    config = f'[tracing]\nservice_name = "mq"\nto = {{ url = "{service.url}", headers = {{ X-Key = "hush" }} }}\n'
    config += queue("jobs") + queue("broken") + interceptor("dedup", on='queues = ["jobs"]')
    config += interceptor("filter", 'when = "n = 1"', 'queues = ["broken"]\nlimits = { fuel = 1, fuel_per_byte = 0 }')
    amqp, began = Amqp(sluice.start(config + 'on_failure = "skip"\n')), time.time_ns()
    amqp.send("jobs", "untraced")
    amqp.send("jobs", "unsampled", headers={"traceparent": f"00-{TRACE}-{PARENT}-00"})
    for name in ("jobs", "jobs", "broken"):
        amqp.send(name, "same", headers=CONTEXT)
    spans = wait_for("the spans", lambda: len(spans_at(service)) >= 3 and spans_at(service))

    said = [(it.name, attributes(it)["sluice.verdict"], attributes(it)["messaging.destination.name"]) for it in spans]
    assert said == [
        ("enqueue dedup", "pass", "jobs"),
        ("enqueue dedup", "drop", "jobs"),
        ("enqueue filter", "fail", "broken"),
    ]
    assert [it.status.code for it in spans] == [Status.STATUS_CODE_UNSET] * 2 + [Status.STATUS_CODE_ERROR]
    assert "fuel" in spans[2].status.message and len({it.span_id for it in spans}) == 3
    for span in spans:
        assert (span.trace_id.hex(), span.parent_span_id.hex(), len(span.span_id)) == (TRACE, PARENT, 8)
        assert span.kind == Span.SPAN_KIND_INTERNAL and span.start_time_unix_nano < span.end_time_unix_nano
        assert abs(span.start_time_unix_nano - began) < 600e9
    assert attributes(decode(service.posts[0]).resource)["service.name"] == "mq"
    assert service.posts[0].headers["X-Key"] == "hush"


def test_a_collector_that_hangs_or_refuses_costs_only_spans(sluice: Sluice, service: Service) -> None:
    thaw = threading.Event()
    service.answer = lambda _: thaw.wait() and (503, {}, "")
    sluice.start(
        f'[tracing]\nto = {{ url = "{service.url}", timeout = "1h" }}\n' + queue("jobs") + interceptor("dedup")
    )

    def dropped() -> float:
        return scrape(sluice.http_url()).sum("sluice_vhost_spans_dropped_total")

    try:
        send(sluice.amqp_url(), "jobs", ["same"], headers=CONTEXT)
        wait_for("the export to hang", lambda: service.posts)
        for _ in range(2):
            send(sluice.amqp_url(), "jobs", ["same"] * 4_100, headers=CONTEXT)
        wait_for("what does not fit to be dropped", lambda: dropped() == 8_200 - 8_192)
    finally:
        thaw.set()
    wait_for("the refused span to be dropped", lambda: dropped() > 8 and "503" in sluice.log())


@pytest.mark.parametrize(
    ("config", "error"),
    [
        ('[tracing]\nto = { url = "amqp://127.0.0.1" }', "http://"),
        ('[tracing]\nto = { url = "http://127.0.0.1", queue = "q" }', "queue"),
        ("[tracing]", "`to`"),
        ('[history]\nqueue_size = "2MiB"\nvhost_size = "1MiB"', "vhost_size"),
    ],
)
def test_a_bad_setting_is_named(sluice: Sluice, tmp_path: Path, config: str, error: str) -> None:
    (tmp_path / "bad.toml").write_text(config)
    ran = run(sluice.start(), "check", "--config", "bad.toml")
    assert ran.returncode != 0 and error in ran.stderr.splitlines()[0], ran
