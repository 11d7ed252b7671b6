//! A message on its way across, and what becomes of it.

use sluice_message::Message;
use smallvec::SmallVec;
use std::{fmt, time::Duration};

/// The header that says how many bridges a message has crossed.
pub const HOPS: &str = "x-sluice-hops";

pub struct Parcel {
    /// The source's number for this attempt.
    pub tag: u64,
    /// `None` if the source cannot tell a message that it gives again from a new one.
    pub id: Option<Id>,
    pub message: Message,
}

/// The same through a requeue, a crash and a failover, and never another message's. It has at most 255 bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub SmallVec<[u8; 24]>);

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

#[derive(Debug)]
pub enum Outcome {
    Taken,
    /// Taken, and this reply is to be published in the source's vhost. Only for a local source.
    Answered(Message),
    /// For good, so it is dead-lettered or parked.
    Refused(String),
    /// Refused, with a reply as for `Answered`.
    Declined {
        reason: String,
        reply: Message,
    },
    /// It goes back to its queue after this pause, or else a growing one. Only for a local source.
    Again {
        after: Option<Duration>,
        reason: String,
    },
}
