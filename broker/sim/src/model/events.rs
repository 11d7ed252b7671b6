//! Checks what clients are told, and notes what that vouches for.

use super::{Awaited, Copy, DISPLACED, Exit, Fate, Known, Model, Place, Violation, promise};
use crate::action::ModelMessage;
use crate::layout::{KEY_HEADER, Queue};
use sluice_engine::{ClientId, ConsumerKey, Delivery, Event, MessageId, Reply};
use sluice_message::Message;

impl Model {
    pub fn told(&mut self, client: ClientId, event: &Event) -> Result<(), Violation> {
        let session = self.sessions.entry(client).or_default();
        let awaited = match event {
            Event::Confirmed(count) if *count > 1 => {
                return (0..*count).try_for_each(|_| self.told(client, &Event::Confirmed(1)));
            }
            Event::Confirmed(_) | Event::Nacked(_) => session.confirms.pop_front(),
            Event::Reply(_) | Event::Failed(_) => session.replies.pop_front(),
            Event::Delivered(key, delivery) => {
                let consumer = session.consumers.get(key).ok_or("a delivery to a consumer that does not exist")?;
                let queue = consumer.queue;
                self.delivered(client, queue, delivery)?;
                return self.check_order(client, *key, queue, delivery);
            }
            Event::Closed | Event::Disconnected if session.ended => return Ok(()),
            _ => None,
        };
        match (awaited, event) {
            (Some(Awaited::Success(ticks, serials)), Event::Confirmed(_) | Event::Reply(_)) => {
                self.vouched.extend(ticks);
                serials.into_iter().for_each(|serial| self.ledger.confirm(serial));
            }
            (Some(Awaited::Moved { chosen, moved }), Event::Reply(Reply::Bulk(told))) => {
                let stayed = |(id, why): &(MessageId, String)| !why.is_empty() && moved.iter().all(|it| it.0 != *id);
                let is_true = told.done == moved.len() as u64
                    && told.left == told.reasons.len() as u64
                    && told.reasons.iter().all(stayed)
                    && chosen.is_none_or(|chosen| told.done + told.left == chosen as u64);
                promise!(is_true, "{client:?} is told {told:?}, though {moved:?} of {chosen:?} were moved");
                self.vouched.extend(moved.iter().map(|(_, tick)| tick));
            }
            (Some(Awaited::Refusal), Event::Nacked(_) | Event::Failed(_)) => {}
            (Some(Awaited::Got(_)), Event::Reply(Reply::Got(None, _))) => {}
            (Some(Awaited::Got(queue)), Event::Reply(Reply::Got(Some(got), _))) => {
                self.delivered(client, queue, got)?
            }
            (awaited, event) => return Err(format!("{client:?} waits for {awaited:?}, and is told {event:?}")),
        }
        Ok(())
    }

    /// A client is gone, and will hear no more.
    pub fn forget(&mut self, client: ClientId) {
        self.sessions.remove(&client);
    }

    pub(super) fn place_of(&self, queue: Queue, id: MessageId, message: &Message) -> Place {
        let earlier = self.copies.range((queue, DISPLACED)..=(queue, u64::MAX)).find(|(_, copy)| copy.id == Some(id));
        earlier.map_or((queue, ModelMessage::serial_of(message).unwrap_or_default()), |(place, _)| *place)
    }

    /// The copy that a message from the broker is, which it must match to the byte.
    pub(super) fn identify(&mut self, queue: Queue, id: MessageId, message: &Message) -> Result<&mut Copy, Violation> {
        let place = self.place_of(queue, id, message);
        let copy = self.copies.get_mut(&place);
        let copy = copy.ok_or_else(|| format!("message {} appears from nowhere in {queue:?}", place.1))?;
        let first = self.browsed.get(&(queue, id)).filter(|serial| **serial != copy.message.serial);
        promise!(first.is_none(), "{id:?} of {queue:?} was {first:?}, and is used again for {copy:?}");
        let key = message.header(KEY_HEADER).and_then(|key| key.as_str());
        promise!(*message.body() == copy.message.body() && key == Some(copy.message.key), "{copy:?} is corrupted");
        promise!(*copy.id.get_or_insert(id) == id, "{copy:?} in {queue:?} now has the id {id:?}");
        Ok(copy)
    }

    fn delivered(&mut self, client: ClientId, queue: Queue, delivery: &Delivery) -> Result<(), Violation> {
        // A delivery without acks is an exit of its own: a confirm of the last action does not vouch for it.
        self.tick += u64::from(queue == Queue::Casual);
        let (tick, ended) = (self.tick, self.sessions[&client].ended);
        let copy = self.identify(queue, delivery.id, &delivery.to_message())?;
        let again = std::mem::replace(&mut copy.delivered, true);
        copy.entered = Known::Yes;
        if queue == Queue::Casual {
            promise!(copy.left_at.is_none() || ended, "{copy:?} is delivered without acks, twice");
            copy.leave(tick, Exit::Gone(Fate::Acked));
        } else if queue != Queue::Stream && !ended {
            promise!(copy.left_at.is_none() || copy.lingers, "{copy:?} is delivered after it left {queue:?}");
            promise!(copy.holder.is_none(), "{copy:?} is delivered to a second consumer of {queue:?}");
            promise!(delivery.redelivered || !again, "{copy:?} is delivered again without the flag");
            copy.holder = Some(client);
        }
        let (serial, on_disk) = (copy.message.serial, queue.stores(copy.message.persistent).then_some(copy.entered_at));
        self.vouched.extend(on_disk);
        self.sessions.entry(client).or_default().held.insert(delivery.tag, (queue, serial));
        Ok(())
    }

    fn check_order(
        &mut self,
        client: ClientId,
        key: ConsumerKey,
        queue: Queue,
        delivery: &Delivery,
    ) -> Result<(), Violation> {
        if !queue.is_ordered() || delivery.redelivered {
            return Ok(());
        }
        let copy = self.identify(queue, delivery.id, &delivery.to_message())?.clone();
        let consumer = self.sessions.get_mut(&client).and_then(|session| session.consumers.get_mut(&key));
        let Some(last) = consumer
            .filter(|consumer| !consumer.in_group)
            .and_then(|consumer| consumer.last.insert(copy.priority(queue), copy.order))
        else {
            return Ok(());
        };
        promise!(last < copy.order, "{copy:?} is delivered from {queue:?} after a later one");
        let skipped = self.in_queue(queue).find(|other| last < other.order && other.order < copy.order);
        promise!(queue != Queue::Stream || skipped.is_none(), "a reader of the stream skips {skipped:?}");
        Ok(())
    }
}
