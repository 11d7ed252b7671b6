"""Local transactions."""

import pytest
from harness import Sluice, interceptor
from protocols.clients import Amqp

from .client import Peer, Transaction


def test_sends_and_acks_take_effect_together_at_the_commit(sluice: Sluice) -> None:
    peer = Peer(sluice.start())
    peer.sender("in").send("question")
    receiver, sender = peer.receiver("in"), peer.sender("out")
    receiver.take()
    transaction, other = Transaction(peer).accept(receiver).send(sender, "a", "b"), Transaction(peer).send(sender, "c")
    assert Amqp(sluice).depth("out") == 0
    assert (transaction.end(), other.outcome) == ("committed", None)
    sluice.crash()
    assert (Amqp(sluice).drain("in"), Amqp(sluice).drain("out")) == ([], ["a", "b"])


@pytest.mark.parametrize("settles_first", [False, True])
def test_a_rollback_undoes_both(sluice: Sluice, settles_first: bool) -> None:
    peer = Peer(sluice.start())
    peer.sender("in").send("question")
    receiver = peer.receiver("in")
    receiver.take()
    assert Transaction(peer, settles_first).accept(receiver).send(peer.sender("out"), "a").end(False) == "aborted"
    again = receiver.take()
    assert (again.body, again.delivery_count, Amqp(sluice).depth("out")) == ("question", int(settles_first), 0)


def test_a_plugins_refusal_fails_the_commit_and_frees_its_keys(sluice: Sluice) -> None:
    peer = Peer(sluice.start(interceptor("dedup", 'duplicate = "nack"')))
    sender = peer.sender("jobs").send("old")
    assert Transaction(peer).send(sender, "new", "old").end().startswith("amqp:transaction:rollback")
    assert Transaction(peer).send(sender, "new").end() == "committed"
    assert peer.receiver("jobs").drain() == ["old", "new"]


@pytest.mark.parametrize("address", ["/queues/missing", "/exchanges/amq.direct/unbound", "/exchanges/missing", "/no/x"])
def test_nothing_commits_with_a_message_that_would_not_be_accepted(sluice: Sluice, address: str) -> None:
    peer = Peer(sluice.start())
    relay = peer.sender(None)
    transaction = Transaction(peer).send(relay, "fine", address="jobs").send(relay, "lost", address=address)
    assert transaction.end().startswith("amqp:transaction:rollback")
    assert Amqp(sluice).depth("jobs") == 0


def test_a_transaction_past_its_size_limit_fails_alone(sluice: Sluice) -> None:
    peer = Peer(sluice.start('limits = { transaction_size = "1MiB" }'))
    sender = peer.sender("jobs")
    assert Transaction(peer).send(sender, *[bytes(600_000)] * 2).end().startswith("amqp:transaction:rollback")
    assert Transaction(peer).send(sender, "small").end() == "committed"
    assert peer.receiver("jobs").drain() == ["small"]
