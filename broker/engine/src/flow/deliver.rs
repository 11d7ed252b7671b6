//! Offers one message to one receiver, through the queue's chain and then the receiver's.

use super::hidden::conceal;
use crate::client::{ConsumerId, SessionKey, Unacked};
use crate::node::{Entry, NEVER, NO_SCOPE, NodeId, QueueKind};
use crate::plugin::{About, Draft, Lineage, Occasion, Ruling};
use crate::staging::Staged;
use crate::traces::What;
use crate::{Delivery, DeliveryTag, Engine, MessageId};
use sluice_abi::{Hook, Removal};
use sluice_message::{Message, Value};

#[derive(Clone, Copy)]
pub struct Receiver {
    pub session: SessionKey,
    /// `None` for a get.
    pub consumer: Option<ConsumerId>,
    pub auto_ack: bool,
    /// It reads a stream or browses, so the message stays as it is.
    pub copies: bool,
}

pub enum Offer<T = Delivery> {
    Taken(T),
    /// Not for this receiver.
    Declined,
    /// It is no longer ready.
    Gone,
}

impl Engine {
    #[inline(always)]
    pub(super) fn offer(&mut self, receiver: Receiver, node: NodeId, id: u64, entry: Entry) -> Staged<Offer> {
        let redelivered = !receiver.copies && self.nodes[node].was_delivered(id, &entry);
        let (message, priority) = match self.atomically(|engine| engine.hand_over(receiver, node, id, entry))? {
            Offer::Taken(taken) => taken,
            Offer::Declined => return Ok(Offer::Declined),
            Offer::Gone => return Ok(Offer::Gone),
        };
        self.note_traffic(node, true);
        let queue = &mut self.nodes[node];
        queue.flow.delivered += 1;
        queue.flow.redelivered += u64::from(redelivered);
        let timeout = queue.queue().settings.ack_timeout_ms.or(self.options.ack_timeout_ms);
        let session = &mut self.sessions[receiver.session];
        session.last_tag += 1;
        session.delivered += 1;
        let delivery =
            Delivery { tag: DeliveryTag(session.last_tag), id: MessageId(id), redelivered, message, priority };
        self.clients.get_mut(&session.client).into_iter().for_each(|client| client.unwritten += delivery.weight());
        if !receiver.auto_ack {
            let deadline = timeout.map_or(NEVER, |timeout| self.now.saturating_add(timeout));
            session.unacked.insert(session.last_tag, Unacked { node, id, consumer: receiver.consumer, deadline });
            if let Some(consumer) = receiver.consumer {
                session.in_flight += 1;
                self.consumers[consumer].unacked += 1;
            }
            self.check_acks_at(deadline);
        }
        if let Some(consumer) = receiver.consumer.filter(|_| receiver.copies) {
            self.note_stream_delivery(consumer, id);
        }
        Ok(Offer::Taken(delivery))
    }

    /// The message comes with the priority that it has yet to be given.
    #[inline(always)]
    fn hand_over(
        &mut self,
        receiver: Receiver,
        node: NodeId,
        id: u64,
        entry: Entry,
    ) -> Staged<Offer<(Message, Option<u8>)>> {
        if entry.expires < self.now {
            return self.remove(node, id, Removal::Expired, Lineage::default()).map(|()| Offer::Gone);
        }
        let Some(mut message) = self.read_alone(&entry)? else {
            return self.remove_damaged(node, id).map(|()| Offer::Gone);
        };
        conceal(&mut message);
        let mut priority =
            (entry.shows_priority && message.priority() != Some(entry.priority)).then_some(entry.priority);
        let selector = receiver.consumer.and_then(|consumer| self.consumers[consumer].selector.as_ref());
        let is_hooked = self.nodes[node].runs(Hook::Deliver) || !self.users.is_empty();
        if let Some(priority) = priority.take_if(|_| is_hooked || selector.is_some()) {
            message.set_priority(priority);
        }
        if selector.is_some_and(|selector| !selector.matches(&message)) {
            return Ok(Offer::Declined);
        }
        if is_hooked {
            message = match self.intercept(receiver, node, id, entry, message)? {
                Offer::Taken(message) => message,
                Offer::Declined => return Ok(Offer::Declined),
                Offer::Gone => return Ok(Offer::Gone),
            };
        }
        self.trace(node, Hook::Deliver, What::Delivered, id, Some(&message));
        if !receiver.copies {
            self.lend(receiver, node, id, entry)?;
        }
        let stamp = match self.nodes[node].queue().settings.kind {
            QueueKind::Stream => Some(("x-stream-offset", id - 1)),
            QueueKind::Quorum if entry.returns > 0 => Some(("x-delivery-count", entry.returns.into())),
            _ => None,
        };
        if let Some((name, number)) = stamp {
            let stamped = message.set_header(name, Some(&Value::I64(number as i64)));
            debug_assert!(stamped.is_ok(), "a number always fits into a header");
        }
        Ok(Offer::Taken((message, priority)))
    }

