"""A bridge posts a queue's messages to an HTTP service."""

import json
import ssl
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from amqp.test_tls import issue
from command.tools import api, bodies, browse
from harness import DEADLINE_SECONDS, Sluice, interceptor, wait_for
from protocols.clients import Amqp, Mqtt
from released.nodes import cluster_in

from .web import Post, Service, basic, call, serving

OK = 200, {}, ""


@pytest.fixture
def service() -> Iterator[Service]:
    with serving() as service:
        yield service


def hook(url: str, more: str = "") -> str:
    ends = f'from = {{ queue = "paid" }}\nto = {{ url = "{url}"{more} }}\n'
    return f'[[queue]]\nname = "paid"\n[[bridge]]\nname = "hook"\n{ends}'


def status(sluice: Sluice) -> Any:
    return api(sluice, "GET", "sluice/v1/bridges/%2F/hook")


def await_empty(sluice: Sluice) -> None:
    wait_for("an empty queue", lambda: api(sluice, "GET", "queues/%2F/paid")["messages"] == 0)


def parked(sluice: Sluice) -> dict[str, str]:
    return {
        it["payload"]: it["properties"]["headers"]["x-sluice-failed-reason"] for it in browse(sluice, "sluice.failed")
    }


def test_messages_arrive_in_order_each_under_a_key_of_its_own(sluice: Sluice, service: Service) -> None:
    url = service.url.replace("//", "//shop:p%40ss@") + "/hooks?token=hush"
    amqp = Amqp(sluice.start(hook(url, ', headers = { X-Api-Key = "hush" }')))
    sent = [b"same", b"same", b"", bytes(range(256)) * 5000]
    for body in sent:
        amqp.send("paid", body, content_type="a/b", content_encoding="utf-8", message_id="m", headers={"Cookie": "c"})
    await_empty(sluice)
    assert [post.body for post in service.posts] == sent and len({post.key for post in service.posts}) == len(sent)
    first = service.posts[0]
    expected = {"Content-Type": "a/b", "Authorization": basic("shop:p@ss"), "X-Api-Key": "hush", "X-Message-Id": "m"}
    expected |= {"Content-Encoding": None, "Cookie": None}
    assert {name: first.headers[name] for name in expected} == expected and first.path == "/hooks?token=hush"


def test_what_may_pass_is_tried_again_in_order_under_the_same_key(sluice: Sluice, service: Service) -> None:
    ending = threading.Event()

    def answer(post: Post) -> Any:
        name = post.body.decode()
        if service.bodies().count(name) > 1:
            return OK
        if name == "slow":
            ending.wait(DEADLINE_SECONDS)
        return (int(name), {"Retry-After": 2} if name == "429" else {}, "") if name.isdigit() else None

    service.answer, names = answer, ["408", "429", "500", "503", "lost", "slow"]
    amqp = Amqp(sluice.start(hook(service.url + "?token=hush", ', timeout = "3s"')))
    for name in names:
        amqp.send("paid", name)
    await_empty(sluice)
    ending.set()
    assert service.bodies() == [name for name in names for _ in range(2)] and not parked(sluice)
    assert [post.key for post in service.posts[::2]] == [post.key for post in service.posts[1::2]]
    assert service.posts[3].at - service.posts[2].at >= 2
    assert "hush" not in json.dumps(status(sluice)) + sluice.log()


def test_a_refusal_is_kept_with_its_reason_and_no_redirect_is_followed(sluice: Sluice, service: Service) -> None:
    service.answer = lambda post: (
        int(post.body),
        {"Location": service.url + "/moved"},
        "" if post.body == b"204" else "no\nway",
    )
    amqp, names = Amqp(sluice.start(hook(service.url))), ["302", "307", "400", "401", "204"]
    amqp.send("paid", "forged", content_type="a/b\r\nX-Forged: 1")
    for name in names:
        amqp.send("paid", name)
    await_empty(sluice)
    reasons = parked(sluice)
    assert service.bodies() == names and list(reasons) == ["forged", *names[:-1]]
    assert "400 Bad Request: no way" in reasons["400"] and "redirects" in reasons["307"] and "way" not in reasons["401"]


def test_the_retry_plugin_bounds_the_attempts_and_lets_others_pass(sluice: Sluice, service: Service) -> None:
    service.answer = lambda post: (500, {}, "") if post.body == b"poison" else OK
    amqp = Amqp(
        sluice.start(hook(service.url) + interceptor("retry", 'attempts = 3, pause = "100ms"', 'queues = ["paid"]'))
    )
    amqp.send("paid", "poison")
    amqp.send("paid", "good")
    await_empty(sluice)
    assert sorted(service.bodies()) == ["good"] + ["poison"] * 3 and list(parked(sluice)) == ["poison"]
    assert len({post.key for post in service.posts}) == 2


