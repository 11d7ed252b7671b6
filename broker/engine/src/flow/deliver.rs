//! Offers one message to one receiver, through the queue's chain and then the receiver's.

use super::dispatcher::Dispatcher;
use crate::api::{Delivery, MessageId};
use crate::interceptor::{ChainEffects, ChainVerdict, HookContext, HookSubject};
use crate::model::{ConsumerId, DestinationId, Disposition, Lineage, NEVER, QueuedMessage, SessionKey, Unacked};
use crate::op::{OpResult, TraceKind};
use crate::queue::{Deferral, Queue};
use crate::rabbitmq;
use crate::selector::Standing;
use sluice_abi::{Attachment, Cause, Hook, Removal};
use sluice_message::{Message, Value};

/// Which attempt a delivery is, from the second on, where a plugin has a say in what comes back. Other queues add only
/// what RabbitMQ's do.
const ATTEMPT_HEADER: &str = "x-sluice-attempt";

#[derive(Clone, Copy)]
pub struct Receiver {
    pub session: SessionKey,
    /// `None` for a get.
    pub consumer: Option<ConsumerId>,
    pub auto_ack: bool,
    /// It reads a stream or browses, so the message stays as it is.
    pub copies: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Offer {
    Taken,
    /// It stays where it is, for other receivers.
    PassedOver,
    /// It stays where it is, for later.
    KeptBack,
    /// It is no longer ready.
    Gone,
}

/// What an offer comes to. It is filled in where it stands: as a result, it would be copied from call to call.
#[derive(Default)]
struct Handover {
    /// `Some` if it is taken.
    message: Option<Message>,
    /// The priority that is still to be written into the outgoing copy.
    priority: Option<u8>,
    /// `Some` if it stays where it is.
    deferral: Option<Deferral>,
    /// Its receiver has had it from an earlier engine, so it does not expire.
    is_held: bool,
}

/// Not for this receiver.
const DECLINED: Option<Deferral> = Some(Deferral::PassOver(None));

/// A message that may have been delivered before a crash has failed at least once.
#[inline]
fn failed_attempts(queue: &Queue, receiver: Receiver, id: MessageId, queued: &QueuedMessage) -> u32 {
    queued.failures().max((!receiver.copies && id < queue.ids().suspect_below).into())
}

impl Dispatcher<'_> {
    #[inline(always)]
    pub(super) fn offer(
        &mut self,
        receiver: Receiver,
        queue: DestinationId,
        id: MessageId,
        queued: &QueuedMessage,
        send: impl FnOnce(&mut Self, Delivery),
    ) -> OpResult<Offer> {
        let redelivered = !receiver.copies && self.router.queues[queue].was_delivered(id, queued);
        let mut handover = Handover::default();
        self.atomically(|this| this.hand_over(receiver, queue, id, queued, &mut handover))?;
        let Some(message) = handover.message else {
            return Ok(handover.deferral.map_or(Offer::Gone, |deferral| self.defer(receiver, queue, id, deferral)));
        };
        let priority = handover.priority;
        let Self { router, sessions } = self;
        router.interceptors.note_traffic(router.op, queue, true);
        router.queues[queue].count_delivery(redelivered);
        let failed_attempts = failed_attempts(&router.queues[queue], receiver, id, queued);
        let tag = sessions.next_tag(receiver.session);
        let delivery = Delivery { tag, id, redelivered, failed_attempts, message, priority };
        sessions.add_unwritten(receiver.session, delivery.weight());
        if !receiver.auto_ack {
            let deadline = sessions.ack_deadline(router.op.now(), router.topology[queue].settings().ack_timeout_ms);
            sessions.add_unacked(
                receiver.session,
                delivery.tag,
                Unacked { queue, id, consumer: receiver.consumer, deadline },
            );
        } else if !receiver.copies {
            sessions.count_auto_ack();
        }
        if let Some(consumer) = receiver.consumer.filter(|_| receiver.copies) {
            self.note_stream_delivery(consumer, id);
        }
        send(self, delivery);
        Ok(Offer::Taken)
    }

    /// Gives a receiver a message that an earlier engine sent it. The chains, which have been told that it came back,
    /// see a delivery, and may refuse it.
    pub(super) fn take_again(
        &mut self,
        receiver: Receiver,
        queue: DestinationId,
        id: MessageId,
        queued: &QueuedMessage,
    ) -> OpResult<bool> {
        let is_watched = self.router.user_with(Hook::Deliver, &self.sessions[receiver.session].identity).is_some();
        if is_watched || self.router.interceptors[queue].runs(Hook::Deliver) {
            let mut handover = Handover { is_held: true, ..Handover::default() };
            self.atomically(|this| this.hand_over(receiver, queue, id, queued, &mut handover))?;
            self.router.queues.contents_mut().used(queued.content);
            return Ok(handover.message.is_some());
        }
        self.router.atomically(|router| {
            router.at(queue).mark_unacked(id);
            router.at(queue).free_delivered_keys_of(id);
            Ok(true)
        })
    }

    fn defer(&mut self, receiver: Receiver, queue: DestinationId, id: MessageId, deferral: Deferral) -> Offer {
        if !receiver.copies {
            self.router.queues[queue].defer(id, deferral);
        }
        if let Deferral::PassOver(_) = deferral {
            return Offer::PassedOver;
        }
        self.router.op.scheduler.mark_retimed(queue);
        Offer::KeptBack
    }

