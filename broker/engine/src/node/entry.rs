//! What the engine keeps in memory for one message in one queue.

use crate::{ContentId, Millis};
use std::cmp::Reverse;

/// A time that never comes.
pub const NEVER: Millis = Millis::MAX;

/// In [`Entry::held_by`]: no interceptor of this destination.
pub const NO_SCOPE: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    Held,
    Unacked,
}

/// The order of delivery: the lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub priority: Reverse<u8>,
    pub rank: i64,
    /// Breaks ties: the message's id, or that of the message whose place it took.
    pub order: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub content: ContentId,
    /// Never descends as ids ascend.
    pub arrival: Millis,
    pub body_bytes: u32,
    pub priority: u8,
    pub state: State,
    /// It is in the log.
    pub stored: bool,
    pub redelivered: bool,
    /// It was replaced while a consumer had it.
    pub superseded: bool,
    /// A plugin or an operator chose its priority, which consumers therefore see.
    pub shows_priority: bool,
    pub rank: i64,
    pub order: u64,
    pub expires: Millis,
    /// How often it came back.
    pub returns: u32,
    /// How many of those times its consumer closed cleanly, perhaps without having looked at it.
    pub untried: u16,
    pub held_until: Millis,
    pub held_by: u16,
}

/// The part of an entry that every message needs.
#[derive(Clone, Copy)]
pub(super) struct Core {
    content: ContentId,
    pub arrival: Millis,
    body_bytes: u32,
    priority: u8,
    pub state: State,
    flags: u8,
    pub has_extra: bool,
}

const _: () = assert!(size_of::<Core>() == 24, "the documented memory of a waiting message depends on this");

/// The part that most messages do without.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Extra {
    rank: i64,
    order: u64,
    expires: Millis,
    held_until: Millis,
    returns: u32,
    untried: u16,
    held_by: u16,
}

impl Extra {
    #[inline]
    fn plain(id: u64, arrival: Millis) -> Self {
        Self {
            rank: arrival as i64,
            order: id,
            expires: NEVER,
            held_until: NEVER,
            returns: 0,
            untried: 0,
            held_by: NO_SCOPE,
        }
    }
}

impl Entry {
    /// Ready, at the tail of priority 0.
    #[inline]
    pub fn new(id: u64, content: ContentId, arrival: Millis, body_bytes: usize) -> Self {
        let body_bytes = u32::try_from(body_bytes).unwrap_or(u32::MAX);
        let core = Core { content, arrival, body_bytes, priority: 0, state: State::Ready, flags: 0, has_extra: false };
        Self::join(id, core, None)
    }

    #[inline]
    pub fn place(&self) -> Place {
        Place { priority: Reverse(self.priority), rank: self.rank, order: self.order }
    }

    /// Whether it has a place other than the one that its arrival gives it.
    #[inline]
    pub fn is_ranked(&self, id: u64) -> bool {
        self.rank != self.arrival as i64 || self.order != id
    }

    pub fn held(self, until: Millis, by: u16) -> Self {
        Self { state: State::Held, held_until: until, held_by: by, ..self }
    }

    /// How often it was delivered and failed.
    pub fn failures(&self) -> u32 {
        self.returns.saturating_sub(self.untried.into())
    }

    pub fn ready(self) -> Self {
        Self { state: State::Ready, held_until: NEVER, held_by: NO_SCOPE, ..self }
    }

    #[inline]
    pub(super) fn split(&self, id: u64) -> (Core, Option<Extra>) {
        let Self { content, arrival, body_bytes, priority, state, rank, order, expires, .. } = *self;
        let extra = Extra {
            rank,
            order,
            expires,
            held_until: self.held_until,
            returns: self.returns,
            untried: self.untried,
            held_by: self.held_by,
        };
        let has_extra = extra != Extra::plain(id, arrival);
        let flags = u8::from(self.stored)
            | u8::from(self.redelivered) << 1
            | u8::from(self.superseded) << 2
            | u8::from(self.shows_priority) << 3;
        (Core { content, arrival, body_bytes, priority, state, flags, has_extra }, has_extra.then_some(extra))
    }

    #[inline]
    pub(super) fn join(id: u64, core: Core, extra: Option<Extra>) -> Self {
        let Core { content, arrival, body_bytes, priority, state, flags, .. } = core;
        let Extra { rank, order, expires, held_until, returns, untried, held_by } =
            extra.unwrap_or(Extra::plain(id, arrival));
        Self {
            content,
            arrival,
            body_bytes,
            priority,
            state,
            stored: flags & 1 != 0,
            redelivered: flags & 2 != 0,
            superseded: flags & 4 != 0,
            shows_priority: flags & 8 != 0,
            rank,
            order,
            expires,
            returns,
            untried,
            held_until,
            held_by,
        }
    }
}
