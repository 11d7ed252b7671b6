"""RabbitMQ's own client, the management node, and `announce_as`."""

from typing import Any

import pytest
import rabbitmq_amqp_python_client as rabbit
from command.tools import api
from harness import Sluice
from protocols.clients import Amqp

from .client import RELEASED, Capabilities, Peer, body_of
from .test_connections import CLERK

AS_RABBITMQ = 'announce_as = "rabbitmq"\n'


def dial(environment: rabbit.Environment) -> Any:
    connection = environment.connection()
    connection.dial()
    return connection


def environment_of(sluice: Sluice) -> rabbit.Environment:
    return rabbit.Environment(f"amqp://guest:guest@127.0.0.1:{sluice.port('amqp')}/")


def test_both_versions_of_amqp_are_told_the_product_that_the_config_names(sluice: Sluice) -> None:
    def products() -> set[tuple[str, str]]:
        told = Peer(sluice).connection.conn.remote_properties, Amqp(sluice).connection._impl.server_properties
        return {(properties["product"], properties["version"]) for properties in told}

    sluice.start()
    assert products() == {("Sluice", api(sluice, "GET", "overview")["product_version"])}
    assert sluice.reload(AS_RABBITMQ)
    assert products() == {("RabbitMQ", "4.2.0")}
    assert not sluice.reload('announce_as = "activemq"')


def test_rabbitmqs_client_manages_and_publishes(sluice: Sluice) -> None:
    with environment_of(sluice.start(AS_RABBITMQ)) as environment:
        connection = dial(environment)
        management, name, key = connection.management(), "jobs/é +", "k;=&"
        management.declare_exchange(rabbit.ExchangeSpecification("work"))
        management.declare_queue(rabbit.QuorumQueueSpecification(name, max_len=5))
        with pytest.raises(rabbit.ValidationCodeException, match="PreconditionFailed"):
            management.declare_queue(rabbit.QuorumQueueSpecification(name, max_len=6))
        binding = management.bind(rabbit.ExchangeToQueueBindingSpecification("work", name, key))
        publisher = connection.publisher(rabbit.AddressHelper.exchange_address("work", key))
        assert publisher.publish(rabbit.Message(body=b"job")).remote_state == rabbit.OutcomeState.ACCEPTED
        info = management.queue_info(name)
        assert (info.message_count, info.queue_type.value, info.arguments["x-max-length"]) == (1, "quorum", 5)
        assert (info.is_durable, info.is_auto_delete, info.is_exclusive) == (True, False, False)
        assert info.leader == api(sluice, "GET", "overview")["node"]
        assert body_of(Peer(sluice).receiver(rabbit.AddressHelper.queue_address(name)).take()) == b"job"
        management.unbind(binding)
        assert Peer(sluice).sender(publisher.address).offer("unbound") == RELEASED
        management.delete_exchange("work")
        management.delete_queue(name)
        with pytest.raises(rabbit.ValidationCodeException, match="404"):
            management.queue_info(name)


def test_direct_reply_to_is_answered_over_0_9_1(sluice: Sluice) -> None:
    peer, amqp = Peer(sluice.start()), Amqp(sluice)
    replies = peer.receiver(None, Capabilities("rabbitmq:volatile-queue"), dynamic=True)
    peer.sender("questions").send("?", reply_to=replies.link.remote_source.address)
    address = amqp.channel.basic_get("questions")[1].reply_to
    assert address.startswith("amq.rabbitmq.reply-to.")
    amqp.send(address, "!")
    assert body_of(replies.take()) == b"!"


def test_the_management_node_answers_with_a_status_and_the_clients_own_rights(sluice: Sluice) -> None:
    peer = Peer(
        sluice.start(CLERK.replace('configure = "^own"', 'configure = "^(own|amq.gen)"')),
        "clerk:secret",
        virtual_host="vhost:shop",
    )
    requests, answers = peer.sender("/management"), peer.receiver("/management")

    def ask(method: str, path: str, body: Any = None) -> tuple[str, Any]:
        requests.send(body, subject=method, address=path, id=path, reply_to="$me")
        answer = answers.take()
        assert answer.correlation_id == path
        return answer.subject, answer.body

    assert [ask("PUT", "/queues/own", {})[0] for _ in range(2)] == ["201", "200"]
    assert ask("PUT", "/queues/", {"exclusive": True})[1]["name"].startswith("amq.gen-")
    peer.sender("own").send("a", "b")
    assert ask("DELETE", "/queues/own/messages") == ("200", {"message_count": 2})
    for request in ("DELETE", "/queues/other"), ("DELETE", "/queues/other/messages"), ("PUT", "/exchanges/x", {}):
        assert ask(*request)[0] == "403", request
    assert ask("GET", "/bindings?src=amq.direct&dstq=other&key=")[0] == "403"
    assert ask("PUT", "/queues/own", {"durabel": True}) == ("400", 'unknown field "durabel"')
    assert ask("PUT", "/auth/tokens", b"token")[0] == "400"
