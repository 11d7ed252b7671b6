"""Topic permissions hold on every protocol, and no route that a user builds leads around them."""

import pika
import pytest
import stomp
from amqp10.client import ACCEPTED, Peer
from amqp10.client import refusal as link_refusal
from command.tools import api, bodies, run
from harness import DEADLINE_SECONDS, Sluice, interceptor
from protocols.clients import Amqp, Mqtt, Stomp

from .tools import ANN, add_ann, confirming, connect, refusal, restrict

OWN, PUBLIC = r"^{username}\.", r"^public\."


@pytest.fixture
def watched(sluice: Sluice) -> Sluice:
    """The queue `all` gets whatever reaches `amq.topic`."""
    Amqp(restrict(add_ann(sluice.start()), OWN, PUBLIC)).declare("all", "#")
    return sluice


def test_amqp_checks_every_key_of_a_publish_and_a_binding(watched: Sluice) -> None:
    ann = connect(watched)
    text = refusal(ann, lambda it: it.basic_publish("amq.topic", "bob.heat", "no"))
    assert text.startswith("403") and "write access to topic 'bob.heat' in exchange 'amq.topic' in vhost '/'" in text
    for header in "CC", "BCC":
        copied = pika.BasicProperties(headers={header: ["ann.a", "bob.b"]})
        assert "'bob.b'" in refusal(ann, lambda it, copied=copied: it.basic_publish("amq.topic", "ann.a", "no", copied))
    transacted = ann.channel()
    transacted.tx_select()
    transacted.basic_publish("amq.topic", "bob.heat", "no")
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
        transacted.tx_commit()
    channel = confirming(ann)
    channel.basic_publish("amq.topic", "ann.heat", "yes")
    channel.basic_publish("amq.direct", "bob.heat", "not a topic")
    channel.queue_declare("hers")
    channel.queue_bind("hers", "amq.topic", "public.#")
    assert "read access to topic '#'" in refusal(ann, lambda it: it.queue_bind("hers", "amq.topic", "#"))
    assert bodies(watched, "all") == ["yes"]


def test_a_change_reaches_open_connections_and_outlasts_a_crash(watched: Sluice) -> None:
    ann = connect(watched)
    confirming(ann).basic_publish("amq.topic", "ann.heat", "yes")
    restrict(watched, "^{vhost}$", "")
    assert refusal(ann, lambda it: it.basic_publish("amq.topic", "ann.heat", "no")).startswith("403")
    watched.crash()
    ann = connect(watched)
    assert refusal(ann, lambda it: it.basic_publish("amq.topic", "ann.heat", "no")).startswith("403")
    confirming(ann).basic_publish("amq.topic", "/", "yes")
    api(watched, "DELETE", "topic-permissions/%2F/ann")
    confirming(ann).basic_publish("amq.topic", "anything", "yes")


def test_no_route_of_her_own_leads_around_it(watched: Sluice) -> None:
    ann = connect(watched)
    channel = confirming(ann)
    channel.exchange_declare("side", "fanout")
    dead = {"x-dead-letter-exchange": "amq.topic"}
    for detour in (
        lambda it: it.exchange_bind("amq.topic", "side"),
        lambda it: it.exchange_bind("side", "amq.topic", "#"),
        lambda it: it.exchange_declare("stray", "direct", arguments={"alternate-exchange": "amq.topic"}),
        lambda it: it.queue_declare("dying", arguments=dead),
        lambda it: it.queue_declare("dying", arguments=dead | {"x-dead-letter-routing-key": "bob.heat"}),
    ):
        assert "topic" in refusal(ann, detour).partition("access to")[2].partition("in exchange 'amq.topic'")[0]
    channel.queue_declare("dying", arguments=dead | {"x-dead-letter-routing-key": "ann.dead"})

    # What an administrator has built stands, and she may declare it again.
    built = Amqp(watched).channel
    built.exchange_bind("amq.topic", "side")
    built.queue_declare("retries", arguments=dead)
    channel.exchange_bind("amq.topic", "side")
    channel.queue_declare("retries", arguments=dead)
    channel.basic_publish("side", "bob.heat", "by leave")
    assert bodies(watched, "all") == ["by leave"]