    /// Leaves a message with its receiver, or with no acknowledgements lets it go.
    #[inline]
    fn lend(&mut self, receiver: Receiver, node: NodeId, id: u64, entry: Entry) -> Staged {
        if receiver.auto_ack {
            let unacked = Unacked { node, id, consumer: receiver.consumer, deadline: NEVER };
            if self.nodes[node].runs(Hook::Settle) {
                self.mark_unacked(node, id);
            }
            return self.as_client_of(receiver.session, |engine, actor| {
                engine.settle_message(&unacked, entry, super::Disposition::Ack, actor)
            });
        }
        self.mark_unacked(node, id);
        if self.free_delivered_keys_of(node, id) {
            self.record_keys(node, id);
        }
        Ok(())
    }

    /// Runs the deliver hooks. One who only copies is shown, or not shown, the message by their own chain alone.
    #[inline(never)]
    fn intercept(
        &mut self,
        receiver: Receiver,
        node: NodeId,
        id: u64,
        entry: Entry,
        message: Message,
    ) -> Staged<Offer<Message>> {
        let identity = self.sessions[receiver.session].identity.clone();
        let number = receiver.consumer.map_or(0, |consumer| self.consumers[consumer].number);
        let occasion = Occasion {
            actor: Some(&identity),
            about: About::Receiver(node, receiver.consumer),
            consumer: Some(number),
            ..Occasion::new(Hook::Deliver, node).about_message(id, Some(entry), &message)
        };
        let (mark, mut draft) = (self.mark(), Draft::default());
        let mut ruling = if receiver.copies { Ruling::Pass } else { self.run_chain(&occasion, &mut draft)? };
        if let (Ruling::Pass, Some(user)) = (&ruling, self.user_with(Hook::Deliver, &identity)) {
            ruling = self.run_chain(&Occasion { node: user, ..occasion }, &mut draft)?;
            draft.hold = draft.hold.map(|(until, _)| (until, NO_SCOPE));
        }
        let lineage = Lineage::default();
        match ruling {
            Ruling::Pass => return Ok(Offer::Taken(draft.edited.unwrap_or(message))),
            _ if receiver.copies => return Ok(Offer::Declined),
            Ruling::PassOver | Ruling::Reroute => return Ok(Offer::Declined),
            Ruling::Drop => self.remove(node, id, Removal::Dropped, lineage)?,
            Ruling::DeadLetter(blame) => self.condemn(node, id, blame, lineage)?,
            Ruling::Hold => {
                let (until, scope) = draft.hold.unwrap_or_default();
                self.save_entry(node, id, entry.held(until, scope));
            }
            Ruling::Refuse(blame) | Ruling::Park(blame) => {
                self.roll_back(mark);
                self.remove(node, id, Removal::Parked, lineage)?;
                self.park(&self.nodes[node].destination(), &message, &blame)?;
            }
        }
        Ok(Offer::Gone)
    }
}
