"""Deployed interceptors on a single node."""

import json
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pika
import pytest
from command.tools import browse, launch, must
from harness import interceptor, wait_for
from protocols.clients import Amqp
from released.nodes import Node, running

from .tools import ORDERS, answer, plugin, refusal, statuses, tallies

QUEUE = '[[queue]]\nname = "orders"\n'
SECRET = '[[secret]]\nname = "token"\nvalue_file = "token"\n'
TOKEN = '{ token = { from_secret = "token" } }'
DEDUP = ("dedup", '{ key = "body" }')


def send(node: Node, *bodies: str) -> None:
    amqp = Amqp(node)
    for body in bodies:
        amqp.send("orders", body)
    amqp.connection.close()


def chain(node: Node) -> list[str]:
    return [stage["interceptor"] for stage in node.http("sluice/v1/chains/%2F/queue/orders") if stage["attached"]]


def test_a_failed_migration_changes_nothing_in_either_direction(node: Node, versions: list[Path]) -> None:
    node.start(QUEUE)
    plugin(node, "deploy", versions[0], *ORDERS)
    send(node, "acme-1", "acme-2")
    assert "stumbles on the way up" in refusal(node, "deploy", versions[1], '{ stumbles = "up" }', "--name", "tally")
    node.crash()
    send(node, "acme-3")
    assert (statuses(node), tallies(node)) == (["current", "failed"], {"acme/": 3})

    plugin(node, "deploy", versions[1], '{ stumbles = "down" }', "--name", "tally")
    assert "stumbles on the way down" in refusal(node, "rollback", "tally")
    node.crash()
    send(node, "acme-4")
    assert (statuses(node)[2], tallies(node)) == ("current", {"acme/": [4, 6]})

    plugin(node, "rollback", "tally", "--discard-state")
    assert (statuses(node), tallies(node)) == (["current", "failed", "kept"], {})
    assert Amqp(node).drain("orders") == ["acme-1", "acme-2", "acme-3", "acme-4"]


@pytest.mark.parametrize(
    ("stumbles", "after", "tally"), [("", ["kept", "current"], [1, 0]), ("up", ["current", "failed"], 1)]
)
def test_a_start_finishes_the_deploy_that_a_crash_cut_short(
    node: Node, versions: list[Path], stumbles: str, after: list[str], tally: object
) -> None:
    node.start(QUEUE)
    plugin(node, "deploy", versions[0], *ORDERS)
    send(node, "acme-1")
    plugin(node, "deploy", versions[1], json.dumps({"stumbles": stumbles}), "--name", "tally", "--shadow")
    node.kill()
    # As a promotion leaves it before the vhost has heard of it.
    file = node.folder / "data/directory.json"
    directory = json.loads(file.read_text())
    deployments = directory["vhosts"][0]["deployments"]
    wanted = [{**deployments["settled"][0], "current": 2, "shadow": None}]
    deployments["settled"][0]["shadow"] = None
    deployments["pending"] = {"id": directory["version"], "name": "tally", "wanted": wanted, "discard_state": False}
    file.write_text(json.dumps(directory))
    node.launch()
    wait_for("the change to end", lambda: not answer(node, "versions", "tally")["changing"])
    assert (statuses(node), tallies(node)) == (after, {"acme/": tally})


def test_a_reload_whose_migration_fails_is_refused(node: Node, versions: list[Path]) -> None:
    def config(module: Path, settings: str = "") -> str:
        return (
            f'{QUEUE}[[interceptor]]\nname = "tally"\nplugin = "{module}"\nqueues = "orders"\nconfig = {{{settings}}}\n'
        )

    node.start(config(versions[0]))
    send(node, "acme-1")
    assert not node.reload(config(versions[1], 'stumbles = "up"') + '[[vhost]]\nname = "new"\n')
    send(node, "acme-2")
    assert (tallies(node), len(node.http("vhosts"))) == ({"acme/": 2}, 1)
    assert node.reload(config(versions[1]))
    assert tallies(node) == {"acme/": [2, 0]}


