//! The messages that wait in a queue, or that an exchange holds.

use super::number;
use crate::{Destination, Message, MessageId, sys};
use sluice_abi::{Number, Placement};

fn next(after: u64) -> Option<MessageId> {
    MessageId::from_host(sys::host(|host| host.queue_next(after)))
}

/// The messages that wait or are held here. One that a consumer has is out of reach: a method that changes a message
/// returns whether it found it.
impl Destination {
    /// How many messages wait, held ones included.
    #[doc = example!("let verdict = if queue.depth() < 1000 { Enqueue::Pass } else { Enqueue::Refuse };")]
    pub fn depth(&self) -> u64 {
        number(Number::Depth).max(0) as u64
    }

    /// Their ids, oldest first. Each step costs fuel, so do not walk a long queue.
    #[doc = example!("for id in queue.waiting().take(10) {" "    queue.release(id);" "}")]
    pub fn waiting(&self) -> impl Iterator<Item = MessageId> + use<> {
        let mut last = 0;
        std::iter::from_fn(move || next(last).inspect(|id| last = id.0))
    }

    /// Whether this message waits or is held here.
    #[doc = example!("if !queue.contains(id) {" r#"    queue.state().delete(("note", id));"# "}")]
    pub fn contains(&self, id: MessageId) -> bool {
        next(id.0.saturating_sub(1)) == Some(id)
    }

    /// A copy of a message.
    #[doc = example!(r#"let older = queue.read(id).and_then(|older| older.header("version"));"#)]
    pub fn read(&self, id: MessageId) -> Option<Message> {
        sys::host(|host| host.queue_read(id.0)).map(Message::at)
    }

    /// Discards a message.
    #[doc = example!("let was_in_time = queue.remove(id);")]
    pub fn remove(&mut self, id: MessageId) -> bool {
        sys::host(|host| host.queue_remove(id.0, false))
    }

    /// Sends a message to the queue's dead-letter exchange. If no queue takes it from there, it is parked.
    #[doc = example!("queue.dead_letter(id);")]
    pub fn dead_letter(&mut self, id: MessageId) -> bool {
        sys::host(|host| host.queue_remove(id.0, true))
    }

    /// Changes a message's priority.
    #[doc = example!("queue.set_priority(id, 9);")]
    pub fn set_priority(&mut self, id: MessageId, priority: u8) -> bool {
        sys::host(|host| host.queue_reorder(id.0, Placement::Priority, priority.into()))
    }

    /// Changes a message's rank.
    #[doc = example!("// To the front of its priority." "queue.set_rank(id, i64::MIN);")]
    pub fn set_rank(&mut self, id: MessageId, rank: i64) -> bool {
        sys::host(|host| host.queue_reorder(id.0, Placement::Rank, rank))
    }

    /// Ends a message's hold.
    #[doc = example!("queue.release(id);")]
    pub fn release(&mut self, id: MessageId) -> bool {
        sys::host(|host| host.queue_release(id.0))
    }

    /// Offers the messages that were passed over to every consumer again.
    #[doc = example!(r#"queue.state().delete("leader");"# "queue.reoffer();")]
    pub fn reoffer(&mut self) {
        sys::host(|host| host.queue_reoffer());
    }
}
