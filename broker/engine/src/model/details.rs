//! What only some messages have, and is kept beside them.

use super::ids::{ScopeId, Serial};
use super::key::Digest;
use crate::api::{MessageId, Millis};
use crate::limits::MAX_VISITS;
use sluice_abi::Cause;
use smallvec::SmallVec;
use std::sync::Arc;

/// A key of one interceptor, which names a lane or what messages wait on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScopedKey(pub ScopeId, pub Digest);

/// Until when, and by whom. The one that ends last is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hold {
    pub until: Millis,
    pub by: ScopeId,
}

/// At most one for each interceptor.
pub type Holds = SmallVec<[Hold; 1]>;

/// Adds a hold, or lengthens that of its holder.
pub fn add_hold(holds: &mut Holds, hold: Hold) {
    match holds.iter_mut().find(|other| other.by == hold.by) {
        Some(other) => *other = hold.max(*other),
        None => holds.push(hold),
    }
}

/// An interceptor held the message with this id until a release, and a hook merged that into another. To that
/// interceptor, the id now names the other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pin(pub ScopeId, pub MessageId);

#[derive(Clone, Default, PartialEq)]
pub struct Details {
    /// All but the one that ends last, which the message itself has.
    pub other_holds: Vec<Hold>,
    /// A hold that it has for their sake ends when each is released.
    pub pins: Vec<Pin>,
    pub lanes: SmallVec<[ScopedKey; 1]>,
    pub ageing: Option<Ageing>,
    /// That of the second interceptor of its chain that sets ranks.
    pub second_rank: Option<(ScopeId, i64)>,
    pub provenance: Option<Arc<Provenance>>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Ageing {
    pub since: Millis,
    /// Never 0.
    pub span_ms: u64,
    /// The priorities that it has gained so far. The log does not have them, as they follow from the time.
    pub gained: u8,
}

impl Ageing {
    pub fn new(since: Millis, span_ms: u64) -> Self {
        Self { since, span_ms: span_ms.max(1), gained: 0 }
    }

    /// When a message of this priority next gains one.
    pub fn next_gain(&self, priority: u8) -> Option<Millis> {
        priority.checked_add(self.gained)?.checked_add(1)?;
        self.since.checked_add(self.span_ms.checked_mul(u64::from(self.gained) + 1)?)
    }

    pub fn at(self, now: Millis) -> Self {
        Self { gained: (now.saturating_sub(self.since) / self.span_ms).try_into().unwrap_or(u8::MAX), ..self }
    }
}

/// When and where a message entered its first queue. The newer of two messages has the greater one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Birth {
    pub arrival: Millis,
    pub queue: Serial,
    pub id: MessageId,
}

/// The past of a message that has been in another queue.
#[derive(Clone, PartialEq)]
pub struct Provenance {
    pub birth: Birth,
    /// The id that it last had in each of its latest queues, the latest last.
    pub visits: SmallVec<[(Serial, MessageId); 2]>,
    /// The queue where an interceptor made it out of other messages, and which one did.
    pub made_in: Option<(Serial, ScopeId)>,
}

impl Provenance {
    #[inline]
    pub fn was_made_in(&self, queue: Serial) -> bool {
        self.made_in.is_some_and(|made| made.0 == queue)
    }

    /// Whether it stands for messages that this interceptor has seen one by one. Its fields are those of only one.
    #[inline]
    pub fn is_whole_to(&self, queue: Serial, scope: ScopeId) -> bool {
        self.made_in.is_some_and(|made| made.0 == queue && made.1 != scope)
    }

    pub fn id_in(&self, queue: Serial) -> Option<MessageId> {
        self.visits.iter().find(|visit| visit.0 == queue).map(|visit| visit.1)
    }

    pub fn leaving(mut self, queue: Serial, id: MessageId) -> Self {
        self.visits.retain(|visit| visit.0 != queue);
        if self.visits.len() >= MAX_VISITS {
            self.visits.remove(0);
        }
        self.visits.push((queue, id));
        self
    }
}

/// How a message comes to an exchange or a queue.
#[derive(Clone)]
pub struct Passage {
    pub cause: Cause,
    pub provenance: Option<Arc<Provenance>>,
    /// It was stored where it comes from, or has superseded one that was, so it is stored whatever its delivery mode.
    pub must_store: bool,
}

impl Passage {
    pub const PUBLISHED: &'static Self = &Self { cause: Cause::Published, provenance: None, must_store: false };
    /// Its source gives it up on the confirm, and may have stored it although it is transient.
    pub const BRIDGED: &'static Self = &Self { cause: Cause::Published, provenance: None, must_store: true };
    pub const EMITTED: &'static Self = &Self { cause: Cause::Emitted, provenance: None, must_store: false };
}

impl Default for &Passage {
    fn default() -> Self {
        Passage::PUBLISHED
    }
}