def test_a_deployed_interceptor_keeps_its_place_and_the_config_its_names(node: Node) -> None:
    listed = QUEUE + interceptor("dedup", 'key = "body"')
    node.start(listed)
    assert "set in the config file" in refusal(node, "deploy", *DEDUP, "--name", "dedup", "--queues", "*")
    assert "set in the config file" in refusal(node, "remove", "dedup")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: plugin(node, "deploy", *DEDUP, "--name", name, "--queues", "*"), "ab"))
    plugin(node, "deploy", "dedup", "--name", "a", "--first")
    plugin(node, "deploy", *DEDUP, "--name", "c", "--queues", "orders", "--before", "b")
    assert node.reload(listed)
    node.crash()
    assert (chain(node), statuses(node, "a")) == (["a", "dedup", "c", "b"], ["current"])

    assert node.reload(listed + interceptor("dedup").replace('name = "dedup"', 'name = "b"'))
    assert (chain(node), answer(node, "versions", "b")["overridden"]) == (["a", "dedup", "b", "c"], True)
    for name in "abc":
        plugin(node, "remove", name)
    assert (chain(node), answer(node, "versions")) == (["dedup", "b"], [])


def test_a_bad_deploy_is_refused_by_its_cause_and_leaves_nothing(node: Node) -> None:
    node.start(QUEUE)
    for arguments, cause in [
        (("dedupe", *ORDERS), 'did you mean "dedup"'),
        (("dedup", '{ until = "acked" }', *ORDERS), "acked"),
        (("dedup", "--name", "tally"), "one of `queues`"),
        (("dedup", "--name", "auto:dedup", "--queues", "*"), "that clients switch on"),
        (("dedup", *ORDERS, "--shadow"), "needs a current version"),
        (("dedup", *ORDERS, "--after", "nobody"), 'no other interceptor "nobody"'),
        (("dedup", *ORDERS, "--limits", "{ fule = 1 }"), 'did you mean "fuel"'),
        (("dedup", '{ key = { from_secret = "path" } }', *ORDERS), "SLUICE_SECRET_PATH"),
    ]:
        assert cause in refusal(node, "deploy", *arguments)
    route = "sluice/v1/deployments/%2F/tally"
    assert "not WebAssembly" in node.refusal(route, "POST", {"module": "aGVsbG8=", "queues": ["*"]})
    assert "shadwo" in node.refusal(route, "POST", {"plugin": "dedup", "queues": ["*"], "shadwo": True})
    assert (answer(node, "versions"), (node.folder / "data/modules").exists()) == ([], False)


def test_only_an_administrator_may_operate_an_interceptor(node: Node) -> None:
    node.start(QUEUE)
    node.http("users/ann", "PUT", {"password": "ann", "tags": "policymaker,monitoring"})
    node.http("permissions/%2F/ann", "PUT", {"configure": ".*", "write": ".*", "read": ".*"})
    routes = node.http("sluice/v1/openapi.json")["paths"]
    guarded = [path for path in routes if any(part in path for part in ["/deployments", "/tables/", "{interceptor}/"])]
    for path in (path for path in guarded if "{kind}" not in path):
        for method in routes[path]:
            url = path.removeprefix("/api/").format(vhost="%2F", interceptor="tally", table="blocked")
            with pytest.raises(urllib.error.HTTPError, match="401"):
                node.http(url, method.upper(), login="ann:ann")


