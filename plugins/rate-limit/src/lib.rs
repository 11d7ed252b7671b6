//! At most N deliveries in any span, for each key. A message over the limit waits in its place.
//!
//! | State | Meaning |
//! |---|---|
//! | `sent/KEY/SLOT` | When one of the key's last N deliveries happened. The slots are used in turn |
//! | `next/KEY` | The slot whose turn it is |

mod lines;

use sluice_sdk::prelude::*;
use std::num::NonZeroU32;

/// Delivers at most `limit` messages in any span of `per`, for each key. Other keys keep flowing.
#[derive(Config)]
struct RateLimit {
    /// The most deliveries in one span.
    limit: NonZeroU32,
    /// The span.
    #[config(default = "1s")]
    per: Duration,
    /// What has a limit of its own. Without it, the whole queue has one.
    key: Option<Key>,
}

#[interceptor(
    attaches = [queues],
    state("next/*": u32, "sent/*": Time),
    reads_body = [deliver],
    example = r#"{"limit": 2, "key": "routing_key"}"#,
    invariant(max_rate, key = "{key}", limit = "{limit}", per = "{per}")
)]
impl Interceptor for RateLimit {
    fn setup(&mut self, _: &Setup) -> Result<()> {
        if self.per.is_zero() { Err(Error::setting("per", "`per` must be longer than zero")) } else { Ok(()) }
    }

    fn on_deliver(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Deliver> {
        let Some(key) = self.key.as_ref().map_or(Some(Vec::new()), |key| key.of(message)) else {
            return Ok(Deliver::Pass);
        };
        let (state, now) = (queue.state(), queue.now());
        let slot = state.get::<u32>(("next", &key)).unwrap_or(0) % self.limit;
        let free_at = state.get::<Time>(("sent", &key, slot)).map_or(now, |sent| sent + self.per);
        if free_at > now {
            let wait = if self.key.is_some() { Deliver::WaitOn(key, free_at) } else { Deliver::Pause(free_at) };
            return Ok(wait.because("over the rate limit"));
        }
        state.put_for(("sent", &key, slot), &now, self.per);
        state.put_for(("next", &key), &(slot + 1), self.per);
        Ok(Deliver::Pass)
    }

    fn on_restore(&mut self, message: &Message, queue: &mut Queue) -> Result<()> {
        lines::release(message.id(), queue);
        Ok(())
    }

    fn on_recover(&mut self, queue: &mut Queue) -> Result<()> {
        lines::sweep(queue);
        Ok(())
    }

    fn on_timer(&mut self, _: &[u8], queue: &mut Queue) -> Result<()> {
        self.on_recover(queue)
    }
}

#[cfg(test)]
mod tests;
