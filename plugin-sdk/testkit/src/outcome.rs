//! What a test learns from the broker, other than messages.

use crate::TestMessage;
use std::fmt;

/// What the sender of a message is told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sent {
    /// It was accepted. A message that a plugin drops is confirmed too.
    Confirmed,
    /// It was refused, for this reason.
    Nacked(String),
}

impl Sent {
    /// Whether it was refused.
    pub fn is_nacked(&self) -> bool {
        matches!(self, Self::Nacked(_))
    }
}

/// The broker said no: to a config, a login, a declare or the like. It displays as the broker's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refused(String);

impl Refused {
    pub(crate) fn of(error: impl fmt::Display) -> Self {
        Self(error.to_string())
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Refused {}

/// Something that a plugin did to a message. It equals a `&str` that is its `name`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// `drop`, `refuse`, `hold`, `dead-letter`, `replace`, `replace-at-tail`, `pass-over`, `reroute` or `route`;
    /// or `fail`, for an error or a panic.
    pub name: String,
    /// The interceptor's name.
    pub interceptor: String,
    /// The hook's name, such as `enqueue`.
    pub hook: String,
    /// All of it in words, with the plugin's reason.
    pub text: String,
}

impl PartialEq<&str> for Verdict {
    fn eq(&self, name: &&str) -> bool {
        self.name == *name
    }
}

/// A message that is in a queue, and why no consumer has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Waiting {
    /// Its id in the queue.
    pub id: u64,
    /// The message.
    pub message: TestMessage,
    /// When it reached the queue, in milliseconds since 1970.
    pub arrival_ms: u64,
    /// The interceptor that holds it, or that kept it back when it was last offered. `None` if it waits its turn.
    pub by: Option<String>,
    /// When its holds end, if it is held until a time.
    pub until_ms: Option<u64>,
    /// All of it in words, with the plugin's reason.
    pub why: String,
}

/// What the broker keeps for the plugins, at all destinations together. `Usage::default()` is nothing at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Claimed keys.
    pub keys: u64,
    /// Entries of state.
    pub state_entries: u64,
    /// The size of that state.
    pub state_bytes: u64,
    /// Timers that are set.
    pub timers: u64,
}
