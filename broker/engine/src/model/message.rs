//! What the engine keeps in memory for one message in one queue.

use super::details::Details;
use super::ids::ScopeId;
use crate::api::{ContentId, MessageId, Millis};
use crate::collections::NEVER;
use std::cmp::Reverse;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    Held,
    Unacked,
}

/// The order of delivery: the lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey {
    /// With what ageing has added.
    pub priority: Reverse<u8>,
    pub rank: i64,
    pub second_rank: i64,
    /// Breaks ties: the message's id, or that of the message whose place it took.
    pub order: MessageId,
}

#[derive(Clone, Copy, Debug)]
pub struct QueuedMessage {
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
    pub order: MessageId,
    pub expires: Millis,
    /// How often it came back.
    pub returns: u32,
    /// How many of those times its consumer closed cleanly, perhaps without having looked at it.
    pub untried: u16,
    pub held_until: Millis,
    pub held_by: ScopeId,
}

/// The part of a queued message that every message needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Core {
    content: ContentId,
    pub arrival: Millis,
    body_bytes: u32,
    priority: u8,
    pub state: State,
    flags: u8,
    pub has_extra: bool,
}

const _: () = assert!(size_of::<Core>() == 24, "each message near the ends of a queue takes this");

impl Core {
    pub fn to_numbers(self) -> [u64; 4] {
        let tags = [self.priority, self.flags | u8::from(self.has_extra) << 4 | (self.state as u8) << 5];
        [self.content.0, self.arrival, self.body_bytes.into(), u16::from_le_bytes(tags).into()]
    }

    /// Whether the last of the numbers says no more than a priority, "stored", "redelivered" and "shows its priority".
    #[inline]
    pub fn are_plain_tags(tags: u64) -> bool {
        tags >> 8 & !0b1010 == 1
    }

    #[inline]
    pub fn from_numbers([content, arrival, body_bytes, tags]: [u64; 4]) -> Self {
        let [priority, flags, ..] = tags.to_le_bytes();
        let state = [State::Ready, State::Held, State::Unacked][usize::from(flags >> 5)];
        let (content, body_bytes, has_extra) = (ContentId(content), body_bytes as u32, flags & 16 != 0);
        Self { content, arrival, body_bytes, priority, state, flags: flags & 15, has_extra }
    }
}

/// The part that most messages do without.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Extra {
    rank: i64,
    order: MessageId,
    expires: Millis,
    held_until: Millis,
    returns: u32,
    untried: u16,
    held_by: ScopeId,
}

impl Extra {
    #[inline]
    fn plain(id: MessageId, arrival: Millis) -> Self {
        Self {
            rank: arrival as i64,
            order: id,
            expires: NEVER,
            held_until: NEVER,
            returns: 0,
            untried: 0,
            held_by: ScopeId::NONE,
        }
    }
}

impl QueuedMessage {
    /// Ready, at the tail of priority 0.
    #[inline]
    pub fn new(id: MessageId, content: ContentId, arrival: Millis, body_bytes: usize) -> Self {
        let body_bytes = u32::try_from(body_bytes).unwrap_or(u32::MAX);
        let core = Core { content, arrival, body_bytes, priority: 0, state: State::Ready, flags: 0, has_extra: false };
        Self::join(id, core, None)
    }

    #[inline(always)]
    pub fn sort_key(&self, details: Option<&Details>) -> SortKey {
        let gained = details.and_then(|details| details.ageing).map_or(0, |ageing| ageing.gained);
        let second_rank = details.and_then(|details| details.second_rank).map_or(0, |second| second.1);
        SortKey {
            priority: Reverse(self.priority.saturating_add(gained)),
            rank: self.rank,
            second_rank,
            order: self.order,
        }
    }

    /// Whether it has a place other than the one that its arrival gives it.
    #[inline]
    pub fn is_ranked(&self, id: MessageId) -> bool {
        self.rank != self.arrival as i64 || self.order != id
    }

    pub fn held(self, until: Millis, by: ScopeId) -> Self {
        Self { state: State::Held, held_until: until, held_by: by, ..self }
    }

    /// How often it was delivered and failed.
    pub fn failures(&self) -> u32 {
        self.returns.saturating_sub(self.untried.into())
    }

    pub fn ready(self) -> Self {
        Self { state: State::Ready, held_until: NEVER, held_by: ScopeId::NONE, ..self }
    }

    #[inline]
    pub fn split(&self, id: MessageId) -> (Core, Option<Extra>) {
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
    pub fn join(id: MessageId, core: Core, extra: Option<Extra>) -> Self {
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

/// Which of a destination's message ids are taken, and which may have been delivered.
#[derive(Clone, Copy, Debug)]
pub struct IdBounds {
    pub next: MessageId,
    /// The log already says that ids below this may be taken. Plugins and operators can keep the ids of messages
    /// that are not stored, so those must not be given out again after a crash.
    pub reserved: MessageId,
    /// The log says that this run may have delivered from here.
    pub exposed: bool,
    /// Messages below this id may have been delivered before a crash.
    pub suspect_below: MessageId,
}

impl Default for IdBounds {
    fn default() -> Self {
        Self { next: MessageId::FIRST, reserved: MessageId::NONE, exposed: false, suspect_below: MessageId::NONE }
    }
}
