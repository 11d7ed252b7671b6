"""AMQP over TLS, with OpenSSL as the client."""

import random
import ssl
import subprocess
from pathlib import Path

import pytest
from harness import Sluice

from .client import Closed, Connection
from .test_access import user


def issue(folder: Path, name: str, *extensions: str) -> None:
    """Makes NAME.pem and NAME.key. With extensions, `ca` signs it."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    command += f" -subj /CN={name} -keyout {name}.key -out {name}.pem"
    if extensions:
        command += " -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    command += "".join(f" -addext {extension}" for extension in extensions)
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


def start(sluice: Sluice, required: str) -> None:
    issue(sluice.folder, "ca")
    issue(sluice.folder, "localhost", "subjectAltName=DNS:localhost")
    for name in "app", "stranger":
        issue(sluice.folder, name, "extendedKeyUsage=clientAuth")
    files = 'certificate = "localhost.pem"\nkey = "localhost.key"\nclient_ca = "ca.pem"'
    listen = '[listen]\namqp_tls = "127.0.0.1:0"'
    sluice.start(f"{listen}\n[tls]\n{files}\nrequire_client_certificate = {required}\n{user(secret='')}")


def secure(sluice: Sluice, name: str | None = None) -> Connection:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(sluice.folder / "ca.pem")
    if name:
        context.load_cert_chain(sluice.folder / f"{name}.pem", sluice.folder / f"{name}.key")
    return Connection(sluice.port("amqp_tls"), context)


def test_messages_travel_over_tls(sluice: Sluice) -> None:
    start(sluice, required="false")
    channel, body = secure(sluice).open().channel(), random.Random(1).randbytes(5_000_000)
    queue = channel.queue()
    channel.publish(queue, body)
    assert channel.first_of(queue).content == body
    channel.connection.close()


def test_no_session_ticket_follows_the_handshake(sluice: Sluice) -> None:
    start(sluice, required="false")
    link = secure(sluice).open().socket
    assert (link.version(), link.session.has_ticket) == ("TLSv1.3", False)


def test_a_certificate_logs_in_the_user_that_it_names(sluice: Sluice) -> None:
    start(sluice, required="true")
    assert b"EXTERNAL" in secure(sluice, "app").greet().mechanisms
    assert secure(sluice, "app").open(mechanism="EXTERNAL", response=b"guest").channel().publish("", user_id="app")
    for name, login in ("stranger", {"mechanism": "EXTERNAL"}), ("app", {"user": "app", "password": ""}):
        with pytest.raises(Closed, match="403"):
            secure(sluice, name).open(**login)
    with pytest.raises((OSError, EOFError)):
        secure(sluice).open()
