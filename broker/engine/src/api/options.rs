//! What an engine is started with.

use super::PageFile;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Which kinds of record an engine may write. A cluster keeps to the level that all its members can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FeatureLevel(pub u32);

impl FeatureLevel {
    /// The record kinds up to 20.
    pub const FIRST: Self = Self(1);
    pub const NEWEST: Self = Self(2);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueKind {
    #[default]
    Classic,
    Quorum,
    Stream,
}

impl QueueKind {
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Classic, Self::Quorum, Self::Stream].into_iter().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
            Self::Stream => "stream",
        }
    }
}

/// How much is remembered of what became of messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HistoryOptions {
    /// Without it, arrivals, deliveries and acks are recorded only under a tap, and nothing is stored.
    pub enabled: bool,
    /// For each queue, exchange and user.
    pub queue_bytes: usize,
    pub vhost_bytes: usize,
}

impl Default for HistoryOptions {
    fn default() -> Self {
        Self { enabled: true, queue_bytes: 1 << 20, vhost_bytes: 16 << 20 }
    }
}

/// The settings of one vhost's engine.
#[derive(Clone, Debug)]
pub struct Options {
    pub vhost: String,
    /// Fresh random bytes. They seed plugins' randomness and, in a new vhost, the hash of long keys.
    pub seed: [u8; 16],
    /// Goes into plugins' random bytes with the seed, which a new vhost stores. This is never stored.
    pub entropy: [u8; 16],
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
    pub default_queue_type: QueueKind,
    pub history: HistoryOptions,
    /// Hooks leave a [`HookSpan`](super::HookSpan) for each message whose trace is sampled.
    pub spans: bool,
    /// Without one, all windows stay in memory.
    pub page_file: Option<Arc<dyn PageFile>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            vhost: "/".into(),
            seed: [0; 16],
            entropy: [0; 16],
            cache_bytes: 32 << 20,
            ack_timeout_ms: Some(30 * 60 * 1000),
            max_transaction_bytes: 256 << 20,
            max_message_bytes: 128 << 20,
            checkpoint_slack_bytes: 3 << 20,
            feature_level: FeatureLevel::NEWEST,
            default_queue_type: QueueKind::Classic,
            history: HistoryOptions::default(),
            spans: false,
            page_file: None,
        }
    }
}
