"""Users, vhosts, permissions, and what the config declares."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BINARY, Sluice
from pika.spec import Basic, Exchange, Queue

from .checks import connect, dead_letters_to, refused, reject_next
from .client import Closed, Connection

LOGIN = {"user": "app", "password": "secret"}
GUEST = """
[[user]]
name = "guest"
password = "guest"
tags = "administrator"
[[permission]]
user = "guest"
configure = ".*"
write = ".*"
read = ".*"
"""


def user(vhost: str = "/", secret: str = 'password = "secret"', extra: str = "", **rights: str) -> str:
    patterns = "".join(f"{right} = '{rights.get(right, '.*')}'\n" for right in ("configure", "write", "read"))
    app = f'[[user]]\nname = "app"\n{secret}\n{extra}\n[[permission]]\nuser = "app"\nvhost = "{vhost}"\n{patterns}'
    return GUEST + app


def test_a_hashed_password_logs_in(sluice: Sluice) -> None:
    hashed = subprocess.check_output([BINARY, "hash-password"], input="secret\n", text=True).strip()
    sluice.start(user(secret=f'password_hash = "{hashed}"'))
    assert connect(sluice, **LOGIN).queue()
    for wrong in hashed, "", "secret ":
        with pytest.raises(Closed, match="403"):
            connect(sluice, user="app", password=wrong)


def test_vhosts_share_nothing(sluice: Sluice) -> None:
    sluice.start(user(vhost="shop"))
    shop, default = connect(sluice, vhost="shop", **LOGIN), connect(sluice)
    shop.fill(shop.queue(name="orders"), "private")
    assert default.drain(default.queue(name="orders")) == []
    with pytest.raises(Closed, match="530.*access to vhost '/' refused for user 'app'"):
        connect(sluice, **LOGIN)


def test_each_method_needs_its_rights(sluice: Sluice) -> None:
    admin = connect(sluice.start(user(configure="^c", write="w", read="r$")))
    for name in "c", "w", "r":
        admin.queue(name=name), admin.exchange("direct", name=name)
    channel = connect(sluice, **LOGIN)
    channel.queue(name="c2"), channel.bind("w", "r"), channel.get("r"), channel.publish("", exchange="w")
    for method, text in (
        (Queue.Declare(queue="w"), "configure access to queue 'w'"),
        (Queue.Declare(queue=""), "configure access to queue 'amq.gen-"),
        (Queue.Declare(queue="c3", arguments=dead_letters_to("r")), "read access to queue 'c3'"),
        (Queue.Declare(queue="cr", arguments={"x-dead-letter-exchange": "r"}), "write access to exchange 'r'"),
        (Queue.Delete(queue="r"), "configure access to queue 'r'"),
        (Queue.Purge(queue="w"), "read access to queue 'w'"),
        (Queue.Bind(queue="r", exchange="r"), "write access to queue 'r'"),
        (Queue.Unbind(queue="w", exchange="w"), "read access to exchange 'w'"),
        (Exchange.Declare(exchange="w"), "configure access to exchange 'w'"),
        (Exchange.Declare(exchange="cr", arguments={"alternate-exchange": "r"}), "write access to exchange 'r'"),
        (Exchange.Delete(exchange="w"), "configure access to exchange 'w'"),
        (Exchange.Bind(destination="r", source="r"), "write access to exchange 'r'"),
        (Basic.Get(queue="w"), "read access to queue 'w'"),
        (Basic.Consume(queue="c"), "read access to queue 'c'"),
    ):
        with refused(channel, 403, text, type(method)):
            channel.call(method)
    with refused(channel, 403, "write access to exchange 'amq.default' in vhost '/' refused for user 'app'"):
        channel.publish("w")
    assert channel.depth(admin.queue(name="no")) == 0
    assert channel.consume("amq.rabbitmq.reply-to", no_ack=True)


def test_a_user_id_must_be_the_senders_unless_it_may_impersonate(sluice: Sluice) -> None:
    channel = connect(sluice.start(user()), **LOGIN)
    assert channel.publish("", user_id="app")
    with refused(channel, 406, "user_id property set to 'guest' but authenticated user was 'app'"):
        channel.publish("", user_id="guest")
    assert sluice.reload(user(extra='tags = ["impersonator"]'))
    assert connect(sluice, **LOGIN).publish("", user_id="guest")


def test_a_removed_user_is_disconnected(sluice: Sluice) -> None:
    channel = connect(sluice.start(user()), **LOGIN)
    assert sluice.reload(GUEST)
    with pytest.raises(Closed, match="320"):
        channel.next()


def guest_from_afar(folder: Path) -> None:
    """Runs in a network namespace of its own, where the loopback device has a second address."""
    for command in "link set lo up", "address add 192.0.2.1/32 dev lo":
        subprocess.check_call(["ip", *command.split()])
    sluice = Sluice(folder).start('[listen]\namqp = "0.0.0.0:0"\n' + user())
    try:
        Connection(sluice.port("amqp"), host="192.0.2.1").open(**LOGIN)
        Connection(sluice.port("amqp")).open()
        for mechanism in "PLAIN", "ANONYMOUS":
            with pytest.raises(Closed, match="403"):
                Connection(sluice.port("amqp"), host="192.0.2.1").open(mechanism=mechanism)
    finally:
        sluice.kill()


def test_guest_logs_in_only_from_loopback(tmp_path: Path) -> None:
    unshare = ["unshare", "--map-root-user", "--net"]
    if not (shutil.which("ip") and shutil.which("unshare")) or subprocess.call([*unshare, "true"]):
        pytest.skip("needs iproute2 and network namespaces")
    script = f"import sys, {__name__} as test; test.guest_from_afar(test.Path(sys.argv[1]))"
    subprocess.check_call([*unshare, sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[1])


TOPOLOGY = """
[[exchange]]
name = "events"
type = "topic"

[[queue]]
name = "orders"
arguments = { x-max-length = 2 }

[[queue]]
name = "dead"

[[binding]]
exchange = "events"
queue = "orders"
routing_key = "order.#"

[[policy]]
name = "bury"
pattern = "^orders"
apply_to = "queues"
definition = { max-length = 3, dead-letter-exchange = "", dead-letter-routing-key = "dead" }
"""


def test_the_config_declares_topology_and_policies(sluice: Sluice) -> None:
    channel = connect(sluice.start(TOPOLOGY))
    for body in "abc":
        channel.publish("order.new", body, "events")
    reject_next(channel, "orders")
    assert (channel.drain("orders"), channel.drain("dead")) == (["c"], ["a", "b"])
    assert channel.drain(channel.fill(channel.queue(name="orders.later"), *"abcd")) == ["b", "c", "d"]
