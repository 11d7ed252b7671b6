"""A disk with no byte free. It is a small tmpfs, so these tests need the right to mount one."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from amqp.client import Channel, Connection
from harness import BINARY, Sluice, free_port, wait_for
from pika.spec import Basic

MIB = 1 << 20
VHOSTS = ("/", "a", "b")
CONFIG = '[watermarks]\ndisk_free = "8MiB"\n' + "".join(
    f'[[vhost]]\nname = "{name}"\n[[permission]]\nuser = "guest"\nvhost = "{name}"\n'
    'configure = ".*"\nwrite = ".*"\nread = ".*"\n'
    for name in VHOSTS[1:]
)


@pytest.fixture
def disk(tmp_path: Path) -> Iterator[Path]:
    folder = tmp_path / "data"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", folder], check=False).returncode:
        pytest.skip("cannot mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk: Path) -> None:
    with (disk / "ballast").open("ab", buffering=0) as ballast, pytest.raises(OSError, match="No space"):
        while True:
            ballast.write(bytes(MIB))


def channels(sluice: Sluice) -> list[Channel]:
    return [Connection(sluice.port("amqp")).open(vhost=vhost).channel() for vhost in VHOSTS]


def fill_drain_and_publish(disk: Path, sluice: Sluice, restart: str) -> None:
    bodies = [f"{number:04}".ljust(MIB // 4, "x") for number in range(60)]
    for channel in channels(sluice):
        channel.fill(channel.queue(name="big"), *bodies)
    fill(disk)
    if restart != "none":
        getattr(sluice, restart)()
    wait_for("the alarm", lambda: "low on disk" in sluice.log())
    for channel in channels(sluice):
        channel.consume("big", prefetch=1)
        for body in bodies:
            delivery = channel.delivery()
            assert delivery.body == body
            channel.send(Basic.Ack(delivery.tag))
        channel.connection.close()
    assert all(channel.publish("big", "after") for channel in channels(sluice))
    assert "the vhost is down" not in sluice.log()


@pytest.mark.parametrize("restart", ["none", "restart", "crash"])
def test_consumers_drain_every_vhost_and_publishers_then_go_on(disk: Path, sluice: Sluice, restart: str) -> None:
    fill_drain_and_publish(disk, sluice.start(CONFIG), restart)


def start_member(node: Sluice, name: str, *command: str) -> str:
    """Its address for other members."""
    address = f"127.0.0.1:{free_port()}"
    cluster = f'[cluster]\nname = "{name}"\nlisten = "{address}"\nsecret = "sixteen bytes or more"\n'
    node.config.write_text(CONFIG + cluster + 'election_timeout = "5s"\n')
    subprocess.run([BINARY, "cluster", *command, "--config", node.config], check=True)
    node.launch()
    return address


def test_a_member_of_a_cluster_drains_too(disk: Path, sluice: Sluice, tmp_path: Path) -> None:
    """With two members, nothing is committed without the one whose disk is full."""
    (tmp_path / "first").mkdir()
    first = Sluice(tmp_path / "first")
    try:
        start_member(sluice, "full", "join", start_member(first, "first", "init"))
        wait_for("its votes", lambda: first.log().count("the voters of vhost") == len(VHOSTS))
        wait_for("its share of the vhosts", lambda: "this node leads vhost" in sluice.log())
        fill_drain_and_publish(disk, sluice, "none")
    finally:
        if first.process:
            first.kill()
