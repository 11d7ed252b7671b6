//! What a message carries from one queue to the next, so that it is known when it comes back.

use super::destination::DestinationMut;
use crate::api::MessageId;
use crate::model::{Birth, Details, Passage, Provenance, QueuedMessage, ScopeId};
use sluice_abi::Cause;
use sluice_message::Message;
use std::sync::Arc;

impl DestinationMut<'_> {
    pub fn birth_of(&self, id: MessageId, queued: &QueuedMessage, details: Option<&Details>) -> Birth {
        let here = Birth { arrival: queued.arrival, queue: self.declared.serial, id };
        details.and_then(|details| details.provenance.as_ref()).map_or(here, |provenance| provenance.birth)
    }

    /// Notes that a hook has made this message out of others.
    pub fn note_whole(&mut self, id: MessageId, queued: &QueuedMessage, maker: ScopeId) {
        let (birth, made_in) =
            (self.birth_of(id, queued, self.index().details(id)), Some((self.declared.serial, maker)));
        self.edit_details(id, |details| {
            let visits = details.provenance.as_ref().map(|it| it.visits.clone()).unwrap_or_default();
            details.provenance = Some(Arc::new(Provenance { birth, visits, made_in }));
        });
    }

    /// See [`Provenance::is_whole_to`].
    pub(super) fn is_whole_to(&self, id: MessageId, scope: ScopeId) -> bool {
        let provenance = self.index().details(id).and_then(|details| details.provenance.as_ref());
        provenance.is_some_and(|it| it.is_whole_to(self.declared.serial, scope))
    }

    /// How a message that leaves here comes to its next destination.
    pub fn passage_of(
        &self,
        id: MessageId,
        queued: &QueuedMessage,
        details: Option<&Details>,
        message: &Message,
        cause: Cause,
    ) -> Passage {
        let earlier = details.and_then(|details| details.provenance.clone());
        let must_store = queued.stored && !message.is_persistent();
        if !self.declared.is_queue() {
            return Passage { cause, provenance: earlier, must_store };
        }
        let first = || Provenance { birth: self.birth_of(id, queued, None), visits: Default::default(), made_in: None };
        let provenance = earlier.map_or_else(first, Arc::unwrap_or_clone).leaving(self.declared.serial, id);
        Passage { cause, provenance: Some(Arc::new(provenance)), must_store }
    }
}
