"""Interceptors, through a crash and a failover too, and what operators see of it."""

import json
import urllib.request
import uuid
from pathlib import Path

from command.tools import api
from harness import Sluice, interceptor, wait_for
from protocols.clients import Amqp
from proton import symbol, ulong
from released.nodes import cluster_in

from .client import MODIFIED, RELEASED, Peer, Transaction

INVOICE_ONCE = interceptor("dedup", 'key = "header:invoice"')


def test_a_duplicate_is_accepted_and_dropped_after_a_crash_too(sluice: Sluice) -> None:
    peer = Peer(sluice.start(INVOICE_ONCE))
    peer.sender("jobs").send("first", "second", properties={"invoice": 7}).send("other", properties={"invoice": 8})
    peer.sender("jobs").send("transient", properties={"invoice": 9}, durable=False)
    peer.receiver("jobs").take()
    sluice.crash()
    Amqp(sluice).send("jobs", "by 0-9-1", headers={"invoice": 8})
    peer = Peer(sluice)
    peer.sender("jobs").send("third", properties={"invoice": ulong(7)})
    receiver = peer.receiver("jobs")
    first = receiver.take()
    assert (first.body, first.first_acquirer, receiver.drain()) == ("first", False, ["other"])


def test_a_json_key_reads_text_and_data_alike(sluice: Sluice) -> None:
    peer = Peer(sluice.start(interceptor("replace", 'key = "json:/symbol"')))
    old, other, new = (json.dumps({"symbol": name, "price": price}) for name, price in [("A", 1), ("B", 2), ("A", 3)])
    peer.sender("prices").send(old.encode(), other, new)
    assert peer.receiver("prices").drain() == [new, other]


def test_a_refusal_is_a_rejection_that_is_traced_and_counted(sluice: Sluice) -> None:
    peer = Peer(sluice.start(interceptor("dedup", 'duplicate = "nack"')))
    sender, receiver = peer.sender("jobs").send("job", id="first"), peer.receiver("jobs")
    error = sender.offer("job", id="second")
    assert error.startswith("amqp:precondition-failed") and "dedup" in error
    assert receiver.drain() == ["job"]
    sender.send("job")

    [trace] = api(sluice, "GET", "sluice/v1/traces/%2F?message=second")["items"]
    assert (trace["interceptor"], trace["verdict"]) == ("dedup", "refuse")
    request = urllib.request.Request(
        f"{sluice.http_url()}/metrics", headers={"Authorization": "Basic Z3Vlc3Q6Z3Vlc3Q="}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        metrics = answer.read().decode().splitlines()
    for name, count in ("published", 3), ("confirmed", 2), ("nacked", 1), ("delivered", 1):
        assert f'sluice_vhost_{name}_total{{vhost="/"}} {count}' in metrics


def test_only_a_failed_delivery_is_an_attempt_of_retry(sluice: Sluice) -> None:
    peer = Peer(sluice.start(interceptor("retry", 'attempts = 2, pause = "1ms"')))
    peer.sender("jobs").send("job")
    receiver = peer.receiver("jobs")
    for outcome in RELEASED, RELEASED, MODIFIED, MODIFIED:
        receiver.take()
        receiver.settle(outcome, failed=outcome == MODIFIED)
    assert Amqp(sluice).drain("sluice.failed") == ["job"]


def test_what_a_plugin_removes_is_gone_for_every_protocol(sluice: Sluice) -> None:
    removed = 'remove = ["header:x-token", "header:card"], set = { "header:order" = "edited" }'
    peer = Peer(sluice.start(interceptor("transform", removed)))
    sent = {"x-token": "secret", "card": symbol("secret"), "order": uuid.uuid4(), "kept": symbol("s")}
    peer.sender("jobs").send("a", "b", properties=sent)
    assert peer.receiver("jobs").take().properties == {"order": "edited", "kept": "s"}
    assert "secret" not in repr(Amqp(sluice).channel.basic_get("jobs")[1].headers)


def test_clients_of_a_follower_lose_nothing_in_a_failover(tmp_path: Path) -> None:
    with cluster_in(tmp_path) as cluster:
        cluster.configure(INVOICE_ONCE)
        cluster.form()
        leader, follower = cluster.leader(), cluster.follower()
        peer = Peer(follower)
        sender, receiver = peer.sender("jobs"), peer.receiver("jobs")
        sender.send("done", properties={"invoice": 1})
        assert receiver.drain() == ["done"]
        assert Transaction(peer).send(sender, "held", "twin", properties={"invoice": 2}).end() == "committed"
        Transaction(peer).send(sender, "never committed", properties={"invoice": 3})
        assert receiver.take().body == "held"
        leader.kill()
        peer.close()

        wait_for(
            "a new leader", lambda: cluster.status(follower)["groups"][1]["leader"] not in (None, leader.folder.name)
        )
        peer = Peer(follower)
        peer.sender("jobs").send("late twin", properties={"invoice": 2}).send("new", properties={"invoice": 3})
        assert peer.receiver("jobs").drain() == ["held", "new"]
