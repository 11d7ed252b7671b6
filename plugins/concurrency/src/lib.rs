//! At most N unacknowledged messages for each key, over all consumers. The others wait in their places.
//!
//! | State | Meaning |
//! |---|---|
//! | `era` | Goes up when the counting starts afresh, which voids all that is below in one step |
//! | `recounting` | A restore has begun this era, and is counting what consumers have |
//! | `ERA/count/KEY` | How many of the key's messages consumers have |
//! | `ERA/out/MESSAGE` | A consumer has this message, and this is its key |
//!
//! A timer sweeps up the entries of past eras.

use sluice_sdk::prelude::*;
use std::num::NonZeroU32;

/// How many entries one call sweeps up, well within its fuel.
const SLICE: usize = 200;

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

/// The state of this era.
struct Ledger {
    state: State,
    era: u64,
}

impl Ledger {
    fn of(queue: &Queue) -> Self {
        Self { state: queue.state(), era: queue.state().get("era").unwrap_or(0) }
    }

    fn count(&self, key: &[u8]) -> u32 {
        self.state.get((self.era, "count", key)).unwrap_or(0)
    }

    fn add(&self, message: MessageId, key: Vec<u8>) {
        self.state.put((self.era, "count", &key), &(self.count(&key) + 1));
        self.state.put((self.era, "out", message), &key);
    }

    /// Returns the key under which the message was counted.
    fn remove(&self, message: MessageId) -> Option<Vec<u8>> {
        let key: Vec<u8> = self.state.get((self.era, "out", message))?;
        self.state.delete((self.era, "out", message));
        match self.count(&key) {
            0 | 1 => self.state.delete((self.era, "count", &key)),
            count => self.state.put((self.era, "count", &key), &(count - 1)),
        }
        Some(key)
    }
}

fn start_afresh(queue: &mut Queue) {
    queue.state().put("era", &(Ledger::of(queue).era + 1));
    queue.set_timer("sweep", queue.now());
}

#[interceptor(
    attaches = [queues],
    reads_body = [deliver, restore],
    example = r#"{"limit": 2, "key": "routing_key"}"#,
    invariant(max_unacked, key = "{key}", limit = "{limit}")
)]
impl Interceptor for Concurrency {
    fn on_deliver(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Deliver> {
        let Some(key) = self.key_of(message) else { return Ok(Deliver::Pass) };
        let ledger = Ledger::of(queue);
        if ledger.count(&key) >= self.limit.get() {
            let wait = if self.key.is_some() { Deliver::WaitOn(key, Time::NEVER) } else { Deliver::Pause(Time::NEVER) };
            return Ok(wait.because("at the concurrency limit"));
        }
        ledger.add(message.id(), key);
        Ok(Deliver::Pass)
    }

    fn on_settle(&mut self, message: &Message, _: Settlement, queue: &mut Queue) -> Result<Settle> {
        let ledger = Ledger::of(queue);
        // Only a key that was at its limit has messages that wait on it.
        match ledger.remove(message.id()).filter(|key| ledger.count(key) + 1 >= self.limit.get()) {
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
            start_afresh(queue);
            queue.state().put("recounting", &true);
            self.has_restored = true;
        }
        let ledger = Ledger::of(queue);
        // A restore that starts again shows the same messages again.
        ledger.remove(message.id());
        if let Some(key) = self.key_of(message) {
            ledger.add(message.id(), key);
        }
        Ok(())
    }

    /// Consumers have nothing, unless a restore has just counted what they have.
    fn on_recover(&mut self, queue: &mut Queue) -> Result<()> {
        if !self.is_recounting(queue) {
            start_afresh(queue);
        }
        queue.state().delete("recounting");
        Ok(())
    }

    fn on_timer(&mut self, name: &[u8], queue: &mut Queue) -> Result<()> {
        let Ledger { state, era } = Ledger::of(queue);
        let oldest: u64 = state.get("oldest-era").unwrap_or(0);
        if oldest < era {
            if state.scan((oldest,)).take(SLICE).inspect(|key| state.delete(key)).count() < SLICE {
                state.put("oldest-era", &(oldest + 1));
            }
            queue.set_timer(name, queue.now());
        }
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
