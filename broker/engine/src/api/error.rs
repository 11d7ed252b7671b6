//! Why a request failed.

use serde::{Deserialize, Serialize};

/// A failed request. Each protocol has its own code for the kind, and passes the text on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{text}")]
pub struct Error {
    pub kind: ErrorKind,
    pub text: String,
}

impl Error {
    /// How the refusal of a queue that is at its limit ends.
    pub const FULL: &str = " is full";

    /// Whether a limit on a user or a vhost refused it. These are RabbitMQ's words.
    pub fn is_for_a_limit(&self) -> bool {
        matches!(self.kind, ErrorKind::NotAllowed | ErrorKind::PreconditionFailed)
            && self.text.ends_with(") is reached")
    }

    /// Whether the same may succeed once consumers have made room.
    pub fn is_for_lack_of_room(&self) -> bool {
        Self::says_full(&self.text)
    }

    /// The same for a nack's reason. A plugin's may end in the same words, but not after a queue's label.
    pub fn says_full(text: &str) -> bool {
        text.strip_suffix(Self::FULL).is_some_and(|label| label.ends_with('\'') && label.contains("' in vhost '"))
    }
}

/// The kinds of failure, with AMQP 0-9-1's reply codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// 403.
    AccessRefused,
    /// 404.
    NotFound,
    /// 405.
    ResourceLocked,
    /// 406.
    PreconditionFailed,
    /// 506.
    ResourceError,
    /// 530.
    NotAllowed,
    /// 540.
    NotImplemented,
}

impl ErrorKind {
    pub fn with(self, text: impl Into<String>) -> Error {
        Error { kind: self, text: text.into() }
    }
}
