//! What happens to a delivery when its receiver acks, rejects or requeues it, or is lost.

use super::dispatcher::Dispatcher;
use crate::api::{DeliveryTag, MessageId, Outcome, Settle, TagRun};
use crate::interceptor::{ChainEffects, DestinationMut, HookContext, HookSubject};
use crate::model::{
    DeathCause, Disposition, HookRefusal, Identity, Lineage, QueuedMessage, SessionKey, State, Unacked,
};
use crate::op::{Count, Death, DeferredTask, OpResult, TraceKind};
use sluice_abi::{Hook, Removal};

impl Dispatcher<'_> {
    /// Each delivery is an operation of its own, so the request may come back partly done.
    #[inline]
    pub fn settle(&mut self, key: SessionKey, settle: &mut Settle) -> OpResult {
        let (span, slice) = (self.sessions[key].span_of(settle)?, self.router.op.budget.slice());
        // "All" must not come to mean the deliveries that are made before it is offered again.
        settle.tag = span.1;
        while let Some((tag, unacked)) = self.sessions[key].first_in(span) {
            self.router.op.budget.check(slice)?;
            self.settle_tag(key, tag, &unacked, settle.outcome)?;
            if tag == span.1 {
                break;
            }
        }
        Ok(())
    }

    /// Acks a run of consecutive tags. Like [`Self::settle`], it may come back partly done.
    pub fn ack_each(&mut self, key: SessionKey, tags: &mut TagRun) -> OpResult {
        let slice = self.router.op.budget.slice();
        while tags.count > 0 {
            let unacked = *self.sessions[key].unacked_with(tags.first)?;
            self.router.op.budget.check(slice)?;
            self.settle_tag(key, tags.first, &unacked, Outcome::Ack)?;
            *tags = TagRun { first: DeliveryTag(tags.first.0 + 1), count: tags.count - 1 };
        }
        Ok(())
    }

    fn settle_tag(&mut self, key: SessionKey, tag: DeliveryTag, unacked: &Unacked, outcome: Outcome) -> OpResult {
        let settled = self.as_client_of(key, |this, actor| {
            this.atomically(|this| this.settle_delivery(unacked, outcome.into(), actor))
        });
        match settled {
            Ok(()) => self.credit(unacked),
            Err(interrupt) => self.settle_later(key, unacked, outcome).ok_or(interrupt)?,
        }
        self.sessions.remove_unacked(key, tag);
        Ok(())
    }

    /// A reject that discards nothing.
    pub fn refuse_delivery(&mut self, key: SessionKey, tag: DeliveryTag, reason: &str) -> OpResult {
        let unacked @ Unacked { queue, id, .. } = *self.sessions[key].unacked_with(tag)?;
        let refuse = |this: &mut Self, actor: &Identity| {
            let queued = this.router.topology.get(queue).and_then(|_| this.router.queues[queue].index().get(id));
            let Some(queued) = queued.filter(|it| it.state == State::Unacked) else {
                return this.settle_delivery(&unacked, Disposition::Reject, actor);
            };
            this.run_settle_hooks(&unacked, &queued, Disposition::Reject, actor)?;
            let death = Death { cause: DeathCause::Rejected, parks_as: Some(HookRefusal::from_outside(reason)) };
            this.router.at(queue).remove_as(id, Removal::Rejected, Some(death), Lineage::default())
        };
        self.as_client_of(key, |this, actor| this.atomically(|this| refuse(this, actor)))?;
        self.credit(&unacked);
        self.sessions.remove_unacked(key, tag);
        Ok(())
    }

    /// Keeps a settlement whose hooks will not run for some time, so that its client can go on.
    #[cold]
    fn settle_later(&mut self, key: SessionKey, unacked: &Unacked, outcome: Outcome) -> Option<()> {
        self.router.op.take_hindrance()?;
        let actor = self.sessions[key].identity.clone();
        self.router.op.scheduler.hold(DeferredTask::Settle(*unacked, outcome.into(), actor));
        Some(())
    }

    /// Gives a delivery's consumer back the room that it took.
    #[inline]
    pub(super) fn credit(&mut self, unacked: &Unacked) {
        if let Some(queue) = unacked.consumer.and_then(|consumer| self.sessions.credit(self.router.op, consumer)) {
            self.elect(queue);
        }
    }

    #[inline]
    pub(super) fn settle_delivery(&mut self, unacked: &Unacked, how: Disposition, actor: &Identity) -> OpResult {
        let Some(declared) = self.router.topology.get(unacked.queue) else { return Ok(()) };
        if declared.is_stream() {
            self.settle_in_stream(unacked, how.settlement());
            return Ok(());
        }
        match self.router.queues[unacked.queue].index().get(unacked.id).filter(|it| it.state == State::Unacked) {
            Some(queued) => self.settle_message(unacked, &queued, how, actor),
            None => Ok(()),
        }
    }

    #[inline]
    pub(super) fn settle_message(
        &mut self,
        unacked: &Unacked,
        queued: &QueuedMessage,
        how: Disposition,
        actor: &Identity,
    ) -> OpResult {
        let (Unacked { queue, id, .. }, lineage) = (*unacked, Lineage::default());
        let is_hooked =
            self.router.interceptors[queue].runs(Hook::Settle) || self.router.user_with(Hook::Settle, actor).is_some();
        if !is_hooked && how == Disposition::Ack {
            return self.router.at(queue).remove(id, Removal::Acked, lineage);
        }
        let effects =
            if is_hooked { self.run_settle_hooks(unacked, queued, how, actor)? } else { ChainEffects::default() };
        let mut here = self.router.at(queue);
        match how {
            Disposition::Ack => here.remove(id, Removal::Acked, lineage),
            Disposition::Reject => here.remove(id, Removal::Rejected, lineage),
            _ if queued.superseded => here.remove(id, Removal::Replaced, lineage),
            _ => requeue(&mut here, id, how.count(*queued), effects, self.sessions.is_handing_over()),
        }
    }

    #[inline(never)]
    fn run_settle_hooks(
        &mut self,
        unacked: &Unacked,
        queued: &QueuedMessage,
        how: Disposition,
        actor: &Identity,
    ) -> OpResult<ChainEffects> {
        let (Self { router, sessions }, Unacked { queue, id, consumer, .. }) = (self, *unacked);
        let (mut effects, consumer) = (ChainEffects::default(), consumer.map(|id| &sessions[id]));
        let Some(message) = router.at(queue).read(id, queued)? else { return Ok(effects) };
        let context = HookContext {
            actor: Some(actor),
            subject: HookSubject::Receiver { queue, tag: consumer.map_or("", |consumer| &consumer.tag) },
            consumer: Some(consumer.map(|consumer| consumer.number).unwrap_or_default()),
            disposition: Some(how),
            ..HookContext::new(Hook::Settle, queue).about_message(id, Some(queued), &message)
        };
        router.run_chain(&context, &mut effects)?;
        if let Some(user) = router.user_with(Hook::Settle, actor) {
            let details = router.queues[queue].index().details(id).cloned();
            router.run_chain(&HookContext { destination: user, details: details.as_ref(), ..context }, &mut effects)?;
        }
        router.queues.contents_mut().used(queued.content);
        Ok(effects)
    }
}

