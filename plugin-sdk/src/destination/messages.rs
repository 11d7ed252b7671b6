//! The messages that wait in a queue, or that an exchange holds.

use crate::facts::number;
use crate::{Destination, Message, MessageId, ToKey, sys};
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

    /// Ends this interceptor's hold of a message, which is offered once no other holds it.
    #[doc = example!("queue.release(id);")]
    pub fn release(&mut self, id: MessageId) -> bool {
        sys::host(|host| host.queue_release(id.0))
    }

    /// Offers the messages that were passed over to every consumer again, and all that this interceptor has made wait.
    #[doc = example!(r#"queue.state().delete("leader");"# "queue.reoffer();")]
    pub fn reoffer(&mut self) {
        sys::host(|host| host.queue_reoffer());
    }

    /// Likewise, for only those that it passed over or made wait with this key. The backlog's size costs nothing.
    #[doc = example!(r#"queue.state().delete(("owner", "eu"));"# r#"queue.reoffer_key("eu");"#)]
    pub fn reoffer_key(&mut self, key: impl ToKey) {
        let key = key.to_key();
        sys::host(|host| host.queue_reoffer_key(&key));
    }

    /// Whether another interceptor holds a message until it releases it. Such a one cannot be rewritten or merged.
    #[doc = example!("let free: Vec<_> = queue.waiting().take(10).filter(|id| !queue.is_pinned(*id)).collect();")]
    pub fn is_pinned(&self, id: MessageId) -> bool {
        sys::host(|host| host.queue_is_pinned(id.0))
    }

    /// Makes a message of a queue another, in the same place and with the same holds. It loses its keys, and passes no
    /// enqueue hook again.
    #[doc = example!(r#"queue.rewrite(id, &Message::new("a summary"));"#)]
    pub fn rewrite(&mut self, id: MessageId, message: &Message) -> bool {
        sys::host(|host| host.queue_rewrite(id.0, message.handle))
    }

    /// Removes a message whose content has gone into another. That one takes over its lanes and other interceptors'
    /// holds, and its priority, life and durability where those are greater.
    #[doc = example!("# let whole = id;" "queue.merge(id, whole);")]
    pub fn merge(&mut self, id: MessageId, into: MessageId) -> bool {
        sys::host(|host| host.queue_merge(id.0, into.0))
    }
}
