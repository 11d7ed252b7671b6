//! What goes with a message on its way to queues, and what comes back.

use crate::api::ContentId;
use crate::model::{HookRefusal, Identity, Lineage, Passage};
use crate::rabbitmq;
use sluice_message::Message;
use std::borrow::Cow;

/// Where a message comes from.
#[derive(Clone, Copy, Default)]
pub struct Origin<'a> {
    pub sender: Option<&'a Identity>,
    /// Someone hears of a refusal. Otherwise a refused message is parked.
    pub attended: bool,
    /// Its sender gets it back if it finds no queue.
    pub mandatory: bool,
    pub lineage: Lineage,
    pub passage: &'a Passage,
    /// The queues that would close a cycle of dead-letterings.
    pub barred: &'a [String],
    /// A dead-letter routing key has taken the place of all its keys, those in `CC` too.
    pub rekeyed: bool,
    /// It is a dead letter, or stands for a dropped message, and nobody asked to have it discarded.
    pub must_land: bool,
    /// An operator moves it, so it may push no other message out.
    pub is_moved: bool,
}

/// A message on its way to several queues, which share its content.
pub struct Envelope<'a> {
    pub(super) message: Cow<'a, Message>,
    /// The scratch content, and the durable one.
    pub(super) contents: [Option<ContentId>; 2],
    /// On its way it has superseded a stored message.
    pub(super) must_store: bool,
}

impl<'a> Envelope<'a> {
    #[inline]
    pub fn of(message: &'a Message) -> Self {
        Self { message: Cow::Borrowed(message), contents: [None; 2], must_store: false }
    }

    pub fn owning(message: Message) -> Self {
        Self { message: Cow::Owned(message), contents: [None; 2], must_store: false }
    }

    #[inline]
    pub(super) fn strip_blind_copies(&mut self) {
        if rabbitmq::has_blind_copies(&self.message) {
            rabbitmq::strip_blind_copies(self.message.to_mut());
        }
    }
}

/// What one queue did with a message.
pub enum Admission {
    Taken,
    /// Dropped, dead-lettered or parked. Its sender sees success.
    Dropped,
    Refused(Box<HookRefusal>),
}

/// What became of a publish.
#[derive(Default)]
pub struct PublishOutcome {
    /// It found a queue, or a plugin took care of it.
    pub(super) routed: bool,
    /// A queue has it, or an exchange holds it.
    pub(super) taken: bool,
    /// Some queue kept it out.
    dropped: bool,
    pub refusal: Option<Box<HookRefusal>>,
    /// A publish hook dropped, held, parked or rerouted it.
    pub(super) diverted: bool,
    /// As the last publish hook left it.
    pub(super) edited: Option<Message>,
}

impl PublishOutcome {
    pub(super) fn refused(refusal: Box<HookRefusal>) -> Self {
        Self { refusal: Some(refusal), ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, admission: Admission) {
        self.routed = true;
        match admission {
            Admission::Taken => self.taken = true,
            Admission::Dropped => self.dropped = true,
            Admission::Refused(refusal) => self.refusal = Some(refusal),
        }
    }

    /// Wherever it was routed, it is.
    pub fn is_taken_by_all(&self) -> bool {
        self.taken && !self.dropped && self.refusal.is_none()
    }

    #[inline]
    pub fn is_unroutable(&self) -> bool {
        !self.routed && self.refusal.is_none()
    }
}
