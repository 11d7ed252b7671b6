"""Starts the brokers under test, each on free loopback ports and in a folder of its own."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

PATIENCE_SECONDS = 120
# Unacknowledged MQTT deliveries: what Sluice allows. The peers allow far fewer by default, so theirs is raised.
MQTT_WINDOW = 256


class BenchError(Exception):
    """A broker or a measurement failed."""


@dataclass(frozen=True)
class Broker:
    url: str
    pid: int | None = None
    folder: Path | None = None
    mqtt_port: int = 0
    others: tuple["Broker", ...] = ()
    """The other nodes of its cluster."""


def sluice_binary() -> str:
    return os.path.abspath(os.environ["SLUICE"])


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [held.getsockname()[1] for held in sockets]


@contextmanager
def server(command: Sequence[str], environment: Mapping[str, str], log: Path, port: int) -> Iterator[int]:
    """Runs a command for as long as the block lasts, and gives its pid once `port` is open."""
    with log.open("w") as output:
        process = subprocess.Popen(command, env=environment, cwd=log.parent, stdout=output, stderr=output)
    try:
        end = time.monotonic() + PATIENCE_SECONDS
        while not _is_open(port):
            if process.poll() is not None or time.monotonic() > end:
                raise BenchError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)
        yield process.pid
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for_port(port: int) -> None:
    end = time.monotonic() + PATIENCE_SECONDS
    while not _is_open(port) and time.monotonic() < end:
        time.sleep(0.05)


def _url(port: int) -> str:
    return f"amqp://guest:guest@127.0.0.1:{port}/%2f"


@contextmanager
def sluice(parent: Path, config: str = "", listen: Mapping[str, int] | None = None) -> Iterator[Broker]:
    """`listen` gives ports to further listeners, by their keys."""
    (port,) = free_ports(1)
    ports = {"amqp": port, "stomp": "false", "mqtt": "false", "openwire": "false", "http": "false", **(listen or {})}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SLUICE_")}
    environment |= {f"SLUICE_LISTEN_{key.upper()}": str(value) for key, value in ports.items()}
    with tempfile.TemporaryDirectory(dir=parent.resolve(), prefix="sluice.") as name:
        Path(name, "sluice.toml").write_text(config)
        command = [sluice_binary(), "serve", "--config", "sluice.toml"]
        with server(command, environment, Path(name, "log"), port) as pid:
            yield Broker(_url(port), pid, Path(name))


@contextmanager
def rabbitmq(
    parent: Path, plugins: Sequence[str] = (), settings: Sequence[str] = (), nodes: int = 1
) -> Iterator[Broker]:
    """The RabbitMQ in RABBITMQ_PREFIX, with its defaults but for `settings`, which are lines of rabbitmq.conf."""
    prefix = Path(os.environ["RABBITMQ_PREFIX"]).resolve()
    (names_port,) = free_ports(1)
    with tempfile.TemporaryDirectory(dir=parent.resolve(), prefix="rabbitmq.") as home, ExitStack() as stack:
        Path(home, "plugins").write_text(f"[{','.join(plugins)}].\n")
        shared = os.environ | {
            "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}",
            "HOME": home,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(names_port),
            "RABBITMQ_ENABLED_PLUGINS_FILE": f"{home}/plugins",
            "RABBITMQ_LOGS": "-",
            # Idle schedulers would spin, which would count as RabbitMQ's CPU time and take it from the generator.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }
        # Erlang would otherwise start its name server as a daemon, which outlives the run.
        stack.enter_context(server([str(prefix / "bin/epmd")], shared, Path(home, "epmd.log"), names_port))
        started, discovery = [], ["cluster_formation.peer_discovery_backend = classic_config"]
        for node in range(nodes):
            discovery.append(f"cluster_formation.classic_config.nodes.{node + 1} = bench{node}@localhost")
            folder = Path(home, f"bench{node}")
            started.append(stack.enter_context(_rabbitmq_node(prefix, folder, shared, [*settings, *discovery])))
        yield replace(started[0], others=tuple(started[1:]))


@contextmanager
def _rabbitmq_node(prefix: Path, folder: Path, shared: Mapping[str, str], settings: Sequence[str]) -> Iterator[Broker]:
    port, nodes_port = free_ports(2)
    own = [f"listeners.tcp.default = 127.0.0.1:{port}", "distribution.listener.interface = 127.0.0.1"]
    folder.mkdir()
    (folder / "rabbitmq.conf").write_text("\n".join([*own, *settings, ""]))
    environment = {
        **shared,
        "RABBITMQ_NODENAME": f"{folder.name}@localhost",
        "RABBITMQ_DIST_PORT": str(nodes_port),
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder),
        "RABBITMQ_PID_FILE": str(folder / "pid"),
    }
    with server([str(prefix / "lib/rabbitmq/sbin/rabbitmq-server")], environment, folder / "log", port):
        yield Broker(_url(port), int((folder / "pid").read_text()))


@contextmanager
def mosquitto(parent: Path, port: int) -> Iterator[Broker]:
    """It keeps messages in memory and saves them now and then: it does not sync before it acknowledges."""
    if not shutil.which("mosquitto"):
        raise BenchError("Mosquitto is not installed")
    with tempfile.TemporaryDirectory(dir=parent.resolve(), prefix="mosquitto.") as name:
        settings = [f"listener {port} 127.0.0.1", "allow_anonymous true", f"user {getpass.getuser()}"]
        settings += ["persistence true", "set_tcp_nodelay true"]
        settings += [f"max_inflight_messages {MQTT_WINDOW}", "max_queued_messages 0"]
        Path(name, "mosquitto.conf").write_text("\n".join([*settings, ""]))
        with server(["mosquitto", "-c", "mosquitto.conf"], os.environ, Path(name, "log"), port) as pid:
            yield Broker("", pid)


@contextmanager
def with_mqtt(kind: str, parent: Path) -> Iterator[Broker]:
    """A fresh `sluice`, `rabbitmq` or `mosquitto` that listens for MQTT."""
    (port,) = free_ports(1)
    settings = [f"mqtt.listeners.tcp.default = 127.0.0.1:{port}", f"mqtt.prefetch = {MQTT_WINDOW}"]
    starters = {
        "sluice": sluice(parent, listen={"mqtt": port}),
        "rabbitmq": rabbitmq(parent, ["rabbitmq_mqtt"], settings),
        "mosquitto": mosquitto(parent, port),
    }
    with starters[kind] as broker:
        wait_for_port(port)
        yield replace(broker, mqtt_port=port)
