//! A message that its consumer tries again by itself, or gives up on though nobody asked to have it discarded.

use super::dispatcher::Dispatcher;
use super::origin::{Envelope, Origin};
use crate::activemq::CAUSE_HEADER;
use crate::api::{DEAD_LETTER_QUEUE, DeliveryTag};
use crate::limits::MAX_TEXT_BYTES;
use crate::model::{DeathCause, Disposition, HookRefusal, Identity, QueuedMessage, SessionKey, State, Unacked};
use crate::op::OpResult;
use crate::rabbitmq::DeadLetter;
use sluice_abi::Hook;

impl Dispatcher<'_> {
    /// Whether a reject would be the end of this delivery's message.
    pub fn has_nowhere_to_die(&self, unacked: &Unacked) -> bool {
        let queue = self.router.topology.get(unacked.queue).filter(|queue| !queue.is_stream() && !queue.closing);
        queue.is_some_and(|queue| queue.settings().dead_letter_exchange.is_none())
    }

    pub fn count_attempt(&mut self, key: SessionKey, tag: DeliveryTag) -> OpResult {
        let Ok(&Unacked { queue, id, .. }) = self.sessions[key].unacked_with(tag) else { return Ok(()) };
        if self.router.topology.get(queue).is_none_or(|it| it.is_stream()) {
            return Ok(());
        }
        self.router.atomically(|router| {
            if let Some(queued) = router.queues[queue].index().get(id).filter(|it| it.state == State::Unacked) {
                router.at(queue).save(id, Disposition::Requeue.count(QueuedMessage { redelivered: true, ..queued }));
            }
            Ok(())
        })
    }

    pub fn poison(&mut self, key: SessionKey, tag: DeliveryTag, unacked: &Unacked, cause: &str) -> OpResult {
        let cause = &cause[..cause.floor_char_boundary(MAX_TEXT_BYTES)];
        self.as_client_of(key, |this, actor| this.atomically(|this| this.give_up(unacked, cause, actor)))?;
        self.sessions.remove_unacked(key, tag);
        self.credit(unacked);
        Ok(())
    }

    fn give_up(&mut self, unacked: &Unacked, cause: &str, actor: &Identity) -> OpResult {
        let Unacked { queue, id, .. } = *unacked;
        let queued = self.has_nowhere_to_die(unacked).then(|| self.router.queues[queue].index().get(id)).flatten();
        let Some(queued) = queued.filter(|it| it.state == State::Unacked) else {
            return self.settle_delivery(unacked, Disposition::Reject, actor);
        };
        let mut here = self.router.at(queue);
        let Some(message) = here.read(id, &queued)? else { return here.remove_damaged(id) };
        let passage = &here.passage_of(id, &queued, here.index().details(id), &message, DeathCause::Rejected.into());
        self.settle_message(unacked, &queued, Disposition::Reject, actor)?;

        let router = &mut self.router;
        let (from, address) = (&router.topology[queue].name.text, ("", Some(DEAD_LETTER_QUEUE)));
        let letter = DeadLetter::new(&message, from, DeathCause::Rejected, address, router.op.clock.wall());
        let letter = letter.and_then(|DeadLetter { mut message, .. }| {
            message.set_header(CAUSE_HEADER, Some(&cause.into())).map(|()| message)
        });
        // One that fails in that queue itself would go round for ever.
        match (letter, router.topology.queue_named(DEAD_LETTER_QUEUE).filter(|target| *target != queue)) {
            (Ok(letter), Some(target)) => {
                let origin = Origin { passage, must_land: true, ..Origin::default() };
                router.enqueue(target, &mut Envelope::owning(letter), origin).map(drop)
            }
            _ => {
                let text = format!("its consumer gave it up, and it cannot go to {DEAD_LETTER_QUEUE}: {cause}");
                router.park_from(queue, &message, passage, &HookRefusal::by_broker(Hook::Settle, text))
            }
        }
    }
}
