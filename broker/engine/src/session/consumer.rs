//! A consumer: what it reads, how far it has come, and whether it can take more.

use crate::api::{ConsumerKey, MessageId};
use crate::collections::IdSet;
use crate::model::{ConsumerNumber, DestinationId, SessionKey, SortKey};
use crate::queue::QueueIndex;
use crate::selector::Selector;
use sluice_message::Table;
use std::collections::BTreeSet;

/// How many messages a consumer notes as having appeared behind it, before it goes back to the first of them. One that
/// has declined more than this notes as many, so that going back never costs more than the noting did.
const MAX_BEHIND: usize = 4_096;

pub struct Consumer {
    pub number: ConsumerNumber,
    pub session: SessionKey,
    pub key: ConsumerKey,
    pub tag: String,
    pub queue: DestinationId,
    pub auto_ack: bool,
    pub exclusive: bool,
    pub prefetch: u32,
    pub priority: i64,
    pub arguments: Table,
    pub selector: Option<Selector>,
    pub cursor: ReadCursor,
    pub state: ConsumerState,
    pub unacked: u32,
    pub credit: Option<Allowance>,
    /// Messages that it gave back, and is not to be offered again.
    pub unwanted: BTreeSet<MessageId>,
    /// Orders those that left their queue's ring, so that they come back in turn.
    pub left_as: u64,
    /// It is on its client's list of those that wait for the socket.
    pub starved: bool,
    /// The bytes of stored messages that it may take before more are read ahead.
    pub read_ahead_in: usize,
}

/// The deliveries of a consumer that goes by credit.
#[derive(Clone, Copy, Default)]
pub struct Allowance {
    /// It wraps.
    pub count: u32,
    pub left: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConsumerState {
    /// In its queue's ring, waiting for its turn.
    Ready,
    /// Waits for a message.
    Idle,
    /// Waits for a settlement, or for its socket.
    Blocked,
    /// Another consumer is the active one.
    Standby,
    /// It is kept until its deliveries are settled.
    Ended,
}

pub enum ReadCursor {
    /// Takes messages off a queue. It has declined all that are ready up to `passed`, but for those `behind`, which
    /// became ready since. So no message is offered to it twice, however little it takes.
    Take { passed: Option<SortKey>, behind: BTreeSet<(SortKey, MessageId)>, declined: usize },
    /// Sees copies of the ready messages with ids below a bound.
    Browse { passed: Option<SortKey>, below: MessageId },
    /// Sees a stream's messages in turn. A member of a group keeps those that it has not acked.
    Stream { next: MessageId, group: Option<String>, unacked: IdSet },
}

impl Consumer {
    /// Whether it is an exclusive consumer as ActiveMQ has them, beside which others stand by.
    pub fn wants_all(&self) -> bool {
        !self.cursor.copies() && crate::activemq::is_exclusive(&self.arguments)
    }
}

impl ReadCursor {
    pub fn take() -> Self {
        Self::Take { passed: None, behind: BTreeSet::new(), declined: 0 }
    }

    /// Whether a delivery leaves the message where it is.
    #[inline]
    pub fn copies(&self) -> bool {
        !matches!(self, Self::Take { .. })
    }

    pub fn group(&self) -> Option<&str> {
        if let Self::Stream { group, .. } = self { group.as_deref() } else { None }
    }

    pub fn unacked(&mut self) -> Option<&mut IdSet> {
        if let Self::Stream { unacked, .. } = self { Some(unacked) } else { None }
    }

    /// The message to offer next.
    #[inline]
    pub fn next(&mut self, index: &QueueIndex) -> Option<MessageId> {
        match self {
            Self::Take { .. } if index.is_paused() => None,
            Self::Take { passed, behind, .. } => {
                while let Some(&(place, id)) = behind.first() {
                    if index.place_if_offerable(id) == Some(place) {
                        return Some(id);
                    }
                    behind.pop_first();
                }
                index.offerable_after(*passed)
            }
            Self::Browse { passed, .. } => index.ready_after(*passed),
            Self::Stream { next, .. } => index.first_id_from(*next),
        }
    }

    /// Moves past the message that [`Self::next`] gave, which stays in the queue.
    pub fn pass(&mut self, id: MessageId, place: SortKey) {
        match self {
            Self::Take { passed, behind, declined } => {
                *declined += 1;
                behind.remove(&(place, id));
                *passed = (*passed).max(Some(place));
            }
            Self::Browse { passed, .. } => *passed = Some(place),
            Self::Stream { next, .. } => *next = id.next(),
        }
    }

    /// Hears that a message became ready.
    pub fn notice(&mut self, id: MessageId, place: SortKey) {
        let Self::Take { passed, behind, declined } = self else { return };
        if Some(place) <= *passed && behind.insert((place, id)) && behind.len() > MAX_BEHIND.max(*declined) {
            *declined = 0;
            *passed = std::mem::take(behind)
                .first()
                .map(|(first, _)| SortKey { order: MessageId(first.order.0 - 1), ..*first });
        }
    }
}
