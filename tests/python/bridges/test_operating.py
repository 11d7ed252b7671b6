"""Bridges as an operator meets them: the config, the API, the command line, shovels and a cluster."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest
from command.tools import api, bodies, must, run
from harness import REPOSITORY, wait_for
from released.nodes import Node, cluster_in

from .cable import BACK, Cable
from .servers import ESCAPED_PASSWORD, PASSWORD
from .tools import at, bridge, depth, numbers, queue, send, status, take, take_through, wait_for_depth, wait_until
from .web import call

BRIDGES = "sluice/v1/bridges/%2F"


def with_user(far: Node, *queues: str) -> str:
    """Starts it, and returns a URL whose password must never be shown."""
    far.start("".join(map(queue, queues)))
    api(far, "PUT", "users/edge", {"password": PASSWORD, "tags": ""})
    api(far, "PUT", "permissions/%2F/edge", {"configure": "^$", "write": ".*", "read": ".*"})
    return f"amqp://edge:{ESCAPED_PASSWORD}@127.0.0.1:{far.port('amqp')}/%2f"


def all_that_is_shown(near: Node) -> str:
    paths = ["sluice/v1/bridges", "definitions", "parameters", "shovels", "consumers", "connections"]
    answers = [json.dumps(api(near, "GET", path)) for path in paths]
    return "\n".join([*answers, call(near, "/metrics", method="GET").body.decode(), must(near, "bridges"), near.log()])


def test_an_added_bridge_is_kept_paused_resumed_and_removed(near: Node, far: Node) -> None:
    url = with_user(far, "in")
    near.start()
    must(near, "bridges", "add", "b", "--from", "queue=out", "--to", f"url={url}", "--to", "queue=in")
    send(near.amqp_url(), "out", ["a"])
    assert take(far.amqp_url(), "in", 1) == ["a"]
    must(near, "bridges", "pause", "b")
    send(near.amqp_url(), "out", ["b"])
    near.crash()
    assert re.search(r"b +paused .* 1 +0 +queue out +queue in at amqp://edge:\*\*\*@", must(near, "bridges"))
    assert 'sluice_bridge_backlog{vhost="/",bridge="b"} 1' in all_that_is_shown(near)

    # An end that is sent back as it was shown keeps its password, but gives it to no other host.
    shown = status(near)
    api(near, "PUT", f"{BRIDGES}/b", {"from": shown["from"], "to": shown["to"], "paused": True, "prefetch": 5})
    elsewhere = shown["to"] | {"url": shown["to"]["url"].replace("127.0.0.1", "localhost")}
    assert "in place of a secret" in near.refusal(f"{BRIDGES}/b", "PUT", {"from": shown["from"], "to": elsewhere})
    api(near, "POST", "definitions", api(near, "GET", "definitions"))
    must(near, "bridges", "resume", "b")
    assert take(far.amqp_url(), "in", 1) == ["b"]
    assert "exactly-once" in must(near, "bridges", "show", "b") and "s3cret" not in all_that_is_shown(near)

    must(near, "bridges", "remove", "b")
    wait_for("no consumer", lambda: not api(near, "GET", "consumers"))
    assert run(near, "bridges", "show", "b").returncode == 1


def test_a_reload_changes_only_the_bridges_that_changed(near: Node) -> None:
    kept = bridge('queue = "x"', 'queue = "y"', "kept")
    near.start(kept + bridge('queue = "a"', 'queue = "b"'))
    wait_until(near, "kept", state="running")
    assert near.reload(kept + bridge('queue = "a"', 'queue = "c"'))
    send(near.amqp_url(), "a", ["one"])
    wait_for_depth(near, "c", 1)
    assert "config file" in near.refusal(f"{BRIDGES}/b", "DELETE", None)
    api(near, "POST", f"{BRIDGES}/b/pause", {})
    assert not near.reload(kept + bridge('queue = "a"', 'queue = "a"'))
    assert near.reload(kept)
    assert [it["name"] for it in api(near, "GET", BRIDGES)] == ["kept"]
    assert len(re.findall(r'the bridge runs.*bridge="kept"', near.log())) == 1


def test_only_administrators_make_bridges(near: Node) -> None:
    near.start()
    api(near, "PUT", "users/watcher", {"password": "pw", "tags": "monitoring,policymaker"})
    api(near, "PUT", "permissions/%2F/watcher", {"configure": ".*", "write": ".*", "read": ".*"})
    for path in f"{BRIDGES}/b", "parameters/shovel/%2F/b":
        assert call(near, f"/api/{path}", "{}", "watcher:pw", "PUT").status == 401
    assert near.http(BRIDGES, login="watcher:pw") == []


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ('"amqp://ann:s3cret@old"', "`from` takes a table"),
        ('{ url = "amqp://ann:s3cret/x@old", queue = "a" }', "write / as %2F"),
        ('{ url = "kafka://ann:s3cret@old", queue = "a" }', "must begin with one of"),
        ('{ url = "amqp://ann:s3cret@old", queu = "a" }', 'did you mean "queue"'),
        ('{ url = "amqp://ann:s3cret@old", table = "a" }', "`from.table` does not go with"),
        ('{ url = "amqp://ann:s3cret@old", queue = "a"', ""),
        ('{ url = "amqp://ann:${UNSET_PASSWORD}@old", queue = "a" }', "UNSET_PASSWORD, which is not set"),
    ],
)
def test_a_mistake_in_the_config_names_its_line_and_no_password(near: Node, source: str, error: str) -> None:
    near.config.write_text(f'[[bridge]]\nname = "b"\nto = {{ queue = "b" }}\nfrom = {source}')
    ran = near.run("check", "--config", "sluice.toml")
    assert ran.returncode == 1 and error in ran.stderr and "sluice.toml:4" in ran.stderr and "s3cret" not in ran.stderr


def test_the_edge_nodes_config_works_as_it_is_printed(near: Node, far: Node, monkeypatch: pytest.MonkeyPatch) -> None:
    [config] = re.findall(r"```toml\n(.*?)```", (REPOSITORY / "docs/edge.md").read_text(), re.DOTALL)
    assert len(config.splitlines()) <= 10
    with_user(far, "prices")
    config = config.replace("amqps://", "amqp://").replace("centre.example", f"127.0.0.1:{far.port('amqp')}")
    far.stop()
    monkeypatch.setenv("CENTRE_PASSWORD", PASSWORD)
    near.start(config)
    for body in "a1", "b1", "a2":
        send(near.amqp_url(), "prices", [body], headers={"sku": body[0]})
    far.launch()
    wait_for_depth(near, "prices", 0)
    assert bodies(far, "prices") == ["a2", "b1"]


def test_shovels_of_a_definitions_file_and_of_the_api_run(near: Node, far: Node) -> None:
    url = with_user(far, "orders")
    value = {
        "src-protocol": "amqp091",
        "src-uri": url,
        "src-queue": "orders",
        "dest-uri": "amqp://",
        "dest-queue": "in",
    }
    parameter = {"component": "shovel", "vhost": "/", "name": "s", "value": value}
    declared = {"vhost": "/", "name": "in", "arguments": {"x-queue-type": "quorum"}}
    api(near.start(), "POST", "definitions", {"parameters": [parameter], "queues": [declared]})
    send(far.amqp_url(), "orders", ["a"])
    assert take(near.amqp_url(), "in", 1) == ["a"]
    [state] = api(near, "GET", "shovels/%2F")
    assert (state["name"], state["state"], status(near, "s")["origin"]) == ("s", "running", "shovel")
    assert api(near, "GET", "parameters/shovel/%2F/s")["value"] == value | {
        "src-uri": url.replace(ESCAPED_PASSWORD, "***")
    }
    api(near, "POST", "definitions", api(near, "GET", "definitions"))
    assert "s3cret" not in all_that_is_shown(near)

    topic = {"src-uri": "amqp://", "src-exchange": "amq.topic", "src-exchange-key": "a.*", "dest-uri": url}
    api(near, "PUT", "parameters/shovel/%2F/t", {"value": topic | {"dest-queue": "orders"}})
    send(near.amqp_url(), "a.b", ["there and back"], "amq.topic")
    assert take(near.amqp_url(), "in", 1) == ["there and back"]
    refusal = near.refusal("parameters/shovel/%2F/u", "PUT", {"value": value | {"src-delete-after": "queue-length"}})
    assert "src-delete-after" in refusal
    api(near, "DELETE", "parameters/shovel/%2F/s")
    assert [it["name"] for it in api(near, "GET", "parameters/shovel")] == ["t"]


def test_in_a_cluster_it_runs_once_and_its_position_fails_over(tmp_path: Path, far: Node) -> None:
    far.start(queue("there"))
    with cluster_in(tmp_path) as cluster, closing(Cable(far.port("amqp"))) as cable:
        url = f"amqp://127.0.0.1:{cable.port}"
        cluster.configure(bridge('queue = "out"', at(url, "there"), "push"))
        cluster.form()
        leader, follower = cluster.leader(), cluster.follower()
        api(follower, "PUT", f"{BRIDGES}/pull", {"from": {"url": url, "queue": "there"}, "to": {"queue": "back"}})
        for name in "push", "pull":
            wait_until(follower, name, state="running", node=leader.folder.name)
        assert len(api(far, "GET", "connections")) == 2

        cable.lose_after(100_000, BACK)
        send(follower.amqp_url(), "out", numbers(0, 2000))
        wait_for("answers to be lost", cable.is_losing.is_set)
        assert depth(follower, "out") > 0
        leader.kill()
        cable.cut(tell_far_side=False)
        wait_for(
            "a new runner",
            lambda: (found := status(follower, "push"))["node"] not in (None, leader.folder.name) and found,
        )
        send(follower.amqp_url(), "out", ["last"])
        assert take_through(follower.amqp_url(), "back", "last") == numbers(0, 2000)
