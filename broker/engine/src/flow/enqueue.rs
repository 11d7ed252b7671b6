//! A message's way into one queue: the chain, the queue's limits, and the place that it gets.

use super::origin::{Admission, Envelope, Origin};
use super::router::Router;
use crate::api::{ContentId, MessageId};
use crate::interceptor::{ChainEffects, ChainVerdict, DestinationMut, HookContext};
use crate::model::{DeathCause, DestinationId, HookRefusal, Lineage, NEVER, Overflow, QueuedMessage, State};
use crate::op::{Count, Death, FollowUp, Interrupt, OpResult, Savepoint, TraceKind};
use crate::rabbitmq;
use sluice_abi::{Hook, Removal};
use sluice_message::Message;

impl Router<'_> {
    pub fn enqueue(
        &mut self,
        queue: DestinationId,
        envelope: &mut Envelope<'_>,
        origin: Origin<'_>,
    ) -> OpResult<Admission> {
        let chain = &self.interceptors[queue];
        if chain.restoring().is_some() && !self.op.is_restore() {
            return Err(Interrupt::Wait);
        }
        let (savepoint, id, mut effects) =
            (self.op.savepoint(), self.queues[queue].ids().next, ChainEffects::default());
        let lineage = origin.lineage;
        self.op.budget.charge_enqueue(envelope.message.size(), !origin.attended);
        let verdict = if chain.runs(Hook::Enqueue) {
            let context = HookContext { actor: origin.sender, lineage, ..HookContext::new(Hook::Enqueue, queue) };
            self.run_chain(&context.about_message(id, None, &envelope.message), &mut effects)?
        } else {
            ChainVerdict::Pass
        };
        let message = effects.edited.as_ref().unwrap_or(&envelope.message);
        let (refusal, told) = match verdict {
            ChainVerdict::Refuse(refusal) => (refusal, origin.attended),
            ChainVerdict::Park(refusal) => (refusal, false),
            ChainVerdict::Pass if self.is_full(queue, message, &effects, origin.is_moved) => {
                self.roll_back(savepoint);
                return self.reject_overflow(queue, &envelope.message, origin);
            }
            ChainVerdict::Pass
                if origin.is_moved
                    && let Some(text) = self.harm_of_move(queue, message, &effects) =>
            {
                (HookRefusal::by_broker(Hook::Enqueue, text), true)
            }
            ChainVerdict::Pass => return self.admit(queue, envelope, &effects, lineage).map(|()| Admission::Taken),
            ChainVerdict::DeadLetter(verdict) => {
                self.keep_out(queue, id, savepoint, Count::Dropped);
                let death = Death { cause: DeathCause::Interceptor, parks_as: Some(verdict) };
                self.dead_letter_newcomer(queue, message, death, lineage);
                return Ok(Admission::Dropped);
            }
            ChainVerdict::Drop | ChainVerdict::Hold | ChainVerdict::PassOver | ChainVerdict::Reroute => {
                self.keep_out(queue, id, savepoint, Count::Dropped);
                if self.topology[queue].settings().stores(&envelope.message) {
                    self.at(queue).store_holders(&effects.claims)?;
                }
                return Ok(Admission::Dropped);
            }
        };
        self.roll_back(savepoint);
        self.keep_out(queue, id, savepoint, if told { Count::Refused } else { Count::Dropped });
        self.refuse(queue, &envelope.message, refusal, told)
    }

    fn refuse(
        &mut self,
        queue: DestinationId,
        message: &Message,
        refusal: Box<HookRefusal>,
        told: bool,
    ) -> OpResult<Admission> {
        if told {
            Ok(Admission::Refused(refusal))
        } else {
            self.park_from(queue, message, &refusal).map(|()| Admission::Dropped)
        }
    }

    fn dead_letter_newcomer(&mut self, from: DestinationId, message: &Message, death: Death, lineage: Lineage) {
        self.op.push_follow_up(FollowUp::DeadLetter {
            from,
            id: MessageId::NONE,
            message: message.clone(),
            death,
            lineage,
        });
    }

    /// Counts a message that did not get in, and takes from its traces the id that it would have had.
    pub(super) fn keep_out(&mut self, at: DestinationId, id: MessageId, since: Savepoint, count: Count) {
        self.op.forget_id(since, &self.topology[at].name, id);
        self.op.count(at, count);
    }

    /// Whether the queue refuses what is over its limits, and would be over them. What the message replaces makes room.
    #[inline]
    fn is_full(&self, queue: DestinationId, message: &Message, effects: &ChainEffects, is_moved: bool) -> bool {
        let settings = self.topology[queue].settings();
        if !settings.rejects_when_full() && !is_moved {
            return false;
        }
        let index = self.queues[queue].index();
        let (count, bytes) = (index.waiting(), index.depth().waiting_bytes);
        let after = (count + 1, bytes + message.body().len() as u64);
        let replaced = effects.replaces.iter().filter_map(|(id, _)| index.get_waiting(*id));
        let after = replaced
            .fold(after, |(count, bytes), old| (count.saturating_sub(1), bytes.saturating_sub(old.body_bytes.into())));
        settings.exceeded_by(after.0, after.1) && (after.0 > count || after.1 > bytes)
    }

    /// What would be lost if an operator's move went through.
    #[cold]
    fn harm_of_move(&self, queue: DestinationId, message: &Message, effects: &ChainEffects) -> Option<String> {
        let label = self.topology.label_of(queue);
        if let Some((newer, _)) = effects.replaces.iter().find(|(id, _)| self.queues[queue].index().get(*id).is_some())
        {
            return Some(format!("it would replace message {newer} of {label}"));
        }
        let spans = [self.topology[queue].settings().message_ttl_ms, rabbitmq::expiration(message).ok().flatten()];
        spans.contains(&Some(0)).then(|| format!("it would expire at once in {label}"))
    }

    #[cold]
    fn reject_overflow(&mut self, queue: DestinationId, message: &Message, origin: Origin<'_>) -> OpResult<Admission> {
        let refusal = HookRefusal::by_broker(Hook::Enqueue, format!("{} is full", self.topology.label_of(queue)));
        self.op.count(queue, Count::Refused);
        if let Some(step) = self.at(queue).trace(Hook::Enqueue, TraceKind::Refused, MessageId::NONE, Some(message)) {
            step.reason = "the queue is full".into();
        }
        if self.topology[queue].settings().overflow == Overflow::RejectAndDeadLetter {
            // Full queues that dead-letter to each other would otherwise pass it on in every order that there is.
            let is_first = self.op.budget.first_overflow(origin.lineage.cascade, queue);
            if is_first {
                let death = Death { cause: DeathCause::Overflow, parks_as: origin.must_land.then(|| refusal.clone()) };
                self.dead_letter_newcomer(queue, message, death, origin.lineage);
            }
            if !origin.attended && (is_first || !origin.must_land) {
                return Ok(Admission::Dropped);
            }
        }
        self.refuse(queue, message, refusal, origin.attended)
    }

    #[inline(always)]
    fn admit(
        &mut self,
        queue: DestinationId,
        envelope: &mut Envelope<'_>,
        effects: &ChainEffects,
        lineage: Lineage,
    ) -> OpResult {
        let (message, declared) = (effects.edited.as_ref().unwrap_or(&envelope.message), &self.topology[queue]);
        let (settings, is_parked) = (declared.settings(), queue == self.topology.failed());
        let stored = declared.stored && (settings.stores(message) || envelope.message.is_persistent() || is_parked);
        let (id, now) = (self.queues.take_id(self.op, self.topology, queue, stored), self.op.now());
        let mut queued = QueuedMessage { stored, ..QueuedMessage::new(id, ContentId(0), now, message.body().len()) };
        if !declared.is_stream() && !is_parked {
            let own_span = rabbitmq::expiration(message).ok().flatten().unwrap_or(NEVER);
            queued.expires = now.saturating_add(settings.message_ttl_ms.unwrap_or(NEVER).min(own_span));
            queued.priority = effects.priority.unwrap_or_else(|| settings.priority_of(message));
            queued.shows_priority = effects.shows_priority;
            queued.rank = effects.rank.unwrap_or(queued.rank);
            queued = effects.hold.map_or(queued, |(until, scope)| queued.held(until, scope));
        }
        let mut here = self.at(queue);
        for &(old, keeps_place) in &effects.replaces {
            replace(&mut here, old, (id, &mut queued), keeps_place, lineage)?;
        }
        let made =
            if effects.edited.is_some() { &mut None } else { &mut envelope.contents[usize::from(queued.stored)] };
        queued.content = here.contents.refer_to(here.op, made, message, queued.stored);
        if !effects.claims.is_empty() {
            here.grant(id, &effects.claims, queued.stored);
        }
        here.add(id, &queued);
        if queued.stored || here.op.hooks_wrote() {
            here.queue.await_sync(&here.op.records, id);
        }
        here.op.count(queue, Count::Enqueued);
        here.trace(Hook::Enqueue, TraceKind::Enqueued, id, Some(message));
        self.interceptors.note_traffic(self.op, queue, false);
        Ok(())
    }
}

/// Has a newcomer take over from an older message. One that a consumer holds is only marked.
fn replace(
    here: &mut DestinationMut<'_>,
    old: MessageId,
    (id, new): (MessageId, &mut QueuedMessage),
    keeps_place: bool,
    lineage: Lineage,
) -> OpResult {
    let Some(older) = here.index().get(old) else { return Ok(()) };
    new.stored |= older.stored;
    if older.state == State::Unacked {
        here.save(old, QueuedMessage { superseded: true, ..older });
        return Ok(());
    }
    if keeps_place {
        (new.rank, new.order) = (older.rank, older.order);
    }
    here.remove(old, Removal::Replaced, lineage)?;
    here.op.last_step().into_iter().for_each(|step| step.other = id);
    Ok(())
}
