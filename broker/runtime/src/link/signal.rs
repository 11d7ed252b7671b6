//! What a link tells its connection.

use crate::Alarm;
use sluice_engine::{Event, SessionId};

/// What [`Link::recv`](super::Link::recv) brings.
#[derive(Debug)]
pub enum Signal {
    /// In order, and never empty.
    Events(Vec<(SessionId, Event)>),
    /// `can_send` or `may_read` was false, and may be true now.
    Ready,
    /// This link published during an alarm. That publish and all after it wait, and `can_send` is false, until
    /// `Unblocked`. Events still come. Do not hold the client's silence against it meanwhile.
    Blocked(Alarm),
    Unblocked,
    /// Tell the client and drop the link. It comes after the events that were released before it, and from then on
    /// for ever. Commands (a will, say) still run if the vhost does, for two more seconds.
    Closed(CloseReason),
}

/// Why the broker ends a connection. The text is for the client.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum CloseReason {
    #[error("broker forced connection closure with reason 'shutdown'")]
    Shutdown,
    #[error("{0}")]
    Operator(String),
    #[error("another connection took over this client id")]
    TakenOver,
    /// The user was deleted, or lost the permission for this vhost.
    #[error("the user's access was revoked")]
    Revoked,
    /// Its token has ended. These are RabbitMQ's words.
    #[error("credential expired")]
    Expired,
    #[error("the vhost was deleted")]
    VhostDeleted,
    /// The vhost failed, or moved to another node. What was not confirmed may or may not be stored.
    #[error("{0}")]
    Unavailable(String),
}
