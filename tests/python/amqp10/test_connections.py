"""Logins, rights, limits, alarms and bad input."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from command.tools import api
from harness import Sluice, wait_for
from protocols.clients import Amqp
from protocols.raw import Raw
from protocols.test_crossing import make_certificate
from proton import ConnectionException, SSLDomain, symbol

from .client import Peer, refusal, symbols
from .frames import (
    ATTACH,
    BEGIN,
    DETACH,
    DISPOSITION,
    END,
    FLOW,
    HEADER,
    MODIFIED,
    TRANSFER,
    Frames,
    attach,
    composite,
    durable,
    frame,
    framed,
    transfers,
)

CLERK = """
user = [{ name = "clerk", password = "secret" }, { name = "guest", password = "guest", tags = "administrator" }]
permission = [
  { user = "clerk", vhost = "shop", configure = "^own", write = "^amq.default$", read = "^own" },
  { user = "guest", vhost = "shop", configure = ".*", write = ".*", read = ".*" },
]
queue = [{ name = "other", vhost = "shop" }]
"""


def test_a_client_without_a_login_is_guest_while_that_has_its_password(sluice: Sluice) -> None:
    sluice.start()
    for options in {"allowed_mechs": "ANONYMOUS"}, {"sasl_enabled": False}:
        Peer(sluice, "", **options).sender("jobs").send("job")
    api(sluice, "PUT", "users/guest", {"password": "another", "tags": "administrator"})
    for login, mechanism in ("", "ANONYMOUS"), ("guest:guest", "PLAIN"):
        with pytest.raises(ConnectionException, match="amqp:unauthorized-access"):
            Peer(sluice, login, allowed_mechs=mechanism)
    assert Raw(sluice, "amqp", HEADER).rest() == b"AMQP\3\1\0\0"


def test_a_client_certificate_stands_for_a_login(sluice: Sluice) -> None:
    make_certificate(sluice, "key.pem", "certificate.pem", "127.0.0.1")
    make_certificate(sluice, "clerk.key", "clerk.pem", "clerk")
    tls = 'tls = { certificate = "certificate.pem", key = "key.pem", client_ca = "clerk.pem" }\n'
    sluice.start(tls + 'listen = { amqp_tls = "127.0.0.1:0" }' + CLERK)
    domain = SSLDomain(SSLDomain.MODE_CLIENT)
    domain.set_credentials(str(sluice.folder / "clerk.pem"), str(sluice.folder / "clerk.key"), None)
    domain.set_trusted_ca_db(str(sluice.folder / "certificate.pem"))
    domain.set_peer_authentication(SSLDomain.VERIFY_PEER)
    url = f"amqps://127.0.0.1:{sluice.port('amqp_tls')}"
    peer = Peer(sluice, url=url, ssl_domain=domain, allowed_mechs="EXTERNAL", virtual_host="vhost:shop", sni="sluice")
    [shown] = api(sluice, "GET", "connections")
    assert (shown["user"], shown["auth_mechanism"], shown["ssl"]) == ("clerk", "EXTERNAL", True)
    peer.close()


def test_rights_are_checked_at_the_attach_and_for_each_message(sluice: Sluice) -> None:
    sluice.start(CLERK)
    with pytest.raises(ConnectionException, match="amqp:unauthorized-access"):
        Peer(sluice, "clerk:secret").wait(lambda: False)
    peer = Peer(sluice, "clerk:secret", virtual_host="vhost:shop")
    for link, address in [
        (peer.sender, "/exchanges/amq.direct"),
        (peer.sender, "new"),
        (peer.receiver, "other"),
        (peer.receiver, "/topic/t"),
        (peer.receiver, "sluice.failed"),
    ]:
        assert refusal(link, address).startswith("amqp:unauthorized-access"), address
    assert peer.sender(None).offer("x", address="/topic/t").startswith("amqp:unauthorized-access")
    sender = peer.sender("own").send("mine", user_id=b"clerk")
    assert "user_id" in sender.offer("forged", user_id=b"guest")
    assert peer.receiver("own").drain() == ["mine"]
    assert sluice.reload(CLERK.replace('write = "^amq.default$", ', ""))
    wait_for("the right to go", lambda: str(sender.offer("late")).startswith("amqp:unauthorized-access"))


def test_operators_see_a_connection_and_its_consumers_and_can_close_it(sluice: Sluice) -> None:
    peer = Peer(sluice.start(), properties={symbol("product"): "billing"})
    receiver = peer.receiver("jobs", name="worker")
    [shown], [consumer] = api(sluice, "GET", "connections"), api(sluice, "GET", "consumers")
    assert (shown["protocol"], shown["user"], shown["auth_mechanism"]) == ("AMQP 1-0", "guest", "PLAIN")
    assert (shown["client_properties"]["product"], consumer["consumer_tag"]) == ("billing", "worker")
    assert shown["channels"] == 1
    api(sluice, "DELETE", f"connections/{quote(shown['name'])}")
    with pytest.raises(ConnectionException, match="amqp:connection:forced"):
        receiver.take()


def test_a_container_that_wants_its_id_to_itself_has_it_until_it_closes(sluice: Sluice) -> None:
    def connect() -> Peer:
        return Peer(sluice, container="app", desired_capabilities=symbols("sole-connection-for-container"))

    sluice.start()
    first = connect()
    with pytest.raises(ConnectionException, match="amqp:invalid-field.*in use.*container-id"):
        connect().wait(lambda: False)
    first.close()
    connect().sender("jobs").send("job")


def test_a_stop_tells_the_client_why_and_costs_no_attempt(sluice: Sluice) -> None:
    peer = Peer(sluice.start())
    peer.sender("jobs").send("job")
    peer.receiver("jobs").take()
    with ThreadPoolExecutor() as pool:
        pool.submit(sluice.restart)
        with pytest.raises(ConnectionException, match="amqp:connection:forced.*shutdown"):
            peer.wait(lambda: False)
        peer.close()
    assert Peer(sluice).receiver("jobs").take().delivery_count == 0


def test_an_idle_client_gets_heartbeats(sluice: Sluice) -> None:
    client = Frames(sluice.start(), idle_ms=150)
    assert [client.read(), client.read()] == [(None, [])] * 2


def test_a_message_past_a_limit_is_rejected_or_ends_its_link(sluice: Sluice) -> None:
    Amqp(sluice.start('limits = { message_size = "1KiB" }')).declare("jobs", max_length=1, overflow="reject-publish")
    sender = Peer(sluice).sender("jobs")
    assert sender.offer(bytes(1025)).startswith("amqp:link:message-size-exceeded")
    assert sender.offer("", properties={"a": "x" * 100_000}).startswith("amqp:link:message-size-exceeded")
    assert sender.send(bytes(1024)).offer("full").startswith("amqp:precondition-failed")
    client = Frames(sluice, attach("jobs") + transfers(durable(bytes(400_000))))
    assert client.error(DETACH).startswith("amqp:link:message-size-exceeded")


def test_a_half_sent_message_waits_out_an_alarm_while_receivers_go_on(sluice: Sluice) -> None:
    peer = Peer(sluice.start())
    peer.sender("jobs").send("before")
    receiver, client, sent = (
        Peer(sluice).receiver("jobs"),
        Frames(sluice, attach("jobs")),
        transfers(durable(bytes(16 << 20))),
    )
    client.socket.sendall(sent[: 1 << 20])
    assert sluice.reload('[watermarks]\nmemory = "1MiB"\n')
    wait_for("the alarm", lambda: api(sluice, "GET", "nodes")[0]["mem_alarm"])
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(client.socket.sendall, sent[1 << 20 :])
        wait_for("it to show", lambda: "blocked" in [it["state"] for it in api(sluice, "GET", "connections")])
        assert receiver.drain() == ["before"]
        assert sluice.reload("")
        sending.result()
    assert client.is_accepted()
    assert len(receiver.take().body) == 16 << 20


def test_an_aborted_or_unfinished_message_leaves_nothing(sluice: Sluice) -> None:
    begun = frame(TRANSFER, 0, 0, b"", 0, False, True, payload=durable(b"whole as it is"))
    aborted = frame(TRANSFER, 0, None, None, None, None, None, None, None, None, True)
    client = Frames(sluice.start(), attach("jobs") + begun + aborted + transfers(durable(b"kept"), 1) + begun)
    assert client.next(DISPOSITION)[1:3] == [1, 1]
    client.socket.shutdown(1)
    client.rest()
    assert Amqp(sluice).drain("jobs") == ["kept"]


def test_the_sessions_window_holds_transfers_back(sluice: Sluice) -> None:
    Peer(sluice.start()).sender("jobs").send("a", "b", "c")
    client = Frames(sluice, attach("jobs", is_receiver=True) + frame(FLOW, 0, 2, 0, 0, 0, 0, 10), window=2)
    assert [client.read()[0] for _ in range(3)] == [ATTACH, TRANSFER, TRANSFER]
    client.socket.sendall(frame(FLOW, 2, 0, 0, 0, None, None, None, None, None, True))
    assert client.read()[0] == FLOW
    client.socket.sendall(frame(FLOW, 2, 1, 0, 0))
    assert client.read()[0] == TRANSFER


def test_a_delivery_that_is_held_too_long_ends_its_session(sluice: Sluice) -> None:
    Peer(sluice.start('limits = { ack_timeout = "100ms" }')).sender("jobs").send("job")
    client = Frames(sluice, attach("jobs", is_receiver=True) + frame(FLOW, 0, 9, 0, 0, 0, 0, 1))
    assert "timed out" in client.error(END)
    assert Amqp(sluice).drain("jobs") == ["job"]


def test_annotations_past_their_limit_end_the_session_and_leave_the_message(sluice: Sluice) -> None:
    Peer(sluice.start()).sender("jobs").send("job")
    client = Frames(sluice, attach("/queues/jobs", is_receiver=True) + frame(FLOW, 0, 9, 0, 0, 0, 0, 1))
    discard = composite(MODIFIED, True, True, {symbol(f"x-{number}"): 0 for number in range(65)})
    client.socket.sendall(frame(DISPOSITION, True, client.next(TRANSFER)[1], None, True, discard))
    assert "may have 64 annotations" in client.error(END)
    assert Amqp(sluice).drain("jobs") == ["job"]


def test_a_malformed_message_is_rejected_and_its_link_goes_on(sluice: Sluice) -> None:
    client = Frames(sluice.start(), attach("jobs") + transfers(b"\0\x53\x77" + b"\0\x44" * 40 + b"\x40"))
    assert client.next(DISPOSITION)[4].value[0].value == ["amqp:decode-error", "values nest more than 32 deep"]
    client.socket.sendall(transfers(durable(b"fine"), 1))
    assert client.is_accepted()


def test_bad_input_ends_only_its_session_or_connection_and_names_the_cause(sluice: Sluice) -> None:
    sluice.start()
    for sent, cause in [
        (b"\xff\xff\xff\xff\2\0\0\0", "amqp:connection:framing-error"),
        (frame(BEGIN, None, 0, 1, 1, channel=2048), "amqp:connection:framing-error"),
        (attach("jobs", handle=4096), "amqp:connection:framing-error"),
        (framed(b"\0\x53\x12\xd0\xff\xff\xff\xff"), "amqp:decode-error"),
        (frame(ATTACH), "amqp:decode-error: the field name is missing"),
        (frame(FLOW, 0, 0, 0, 0, channel=1), "amqp:illegal-state: channel 1 has no session"),
    ]:
        assert Frames(sluice, sent).error().startswith(cause)
    for sent, cause in (transfers(durable(b"")), "unattached-handle"), (attach("jobs") * 2, "handle-in-use"):
        client = Frames(sluice, sent)
        assert cause in client.error(END)
        client.socket.sendall(frame(END) + frame(BEGIN, None, 0, 1, 1) + attach("jobs") + transfers(durable(b"")))
        assert client.is_accepted()
