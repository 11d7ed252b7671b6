//! The queues of the simulated vhost, and the rule that each is expected to follow.

use crate::Bug;
use crate::plugins::bundled;
use sluice_engine::{
    Attach, Binding, Destination, ExchangeSpec, FAILED_QUEUE, InterceptorSpec, Millis, QueueSpec, Request,
};
use sluice_message::Table;
use std::sync::LazyLock;

pub const TTL_MS: Millis = 20_000;
pub const WINDOW_MS: Millis = 30_000;
pub const MAX_LENGTH: usize = 4;
/// The header that keyed plugins read, and its values.
pub const KEY_HEADER: &str = "key";
pub const KEYS: [&str; 4] = ["red", "green", "blue", "black"];
/// Routes to [`Queue::Left`] and [`Queue::Right`].
pub const FANOUT: &str = "both";
/// A queue that no audit looks into, for a planted bug to lose messages in.
pub const SINK: &str = "sink";
/// An exchange that nothing is bound to.
const UNBOUND: &str = "amq.direct";
const DEFAULT_DELIVERY_LIMIT: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    Plain,
    Left,
    Right,
    /// By the sender's priority.
    Ranked,
    /// Refuses publishes beyond [`MAX_LENGTH`].
    Bounded,
    /// Rejected messages go to `Dead`.
    Source,
    Dead,
    /// Its consumers do not ack.
    Casual,
    /// Not durable.
    Passing,
    Stream,
    /// dedup until ack.
    Once,
    /// The same, with a time to live.
    Stale,
    /// The same, but never read or purged: expiry is the only way out.
    Fleeting,
    /// dedup until ack, never read, and now and then deleted.
    Brief,
    Window,
    Latest,
    Retried,
    Delayed,
    Grouped,
    Fair,
    Limited,
    /// Drops its oldest beyond [`MAX_LENGTH`].
    Capped,
    /// Has the default delivery limit, and no dead-letter exchange.
    Quorum,
    /// A quorum queue with a delivery limit of its own, and no dead-letter exchange.
    Counted,
    /// The same, but it dead-letters at least once, to an exchange that is missing.
    Careful,
    /// retry with two attempts, and no dead-letter exchange.
    Poisoned,
    /// The same, with an exchange that routes nowhere.
    Astray,
    /// filter dead-letters the first of the [`KEYS`], with no exchange.
    Sifted,
    /// The same, with dead letters routed back to itself.
    Looping,
    /// `sluice.failed`, which every seed has.
    Failed,
}

/// What a queue does about messages with the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    Ignored,
    UntilAck,
    Window,
    Replace,
}

use Queue::*;

impl Queue {
    pub const ALL: [Self; 30] = [
        Plain, Left, Right, Ranked, Bounded, Source, Dead, Casual, Passing, Stream, Once, Stale, Fleeting, Brief,
        Window, Latest, Retried, Delayed, Grouped, Fair, Limited, Capped, Quorum, Counted, Careful, Poisoned, Astray,
        Sifted, Looping, Failed,
    ];

    pub fn name(self) -> String {
        if self == Failed { FAILED_QUEUE.into() } else { format!("{self:?}").to_lowercase() }
    }

    pub fn named(name: &str) -> Option<Self> {
        static NAMES: LazyLock<[String; Queue::ALL.len()]> = LazyLock::new(|| Queue::ALL.map(Queue::name));
        NAMES.iter().position(|known| known == name).map(|at| Self::ALL[at])
    }

    /// Whether a message must outlast a restart here.
    pub fn stores(self, persistent: bool) -> bool {
        self != Passing && (persistent || matches!(self, Stream | Quorum | Counted | Careful | Failed))
    }

    /// Whether a plugin dead-letters a message with this key as it arrives. No queue takes those, so they are parked.
    pub fn condemns(self, key: &str) -> bool {
        matches!(self, Sifted | Looping) && key == KEYS[0]
    }

    /// How often a message may come back from a consumer, and still stay.
    pub fn most_returns(self) -> Option<u32> {
        match self {
            Quorum => Some(DEFAULT_DELIVERY_LIMIT),
            Counted | Careful | Poisoned | Astray => Some(1),
            _ => None,
        }
    }

    /// Whether someone asked to be rid of a message that comes back more often. Otherwise it is parked.
    pub fn discards_after_returns(self) -> bool {
        self == Counted
    }

    /// Where a rejected message goes, if it is kept.
    pub fn rejects_to(self) -> Option<Self> {
        match self {
            Source => Some(Dead),
            Looping => Some(Looping),
            Careful => Some(Failed),
            _ => None,
        }
    }

    /// Whether operators move messages to it. They move them from any such queue but a stream, and from `Failed`.
    pub fn takes_moves(self) -> bool {
        self.is_read() && !matches!(self, Left | Right | Failed)
    }

    pub fn keys(self) -> Keys {
        match self {
            Once | Stale | Fleeting | Brief => Keys::UntilAck,
            Window => Keys::Window,
            Latest => Keys::Replace,
            _ => Keys::Ignored,
        }
    }

