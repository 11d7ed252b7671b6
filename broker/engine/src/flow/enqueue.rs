//! A message's way into one queue: the chain, and the queue's limits.

use super::lobby::Way;
use super::origin::{Admission, Envelope, Origin};
use super::router::Router;
use super::xa::Arrival;
use crate::api::{Error, MessageId};
use crate::interceptor::{ChainEffects, ChainVerdict, HookContext};
use crate::model::{Birth, DeathCause, DestinationId, HookRefusal, Overflow, Passage};
use crate::op::{Count, Death, FollowUp, OpResult, Savepoint, TraceKind};
use crate::rabbitmq;
use sluice_abi::{Hook, Removal};
use sluice_message::Message;

#[derive(Clone, Copy)]
struct Newcomer<'a> {
    queue: DestinationId,
    /// The id that it will have if it gets in.
    id: MessageId,
    origin: Origin<'a>,
}

enum Obstacle {
    Full,
    /// It has come back, and would supersede this newer message.
    Newer(MessageId),
    /// It is moved, and its time to live is 0.
    Expires,
}

impl Router<'_> {
    pub fn enqueue(
        &mut self,
        queue: DestinationId,
        envelope: &mut Envelope<'_>,
        origin: Origin<'_>,
    ) -> OpResult<Admission> {
        if !self.interceptors[queue].is_plain()
            && let Some(admission) = self.keep_from_chain(queue, envelope, origin)?
        {
            return Ok(admission);
        }
        let chain = &self.interceptors[queue];
        let (savepoint, id, mut effects) =
            (self.op.savepoint(), self.queues[queue].ids().next, ChainEffects::default());
        self.op.budget.charge_enqueue(envelope.message.size(), !origin.attended);
        let (runs_enqueue, runs_place) = (chain.runs(Hook::Enqueue), chain.runs(Hook::Place));
        let newcomer = Newcomer { queue, id, origin };
        let mut verdict = if runs_enqueue {
            self.run_newcomers_chain(Hook::Enqueue, &newcomer, &envelope.message, &mut effects)?
        } else {
            ChainVerdict::Pass
        };
        if self.in_doubt.is_active() {
            let (message, must_store) = (&*envelope.message, envelope.must_store);
            let arrival = Arrival { at: queue, id, message, origin, must_store, before_chain: savepoint };
            if let Some(admission) = self.meet_branches(&arrival, &mut verdict, &mut effects)? {
                return Ok(admission);
            }
        }
        if let ChainVerdict::Pass = verdict {
            if let Some(obstacle) =
                self.obstacle(&newcomer, effects.edited.as_ref().unwrap_or(&envelope.message), &effects)
            {
                self.roll_back(savepoint);
                return self.turn_back(&newcomer, &envelope.message, obstacle, savepoint);
            }
            if runs_place {
                verdict = self.run_newcomers_chain(Hook::Place, &newcomer, &envelope.message, &mut effects)?;
            }
        }
        match verdict {
            ChainVerdict::Pass => self.admit(queue, envelope, &effects, origin).map(|()| Admission::Taken),
            verdict => self.stop(&newcomer, &envelope.message, verdict, effects, savepoint),
        }
    }

    /// What becomes of a message that cannot pass the chain now. Those in the lobby count towards the queue's limits.
    #[inline(never)]
    fn keep_from_chain(
        &mut self,
        queue: DestinationId,
        envelope: &Envelope<'_>,
        origin: Origin<'_>,
    ) -> OpResult<Option<Admission>> {
        match self.way_into(queue, &origin)? {
            Way::Chain => return Ok(None),
            Way::Back(refusal) => return Ok(Some(Admission::Refused(refusal))),
            Way::Lobby => {}
        }
        let (state, settings, message) = (&self.queues[queue], self.topology[queue].settings(), &*envelope.message);
        let (count, bytes) = state.lobby().map_or((0, 0), |lobby| (lobby.messages, lobby.bytes));
        let reserved = self.in_doubt.reserved_room(queue).unwrap_or_default();
        let bytes = bytes + reserved.1 + state.index().depth().waiting_bytes + message.body().len() as u64;
        if origin.attended
            && settings.rejects_when_full()
            && settings.exceeded_by(count + reserved.0 + state.index().waiting() + 1, bytes)
        {
            return self.reject_overflow(&Newcomer { queue, id: MessageId::NONE, origin }, message).map(Some);
        }
        self.enter_lobby(queue, envelope, origin, &[]);
        Ok(Some(Admission::Taken))
    }

    #[inline(always)]
    fn run_newcomers_chain(
        &mut self,
        hook: Hook,
        newcomer: &Newcomer<'_>,
        message: &Message,
        effects: &mut ChainEffects,
    ) -> OpResult<ChainVerdict> {
        let Origin { sender: actor, lineage, passage, .. } = newcomer.origin;
        let context = HookContext { actor, lineage, passage: Some(passage), ..HookContext::new(hook, newcomer.queue) };
        self.run_chain(&context.about_message(newcomer.id, None, message), effects)
    }

    /// Carries out a verdict that keeps the message out.
    #[inline(never)]
    fn stop(
        &mut self,
        newcomer: &Newcomer<'_>,
        message: &Message,
        verdict: ChainVerdict,
        mut effects: ChainEffects,
        savepoint: Savepoint,
    ) -> OpResult<Admission> {
        let Newcomer { queue, id, origin } = *newcomer;
        // The parts of a whole that comes back have all passed this chain, and nobody asked to have them discarded.
        let serial = self.topology[queue].serial;
        let is_whole = origin.passage.provenance.as_ref().is_some_and(|it| it.was_made_in(serial));
        let verdict = match verdict {
            ChainVerdict::Drop if is_whole => {
                let text = "it was merged here from other messages, came back, and a plugin would drop it";
                ChainVerdict::Refuse(HookRefusal::by_broker(Hook::Enqueue, text.into()))
            }
            verdict => verdict,
        };
        let told = origin.attended && matches!(verdict, ChainVerdict::Refuse(_));
        if let ChainVerdict::Refuse(refusal) | ChainVerdict::Park(refusal) = verdict {
            self.roll_back(savepoint);
            self.keep_out(queue, id, savepoint, if told { Count::Refused } else { Count::Dropped });
            return self.refuse(newcomer, message, refusal, told);
        }
        // What another stage merged into it goes on waiting, and must not leave in a dead letter as well.
        if effects.superseded().iter().any(|it| it.merged.is_some() && effects.stopper != Some((queue, it.by))) {
            effects.edited = None;
        }
        self.keep_stoppers_changes(savepoint, &mut effects)?;
        self.keep_out(queue, id, savepoint, Count::Dropped);
        if let ChainVerdict::DeadLetter(verdict) = verdict {
            let death = Death { cause: DeathCause::Interceptor, parks_as: Some(verdict) };
            self.dead_letter_newcomer(newcomer, effects.edited.as_ref().unwrap_or(message), death);
            return Ok(Admission::Dropped);
        }
        let stored = self.would_store(newcomer, message);
        self.op.hand_on_emits(savepoint, stored);
        if stored {
            self.at(queue).store_holders(&effects.claims)?;
        }
        Ok(Admission::Dropped)
    }

    fn would_store(&self, newcomer: &Newcomer<'_>, message: &Message) -> bool {
        newcomer.origin.passage.must_store || self.topology[newcomer.queue].settings().stores(message)
    }

    fn refuse(
        &mut self,
        newcomer: &Newcomer<'_>,
        message: &Message,
        refusal: Box<HookRefusal>,
        told: bool,
    ) -> OpResult<Admission> {
        if told {
            return Ok(Admission::Refused(refusal));
        }
        self.park_from(newcomer.queue, message, newcomer.origin.passage, &refusal).map(|()| Admission::Dropped)
    }

    fn dead_letter_newcomer(&mut self, newcomer: &Newcomer<'_>, message: &Message, death: Death) {
        let (from, message, lineage) = (newcomer.queue, message.clone(), newcomer.origin.lineage);
        let must_store = self.would_store(newcomer, &message);
        let passage = Passage { cause: death.cause.into(), must_store, ..newcomer.origin.passage.clone() };
        self.op.push_follow_up(FollowUp::DeadLetter { from, id: MessageId::NONE, message, death, passage, lineage });
    }

    /// Counts a message that did not get in, and takes from its traces the id that it would have had.
    pub(super) fn keep_out(&mut self, at: DestinationId, id: MessageId, since: Savepoint, count: Count) {
        self.op.forget_id(since, (at, &self.topology[at].name), id);
        self.op.count(at, count);
    }

    /// What keeps out a message that the chain has let through.
    #[inline]
    fn obstacle(&mut self, newcomer: &Newcomer<'_>, message: &Message, effects: &ChainEffects) -> Option<Obstacle> {
        let Newcomer { queue, origin, .. } = *newcomer;
        if let Some(newer) = origin.passage.provenance.as_ref().and_then(|it| self.newer_than(it.birth, queue, effects))
        {
            return Some(Obstacle::Newer(newer));
        }
        if self.is_full(queue, message, effects, origin.is_moved) {
            return Some(Obstacle::Full);
        }
        let spans = || [self.topology[queue].settings().message_ttl_ms, rabbitmq::expiration(message).ok().flatten()];
        (origin.is_moved && spans().contains(&Some(0))).then_some(Obstacle::Expires)
    }

    /// A message that the newcomer would supersede, although that one is the newer.
    fn newer_than(&mut self, birth: Birth, queue: DestinationId, effects: &ChainEffects) -> Option<MessageId> {
        let here = self.at(queue);
        let birth_of = |id| Some(here.birth_of(id, &here.index().get(id)?, here.index().details(id)));
        let replaced = effects.replaces.iter().filter_map(|it| Some((it.older, birth_of(it.older)?)));
        let removed = effects.superseded().iter().filter(|it| it.merged.is_none()).map(|it| (it.id, it.birth));
        replaced.chain(removed).find(|(_, other)| *other > birth).map(|(id, _)| id)
    }

    #[cold]
    fn turn_back(
        &mut self,
        newcomer: &Newcomer<'_>,
        message: &Message,
        obstacle: Obstacle,
        savepoint: Savepoint,
    ) -> OpResult<Admission> {
        let (Newcomer { queue, id, origin }, label) = (*newcomer, self.topology.label_of(newcomer.queue));
        let text = match obstacle {
            Obstacle::Full => return self.reject_overflow(newcomer, message),
            Obstacle::Newer(newer) if !origin.is_moved => {
                self.keep_out(queue, id, savepoint, Count::Dropped);
                let mut here = self.at(queue);
                let step =
                    here.trace(Hook::Enqueue, TraceKind::Removed(Removal::Replaced), MessageId::NONE, Some(message));
                step.into_iter()
                    .for_each(|step| (step.other, step.reason) = (newer, "it came back after that newer one".into()));
                if here.declared.settings().stores(message) {
                    here.store(newer)?;
                }
                here.op.rely_on_log();
                return Ok(Admission::Dropped);
            }
            Obstacle::Newer(newer) => format!("it would replace the newer message {newer} of {label}"),
            Obstacle::Expires => format!("it would expire at once in {label}"),
        };
        Ok(Admission::Refused(HookRefusal::by_broker(Hook::Enqueue, text)))
    }

    /// Whether the queue refuses what is over its limits, and would be over them. What the message replaces makes room.
    #[inline]
    pub(super) fn is_full(
        &self,
        queue: DestinationId,
        message: &Message,
        effects: &ChainEffects,
        is_moved: bool,
    ) -> bool {
        let settings = self.topology[queue].settings();
        if !settings.rejects_when_full() && !is_moved {
            return false;
        }
        let (index, Some(reserved)) = (self.queues[queue].index(), self.in_doubt.reserved_room(queue)) else {
            return false;
        };
        let (count, bytes) = (index.waiting() + reserved.0, index.depth().waiting_bytes + reserved.1);
        let after = (count + 1, bytes + message.body().len() as u64);
        let replaced = effects.replaces.iter().filter_map(|it| index.get_waiting(it.older));
        let after = replaced
            .fold(after, |(count, bytes), old| (count.saturating_sub(1), bytes.saturating_sub(old.body_bytes.into())));
        settings.exceeded_by(after.0, after.1) && (after.0 > count || after.1 > bytes)
    }

    #[cold]
    fn reject_overflow(&mut self, newcomer: &Newcomer<'_>, message: &Message) -> OpResult<Admission> {
        let Newcomer { queue, origin, .. } = *newcomer;
        // What fills the queue may belong to clients that are on their way here.
        if origin.attended && self.op.scheduler.awaits_returns {
            return Err(crate::op::Interrupt::Wait);
        }
        let refusal = HookRefusal::by_broker(Hook::Enqueue, self.topology.label_of(queue) + Error::FULL);
        self.op.count(queue, Count::Refused);
        if let Some(step) = self.at(queue).trace(Hook::Enqueue, TraceKind::Refused, MessageId::NONE, Some(message)) {
            step.reason = "the queue is full".into();
        }
        if self.topology[queue].settings().overflow == Overflow::RejectAndDeadLetter {
            // Full queues that dead-letter to each other would otherwise pass it on in every order that there is.
            let is_first = self.op.budget.first_overflow(origin.lineage.cascade, queue);
            if is_first {
                let death = Death { cause: DeathCause::Overflow, parks_as: origin.must_land.then(|| refusal.clone()) };
                self.dead_letter_newcomer(newcomer, message, death);
            }
            if !origin.attended && (is_first || !origin.must_land) {
                return Ok(Admission::Dropped);
            }
        }
        self.refuse(newcomer, message, refusal, origin.attended)
    }
}
