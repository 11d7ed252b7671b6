"""`sluice migrate`, from a real RabbitMQ. BACKLOG sets how many messages wait before the cut-over."""

import itertools
import json
import os
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pika
import pytest
from command.tools import api, launch, must, run
from harness import DEADLINE_SECONDS, Sluice, interceptor, wait_for

from .rabbitmq import RabbitMq
from .web import Post, serving

BACKLOG = int(os.environ.get("BACKLOG", 2000))
PASSWORD = "hu@sh/#${x}%"
ALL = {"configure": ".*", "write": ".*", "read": ".*"}
PERSISTENT = pika.BasicProperties(delivery_mode=2)


class Move:
    """A vhost of RabbitMQ, with an administrator and an application's user."""

    def __init__(self, old: RabbitMq, sluice: Sluice) -> None:
        self.old, self.sluice, self.vhost = old, sluice, uuid.uuid4().hex
        old.api("PUT", f"vhosts/{self.vhost}")
        for name, password, tags in ("admin", PASSWORD, "administrator"), ("app", "secret", ""), ("guest", "", ""):
            if password:
                old.api("PUT", f"users/{name}", {"password": password, "tags": tags})
            old.api("PUT", f"permissions/{self.vhost}/{name}", ALL)

    def connect(self, port: int) -> Any:
        return pika.BlockingConnection(
            pika.URLParameters(f"amqp://app:secret@127.0.0.1:{port}/{self.vhost}?heartbeat=0")
        )

    def fill(self, queue: str, bodies: Any, key: str = "", **arguments: Any) -> None:
        with self.connect(self.old.amqp_port) as connection:
            channel = connection.channel()
            channel.queue_declare(
                queue, durable=True, arguments={"x-" + k.replace("_", "-"): v for k, v in arguments.items()}
            )
            if key:
                channel.queue_bind(queue, "amq.topic", key)
            channel.tx_select()
            for body in bodies:
                channel.basic_publish("amq.topic" if key else "", key or queue, body, PERSISTENT)
            channel.tx_commit()

    def command(self, *more: str, url: str = "") -> list[str]:
        url = (url or self.old.http_url()).replace("//", f"//admin:{PASSWORD}@")
        return ["migrate", url, "--vhost", self.vhost, "--settle", "2s", *more]

    def run(self, *more: str) -> Any:
        return json.loads(must(self.sluice, *self.command("--json", *more)))

    def messages(self, queue: str) -> list[Any]:
        return api(self.sluice, "GET", f"sluice/v1/messages/{self.vhost}/{queue}?limit=1000")["items"]

    def bodies(self, queue: str) -> list[str]:
        return [message["payload"] for message in self.messages(queue)]

    def bridges(self) -> dict[str, str]:
        return {it["from"]["queue"]: it["state"] for it in api(self.sluice, "GET", "sluice/v1/bridges")}


@pytest.fixture
def move(rabbitmq: RabbitMq, sluice: Sluice) -> Iterator[Move]:
    move = Move(rabbitmq, sluice)
    yield move
    rabbitmq.api("DELETE", f"vhosts/{move.vhost}")


class Application:
    """A publisher and a consumer of `orders`, each of which moves by changing its port."""

    def __init__(self, move: Move) -> None:
        self.move, self.numbers = move, itertools.count()
        self.confirmed: list[str] = []
        self.handled: list[str] = []

    def publish(self, port: int, stop: threading.Event) -> None:
        with self.move.connect(port) as connection:
            channel = connection.channel()
            channel.confirm_delivery()
            while not stop.wait(0.01):
                body = f"live-{next(self.numbers)}"
                channel.basic_publish("amq.topic", "order.new", body, PERSISTENT, mandatory=True)
                self.confirmed.append(body)

    def consume(self, port: int, stop: threading.Event, seconds_each: float = 0) -> None:
        with self.move.connect(port) as connection:
            channel = connection.channel()
            channel.basic_qos(prefetch_count=200)
            for method, _, body in channel.consume("orders", inactivity_timeout=0.05):
                if stop.wait(seconds_each):
                    return
                if method:
                    self.handled.append(body.decode())
                    channel.basic_ack(method.delivery_tag)