def test_a_secret_reaches_its_plugin_and_nobody_else(node: Node, versions: list[Path]) -> None:
    (node.folder / "token").write_text("\ufeffopen sesame\r\n")
    node.start(QUEUE + SECRET)
    assert "from_secret" in refusal(node, "deploy", versions[0], '{ token = "plain" }', *ORDERS)
    plugin(node, "deploy", versions[0], TOKEN, *ORDERS)
    plugin(node, "deploy", versions[1], "--name", "tally", "--shadow")
    wait_for("the shadow", lambda: answer(node, "diff", "tally")["ready"])
    # A call in which a version sets itself up and draws random bytes is not compared.
    send(node, "acme-0", "acme-1")
    with pytest.raises(pika.exceptions.NackError):
        send(node, "hello")
    wait_for("a difference", lambda: answer(node, "diff", "tally")["differing"])
    quoting = [plugin(node, "logs", "tally"), plugin(node, "diff", "tally"), must(node, "trace"), node.log()]
    assert all("[secret]" in text for text in quoting), quoting
    others = [
        node.http("sluice/v1/interceptors/%2F/tally"),
        answer(node, "versions", "tally"),
        node.http("definitions"),
    ]
    assert "sesame" not in str([quoting, others, (node.folder / "data/directory.json").read_text()])

    assert not node.reload(QUEUE)
    (node.folder / "token").write_text("another")
    assert node.reload(QUEUE + SECRET)
    plugin(node, "promote", "tally")
    send(node, "acme-2")
    assert browse(node, "orders")[2]["properties"]["headers"]["tier"] == "gold another"


def test_a_backup_has_the_versions_tables_and_pause(node: Node, versions: list[Path], tmp_path: Path) -> None:
    node.start(QUEUE)
    plugin(node, "table", "set", "tally", "blocked", "early", "--ahead")
    for version in versions:
        plugin(node, "deploy", version, *ORDERS)
    assert "reads no table" in refusal(node, "table", "set", "tally", "blokced", "evil")
    (tmp_path / "blocked.txt").write_text("\ufeffevil\r\nbad\tsince May\r\n")
    plugin(node, "table", "load", "tally", "blocked", tmp_path / "blocked.txt")
    plugin(node, "table", "delete", "tally", "blocked", "bad")
    plugin(node, "pause", "tally")
    send(node, "evil-1", "bad-1", "early-1")
    must(node, "data", "backup", str(tmp_path / "backup"))

    restored = Node(tmp_path / "restored")
    restored.command("data", "restore", tmp_path / "backup", "--data-dir", "data")
    with running(restored):
        restored.start(QUEUE)
        assert answer(restored, "table", "list", "tally", "blocked") == {"early": "", "evil": ""}
        assert Amqp(restored).drain("orders") == []
        plugin(restored, "resume", "tally")
        assert wait_for("what was held back", lambda: Amqp(restored).drain("orders")) == ["bad-1"]
        plugin(restored, "rollback", "tally")
        assert tallies(restored) == {"bad/": 1}
        restored.stop()
    for module in (restored.folder / "data/modules").iterdir():
        module.write_bytes(b"rot")
    assert "deployed module is damaged" in restored.run("data", "verify", "--data-dir", "data").stdout
    assert "deployed module is damaged" in restored.run("serve", "--config", restored.config).stderr


def test_logs_are_followed_through_a_restart_and_state_comes_in_pages(node: Node, versions: list[Path]) -> None:
    node.start(QUEUE)
    plugin(node, "deploy", versions[0], *ORDERS)
    with launch(node, "plugin", "logs", "tally", "--follow") as follower:
        try:
            for body in ["first", "second"]:
                with pytest.raises(pika.exceptions.NackError):
                    send(node, body)
                assert follower.stdout and f"queue orders: no order: {body}" in follower.stdout.readline()
                node.restart()
        finally:
            follower.kill()
    send(node, "a-1", "b-1", "c-1")
    page = answer(node, "state", "tally", "--queue", "orders", "--limit", 2)
    rest = plugin(node, "state", "tally", "--queue", "orders", "--after", page["next"])
    assert ([it["key"] for it in page["items"]], rest.split()[3:]) == (["a/", "b/"], ["c/", "1"])
