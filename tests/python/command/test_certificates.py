"""A broker that requires client certificates, as the command and a probe see it."""

import http.client
import ssl

import pytest
from amqp.test_tls import issue
from harness import DEADLINE_SECONDS, Sluice

from .tools import must, run

CONFIG = """
[listen]
amqp_tls = "127.0.0.1:0"
http_tls = "127.0.0.1:0"
[tls]
certificate = "localhost.pem"
key = "localhost.key"
client_ca = "ca.pem"
require_client_certificate = true
"""
IDENTITY = "--cert-file", "app.pem", "--key-file", "app.key"


@pytest.fixture(autouse=True)
def start(sluice: Sluice) -> None:
    issue(sluice.folder, "ca")
    issue(sluice.folder, "localhost", "subjectAltName=IP:127.0.0.1")
    issue(sluice.folder, "app", "extendedKeyUsage=clientAuth")
    sluice.start(CONFIG)


def secure(sluice: Sluice) -> tuple[str, ...]:
    return "--url", f"https://127.0.0.1:{sluice.port('http_tls')}", "--ca-file", "ca.pem"


def status(sluice: Sluice, path: str, method: str = "GET") -> int:
    """For a client with a valid login and no certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(sluice.folder / "ca.pem")
    link = http.client.HTTPSConnection("127.0.0.1", sluice.port("http_tls"), timeout=DEADLINE_SECONDS, context=context)
    link.request(method, path, headers={"Authorization": "Basic Z3Vlc3Q6Z3Vlc3Q="})
    return link.getresponse().status


def test_only_liveness_is_answered_without_a_certificate(sluice: Sluice) -> None:
    assert status(sluice, "/health/live") == 200
    for path in "/", "/console/main.js", "/health/ready", "/metrics", "/api/overview", "/nothing":
        assert status(sluice, path) == 403, path
    assert status(sluice, "/api/sluice/v1/session", "POST") == status(sluice, "/health/live", "POST") == 403


def test_a_reload_changes_whether_one_is_required(sluice: Sluice) -> None:
    assert sluice.reload(CONFIG.replace("true", "false")) and status(sluice, "/api/overview") == 200
    assert sluice.reload(CONFIG) and status(sluice, "/api/overview") == 403


def test_every_command_that_connects_can_show_a_certificate(sluice: Sluice) -> None:
    for line in "status", "queues create jobs", "send jobs job", "data export jobs", "receive jobs", "data backup to":
        assert "--cert-file" in run(sluice, *line.split(), *secure(sluice)).stderr
        must(sluice, *line.split(), *secure(sluice), *IDENTITY)
    bench = "bench", f"amqps://127.0.0.1:{sluice.port('amqp_tls')}", "-n", "10", "--ca-file", "ca.pem"
    assert run(sluice, *bench).returncode == 1
    must(sluice, *bench, *IDENTITY)
    both = "".join((sluice.folder / name).read_text() for name in ("app.pem", "app.key"))
    (sluice.folder / "both.pem").write_text(both, newline="\r\n")
    must(sluice, "status", *secure(sluice), "--cert-file", "both.pem")


def test_a_wrong_file_is_named(sluice: Sluice) -> None:
    for files, cause in {
        "--cert-file app.pem --key-file ca.key": "the key in ca.key does not go with app.pem",
        "--cert-file app.pem": "private key from app.pem",
        "--cert-file app.key": "app.key holds no PEM certificate",
        "--cert-file missing.pem": "cannot read missing.pem",
        "--key-file app.key": "needs --cert-file",
    }.items():
        ran = run(sluice, "status", *secure(sluice), *files.split())
        assert ran.returncode == 1 and cause in ran.stderr, ran
