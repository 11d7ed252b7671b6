//! Restores a destination's chain after a restart or a change. Meanwhile that chain is busy, and no other is.

use super::router::Router;
use crate::api::MessageId;
use crate::interceptor::{ChainEffects, DestinationMut, HookContext, HookSubject};
use crate::model::{Ageing, DestinationId, QueuedMessage, ScopeId, State};
use crate::op::OpResult;
use sluice_abi::{Hook, Until};

impl Router<'_> {
    pub(super) fn restore_chain(&mut self, at: DestinationId) -> OpResult {
        let (slice, runs_hooks, visits) =
            (self.op.budget.slice(), self.interceptors[at].needs_restore(), self.at(at).must_visit_messages());
        while let Some(next) = self.interceptors[at].restoring().filter(|_| visits)
            && let Some((id, queued)) = { self.queues[at].index().starting_at(next).next() }
        {
            self.op.budget.spend(slice)?;
            self.atomically(|router| router.restore_message(at, id, queued, runs_hooks))?;
            self.at(at).restored_below(id.next());
        }
        while let Some(position) = self.interceptors[at].stages().iter().position(|stage| stage.recovering) {
            let swapped = self.interceptors[at].stages()[position].swapped.then(HookSubject::swapped);
            let context = HookContext::new(Hook::Recover, at)
                .about(swapped.as_ref().map_or(HookSubject::Nothing, HookSubject::Table));
            self.atomically(|router| {
                router.op.mark_as_restore();
                router.run_stages(&context, position..position + 1, &mut ChainEffects::default())
            })?;
            self.at(at).recovered(position);
        }
        self.interceptors.end_restore(self.op, self.topology, self.queues, at);
        self.op.scheduler.wake();
        Ok(())
    }

    fn restore_message(
        &mut self,
        at: DestinationId,
        id: MessageId,
        queued: QueuedMessage,
        runs_hooks: bool,
    ) -> OpResult {
        self.op.mark_as_restore();
        let mut here = self.at(at);
        drop_void(&mut here, id, queued);
        if !runs_hooks {
            return Ok(());
        }
        let Some(message) = here.read(id, &queued)? else { return Ok(()) };
        let mut effects = ChainEffects::default();
        self.run_chain(&HookContext::new(Hook::Restore, at).about_message(id, Some(&queued), &message), &mut effects)?;
        let (delivered, mut here) = (queued.state == State::Unacked || queued.redelivered, self.at(at));
        effects.claims.retain(|claim| !(delivered && claim.until == Until::Delivered));
        let rare = effects.rare.filter(|rare| {
            here.declared.is_queue()
                && !here.declared.is_stream()
                && (!rare.lanes.is_empty() || rare.ageing_ms.is_some())
        });
        if (!effects.claims.is_empty() || rare.is_some()) && here.index().get(id).is_some() {
            here.grant(id, &effects.claims, queued.stored);
            if let Some(rare) = rare {
                here.edit_details(id, |details| {
                    details.lanes.extend(rare.lanes);
                    // A replacement has waited since the message whose place it took came.
                    let since = details.ageing.map_or(queued.arrival, |ageing| ageing.since);
                    details.ageing = rare.ageing_ms.map(|span| Ageing::new(since, span)).or(details.ageing);
                });
            }
            here.record_keys(id);
        }
        here.contents.used(queued.content);
        Ok(())
    }
}

/// Ends the holds of interceptors that have gone, and takes the message out of lanes that no longer count.
fn drop_void(here: &mut DestinationMut<'_>, id: MessageId, queued: QueuedMessage) {
    let lanes = here.index().details(id).map_or(&[][..], |details| &details.lanes);
    if lanes.iter().any(|lane| here.chain.is_void(lane.0)) {
        let lanes = lanes.iter().copied().filter(|lane| !here.chain.is_void(lane.0)).collect();
        here.edit_details(id, |details| details.lanes = lanes);
        here.record_keys(id);
    }
    let has_gone = |scope| scope != ScopeId::NONE && !here.chain.is_attached(scope);
    let mut holds = here.holds_of(id, &queued);
    if queued.state == State::Held && (has_gone(queued.held_by) || holds.iter().any(|hold| has_gone(hold.by))) {
        holds.retain(|hold| !has_gone(hold.by));
        // An exchange then passes it through all its stages.
        here.save_held(id, QueuedMessage { held_by: ScopeId::NONE, ..queued }, holds);
    }
}
