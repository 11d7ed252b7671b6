"""Logins by a real OpenLDAP's passwords and groups."""

import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pika
import pytest
from command.tools import api
from harness import BINARY, Sluice, free_port, wait_for

from .directory import ACCOUNT, GROUPS, ODD, PEOPLE, SEARCH, Directory
from .tools import PROTOCOLS, amqp, by_amqp, connected, http, last_refusal

BY_DN = f'user_dn = "uid={{username}},{PEOPLE}"\n'
GROUP_SEARCH = f'group_base = "{GROUPS}"\n'


@pytest.fixture
def plain(tmp_path: Path) -> Iterator[Directory]:
    """One without TLS, which the test may change."""
    directory = Directory(tmp_path / "ldap", has_tls=False)
    yield directory
    directory.stop()


def tags(sluice: Sluice, user: str) -> list[str]:
    return list(http(sluice, (user, "secret"))["tags"])


def test_a_password_logs_in_on_every_protocol(sluice: Sluice, directory: Directory) -> None:
    sluice.start(directory.config())
    assert [log_in(sluice, "ann", "wrong") for log_in in PROTOCOLS] == [None] * 5
    clients = [log_in(sluice, "ANN", "secret") for log_in in PROTOCOLS]
    assert all(clients) and connected(sluice) == ["ann"] * 5
    clients[0].update_secret("secret", "renewal")
    channel = amqp(sluice, "bob", "secret").channel()
    channel.queue_declare("bob.jobs")
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
        channel.queue_declare("ann.jobs")


@pytest.mark.parametrize("lookup", [SEARCH, SEARCH + GROUP_SEARCH, BY_DN, BY_DN + ACCOUNT + GROUP_SEARCH])
def test_each_way_to_find_users_and_groups(sluice: Sluice, directory: Directory, lookup: str) -> None:
    sluice.start(directory.config(lookup, directory.secure_url))
    assert [tags(sluice, user) for user in ("ann", "bob")] == [["administrator", "management"], ["management"]]
    assert http(sluice, (ODD, "secret"))["name"] == ODD
    for user in "a*", "*", "ann)(uid=*", f"ann,{PEOPLE}", "nobody", "":
        assert http(sluice, (user, "secret")) == 401, user
    for password in "", "\0", "secret\0more", "wrong":
        assert http(sluice, ("ann", password)) == 401, password
    assert http(sluice, ("carl", "secret")) == 401
    assert "none of the groups" in last_refusal(sluice)
    assert sluice.reload(directory.config(lookup + "nested_groups = true"))
    assert tags(sluice, "bob") == ["management", "monitoring"]


def test_a_filter_that_finds_several_users_lets_none_in(sluice: Sluice, directory: Directory) -> None:
    sluice.start(directory.config(SEARCH + 'user_filter = "(cn={username})"'))
    assert http(sluice, ("somebody", "secret")) == 401
    assert "several entries" in last_refusal(sluice)


def test_the_directory_never_stands_for_a_local_user(sluice: Sluice, directory: Directory) -> None:
    api(sluice.start(directory.config()), "PUT", "users/local", {"password": "own", "tags": "management"})
    for user in "local", "LOCAL", "guest", "Guest":
        assert http(sluice, (user, "secret")) == 401
    assert "uid=local" not in directory.log().split("ADD dn")[-1]
    # The directory takes this for `local`.
    assert http(sluice, ("local ", "secret")) == 401
    assert last_refusal(sluice) == 'the name "local" belongs to a local user'
    assert http(sluice, ("local", "own"))["tags"] == ["management"]


def test_no_password_goes_out_in_the_clear_unasked(sluice: Sluice, plain: Directory, directory: Directory) -> None:
    sluice.start(plain.config())
    assert http(sluice, ("ann", "secret")) == 503
    assert "does not take StartTLS" in last_refusal(sluice)
    assert 'BIND dn="uid=' not in plain.log()
    # Its authority did not sign the other's certificate.
    for url in directory.url, directory.secure_url:
        assert sluice.reload(plain.config(url=url))
        assert http(sluice, ("ann", "secret")) == 503
        assert "certificate" in last_refusal(sluice)
    assert sluice.reload(plain.config(SEARCH + "allow_plaintext = true"))
    assert http(sluice, ("ann", "secret"))["name"] == "ann"
    assert "WITHOUT TLS" in subprocess.check_output([BINARY, "check", "--config", sluice.config], text=True)


def test_those_who_are_in_outlast_an_outage_and_follow_their_groups(sluice: Sluice, plain: Directory) -> None:
    urls = [f"ldap://127.0.0.1:{free_port()}", plain.url]
    sluice.start(plain.config(SEARCH + 'allow_plaintext = true\nrecheck = "200ms"', urls))
    ann, bob = amqp(sluice, "ann", "secret"), amqp(sluice, "bob", "secret")
    session = http(sluice, "", "sluice/v1/session", "POST", {"user": "ann", "password": "secret"})["token"]
    plain.change(f"dn: cn=ops,{GROUPS}\nchangetype: modify\ndelete: member\nmember: uid=ann,{PEOPLE}\n")
    wait_for("the session to lose its tag", lambda: http(sluice, session)["tags"] == ["management"])
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
        channel = ann.channel()
        wait_for("the connection to lose its rights", lambda: channel.queue_declare("jobs") is None)
    plain.change(f"dn: uid=bob,{PEOPLE}\nchangetype: delete\n")
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="revoked"):
        wait_for("the deleted user to go", lambda: bob.sleep(0.1))

    plain.stop()
    wait_for("a review to fail", lambda: "logins stand as they are" in sluice.log())
    assert (by_amqp(sluice, "ann", "secret"), http(sluice, ("ann", "secret"))) == (None, 503)
    assert by_amqp(sluice, "guest", "guest") and http(sluice, session)["name"] == "ann"
    ann.channel().queue_declare("ann.jobs")
    assert sluice.reload("")
    assert http(sluice, session) == 401
    wait_for("the directory's users to go", lambda: "ann" not in connected(sluice))


def test_a_directory_that_never_answers_is_given_up_on(sluice: Sluice, directory: Directory) -> None:
    port = free_port()
    with socket.create_server(("127.0.0.1", port)):
        sluice.start(directory.config(url=f"ldap://127.0.0.1:{port}").replace("30s", "300ms"))
        assert http(sluice, ("ann", "secret")) == 503
        assert "did not answer in time" in last_refusal(sluice)
