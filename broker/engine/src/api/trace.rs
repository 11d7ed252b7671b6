//! What the engine records for people: why a message met its fate, and lines for the log.

use super::{Destination, MessageId, Millis};
use serde::{Deserialize, Serialize};

/// One step of a message's way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// Counts up within a vhost, also through restarts.
    pub number: u64,
    pub at: Millis,
    pub destination: Destination,
    /// `None` where the broker itself acted.
    pub interceptor: Option<String>,
    /// A hook's name.
    pub hook: String,
    /// A verdict's name, `edit`, `place`, `emit` or `fail`. The broker's own are `enqueued`, `delivered`, `requeued`,
    /// `claimed`, `unroutable`, `refused`, `parked` and the names of removals.
    pub verdict: String,
    /// `None` for a message that never entered the queue.
    pub message: Option<MessageId>,
    /// Its `message_id` property.
    pub message_id: Option<String>,
    /// The message that it duplicates, or that replaced it.
    pub other: Option<MessageId>,
    /// The interceptor only observes, so this was not applied.
    pub observed: bool,
    /// All of it in words: "dropped by invoice-once: duplicate of message 41".
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TraceQuery {
    /// Only those with a higher number. With 0, the newest `limit`; otherwise the oldest `limit` after it.
    pub after: u64,
    pub limit: usize,
    pub destination: Option<Destination>,
    pub interceptor: Option<String>,
    /// Matches [`Trace::message_id`], or as a number [`Trace::message`] and [`Trace::other`].
    pub message: Option<String>,
    /// Only the messages that had the key which a plugin would make of these parts.
    pub key: Vec<String>,
    /// Also arrivals, deliveries and acks, and the passes that a tap has recorded.
    pub everything: bool,
}

/// A line for the broker's log. It holds users' text as it came.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogLine {
    pub at: Millis,
    /// The name of a [`Level`](sluice_abi::Level).
    pub level: String,
    pub interceptor: Option<String>,
    pub destination: Option<Destination>,
    pub text: String,
}
