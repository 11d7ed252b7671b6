//! The one way out of a queue. It frees the message's keys, counts the reason, and has the hooks told.

use super::destination::DestinationMut;
use crate::api::MessageId;
use crate::model::{DeathCause, Details, HookRefusal, Lineage};
use crate::op::{Count, Death, Departure, FollowUp, OpResult, TraceKind, Undo};
use sluice_abi::{Cause, Hook, Level, Removal};
use std::sync::Arc;

impl DestinationMut<'_> {
    /// Removes a message, if it is there. For some reasons it goes to the queue's dead-letter exchange.
    #[inline]
    pub fn remove(&mut self, id: MessageId, reason: Removal, lineage: Lineage) -> OpResult {
        let cause = match reason {
            Removal::Rejected => Some(DeathCause::Rejected),
            Removal::Expired => Some(DeathCause::Expired),
            Removal::Overflow => Some(DeathCause::Overflow),
            _ => None,
        };
        self.remove_as(id, reason, cause.map(|cause| Death { cause, parks_as: None }), lineage)
    }

    /// Dead-letters a message at a plugin's word.
    pub fn dead_letter(&mut self, id: MessageId, verdict: Box<HookRefusal>, lineage: Lineage) -> OpResult {
        let death = Death { cause: DeathCause::Interceptor, parks_as: Some(verdict) };
        self.remove_as(id, Removal::DeadLettered, Some(death), lineage)
    }

    pub fn remove_damaged(&mut self, id: MessageId) -> OpResult {
        self.op.log(
            Level::Error,
            &self.declared.name,
            None,
            format!("message {id} is damaged on disk, and was removed"),
        );
        self.remove(id, Removal::Damaged, Lineage::default())
    }

    #[inline]
    pub fn remove_as(&mut self, id: MessageId, reason: Removal, death: Option<Death>, lineage: Lineage) -> OpResult {
        if death.is_some() || reason != Removal::Acked || self.chain.runs(Hook::Remove) || self.op.is_tapped() {
            return self.remove_and_follow(id, reason, death, lineage);
        }
        // Its delivery has told which message it is.
        let kind = TraceKind::Removed(Removal::Acked);
        if self.take_out(id, reason).is_some() && self.op.is_traced(kind) {
            self.op.add_step((self.id, &self.declared.name), (Hook::Remove, kind), id, None);
        }
        Ok(())
    }

    /// Returns the details that it had, if it was there.
    fn take_out(&mut self, id: MessageId, reason: Removal) -> Option<Option<Arc<Details>>> {
        let (content, stored) = self.queue.remove(id, |undo| self.op.push_undo(Undo::Queue(self.id, undo)))?;
        self.free_keys_of(id);
        let details = if self.index().has_details() { self.put_details(id, None) } else { None };
        if details.is_some() || self.index().has_open_gates() {
            // The next of its lane, or of its key, may now be offered.
            self.op.scheduler.mark_dirty(self.id);
        }
        if stored {
            self.op.records.removed(self.declared.in_log(), id);
        }
        self.op.release_content(content);
        self.op.count(self.id, Count::Removed(reason));
        Some(details)
    }

    #[inline(never)]
    fn remove_and_follow(
        &mut self,
        id: MessageId,
        reason: Removal,
        death: Option<Death>,
        lineage: Lineage,
    ) -> OpResult {
        let Some(queued) = self.index().get(id) else { return Ok(()) };
        let details = self.take_out(id, reason).flatten();
        let has_exchange = self.declared.as_queue().is_some_and(|queue| queue.settings.dead_letter_exchange.is_some());
        let (death, hooked) = (death.filter(|it| it.parks_as.is_some() || has_exchange), self.chain.runs(Hook::Remove));
        let message = match hooked || death.is_some() {
            true => self.read(id, &queued)?,
            false => self.contents.get(queued.content).cloned(),
        };
        self.trace(Hook::Remove, TraceKind::Removed(reason), id, message.as_ref());
        let Some(message) = message else { return Ok(()) };
        if hooked {
            let departure = Departure {
                destination: self.id,
                id,
                queued,
                details: details.clone(),
                message: message.clone(),
                reason,
                lineage,
            };
            self.op.push_follow_up(FollowUp::Removed(departure));
        }
        if let Some(death) = death {
            let lineage = Lineage { cascade: self.op.budget.new_cascade(), ..lineage };
            let cause = if reason == Removal::DeadLettered { Cause::DeadLettered } else { death.cause.into() };
            let passage = self.passage_of(id, &queued, details.as_deref(), &message, cause);
            self.op.push_follow_up(FollowUp::DeadLetter { from: self.id, id, message, death, passage, lineage });
        }
        Ok(())
    }
}