def test_a_refused_message_reaches_no_plugin(sluice: Sluice) -> None:
    sluice.start(interceptor("dedup", 'window = "1h"', 'exchanges = ["amq.topic"]'))
    guest = Amqp(restrict(add_ann(sluice), OWN, PUBLIC))
    guest.declare("all", "#")
    same = pika.BasicProperties(message_id="1")
    assert refusal(connect(sluice), lambda it: it.basic_publish("amq.topic", "bob.a", "same", same)).startswith("403")
    for _ in range(2):
        guest.send("bob.a", "same", "amq.topic", message_id="1")
    assert guest.drain("all") == ["same"]


def test_mqtt_has_the_client_id_and_leaks_nothing_retained_shared_or_willed(watched: Sluice) -> None:
    restrict(watched, r"^devices\.{client_id}\.", PUBLIC)
    guest = Mqtt(watched).subscribe("$share/group/secret/#")
    guest.send("secret/a", "kept", retain=True)
    guest.send("public/a", "news", retain=True)
    device = Mqtt(watched, "d1", user=ANN, will={"topic": "devices/d2/gone", "payload": "no"})
    for topic in "#", "secret/a", "+/a", "$share/group/secret/#":
        assert device.ask_for(topic) == "Not authorized"
    assert device.subscribe("public/#").bodies(1) == ["news"]
    for qos in 1, 2:
        assert Mqtt(watched, "d3", user=ANN).publish("public/a", "no", qos, retain=True) != "Success"
    device.send("devices/d1/heat", "yes")
    # A second connection with its id ends the first, whose will is then due.
    Mqtt(watched, "d1", user=ANN).send("devices/d1/heat", "last")
    assert bodies(watched, "all") == ["kept", "news", "yes", "last"] and device.inbox.empty()
    assert Mqtt(watched).subscribe("public/#").bodies(1) == ["news"]
    # Other protocols have no client id, and it must not stand for nothing.
    assert refusal(connect(watched), lambda it: it.basic_publish("amq.topic", "devices..a", "no")).startswith("403")


class AnnsStomp(stomp.Connection12):
    def connect(self, *_: str, **options: object) -> None:
        super().connect(*ANN, **options)


def test_stomp_is_checked_also_when_it_schedules(watched: Sluice) -> None:
    def ann() -> Stomp:
        return Stomp(watched, AnnsStomp)

    ann().subscribe("/topic/public.#").send("/topic/ann.heat", "yes")
    assert "topic 'bob.heat'" in ann().refusal("SEND", "no", destination="/topic/bob.heat")
    assert "topic '#'" in ann().refusal("SUBSCRIBE", destination="/topic/#", id="1")

    def schedule(topic: str) -> str:
        client = ann()
        client.link.send(f"/topic/{topic}", "later", headers={"AMQ_SCHEDULED_DELAY": "3600000", "receipt": "r"})
        return client.answers.get(timeout=DEADLINE_SECONDS).cmd

    assert (schedule("ann.heat"), schedule("bob.heat")) == ("RECEIPT", "ERROR")
    held = next(it["name"] for it in api(watched, "GET", "exchanges") if it["messages_held"] == 1)
    amqp = connect(watched)
    amqp.channel().queue_declare("hers")
    assert "every topic" in refusal(amqp, lambda it: it.queue_bind("hers", held, "public.#"))
    assert "every topic" in run(watched, "peek", held, "--exchange", "--user=ann", "--password=ann").stderr


def test_amqp_1_0_and_http_are_checked(watched: Sluice) -> None:
    peer = Peer(watched, "ann:ann")
    assert peer.sender("/exchanges/amq.topic/ann.heat").offer("yes") == ACCEPTED
    assert "unauthorized-access" in peer.sender("/exchanges/amq.topic/bob.heat").offer("no")
    assert "read access to topic" in link_refusal(peer.receiver, "/topic/secret.#")
    send = ("send", "--exchange=amq.topic", "--user=ann", "--password=ann")
    assert "write access to topic" in run(watched, *send, "bob.heat", "no").stderr
    assert run(watched, *send, "ann.heat", "by HTTP").returncode == 0
    assert bodies(watched, "all") == ["yes", "by HTTP"]
