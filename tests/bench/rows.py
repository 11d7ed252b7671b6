"""The workloads, who runs them, and the targets. Unless a row says otherwise, `sluice bench`'s defaults apply."""

from dataclasses import dataclass, field

import bridges
import cluster
import jms
import mqtt
from procedures import Procedure, drain_keyed, fill_then_drain, flow, replay, seek


@dataclass(frozen=True)
class Case:
    """One bar of a row."""

    label: str
    broker: str = "sluice"
    """`sluice`, `rabbitmq`, `activemq`, `mosquitto`, `postgres`, `disk`, or the URL of a further peer."""
    options: str = ""
    config: str = ""
    share: float = 1
    """Its part of the row's messages."""
    is_watched: bool = False


@dataclass(frozen=True)
class Target:
    """A bound on the ratio of one case's median to another's, or with no `base` on the median itself."""

    metric: str
    case: str
    base: str | None
    bound: float


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    messages: int
    cases: list[Case]
    targets: list[Target]
    options: str = ""
    procedure: Procedure = flow
    metrics: list[str] = field(default_factory=lambda: ["rate"])
    full_messages: int | None = None
    """With --full, if that is more."""
    peer_share: float = 1
    """Peers are slower, so in a steady flow they get fewer messages, except with --full."""
    disk_batch: int = 1000
    is_mqtt: bool = False
    is_jms: bool = False
    is_cluster: bool = False
    is_bridge: bool = False


def interceptor(plugin: str, config: str) -> str:
    return f'[[interceptor]]\nname = "{plugin}"\nplugin = "{plugin}"\nqueues = ["*"]\nconfig = {{ {config} }}\n'


DEDUP = interceptor("dedup", 'key = "header:key"')
REPLACE = interceptor("replace", 'key = "header:key"')
PRIORITY = interceptor("priority", 'from = "header:class", map = { high = 9, normal = 4, low = 1 }')
GROUPS = interceptor("groups", 'key = "header:key"')
# Most of each burst has to wait, but for a span that is short beside the whole drain.
RATE_LIMIT = interceptor("rate-limit", 'key = "header:key", limit = 2, per = "20ms"')

KEYED = "--key-header key --header class=normal"

SLUICE = Case("Sluice")
CHAIN = Case("Sluice, three plugins", config=DEDUP + REPLACE + PRIORITY)
KEYED_CHAIN = Case("Sluice, three plugins and their headers", options=KEYED, config=CHAIN.config)
NO_HISTORY = "[history]\nenabled = false\n"
BARE_CHAIN = Case("Sluice, three plugins, no history", config=NO_HISTORY + CHAIN.config)
BARE_DEDUP = Case("Sluice, dedup, no history", config=NO_HISTORY + DEDUP)
CLASSIC = Case("RabbitMQ classic", "rabbitmq")
QUORUM = Case("RabbitMQ quorum", "rabbitmq", "--arg x-queue-type=quorum")
STREAM = Case("RabbitMQ stream", "rabbitmq")
DISK = Case("Plain file, fdatasync", "disk")
WITH_DEDUP = Case("Sluice, dedup", config=DEDUP)
WATCHED = Case("Sluice, dedup, watched", config=DEDUP, is_watched=True)
NO_BACKLOG = Case("Sluice, dedup, one message", config=DEDUP, share=0)
HUNDRED_VHOSTS = Case("Sluice, 100 vhosts", config="".join(f'[[vhost]]\nname = "v{it}"\n' for it in range(99)))
WITH_REPLACE = Case("Sluice, replace", config=REPLACE)
TEN_PRIORITIES = "--priorities 10 --arg x-max-priority=10"
PRIORITIES = Case("Sluice, ten priorities", options=TEN_PRIORITIES)
MANY_QUEUES = Case("Sluice, 1,000 queues", options="--queues 1000")
LIMITED_GROUPS = Case("Sluice, groups and rate-limit", config=GROUPS + RATE_LIMIT)
FEWER_GROUPS = Case("Sluice, a tenth as many", config=GROUPS + RATE_LIMIT, share=0.1)
SHORT_STREAM = Case("Sluice, a hundredth as long", share=0.01)
RABBITMQ_MQTT = Case("RabbitMQ", "rabbitmq", share=0.1)
MOSQUITTO = Case("Mosquitto, which does not sync", "mosquitto", share=0.2)
ACTIVEMQ = Case("ActiveMQ, KahaDB", "activemq")
UNSTORED = Case("Sluice, transient and no plugin", options="transient")
POSTGRES = Case("PostgreSQL alone", "postgres")
SHOVEL = Case("RabbitMQ's shovel, classic queues", "rabbitmq")
MANY_SESSIONS = Case("Sluice, 1,000 subscribers", options="1000")
ONE_SESSION = Case("Sluice, 1 subscriber", options="1")


def versus(case: Case, base: Case | None, bound: float, metric: str = "rate") -> Target:
    return Target(metric, case.label, base.label if base else None, bound)