#[inline(never)]
fn requeue(
    here: &mut DestinationMut<'_>,
    id: MessageId,
    queued: QueuedMessage,
    effects: ChainEffects,
    is_handing_over: bool,
) -> OpResult {
    let (queued, settings, lineage) =
        (QueuedMessage { redelivered: true, ..queued.ready() }, here.declared.settings(), Lineage::default());
    let holds = effects.holds();
    if let parks_as @ Some(_) = effects.rare.and_then(|rare| rare.dead_letters) {
        let death = Death { cause: DeathCause::Rejected, parks_as };
        return here.remove_as(id, Removal::DeadLettered, Some(death), lineage);
    }
    if settings.delivery_limit.is_some_and(|limit| u64::from(queued.returns) > limit) {
        let text = || format!("it came back {} times, which is past the default delivery limit", queued.returns);
        let parks_as = settings.has_default_delivery_limit.then(|| HookRefusal::by_broker(Hook::Settle, text()));
        return here.remove_as(
            id,
            Removal::DeliveryLimit,
            Some(Death { cause: DeathCause::DeliveryLimit, parks_as }),
            lineage,
        );
    }
    let had_room = here.queue.surplus(settings).is_none();
    here.save_held(id, queued, holds);
    here.op.count(here.id, Count::Requeued);
    if here.op.is_traced(TraceKind::Requeued) {
        let message = here.contents.get(queued.content).cloned();
        here.trace_routine(Hook::Settle, TraceKind::Requeued, id, message.as_ref());
    }
    // The next engine applies the limits, to what nobody has come back for.
    if is_handing_over {
        return Ok(());
    }
    // The queue's limits come before any consumer that waits.
    while had_room && let Some(surplus) = here.queue.surplus(settings) {
        here.remove(surplus, Removal::Overflow, lineage)?;
    }
    if queued.expires <= here.op.now() {
        here.remove(id, Removal::Expired, lineage)?;
    }
    Ok(())
}
