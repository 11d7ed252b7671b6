//! At most N unacknowledged messages for each key, over all consumers. The others wait in their places.
//!
//! | In the [`Ledger`] | Meaning |
//! |---|---|
//! | `count/KEY` | How many of the key's messages consumers have |
//! | `out/MESSAGE` | A consumer has this message, and this is its key |
//!
//! Beside it in the state, `recounting` says that a restore has started it afresh, and is counting what consumers have.

use sluice_sdk::Ledger;
use sluice_sdk::prelude::*;
use std::num::NonZeroU32;

/// Lets consumers have at most `limit` unacknowledged messages of each key. Other keys keep flowing.
#[derive(Config)]
struct Concurrency {
    /// The most unacknowledged messages, over all consumers.
    limit: NonZeroU32,
    /// What has a limit of its own. Without it, the whole queue has one.
    key: Option<Key>,
    /// Without it, `recounting` in the state is left over from a restore that a crash or a change cut short.
    #[config(skip)]
    has_restored: bool,
}

fn count(ledger: &Ledger, key: &[u8]) -> u32 {
    ledger.get(("count", key)).unwrap_or(0)
}

fn add(ledger: &Ledger, message: MessageId, key: Vec<u8>) {
    ledger.put(("count", &key), &(count(ledger, &key) + 1));
    ledger.put(("out", message), &key);
}

/// Returns the key under which the message was counted.
fn remove(ledger: &Ledger, message: MessageId) -> Option<Vec<u8>> {
    let key: Vec<u8> = ledger.get(("out", message))?;
    ledger.delete(("out", message));
    match count(ledger, &key) {
        0 | 1 => ledger.delete(("count", &key)),
        count => ledger.put(("count", &key), &(count - 1)),
    }
    Some(key)
}

#[interceptor(
    attaches = [queues],
    reads_body = [deliver, restore],
    state("*/count/*": u32, "*/out/*": Vec<u8>),
    example = r#"{"limit": 2, "key": "routing_key"}"#,
    invariant(max_unacked, key = "{key}", limit = "{limit}")
)]
impl Interceptor for Concurrency {
    fn on_deliver(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Deliver> {
        let Some(key) = self.key_of(message) else { return Ok(Deliver::Pass) };
        let ledger = Ledger::of(queue);
        if count(&ledger, &key) >= self.limit.get() {
            let wait = if self.key.is_some() { Deliver::WaitOn(key, Time::NEVER) } else { Deliver::Pause(Time::NEVER) };
            return Ok(wait.because("at the concurrency limit"));
        }
        add(&ledger, message.id(), key);
        Ok(Deliver::Pass)
    }

    fn on_settle(&mut self, message: &Message, _: Settlement, queue: &mut Queue) -> Result<Settle> {
        let ledger = Ledger::of(queue);
        // Only a key that was at its limit has messages that wait on it.
        match remove(&ledger, message.id()).filter(|key| count(&ledger, key) + 1 >= self.limit.get()) {
            Some(key) if self.key.is_some() => queue.reoffer_key(key),
            Some(_) => queue.reoffer(),
            None => {}
        }
        Ok(Settle::Pass)
    }

    /// Counts what consumers have, which they may have got under another key, or before this plugin was attached.
    fn on_restore(&mut self, message: &Message, queue: &mut Queue) -> Result<()> {
        if queue.contains(message.id()) {
            return Ok(());
        }
        if !self.is_recounting(queue) {
            Ledger::start_afresh(queue);
            queue.state().put("recounting", &true);
            self.has_restored = true;
        }
        let ledger = Ledger::of(queue);
        // A restore that starts again shows the same messages again.
        remove(&ledger, message.id());
        if let Some(key) = self.key_of(message) {
            add(&ledger, message.id(), key);
        }
        Ok(())
    }

    /// Consumers have nothing, unless a restore has just counted what they have.
    fn on_recover(&mut self, queue: &mut Queue) -> Result<()> {
        if !self.is_recounting(queue) {
            Ledger::start_afresh(queue);
        }
        queue.state().delete("recounting");
        Ok(())
    }

    fn on_timer(&mut self, _: &[u8], queue: &mut Queue) -> Result<()> {
        Ledger::sweep(queue);
        Ok(())
    }
}

impl Concurrency {
    fn is_recounting(&self, queue: &Queue) -> bool {
        self.has_restored && queue.state().get("recounting") == Some(true)
    }

    fn key_of(&self, message: &Message) -> Option<Vec<u8>> {
        self.key.as_ref().map_or(Some(Vec::new()), |key| key.of(message))
    }
}

#[cfg(test)]
mod tests;