    #[inline(always)]
    fn hand_over(
        &mut self,
        receiver: Receiver,
        queue: DestinationId,
        id: MessageId,
        queued: &QueuedMessage,
        handover: &mut Handover,
    ) -> OpResult {
        let has_user_chains = self.router.topology.count(Attachment::User) > 0;
        let mut here = self.router.at(queue);
        if queued.expires < here.op.now() && !handover.is_held {
            return here.remove(id, Removal::Expired, Lineage::default());
        }
        let Some(mut message) = here.contents.read(queued)? else {
            return here.remove_damaged(id);
        };
        rabbitmq::strip_headers(&mut message);
        let mut priority =
            (queued.shows_priority && message.priority() != Some(queued.priority)).then_some(queued.priority);
        let selector = receiver.consumer.and_then(|consumer| self.sessions[consumer].selector.as_ref());
        let is_hooked = here.chain.runs(Hook::Deliver) || has_user_chains;
        if let Some(priority) = priority.take_if(|_| is_hooked || selector.is_some()) {
            message.set_priority(priority);
        }
        let standing = || Standing {
            failed_attempts: failed_attempts(here.queue, receiver, id, queued),
            now: Some(here.op.clock.wall()),
        };
        if selector.is_some_and(|selector| !selector.matches(&message, standing())) {
            handover.deferral = DECLINED;
            return Ok(());
        }
        if is_hooked {
            let passed = self.run_deliver_hooks(receiver, queue, id, queued, message, &mut handover.deferral)?;
            let Some(passed) = passed else { return Ok(()) };
            (message, here) = (passed, self.router.at(queue));
        }
        let attempt = queued.failures().saturating_add(1);
        here.trace_routine(Hook::Deliver, TraceKind::Delivered { attempt }, id, Some(&message));
        if attempt > 1 && here.chain.runs(Hook::Settle) {
            let stamped = message.set_header(ATTEMPT_HEADER, Some(&Value::I64(attempt.into())));
            debug_assert!(stamped.is_ok(), "a number always fits into a header");
        }
        rabbitmq::stamp_delivery(&mut message, here.declared.settings().kind, id, queued.returns);
        if receiver.auto_ack && !receiver.copies {
            // A settle hook must find it out of the reach of its services, as it would after an ack.
            if here.chain.runs(Hook::Settle) {
                here.mark_unacked(id);
            }
            let unacked = Unacked { queue, id, consumer: receiver.consumer, deadline: NEVER };
            self.as_client_of(receiver.session, |this, actor| {
                this.settle_message(&unacked, queued, Disposition::Ack, actor)
            })?;
        } else if !receiver.copies {
            here.mark_unacked(id);
            here.free_delivered_keys_of(id);
        }
        (handover.message, handover.priority) = (Some(message), priority);
        Ok(())
    }

    /// Returns the message if they pass it. One who only copies is shown, or not shown, the message by their own chain alone.
    #[inline(never)]
    fn run_deliver_hooks(
        &mut self,
        receiver: Receiver,
        queue: DestinationId,
        id: MessageId,
        queued: &QueuedMessage,
        message: Message,
        deferral: &mut Option<Deferral>,
    ) -> OpResult<Option<Message>> {
        let Self { router, sessions } = self;
        let (identity, consumer) = (&*sessions[receiver.session].identity, receiver.consumer.map(|id| &sessions[id]));
        let context = HookContext {
            actor: Some(identity),
            subject: HookSubject::Receiver { queue, tag: consumer.map_or("", |consumer| &consumer.tag) },
            consumer: Some(consumer.map(|consumer| consumer.number).unwrap_or_default()),
            ..HookContext::new(Hook::Deliver, queue).about_message(id, Some(queued), &message)
        };
        let (savepoint, mut effects) = (router.op.savepoint(), ChainEffects::default());
        let mut verdict =
            if receiver.copies { ChainVerdict::Pass } else { router.run_chain(&context, &mut effects)? };
        if let (ChainVerdict::Pass, Some(user)) = (&verdict, router.user_with(Hook::Deliver, identity)) {
            let details = router.queues[queue].index().details(id).cloned();
            verdict = router
                .run_chain(&HookContext { destination: user, details: details.as_ref(), ..context }, &mut effects)?;
        }
        if let ChainVerdict::Pass = verdict {
            return Ok(Some(effects.edited.unwrap_or(message)));
        }
        router.keep_stoppers_changes(savepoint, &mut effects)?;
        let lineage = Lineage::default();
        match verdict {
            _ if receiver.copies => *deferral = DECLINED,
            ChainVerdict::Defer(asked) => *deferral = Some(*asked),
            ChainVerdict::Pass | ChainVerdict::Reroute => *deferral = DECLINED,
            ChainVerdict::Drop => {
                router.op.hand_on_emits(savepoint, queued.stored);
                router.at(queue).remove(id, Removal::Dropped, lineage)?
            }
            ChainVerdict::DeadLetter(verdict) => router.at(queue).dead_letter(id, verdict, lineage)?,
            ChainVerdict::Hold => router.at(queue).save_held(id, *queued, effects.holds()),
            ChainVerdict::Refuse(refusal) | ChainVerdict::Park(refusal) => {
                router.roll_back(savepoint);
                let mut here = router.at(queue);
                let passage = here.passage_of(id, queued, here.index().details(id), &message, Cause::DeadLettered);
                here.remove(id, Removal::Parked, lineage)?;
                router.park_from(queue, &message, &passage, &refusal)?;
            }
        }
        Ok(None)
    }
}
