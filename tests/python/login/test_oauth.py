"""Logins by tokens from a real issuer."""

import base64
import hashlib
import hmac
import json
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pika
import pytest
import rabbitmq_amqp_python_client as rabbit
from command.tools import api, must
from harness import Sluice, free_port, wait_for
from protocols.clients import take

from .issuer import ALL, Issuer
from .tools import PROTOCOLS, amqp, by_amqp, by_mqtt, connected, http, last_refusal, trail

VIEWER = f"tag:management {ALL}"
Done = TypeVar("Done")


def encode(part: bytes) -> str:
    return base64.urlsafe_b64encode(part).decode().rstrip("=")


def end_of(token: str) -> int:
    return int(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])


def with_short_token(issuer: Issuer, scopes: str, work: Callable[[str], Done]) -> tuple[str, Done]:
    """Works with a token that ends soon. If a loaded machine is too slow for that, it takes a longer one."""
    for ttl in 4, 15:
        token = issuer.token(scopes, ttl=ttl)
        try:
            done = work(token)
        except Exception:
            if time.time() < end_of(token):
                raise
        else:
            if time.time() < end_of(token):
                return token, done
    token = issuer.token(scopes, ttl=50)
    return token, work(token)


def test_a_token_logs_in_on_every_protocol_until_it_expires(sluice: Sluice, issuer: Issuer) -> None:
    sluice.start(issuer.config())
    lasting = amqp(sluice, "", issuer.token(sub="bob"))

    def log_in_everywhere(token: str) -> tuple[list[Any], str]:
        wait_for("no earlier try", lambda: connected(sluice) == ["bob"])
        clients = [log_in(sluice, "", token) for log_in in PROTOCOLS]
        session = http(sluice, "", "sluice/v1/session", "POST", {"user": "", "password": token})["token"]
        assert connected(sluice) == ["ann"] * 5 + ["bob"]
        assert [http(sluice, login)["name"] for login in (token, ("guest", token), session)] == ["ann"] * 3
        return clients, session

    token, (clients, session) = with_short_token(issuer, VIEWER, log_in_everywhere)
    wait_for("the end of its connections", lambda: connected(sluice) == ["bob"])
    assert time.time() >= end_of(token)
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match=r"320.*credential expired"):
        clients[0].channel()
    assert take(clients[2].endings) == "Maximum connect time"
    assert (http(sluice, token), http(sluice, session)) == (401, 401)
    assert [log_in(sluice, "", token) for log_in in PROTOCOLS] == [None] * 5
    assert last_refusal(sluice) == "the token has expired"
    assert lasting.channel().is_open
    assert token.split(".")[2] not in json.dumps(trail(sluice)) + sluice.log()


def test_both_versions_of_amqp_renew_a_token_and_get_its_rights(sluice: Sluice, issuer: Issuer) -> None:
    sluice.start('announce_as = "rabbitmq"\n' + issuer.config())

    def connect_and_renew(first: str) -> list[Any]:
        renewed, left, options = amqp(sluice, "", first), amqp(sluice, "", first), rabbit.OAuth2Options(token=first)
        newer = rabbit.Environment(f"amqp://127.0.0.1:{sluice.port('amqp')}/", oauth2_options=options).connection()
        newer.dial()
        renewed.update_secret(issuer.token("configure:*/new"), "renewal")
        newer.refresh_token(issuer.token("configure:*/newer"))
        return [renewed, left, newer]

    _, (renewed, left, newer) = with_short_token(issuer, "configure:*/old", connect_and_renew)
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="credential expired"):
        wait_for("the first token's end", lambda: left.sleep(0.1))
    newer.management().declare_queue(rabbit.ClassicQueueSpecification("newer"))
    newer.close()
    renewed.channel().queue_declare("new", durable=True)
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
        renewed.channel().queue_declare("old", durable=True)
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="530"):
        renewed.update_secret(issuer.token(sub="bob"), "another user")
    assert last_refusal(sluice) == 'the new secret is that of user "bob"'


def test_scopes_give_rights_to_vhosts_names_keys_and_routes(sluice: Sluice, issuer: Issuer) -> None:
    aliases = '[oauth.scope_aliases]\n"Ops team" = "sluice.tag:administrator read:eu/*"'
    endpoint = '[[endpoint]]\nname = "orders"\nto = { queue = "orders" }\n[[vhost]]\nname = "eu"\n'
    sluice.start(endpoint + issuer.config(f'scope_claims = ["realm.roles"]\nusername_claims = ["email"]\n{aliases}'))
    token = issuer.token("tag:management configure:%2F/{sub}.* write:%2F/amq.topic/{sub}.* write:%2F/amq.fanout")
    connection = amqp(sluice, "", token)

    def is_allowed(method: str, *arguments: str) -> bool:
        channel = connection.channel()
        channel.confirm_delivery()
        try:
            getattr(channel, method)(*arguments)
        except pika.exceptions.ChannelClosedByBroker as refusal:
            assert refusal.reply_code == 403
        return bool(channel.is_open)

    assert [is_allowed("queue_declare", name) for name in ("ann.jobs", "bob.jobs", "annXjobs")] == [True, False, False]
    targets = [("amq.topic", "ann.heat"), ("amq.topic", "bob.heat"), ("amq.fanout", ""), ("amq.direct", "")]
    assert [is_allowed("basic_publish", *target, "21") for target in targets] == [True, False, True, False]
    assert not is_allowed("basic_get", "ann.jobs")
    with pytest.raises(pika.exceptions.ProbableAccessDeniedError):
        amqp(sluice, "", token, "eu")
    assert [vhost["name"] for vhost in http(sluice, token, "vhosts")] == ["/"]
    assert [http(sluice, token, path) for path in ("users", "queues/eu", "sluice/v1/audit")] == [401] * 3
    assert http(sluice, token, "/in/orders", "POST", {"n": 1}) == 403
    assert not isinstance(http(sluice, issuer.token("write:%2F/orders"), "/in/orders", "POST", {"n": 1}), int)

    operator = issuer.token("", email="ann@example.org", realm={"roles": ["Ops team", "tag:monitoring"]})
    assert [http(sluice, operator)[field] for field in ("name", "tags")] == ["ann@example.org", ["administrator"]]
    assert "ann.jobs" in must(sluice, "audit", "--by", "ann", "--password", operator)
    reader = amqp(sluice, "", operator, "eu")
    assert sluice.reload(endpoint + issuer.config('scope_claims = ["realm.roles"]\nusername_claims = ["email"]'))
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="revoked"):
        wait_for("the alias to go", lambda: reader.sleep(0.1))
    assert connection.channel().is_open