def test_a_live_application_is_moved_by_the_guide_through_an_interruption_and_a_crash(move: Move) -> None:
    sluice, old_port, app = move.sluice.start(), move.old.amqp_port, Application(move)
    backlog = [str(number) for number in range(BACKLOG)]
    move.fill("orders", backlog, "order.*")
    stops = [threading.Event() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        try:
            tasks = [pool.submit(app.publish, old_port, stops[0]), pool.submit(app.consume, old_port, stops[1], 0.02)]
            wait_for("the application", lambda: app.confirmed and app.handled)
            assert move.run("--plan")["queues"] == 1

            first = launch(sluice, *move.command())
            wait_for("the first messages", lambda: any(it["moved"] for it in api(sluice, "GET", "sluice/v1/bridges")))
            first.kill()
            sluice.crash()
            second = launch(sluice, *move.command())
            tasks.append(pool.submit(app.consume, sluice.port("amqp"), stops[2]))
            # While the publisher stays, the command must go on.
            progress = second.stderr.readline()
            stops[1].set()
            tasks[1].result()
            stops[0].set()
            tasks[0].result()
            tasks.append(pool.submit(app.publish, sluice.port("amqp"), stops[3]))
            said, complaints = second.communicate(timeout=4 * DEADLINE_SECONDS)
            stops[3].set()
            tasks[3].result()
            wait_for("every message", lambda: len(set(app.handled)) == BACKLOG + len(app.confirmed))
        finally:
            for stop in stops:
                stop.set()
    print(said, progress, complaints, f"{len(app.handled)} handled of {BACKLOG} and {len(app.confirmed)} live")
    assert [task.result() for task in tasks] == [None] * 4 and set(app.handled) == {*backlog, *app.confirmed}
    assert second.returncode == 0 and "the old broker is empty" in said and "% " in progress.replace(",", " ")
    assert move.bridges() == {} and "hu@sh" not in said + complaints + sluice.log() and "hu%40" not in sluice.log()


def test_the_plan_changes_nothing_and_agrees_with_the_import(move: Move) -> None:
    old, vhost = move.old, move.vhost
    move.sluice.start()
    wait_for("the list of plugins", lambda: "enabled_plugins" in old.api("GET", "nodes")[0])
    move.fill("wait", "ab", message_ttl=600_000)
    old.api("PUT", f"exchanges/{vhost}/hashed", {"type": "x-consistent-hash", "durable": True})
    old.api("PUT", f"exchanges/{vhost}/dice", {"type": "x-random", "durable": True})
    old.api("POST", f"bindings/{vhost}/e/dice/q/wait", {})
    old.api("PUT", f"policies/{vhost}/tuned", {"pattern": "^w", "definition": {"max-length": 9, "queue-version": 2}})
    old.api("PUT", f"topic-permissions/{vhost}/app", {"exchange": "amq.topic", "write": "^a", "read": ".*"})
    with move.connect(old.amqp_port) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        for name, kind in ("mine", "exclusive"), ("brief", "auto_delete"):
            channel.queue_declare(name, **{kind: True})
            channel.queue_bind(name, "amq.fanout")
        channel.basic_publish("amq.fanout", "", "for subscribers")
        before = old.api("GET", "definitions"), api(move.sluice, "GET", "definitions")
        plan, text = move.run("--plan"), must(move.sluice, *move.command("--plan"))
        assert (old.api("GET", "definitions"), api(move.sluice, "GET", "definitions")) == before
        print(text)
        assert (plan["messages"], plan["queues"]) == (2, 1) and "2 messages in 1 queues" in text and "hu@sh" not in text
        assert "consistent-hash" in plan["plugins"]["rabbitmq_consistent_hash_exchange"]
        assert plan["plugins"]["rabbitmq_random_exchange"] == "nothing" and "time to live" in plan["notes"][0]
        left = [(it["section"], it["name"]) for it in plan["left"]]
        expected = [("exchanges", "dice"), ("queues", "brief"), ("queues", "mine")]
        assert left == [*expected, ("policies", "tuned")]

        wait_for(
            "the connection to be listed", lambda: any(it["vhost"] == vhost for it in old.api("GET", "connections"))
        )
        outcome = move.run()
        assert [it for it in outcome["left"] if it["section"] != "users"] == plan["left"]
        assert api(move.sluice, "GET", f"topic-permissions/{vhost}/app")[0]["write"] == "^a"
        assert not outcome["empty"] and sorted(it["name"] for it in outcome["remaining"]) == ["brief", "mine"]
        assert outcome["bridges_stay"] and outcome["clients"][0].startswith("app at ")
        assert move.bodies("wait") == ["a", "b"] and channel.basic_get("brief")[2] == b"for subscribers"
        assert [it["name"] for it in api(move.sluice, "GET", f"queues/{vhost}") if it["name"] != "sluice.failed"] == [
            "wait"
        ]
        channel.basic_publish("", "wait", "late")
        wait_for("a latecomer", lambda: move.bodies("wait") == ["a", "b", "late"])
    assert move.run("--stop") == {"stopped": 1} and move.bridges() == {}


def test_queues_of_every_kind_take_turns_and_a_stream_is_copied_once(move: Move) -> None:
    move.sluice.start()
    bodies = [str(number) for number in range(50)]
    kinds = {
        "classic": {},
        "ünï code": {"max_priority": 5},
        "quorum": {"queue_type": "quorum"},
        "log": {"queue_type": "stream"},
    }
    for name, arguments in kinds.items():
        move.fill(name, bodies, **arguments)
    move.fill("topics", bodies, "a.b")
    move.fill("empty", [])
    outcome = move.run("--at-once", "2")
    assert (outcome["empty"], outcome["moved"], outcome["bridges_stay"]) == (True, 250, False)
    for name in "classic", "%C3%BCn%C3%AF%20code", "quorum", "log", "topics":
        assert move.bodies(name) == bodies, name
    assert {(it["exchange"], it["routing_key"]) for it in move.messages("topics")} == {("amq.topic", "a.b")}
    assert move.bridges() == {"log": "paused"}

    move.old.api("DELETE", f"queues/{move.vhost}/quorum")
    move.fill("log", ["more"], queue_type="stream")
    api(move.sluice, "PUT", "users/app", {"password": "changed since"})
    changed = api(move.sluice, "GET", "users/app")
    move.run()
    assert move.bodies("log") == [*bodies, "more"] and api(move.sluice, "GET", "users/app") == changed


def test_it_waits_for_what_is_unacked_or_new_and_a_refusal_does_not_loop(move: Move) -> None:
    schema = interceptor("schema", 'schema = { type = "object" }', f'queues = ["work"]\nvhost = "{move.vhost}"')
    move.sluice.start(schema)
    move.fill("retry", [], message_ttl=50, dead_letter_exchange="", dead_letter_routing_key="work")
    move.fill("work", ['{"held": 1}', "bad", "{}"], dead_letter_exchange="", dead_letter_routing_key="retry")
    with move.connect(move.old.amqp_port) as connection:
        channel = connection.channel()
        assert channel.basic_get("work")[2] == b'{"held": 1}'
        process = launch(move.sluice, *move.command())
        assert any("1 to go, all unacked" in line for line in process.stderr)
        move.fill("newcomer", ["new"])
    said, _ = process.communicate(timeout=DEADLINE_SECONDS)
    assert "the old broker is empty: moved 3 messages" in said and "1 more were refused" in said
    assert [move.bodies(name) for name in ("work", "newcomer", "sluice.failed")] == [
        ["{}", '{"held": 1}'],
        ["new"],
        ["bad"],
    ]


def test_it_goes_on_until_delayed_messages_are_due(move: Move) -> None:
    """RabbitMQ does not ship that plugin, so a proxy adds what the plugin would add to the API's answers."""
    delayed = {"name": "later", "vhost": move.vhost, "type": "x-delayed-message", "durable": True}
    delayed |= {"arguments": {"x-delayed-type": "direct"}, "messages_delayed": 1}

    def answer(request: Post) -> Any:
        found = move.old.api("GET", request.path.removeprefix("/api/"))
        if request.path.startswith(("/api/exchanges", "/api/definitions")):
            (found if isinstance(found, list) else found["exchanges"]).append(delayed)
        return 200, {}, json.dumps(found)

    move.sluice.start()
    move.fill("due", [])
    with serving() as proxy:
        proxy.answer = answer
        assert "1 messages wait inside delayed exchanges" in must(move.sluice, *move.command("--plan", url=proxy.url))
        process = launch(move.sluice, *move.command(url=proxy.url))
        # The second line comes long after an empty broker would have ended the command.
        assert all("1 delayed and not yet due" in process.stderr.readline() for _ in range(2))
        move.fill("due", ["at last"])
        delayed["messages_delayed"] = 0
        assert "the old broker is empty" in process.communicate(timeout=DEADLINE_SECONDS)[0]
    assert move.bodies("due") == ["at last"]
    assert api(move.sluice, "GET", f"exchanges/{move.vhost}/later")["type"] == "x-delayed-message"


def test_what_cannot_be_done_is_said_without_the_password(move: Move) -> None:
    sluice = move.sluice.start()
    for url, expected in [
        (move.old.http_url().replace("//", "//admin:hush@"), "must be an administrator"),
        (f"amqp://admin:hush@127.0.0.1:{move.old.amqp_port}", "must look like http://"),
        (sluice.http_url(), "the same broker"),
    ]:
        ran = run(sluice, "migrate", url)
        assert ran.returncode == 1 and expected in ran.stderr and "hush" not in ran.stdout + ran.stderr

    move.fill("private", ["kept"])
    move.old.api("PUT", f"permissions/{move.vhost}/admin", ALL | {"read": "^other$"})
    ran = run(sluice, *move.command())
    assert ran.returncode == 1 and "may not read it" in ran.stdout and "is empty" not in ran.stdout
