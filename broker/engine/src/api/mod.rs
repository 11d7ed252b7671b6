//! What goes into the engine and what comes out.

mod batch;
mod command;
mod error;
mod event;
mod plugin;
mod trace;
mod view;

pub use {batch::*, command::*, error::*, event::*, plugin::*, trace::*, view::*};

use serde::{Deserialize, Serialize};

/// Milliseconds since 1970.
pub type Millis = u64;

/// A reading of the two clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time {
    /// Milliseconds since any moment. Spans are measured by it.
    pub monotonic: Millis,
    /// It may jump either way.
    pub wall: Millis,
}

/// Where one clock serves as both, as in a test.
impl From<Millis> for Time {
    fn from(now: Millis) -> Self {
        Self { monotonic: now, wall: now }
    }
}

/// Which kinds of record an engine may write. A cluster keeps to the level that all its members can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FeatureLevel(pub u32);

impl FeatureLevel {
    /// The record kinds up to 20.
    pub const FIRST: Self = Self(1);
    pub const NEWEST: Self = Self(2);
}

/// A connection, of any protocol. The caller chooses it, and does not use it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClientId(pub u64);

/// An ordered stream of requests and events within a connection, such as an AMQP channel. The client chooses it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(pub u32);

/// A consumer within its session. The client chooses it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConsumerKey(pub u32);

/// A delivery within its session. They count up from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeliveryTag(pub u64);

/// A message within its queue. They ascend, and no later queue of its name uses them again; a stream's offset is the id less 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MessageId(pub u64);

/// What a chain is attached to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Destination {
    Queue(String),
    Exchange(String),
    User(String),
}

impl Destination {
    pub fn name(&self) -> &str {
        let (Self::Queue(name) | Self::Exchange(name) | Self::User(name)) = self;
        name
    }

    /// `queue`, `exchange` or `user`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Queue(_) => "queue",
            Self::Exchange(_) => "exchange",
            Self::User(_) => "user",
        }
    }
}

/// The settings of one vhost's engine.
#[derive(Clone, Debug)]
pub struct Options {
    pub vhost: String,
    /// Fresh random bytes. They seed plugins' randomness and, in a new vhost, the hash of long keys.
    pub seed: [u8; 16],
    /// How many bytes of messages stay in memory. The rest is read back from the store.
    pub cache_bytes: usize,
    /// A session that holds a delivery for longer fails.
    pub ack_timeout_ms: Option<u64>,
    /// The most that one client's open transactions may hold.
    pub max_transaction_bytes: usize,
    /// The largest message that a plugin may make.
    pub max_message_bytes: usize,
    /// A checkpoint starts once the log is this much longer than twice the live state.
    pub checkpoint_slack_bytes: u64,
    pub feature_level: FeatureLevel,
    /// For a queue that names no type, and could be of this one.
    pub default_queue_type: crate::QueueKind,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            vhost: "/".into(),
            seed: [0; 16],
            cache_bytes: 32 << 20,
            ack_timeout_ms: Some(30 * 60 * 1000),
            max_transaction_bytes: 256 << 20,
            max_message_bytes: 128 << 20,
            checkpoint_slack_bytes: 3 << 20,
            feature_level: FeatureLevel::NEWEST,
            default_queue_type: crate::QueueKind::Classic,
        }
    }
}
