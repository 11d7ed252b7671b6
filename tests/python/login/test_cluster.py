"""Users from outside, and the audit trail, on three nodes."""

from pathlib import Path

import pika
import pytest
from harness import wait_for
from released.nodes import Node, cluster_in

from .directory import Directory
from .issuer import Issuer
from .test_audit import Listener, told
from .tools import amqp, http


def test_a_follower_logs_outsiders_in_and_every_node_has_the_whole_trail(
    tmp_path: Path, issuer: Issuer, directory: Directory
) -> None:
    with cluster_in(tmp_path) as cluster:
        cluster.configure(issuer.config() + directory.config())
        cluster.form()
        wait_for("the newest features", lambda: all(cluster.feature_level(node) >= 2 for node in cluster.nodes))
        leader, follower = cluster.leader(), cluster.follower()
        (third,) = (node for node in cluster.nodes if node not in (leader, follower))
        listener = Listener(amqp(third))

        connection = amqp(follower, "", issuer.token("configure:*/first write:*/amq.topic/eu.*", sub="app"))
        channel = connection.channel()
        channel.confirm_delivery()
        channel.queue_declare("first", durable=True)
        channel.basic_publish("amq.topic", "eu.heat", "21")
        with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
            channel.basic_publish("amq.topic", "us.heat", "21")
        connection.update_secret(issuer.token("configure:*/second", sub="app"), "renewal")
        connection.channel().queue_declare("second", durable=True)
        assert http(follower, ("ann", "secret"), "queues/%2F/first", "DELETE") is None
        assert (
            http(follower, ("ann", "secret"), "policies/%2F/p", "PUT", {"pattern": "^x", "definition": {"expires": 9}})
            is None
        )
        assert http(leader, ("ann", "secret"), "users/new", "PUT", {"password": "new", "tags": ""}) is None
        assert http(follower, ("bob", "wrong")) == 401
        assert listener.headers_of("user.authentication.failure", "bob")["node"] == follower.folder.name
        assert listener.headers_of("queue.deleted", "first")["user_who_performed_action"] == "ann"

        def has_all(node: Node) -> bool:
            return [line for line in told(node) if line.split()[0] in ("app", "ann", "bob")] == [
                "app amqp queue.created first",
                "app amqp queue.created second",
                "ann http queue.deleted first",
                "ann http policy.set p",
                "ann http user.created new",
                "ann http user.tags.set new",
                "bob http user.authentication.failure bob",
            ]

        # Nobody has searched yet.
        def anns_entries() -> int:
            return sum(file.read_text().count('"user":"ann"') for file in (third.folder / "data/audit").glob("*/*"))

        wait_for("copies", lambda: anns_entries() == 4)
        leader.kill()
        for node in third, follower:
            wait_for("the whole trail", lambda node=node: has_all(node))
        wait_for("one silent member", lambda: third.http("sluice/v1/audit")["silent_members"] == [leader.folder.name])