def send_then_read(consumers: int) -> Row:
    return Row(
        f"overhead-{consumers}",
        f"Each send waits for its confirm, then all are read by {consumers}",
        10_000,
        [WITH_DEDUP, WITH_REPLACE, SLUICE],
        [versus(WITH_DEDUP, SLUICE, 1.02, "seconds"), versus(WITH_REPLACE, SLUICE, 1.02, "seconds")],
        f"--window 1 --consumers {consumers} --key-header key",
        fill_then_drain,
        ["seconds"],
    )


def over_openwire(name: str, title: str, messages: int, options: str, *others: Case) -> Row:
    return Row(
        name,
        title,
        messages,
        [WITH_DEDUP, ACTIVEMQ, *others],
        [versus(WITH_DEDUP, ACTIVEMQ, 3)],
        options,
        jms.flow,
        ["rate", "cpu", "ceiling"],
        is_jms=True,
    )


ROWS = [
    Row(
        "chain",
        "One producer and one consumer, with unique keys in a header",
        1_000_000,
        [CHAIN, SLUICE, CLASSIC, QUORUM, DISK],
        [
            versus(CHAIN, CLASSIC, 13),
            versus(CHAIN, DISK, 0.85),
            versus(CHAIN, SLUICE, 0.88),
            versus(CHAIN, CLASSIC, 1 / 12, "cpu"),
        ],
        KEYED,
        metrics=["rate", "cpu"],
        peer_share=0.1,
    ),
    Row(
        "history",
        "The row `chain`, with and without a history of its messages",
        2_000_000,
        [CHAIN, BARE_CHAIN],
        [versus(CHAIN, BARE_CHAIN, 0.97)],
        KEYED,
        metrics=["rate", "cpu"],
    ),
    send_then_read(1),
    send_then_read(10),
    Row(
        "confirm",
        "Each send waits for its confirm",
        3_000,
        [SLUICE, CLASSIC, QUORUM, DISK],
        [versus(SLUICE, QUORUM, 1.5), versus(SLUICE, DISK, 0.8)],
        "--window 1",
        full_messages=20_000,
        disk_batch=1,
    ),
    Row(
        "crowd",
        "10 producers and 10 consumers, prefetch 5,000",
        1_000_000,
        [SLUICE, CLASSIC],
        [versus(SLUICE, CLASSIC, 12)],
        "--producers 10 --consumers 10 --prefetch 5000",
        full_messages=5_000_000,
        peer_share=0.1,
    ),
    Row(
        "amqp10",
        "AMQP 1.0, one producer and one consumer, with unique keys in a property",
        1_000_000,
        [WITH_DEDUP, SLUICE, CLASSIC, QUORUM],
        [versus(WITH_DEDUP, CLASSIC, 5), versus(SLUICE, CLASSIC, 5)],
        "--protocol 1.0 --key-header key",
        metrics=["rate", "cpu"],
        peer_share=0.1,
    ),
    Row(
        "transient",
        "64-byte transient messages",
        3_000_000,
        [KEYED_CHAIN, SLUICE, CLASSIC],
        [versus(SLUICE, CLASSIC, 20), versus(KEYED_CHAIN, CLASSIC, 15)],
        "--size 64 --transient",
        peer_share=0.05,
    ),
    Row(
        "priorities",
        "Ten priorities",
        600_000,
        [PRIORITIES, SLUICE, Case("RabbitMQ classic, ten priorities", "rabbitmq", TEN_PRIORITIES)],
        [versus(PRIORITIES, SLUICE, 0.9)],
        peer_share=0.015,
    ),
    Row("queues", "1,000 queues at once", 600_000, [MANY_QUEUES, SLUICE], [versus(MANY_QUEUES, SLUICE, 0.6)]),
    Row(
        "watched",
        "With an open console, and a scrape each second",
        2_000_000,
        [WATCHED, WITH_DEDUP],
        [versus(WATCHED, WITH_DEDUP, 0.97)],
        "--key-header key",
        metrics=["rate", "cpu"],
    ),
    Row(
        "backlog",
        "Fill a queue, then drain it",
        250_000,
        [KEYED_CHAIN, SLUICE, CLASSIC],
        [
            versus(SLUICE, CLASSIC, 9, "fill"),
            versus(KEYED_CHAIN, CLASSIC, 7, "fill"),
            versus(SLUICE, CLASSIC, 10, "drain"),
        ],
        procedure=fill_then_drain,
        metrics=["fill", "drain"],
        full_messages=1_000_000,
    ),
    Row(
        "groups",
        "Four consumers drain ten messages for each key, with a rate limit",
        1_000_000,
        [LIMITED_GROUPS, FEWER_GROUPS],
        [versus(LIMITED_GROUPS, FEWER_GROUPS, 0.7, "drain")],
        "--consumers 4",
        drain_keyed,
        ["drain"],
    ),
    Row(
        "large",
        "1 MiB messages, 100 unconfirmed at most",
        600,
        [SLUICE, QUORUM],
        [versus(SLUICE, QUORUM, 1.5)],
        "--size 1048576 --window 100 --prefetch 100",
        full_messages=5_000,
    ),
    Row(
        "latency",
        "5,000 messages a second",
        30_000,
        [SLUICE, CLASSIC, QUORUM],
        [versus(SLUICE, QUORUM, 0.5, "p99")],
        "--rate 5000",
        metrics=["p99"],
        full_messages=300_000,
    ),
    Row(
        "stalls",
        "5,000 messages a second, through checkpoints",
        75_000,
        [SLUICE],
        [versus(SLUICE, None, 50, "stall")],
        "--rate 5000",
        metrics=["stall"],
        full_messages=3_000_000,
    ),
    Row(
        "replay",
        "Replay a stream from its start",
        500_000,
        [SLUICE, STREAM],
        [versus(SLUICE, STREAM, 5)],
        procedure=replay,
        full_messages=5_000_000,
        peer_share=0.1,
    ),
    Row(
        "seek",
        "Subscribe in the middle of a stream",
        500_000,
        [SLUICE, SHORT_STREAM],
        [versus(SLUICE, SHORT_STREAM, 2, "seek")],
        procedure=seek,
        metrics=["seek"],
        full_messages=5_000_000,
    ),
    Row(
        "mqtt",
        "MQTT at QoS 1, from one publisher to one lasting session",
        1_000_000,
        [SLUICE, RABBITMQ_MQTT, MOSQUITTO],
        [versus(SLUICE, RABBITMQ_MQTT, 3)],
        procedure=mqtt.flow,
        peer_share=0.1,
        is_mqtt=True,
    ),
    over_openwire("jms-sync", "JMS: ten producers that each wait for every send", 50_000, "10 1"),
    over_openwire("jms-tx", "JMS: one producer, in transactions of 100", 300_000, "1 100", UNSTORED),
    over_openwire("jms-tx-10", "JMS: ten producers, in transactions of 100", 300_000, "10 100", UNSTORED),
    Row(
        "fanout",
        "256 KiB bodies for durable subscribers that are away",
        500,
        [MANY_SESSIONS, ONE_SESSION],
        [versus(MANY_SESSIONS, ONE_SESSION, 1.25, "stored")],
        procedure=mqtt.fan_out,
        metrics=["stored"],
        is_mqtt=True,
    ),
    Row(
        "outbox",
        "A bridge drains a table of PostgreSQL",
        300_000,
        [SLUICE, POSTGRES],
        [versus(SLUICE, POSTGRES, 0.7)],
        procedure=bridges.from_table,
        is_bridge=True,
    ),
    Row(
        "bridge",
        "A bridge drains a queue into another broker",
        500_000,
        [SLUICE, SHOVEL],
        [versus(SLUICE, SHOVEL, 3)],
        procedure=bridges.between_brokers,
        peer_share=0.2,
        is_bridge=True,
    ),
    Row(
        "cluster",
        "Three nodes; 10 producers and 10 consumers, prefetch 5,000",
        1_000_000,
        [WITH_DEDUP, QUORUM],
        [versus(WITH_DEDUP, QUORUM, 8)],
        "--producers 10 --consumers 10 --prefetch 5000 --key-header key",
        peer_share=0.15,
        is_cluster=True,
    ),
    Row(
        "cluster-history",
        "The row `cluster`, with and without a history of its messages",
        1_000_000,
        [WITH_DEDUP, BARE_DEDUP],
        [versus(WITH_DEDUP, BARE_DEDUP, 0.97)],
        "--producers 10 --consumers 10 --prefetch 5000 --key-header key",
        is_cluster=True,
    ),
    Row(
        "failover",
        "Three nodes; the leader is killed with 10,000 messages queued",
        10_000,
        [WITH_DEDUP, QUORUM],
        [versus(WITH_DEDUP, QUORUM, 1, "failover")],
        "--key-header key",
        cluster.failover,
        ["failover"],
        is_cluster=True,
    ),
    Row(
        "standby",
        "Three nodes; the leader is killed with keyed messages queued",
        2_000_000,
        [WITH_DEDUP, NO_BACKLOG],
        [versus(WITH_DEDUP, NO_BACKLOG, 1.5, "failover")],
        "--key-header key --size 100",
        cluster.failover,
        ["failover"],
        is_cluster=True,
    ),
    Row(
        "hang",
        "Three nodes; the leader hangs under full load",
        10_000,
        [WITH_DEDUP],
        [versus(WITH_DEDUP, None, 2, "failover")],
        "--key-header key",
        cluster.hang,
        ["failover"],
        is_cluster=True,
    ),
    Row(
        "transfer",
        "Three nodes; the lead is moved with keyed messages queued",
        500_000,
        [WITH_DEDUP],
        [versus(WITH_DEDUP, None, 100, "pause")],
        "--key-header key --size 100",
        cluster.transfer,
        ["pause"],
        is_cluster=True,
    ),
    Row(
        "idle",
        "Three nodes with no clients",
        1,
        [HUNDRED_VHOSTS, SLUICE],
        [versus(HUNDRED_VHOSTS, None, 3, "idle")],
        procedure=cluster.idle,
        metrics=["idle"],
        is_cluster=True,
    ),
]