def test_only_a_sound_token_for_this_broker_is_taken(sluice: Sluice, issuer: Issuer) -> None:
    sluice.start(issuer.config())
    for alg in "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA":
        token = issuer.token(VIEWER, alg, aud=["other", "sluice"])
        assert http(sluice, token)["name"] == "ann", alg
        header, _, signature = token.split(".")
        assert http(sluice, f"{header}.{issuer.token(VIEWER).split('.')[1]}.{signature}") == 401, alg
        assert last_refusal(sluice) == "the token's signature is wrong"

    _, claims, signature = issuer.token(VIEWER).split(".")
    unsigned, shared, curved = (
        encode(json.dumps({"alg": alg, "kid": "rsa"}).encode()) for alg in ("none", "HS256", "ES256")
    )
    modulus = base64.urlsafe_b64decode(json.loads((issuer.folder / "rsa.json").read_text())["n"] + "==")
    by_public_key = encode(hmac.digest(modulus, f"{shared}.{claims}".encode(), hashlib.sha256))
    refused = {
        f"{unsigned}.{claims}.": "not signed with a public key",
        f"{shared}.{claims}.{by_public_key}": "not signed with a public key",
        f"{curved}.{claims}.{signature}": "publishes no key",
        "eyJ.eyJ.eyJ": "malformed",
        issuer.token(VIEWER, aud="other"): "audience",
        issuer.token(VIEWER, aud=["other", "sluice2"]): "audience",
        issuer.token(VIEWER, iss=f"{issuer.url}/other"): "issuer",
        issuer.token(VIEWER, exp=None): "no `exp`",
        issuer.token(VIEWER, nbf=int(time.time()) + 3600): "not valid yet",
        issuer.token(VIEWER, sub=""): "a user's name takes",
        issuer.token(VIEWER, sub="a\nb"): "a user's name takes",
        issuer.token(VIEWER, sub="Guest"): "belongs to a local user",
    }
    for token, reason in refused.items():
        assert http(sluice, token) == 401, reason
        assert reason in last_refusal(sluice)


def test_a_token_never_stands_for_a_local_user(sluice: Sluice, issuer: Issuer) -> None:
    sluice.start(issuer.config())
    token = issuer.token(VIEWER)
    early = amqp(sluice, "", token)
    api(sluice, "PUT", "users/ann", {"password": "hers", "tags": "administrator"})
    api(sluice, "PUT", "permissions/%2F/ann", {"configure": ".*", "write": ".*", "read": ".*"})
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="revoked"):
        wait_for("the outsider to go", lambda: early.sleep(0.1))
    assert (by_amqp(sluice, "ann", token), http(sluice, token)) == (None, 401)
    assert http(sluice, ("ann", issuer.token(VIEWER, sub="bob")), "users") == 401
    assert by_amqp(sluice, "ann", "hers")


def test_keys_rotate_and_an_issuer_that_is_down_keeps_out_only_new_tokens(sluice: Sluice, tmp_path: Path) -> None:
    issuer = Issuer(tmp_path)
    try:
        old = issuer.start("rsa-1").token(VIEWER)
        connection = amqp(sluice.start(issuer.config()), "", old)
        assert [http(sluice, old)["name"] for _ in range(5)] == ["ann"] * 5
        assert issuer.log().count("asked /jwks") == 1
        new = issuer.start("rsa-2").token(VIEWER)
        assert http(sluice, new)["name"] == "ann"
        assert http(sluice, old) == 401

        assert sluice.reload(issuer.config('key_lifetime = "1s"'))
        assert http(sluice, new)["name"] == "ann"
        issuer.stop()
        wait_for("the keys to age", lambda: http(sluice, new) == 503)
        assert by_mqtt(sluice, "", new) is None
        assert f"cannot use {issuer.url}" in last_refusal(sluice)
        assert connection.channel().is_open and by_amqp(sluice, "guest", "guest")
        issuer.start("rsa-2")
        assert http(sluice, new)["name"] == "ann"
    finally:
        issuer.stop()


def test_an_issuer_that_never_answers_is_given_up_on(sluice: Sluice, issuer: Issuer) -> None:
    port = free_port()
    with socket.create_server(("127.0.0.1", port)):
        sluice.start(issuer.config(f'jwks_url = "http://127.0.0.1:{port}/keys"\ntimeout = "300ms"'))
        assert http(sluice, issuer.token(VIEWER)) == 503
        assert "timeout" in last_refusal(sluice)
