//! Checks what clients are told, and notes what that vouches for.

use super::{Awaited, Copy, Known, Model, Violation, promise};
use crate::action::Letter;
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
            (Some(Awaited::Success(ticks)), Event::Confirmed(_) | Event::Reply(_)) => self.vouched.extend(ticks),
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

    /// The copy that a message from the broker is, which it must match to the byte.
    pub(super) fn identify(&mut self, queue: Queue, id: MessageId, message: &Message) -> Result<&mut Copy, Violation> {
        let serial = Letter::serial_of(message);
        let copy = serial.and_then(|serial| self.copies.get_mut(&(queue, serial)));
        let copy = copy.ok_or_else(|| format!("letter {serial:?} appears from nowhere in {queue:?}"))?;
        let key = message.header(KEY_HEADER).and_then(|key| key.as_str());
        promise!(*message.body() == copy.letter.body() && key == Some(copy.letter.key), "{copy:?} is corrupted");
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
            copy.leave(tick);
        } else if queue != Queue::Stream && !ended {
            promise!(copy.left_at.is_none() || copy.lingers, "{copy:?} is delivered after it left {queue:?}");
            promise!(copy.holder.is_none(), "{copy:?} is delivered to a second consumer of {queue:?}");
            promise!(delivery.redelivered || !again, "{copy:?} is delivered again without the flag");
            copy.holder = Some(client);
        }
        let (serial, on_disk) = (copy.letter.serial, copy.letter.persistent.then_some(copy.entered_at));
        self.vouched.extend(on_disk.filter(|_| queue != Queue::Passing));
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
            .and_then(|consumer| consumer.last.insert(copy.letter.priority, copy.order))
        else {
            return Ok(());
        };
        promise!(last < copy.order, "{copy:?} is delivered from {queue:?} after a later one");
        let skipped = self.in_queue(queue).find(|other| last < other.order && other.order < copy.order);
        promise!(queue != Queue::Stream || skipped.is_none(), "a reader of the stream skips {skipped:?}");
        Ok(())
    }
}
