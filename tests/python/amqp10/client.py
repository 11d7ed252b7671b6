"""Qpid Proton, behind blocking calls."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytest
from harness import DEADLINE_SECONDS, Sluice
from proton import UNDESCRIBED, Array, Data, Delivery, Described, Endpoint, Message, symbol
from proton.handlers import MessagingHandler, TransactionHandler
from proton.reactor import Container, Filter, LinkOption
from proton.utils import BlockingConnection, LinkDetached

ACCEPTED, MODIFIED, REJECTED, RELEASED = Delivery.ACCEPTED, Delivery.MODIFIED, Delivery.REJECTED, Delivery.RELEASED
LINK_NUMBERS = itertools.count()


def message(body: Any, **fields: Any) -> Message:
    """A durable one. Bytes are a data section, and anything else is a value."""
    return Message(body=body, **{"durable": True, "inferred": isinstance(body, bytes), **fields})


def body_of(received: Message) -> Any:
    return bytes(received.body) if isinstance(received.body, memoryview) else received.body


def symbols(*names: str) -> Array:
    return Array(UNDESCRIBED, Data.SYMBOL, *map(symbol, names))


def filters(described: dict[str, Any]) -> Filter:
    return Filter({symbol(name): Described(symbol(name), value) for name, value in described.items()})


@dataclass
class Capabilities(LinkOption):
    """Of the broker's end of a link, as Qpid JMS names them."""

    names: str

    def apply(self, link: Any) -> None:
        (link.source if link.is_receiver else link.target).capabilities.put_object(symbols(*self.names.split()))


def refusal(attach: Callable[..., Any], *arguments: Any, **options: Any) -> str:
    """The error with which the broker refuses a link."""
    with pytest.raises(LinkDetached) as refused:
        attach(*arguments, **options).peer.wait(lambda: False)
    return describe(refused.value.link.remote_condition)


def describe(condition: Any) -> str:
    return f"{condition.name}: {condition.description}"


class Peer:
    def __init__(self, sluice: Sluice, login: str = "guest:guest", container: str = "", **options: Any) -> None:
        self.container = Container()
        self.container.container_id = container or self.container.container_id
        url = options.pop("url", None) or f"amqp://{login and login + '@'}127.0.0.1:{sluice.port('amqp')}"
        options = {"allowed_mechs": "PLAIN", **options}
        self.connection = BlockingConnection(url, DEADLINE_SECONDS, self.container, **options)
        self.wait, self.close = self.connection.wait, self.connection.close

    def sender(self, address: str | None, *options: LinkOption) -> "Sender":
        return Sender(self, address, list(options))

    def receiver(self, address: str | None, *options: LinkOption, **more: Any) -> "Receiver":
        return Receiver(self, address, list(options), **more)

    def sync(self) -> None:
        """Returns once the broker has dealt with all that was sent, as it answers a detach only then."""
        self.sender(None).blocking.close()


class Sender:
    def __init__(self, peer: Peer, address: str | None, options: list[LinkOption]) -> None:
        self.peer = peer
        self.blocking = peer.connection.create_sender(address, name=f"link-{next(LINK_NUMBERS)}", options=options)
        self.link = self.blocking.link

    def offer(self, body: Any, **fields: Any) -> Any:
        """Returns the outcome, or for a rejection its error."""
        delivery = self.blocking.send(message(body, **fields), error_states=[])
        return describe(delivery.remote.condition) if delivery.remote_state == REJECTED else delivery.remote_state

    def send(self, *bodies: Any, **fields: Any) -> "Sender":
        assert [self.offer(body, **fields) for body in bodies] == [ACCEPTED] * len(bodies)
        return self


class Receiver(MessagingHandler):
    """It gives no credit and settles nothing by itself."""

    def __init__(self, peer: Peer, address: str | None, options: list[LinkOption], **more: Any) -> None:
        super().__init__(prefetch=0, auto_accept=False)
        self.peer, self.inbox, self.deliveries = peer, [], []
        more = {"name": f"link-{next(LINK_NUMBERS)}", **more}
        self.blocking = peer.connection.create_receiver(address, 0, handler=self, options=options, **more)
        self.link = self.blocking.link

    def on_message(self, event: Any) -> None:
        self.inbox.append(event.message)
        self.deliveries.append(event.delivery)

    def on_link_error(self, event: Any) -> None:
        if event.link.state & Endpoint.LOCAL_ACTIVE:
            event.link.close()
            raise LinkDetached(event.link)

    def take(self) -> Message:
        if not self.inbox:
            self.link.flow(1 - self.link.credit)
            self.peer.wait(lambda: self.inbox)
        return self.inbox.pop(0)

    def settle(self, outcome: Any = ACCEPTED, failed: bool = False, undeliverable: bool = False, **notes: Any) -> None:
        """The oldest delivery that is not settled. A keyword `why` stands for the annotation `x-why`."""
        delivery = self.deliveries.pop(0)
        delivery.local.failed, delivery.local.undeliverable = failed, undeliverable
        delivery.local.annotations = {symbol(f"x-{name}"): value for name, value in notes.items()} or None
        delivery.update(outcome)
        delivery.settle()
        self.peer.sync()

    def drain(self, credit: int = 100) -> list[Any]:
        """The bodies of what waits now, which it accepts."""
        self.link.drain(credit)
        self.peer.wait(lambda: not self.link.draining() and not self.link.queued)
        self.link.drain_mode = False
        bodies, self.inbox = [body_of(received) for received in self.inbox], []
        for _ in bodies:
            delivery = self.deliveries.pop()
            delivery.update(ACCEPTED)
            delivery.settle()
        self.peer.sync()
        return bodies


class Transaction(TransactionHandler):
    def __init__(self, peer: Peer, settle_before_discharge: bool = False) -> None:
        self.peer, self.outcome = peer, None
        self.inner = peer.container.declare_transaction(peer.connection.conn, self, settle_before_discharge)
        peer.wait(lambda: self.inner.id)
        self.inner.id = bytes(self.inner.id)

    def send(self, sender: Sender, *bodies: Any, **fields: Any) -> "Transaction":
        for body in bodies:
            delivery = self.inner.send(sender.link, message(body, **fields))
            self.peer.wait(lambda delivery=delivery: delivery.settled)
        return self

    def accept(self, receiver: Receiver) -> "Transaction":
        self.inner.accept(receiver.deliveries.pop(0))
        return self

    def end(self, commit: bool = True) -> str:
        """Returns "committed", "aborted" or the error."""
        self.inner.discharge(not commit)
        self.peer.wait(lambda: self.outcome)
        self.peer.sync()
        return self.outcome

    def on_transaction_committed(self, _: Any) -> None:
        self.outcome = "committed"

    def on_transaction_aborted(self, _: Any) -> None:
        self.outcome = "aborted"

    def on_transaction_commit_failed(self, event: Any) -> None:
        self.outcome = describe(event.delivery.remote.condition)