def test_the_response_goes_to_reply_to(sluice: Sluice, service: Service) -> None:
    answers = {b"found": (201, "made"), b"missing": (404, "no such"), b"huge": (200, "x" * ((16 << 20) + 1))}
    service.answer = lambda post: (answers[post.body][0], {"Content-Type": "text/plain"}, answers[post.body][1])
    amqp = Amqp(sluice.start(hook(service.url)))
    amqp.subscribe(amqp.declare("answers"))
    amqp.send("paid", "found", reply_to="a queue that has gone")
    for name in "huge", "found", "missing":
        amqp.send("paid", name, reply_to="answers", correlation_id=name)
    replies = [amqp.take() for _ in range(2)]
    seen = [(it.correlation_id, it.content_type, it.headers["x-http-status"], body) for _, it, body in replies]
    assert seen == [("found", "text/plain", 201, b"made"), ("missing", "text/plain", 404, b"no such")]
    await_empty(sluice)
    assert "larger than 16 MiB" in parked(sluice)["huge"] and "404" in parked(sluice)["missing"]

    amqp.channel.queue_bind("paid", "amq.topic", "ask")
    mqtt = Mqtt(sluice).subscribe("back/here")
    mqtt.send("ask", "found", ResponseTopic="back/here", CorrelationData=b"\xff\x00")
    reply = mqtt.take()
    assert (reply.payload, reply.properties.CorrelationData) == (b"made", b"\xff\x00")
    assert len(service.posts) == 5


def test_requests_run_side_by_side_and_keep_their_keys_through_a_crash(sluice: Sluice, service: Service) -> None:
    crashed = threading.Event()
    service.answer = lambda _: OK if crashed.wait(DEADLINE_SECONDS) else None
    amqp, names = Amqp(sluice.start(hook(service.url, ", concurrency = 3"))), list("abcde")
    for name in names:
        amqp.send("paid", name)
    wait_for("three requests", lambda: len(service.posts) == 3)
    sluice.kill()
    assert sorted(service.bodies()) == names[:3]
    crashed.set()
    sluice.launch()
    await_empty(sluice)
    assert len(service.posts) == 8 and len({(post.body, post.key) for post in service.posts}) == 5

    amqp = Amqp(sluice)
    amqp.channel.queue_delete("paid")
    amqp.send(amqp.declare("paid"), "a")
    wait_for("the new queue's message", lambda: len(service.posts) == 9)
    assert len({post.key for post in service.posts}) == 6


def test_a_queue_drains_during_an_alarm(sluice: Sluice, service: Service) -> None:
    amqp = Amqp(sluice.start())
    amqp.declare("answers")
    amqp.send(amqp.declare("paid"), "plain")
    amqp.send("paid", "asks", reply_to="answers")
    alarm = '[watermarks]\ndisk_free = "1000TB"\n'
    assert sluice.reload(alarm) and sluice.reload(alarm + hook(service.url))
    wait_for("both requests", lambda: len(service.posts) == 2)
    assert sluice.reload(hook(service.url))
    await_empty(sluice)
    assert service.bodies() == ["plain", "asks"] and len(bodies(sluice, "answers")) == 1


def test_a_service_over_tls_is_verified_and_may_ask_for_a_certificate(sluice: Sluice) -> None:
    issue(sluice.folder, "ca")
    issue(sluice.folder, "localhost", "subjectAltName=IP:127.0.0.1")
    issue(sluice.folder, "app", "extendedKeyUsage=clientAuth")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=sluice.folder / "ca.pem")
    tls.load_cert_chain(sluice.folder / "localhost.pem", sluice.folder / "localhost.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    with serving(tls) as service:
        Amqp(sluice.start(hook(service.url))).send("paid", "private")
        assert "certificate" in wait_for("the error", lambda: status(sluice)["last_error"])["text"]
        assert sluice.reload(hook(service.url, ', ca_file = "ca.pem", cert_file = "app.pem", key_file = "app.key"'))
        await_empty(sluice)
        assert service.bodies() == ["private"]


def test_a_cycle_through_an_endpoint_ends(sluice: Sluice) -> None:
    endpoint = '[[endpoint]]\nname = "paid"\nto = { queue = "paid" }\n'
    url = sluice.start(endpoint).http_url().replace("//", "//guest:guest@")
    assert sluice.reload(endpoint + hook(url + "/in/paid"))
    assert call(sluice, "/in/paid", "round").status == 202
    assert "bridges" in wait_for("the parked message", lambda: parked(sluice))["round"]


def test_every_member_takes_calls_and_a_key_outlasts_a_failover(tmp_path: Path, service: Service) -> None:
    failed = threading.Event()
    service.answer = lambda post: (
        (200, {}, post.body.decode().upper()) if post.body != b"held" or failed.is_set() else (503, {}, "")
    )
    with cluster_in(tmp_path) as cluster:
        cluster.configure(hook(service.url) + '[[endpoint]]\nname = "ask"\nto = { queue = "paid" }\nreply = true\n')
        cluster.form()
        assert [call(node, "/in/ask", node.folder.name).body for node in cluster.nodes] == [b"A", b"B", b"C"]
        leader, follower = cluster.leader(), cluster.follower()
        follower.http("users/shop", "PUT", {"password": "secret", "tags": ""})
        follower.http("permissions/%2F/shop", "PUT", {"configure": "", "write": "^paid$", "read": ""})
        leader.http("sluice/v1/endpoints/tell", "PUT", {"to": {"queue": "paid"}})
        wait_for("the new endpoint", lambda: call(follower, "/in/tell", "held", "shop:secret").status == 202)
        wait_for("the first attempt", lambda: "held" in service.bodies())
        leader.kill()
        failed.set()
        wait_for("a reply after the failover", lambda: call(follower, "/in/ask", "after").body == b"AFTER")
        keys = [post.key for post in service.posts if post.body == b"held"]
        assert len(keys) > 1 and len(set(keys)) == 1
        assert not {post.key for post in service.posts if post.body != b"held"} & set(keys)
