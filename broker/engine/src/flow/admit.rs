//! Gives a message that has passed a queue's chain its place there.

use super::origin::{Envelope, Origin};
use super::router::Router;
use crate::api::{ContentId, MessageId};
use crate::interceptor::{ChainEffects, DestinationMut, Replacement};
use crate::model::{Ageing, DestinationId, Hold, Holds, Lineage, NEVER, QueuedMessage, State, add_hold};
use crate::op::{Count, OpResult, TraceKind};
use crate::rabbitmq;
use sluice_abi::{Hook, Removal};

impl Router<'_> {
    #[inline(always)]
    pub(super) fn admit(
        &mut self,
        queue: DestinationId,
        envelope: &mut Envelope<'_>,
        effects: &ChainEffects,
        origin: Origin<'_>,
    ) -> OpResult {
        let (message, declared) = (effects.edited.as_ref().unwrap_or(&envelope.message), &self.topology[queue]);
        let (settings, is_parked) = (declared.settings(), queue == self.topology.failed());
        let stored = declared.stored
            && (settings.stores(message)
                || envelope.message.is_persistent()
                || is_parked
                || envelope.must_store
                || origin.passage.must_store
                || effects.superseded().iter().any(|it| it.stored));
        let (id, now) = (self.queues.take_id(self.op, self.topology, queue, stored), self.op.now());
        let mut queued = QueuedMessage { stored, ..QueuedMessage::new(id, ContentId(0), now, message.body().len()) };
        let (is_stream, is_ordered) = (declared.is_stream(), !declared.is_stream() && !is_parked);
        if is_ordered {
            let own_span = rabbitmq::expiration(message).ok().flatten().unwrap_or(NEVER);
            queued.expires = now.saturating_add(settings.message_ttl_ms.unwrap_or(NEVER).min(own_span));
            queued.priority = effects.priority.unwrap_or_else(|| settings.priority_of(message));
            queued.shows_priority = effects.shows_priority;
        }
        let provenance = origin.passage.provenance.as_ref().filter(|_| !is_stream);
        let mut here = self.at(queue);
        if provenance.is_some() {
            here.edit_details(id, |details| details.provenance = provenance.cloned());
        }
        if is_ordered && effects.rare.is_some() {
            queued = place(&mut here, id, queued, effects);
        }
        for replacement in &effects.replaces {
            replace(&mut here, replacement, id, &mut queued, origin.lineage)?;
        }
        let made =
            if effects.edited.is_some() { &mut None } else { &mut envelope.contents[usize::from(queued.stored)] };
        queued.content = here.contents.refer_to(here.op, made, message, queued.stored);
        if !effects.claims.is_empty() {
            here.grant(id, &effects.claims, queued.stored);
        }
        if !effects.superseded().is_empty() {
            here.hand_over_pinned_keys(id, effects, queued.stored);
        }
        here.add(id, &queued);
        if queued.stored || here.op.hooks_wrote() {
            here.queue.await_sync(&here.op.records, id);
        }
        here.op.count(queue, Count::Enqueued);
        let kind = TraceKind::Enqueued { cause: origin.passage.cause, stored: queued.stored };
        let lanes = effects.rare.iter().flat_map(|rare| &rare.lanes).map(|lane| lane.1);
        let keys = effects.claims.iter().map(|claim| claim.digest).chain(lanes);
        here.trace_with_keys(Hook::Enqueue, kind, id, Some(message), keys);
        self.interceptors.note_traffic(self.op, queue, false);
        Ok(())
    }
}

/// Gives a newcomer its ranks, lanes, ageing and holds, and notes if it is a whole.
#[inline(never)]
fn place(
    here: &mut DestinationMut<'_>,
    id: MessageId,
    mut queued: QueuedMessage,
    effects: &ChainEffects,
) -> QueuedMessage {
    let Some(rare) = &effects.rare else { return queued };
    let rank_of = |scope| rare.ranks.iter().find(|given| given.0 == scope).map_or(queued.rank, |given| given.1);
    let [first, second_rank] = [0, 1].map(|index| here.chain.rankers().nth(index).map(|scope| (scope, rank_of(scope))));
    queued.rank = first.map_or(queued.rank, |first| first.1);
    if second_rank.is_some() || !rare.lanes.is_empty() || rare.ageing_ms.is_some() {
        here.edit_details(id, |details| {
            (details.second_rank, details.lanes) = (second_rank, rare.lanes.clone());
            details.ageing = rare.ageing_ms.map(|span| Ageing::new(queued.arrival, span));
        });
    }
    if let Some(part) = rare.superseded.iter().find(|it| it.merged.is_some()) {
        here.note_whole(id, &queued, part.by);
    }
    let mut holds = effects.holds();
    inherit_pins(here, id, effects, &mut holds);
    here.with_holds(id, queued, holds)
}

/// Has a newcomer wait for the release of what was merged into it. A holder that holds the newcomer itself until a
/// release decides by that one alone.
fn inherit_pins(here: &mut DestinationMut<'_>, id: MessageId, effects: &ChainEffects, holds: &mut Holds) {
    let pins = effects.superseded().iter().flat_map(|it| &it.pins).copied();
    let pins: Vec<_> = pins.filter(|pin| !holds.contains(&Hold { until: NEVER, by: pin.0 })).collect();
    if !pins.is_empty() {
        pins.iter().for_each(|pin| add_hold(holds, Hold { until: NEVER, by: pin.0 }));
        here.edit_details(id, |details| details.pins = pins);
    }
}

/// Has a newcomer take over from an older message. One that a consumer holds only loses its keys, and is marked.
fn replace(
    here: &mut DestinationMut<'_>,
    replacement: &Replacement,
    id: MessageId,
    new: &mut QueuedMessage,
    lineage: Lineage,
) -> OpResult {
    let old = replacement.older;
    let Some(older) = here.index().get(old) else { return Ok(()) };
    new.stored |= older.stored;
    if older.state == State::Unacked {
        here.free_keys_of(old);
        here.save(old, QueuedMessage { superseded: true, ..older });
        return Ok(());
    }
    if replacement.keeps_place {
        (new.rank, new.order) = (older.rank, older.order);
        if let Some((second_rank, ageing)) = here.index().details(old).map(|it| (it.second_rank, it.ageing)) {
            here.edit_details(id, |details| {
                details.second_rank = second_rank;
                details.ageing =
                    details.ageing.map(|own| Ageing::new(ageing.map_or(own.since, |it| it.since), own.span_ms));
            });
        }
    }
    here.remove(old, Removal::Replaced, lineage)?;
    here.op.last_step().into_iter().for_each(|step| step.other = id);
    Ok(())
}
