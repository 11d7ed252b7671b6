//! The engine's own ids. Those that clients see are in `api`.

use crate::api::Destination;
use sluice_abi::Attachment;
use std::sync::Arc;

slotmap::new_key_type! {
    /// A queue, an exchange, a user with a chain, or the vhost itself. Every part keeps its table by this id.
    pub struct DestinationId;
    /// A session, among those of all clients.
    pub struct SessionKey;
    /// A consumer, among those of all sessions.
    pub struct ConsumerId;
}

/// A destination in the log. Unlike its id, this lasts through a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Serial(pub u64);

impl Serial {
    /// Lower ones are kept for what every vhost has from the start.
    pub const FIRST_DECLARED: Self = Self(32);
}

/// What plugins know a consumer by. A get has 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ConsumerNumber(pub u64);

/// One interceptor's keys and state within a destination. The log names it so, and it therefore never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScopeId(pub u16);

impl ScopeId {
    /// Of a hold: no interceptor of this destination.
    pub const NONE: Self = Self(u16::MAX);

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// One of a destination's maps of items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapId {
    Notes,
    /// A stream's groups, with their offsets.
    Groups,
    State(ScopeId),
    /// An item "expires" when its timer is due, and its value counts the failed attempts.
    Timers(ScopeId),
}

/// A [`Destination`] that is cheap to copy.
#[derive(Clone)]
pub struct DestinationName {
    pub attachment: Attachment,
    pub text: Arc<str>,
}

impl DestinationName {
    pub fn to_destination(&self) -> Destination {
        Destination::new(self.attachment, &self.text)
    }
}