    pub fn expires(self) -> bool {
        matches!(self, Stale | Fleeting)
    }

    pub fn is_read(self) -> bool {
        !matches!(self, Fleeting | Brief)
    }

    /// Whether a plugin may hold its messages back.
    pub fn holds(self) -> bool {
        matches!(self, Retried | Delayed | Limited | Poisoned | Astray)
    }

    /// Whether it delivers by priority and then by arrival.
    pub fn is_ordered(self) -> bool {
        !self.holds() && !matches!(self, Latest | Grouped | Fair | Failed)
    }

    /// The most entries of plugin state that a queue of this depth accounts for, once all has timed out.
    pub fn most_state(self, depth: u64) -> u64 {
        match self {
            Fair => 1 + 2 * depth.min(KEYS.len() as u64),
            Grouped => 2 + 3 * depth,
            Limited => 3 * depth,
            _ => 0,
        }
    }

    /// The queue and its binding.
    pub fn declaration(self, bug: Option<Bug>) -> Vec<Request> {
        let quorum = || Table::new().with("x-queue-type", "quorum");
        let dead_letters_to = |queue: Self| {
            Table::new().with("x-dead-letter-exchange", "").with("x-dead-letter-routing-key", &*queue.name())
        };
        let arguments = match self {
            Failed if bug == Some(Bug::MoveLosesMessage) => {
                return vec![Request::DeclareQueue(
                    QueueSpec { name: SINK.into(), durable: true, ..QueueSpec::default() }.into(),
                )];
            }
            Failed => return Vec::new(),
            Ranked => Table::new().with("x-max-priority", 3),
            Bounded => Table::new().with("x-max-length", MAX_LENGTH as i64).with("x-overflow", "reject-publish"),
            Capped => Table::new().with("x-max-length", MAX_LENGTH as i64),
            Source => dead_letters_to(Dead),
            Looping => dead_letters_to(Looping),
            Astray => Table::new().with("x-dead-letter-exchange", UNBOUND),
            Quorum if bug != Some(Bug::QuorumLosesTransient) => quorum(),
            Counted => quorum().with("x-delivery-limit", 1),
            Careful => quorum()
                .with("x-delivery-limit", 1)
                .with("x-overflow", "reject-publish")
                .with("x-dead-letter-strategy", "at-least-once")
                .with("x-dead-letter-exchange", "missing"),
            Stream => Table::new().with("x-queue-type", "stream"),
            Stale | Fleeting => Table::new().with("x-message-ttl", TTL_MS as i64),
            _ => Table::new(),
        };
        let spec = QueueSpec { name: self.name(), durable: self != Passing, arguments, ..QueueSpec::default() };
        let mut requests = vec![Request::DeclareQueue(spec.into())];
        if matches!(self, Left | Right) {
            let exchange =
                ExchangeSpec { name: FANOUT.into(), kind: "fanout".into(), durable: true, ..Default::default() };
            let destination = Destination::Queue(self.name());
            let binding =
                Binding { source: FANOUT.into(), destination, routing_key: "".into(), arguments: Table::new() };
            requests.extend([Request::DeclareExchange(exchange.into()), Request::Bind(binding.into())]);
        }
        requests
    }

    /// Its interceptor has the queue's name. `reworded` spells a default out, which has its keys built again.
    pub fn interceptor(self, bug: Option<Bug>, reworded: bool) -> Option<InterceptorSpec> {
        let keyed = Table::new().with("key", &*format!("header:{KEY_HEADER}"));
        let window = |ms: Millis| keyed.clone().with("until", "window").with("window", &*format!("{ms}ms"));
        let filter =
            |action| Table::new().with("when", &*format!("{KEY_HEADER} = '{}'", KEYS[0])).with("action", action);
        let (plugin, config) = match self {
            Fleeting if bug == Some(Bug::KeyKeptOnExpiry) => ("dedup", window(1 << 40)),
            Once | Stale | Fleeting | Brief => ("dedup", keyed),
            Window => ("dedup", window(WINDOW_MS)),
            Latest => ("replace", keyed),
            Retried => ("retry", Table::new().with("attempts", 1_000_000).with("max_pause", "5s")),
            Poisoned | Astray => ("retry", Table::new().with("attempts", 2).with("pause", "10ms")),
            Sifted if bug == Some(Bug::DeadLetterDropped) => ("filter", filter("drop")),
            Sifted | Looping => ("filter", filter("dead-letter")),
            Delayed => ("delay", Table::new().with("default", "3s")),
            Grouped => ("groups", keyed.with("idle", "10s")),
            Fair => ("fair", keyed),
            Limited => ("rate-limit", keyed.with("limit", 2)),
            _ => return None,
        };
        let config = match plugin {
            "dedup" if reworded => config.with("duplicate", "confirm"),
            "replace" if reworded => config.with("position", "keep"),
            _ => config,
        };
        let spec = InterceptorSpec::new(self.name(), bundled(plugin), Attach::Queues(vec![self.name()]));
        Some(InterceptorSpec { config: Some(config), ..spec })
    }
}
