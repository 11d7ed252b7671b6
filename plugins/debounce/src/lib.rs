//! Delivers the newest message of a key, once the key has been quiet for a span.
//!
//! Each message replaces the one before it, and is held. With `max_wait`, the state has the time by which a key's
//! message must be free, until that time has come.

use sluice_sdk::prelude::*;

/// Delivers only the newest message of each key, once no other has come for a span.
#[derive(Config)]
struct Debounce {
    /// What makes a message a newer version of another.
    key: Key,
    /// How long a key must be quiet.
    #[config(default = "1s")]
    quiet: Duration,
    /// The longest that a key is held back, from the first message of a burst. Without it, a key that is never quiet
    /// is never delivered.
    max_wait: Option<Duration>,
}

#[interceptor(
    attaches = [queues],
    state("*": Time),
    example = r#"{"key": "routing_key"}"#,
    example = r#"{"key": "routing_key", "quiet": "2s", "max_wait": "5s"}"#,
    invariant(newest_wins, key = "{key}"),
    invariant(not_early, key = "{key}", default = "{quiet}", unless = "max_wait")
)]
impl Interceptor for Debounce {
    fn setup(&mut self, _: &Setup) -> Result<()> {
        if self.quiet.is_zero() {
            return Err(Error::setting("quiet", "`quiet` must be longer than zero"));
        }
        if self.max_wait.is_some_and(|max_wait| max_wait < self.quiet) {
            return Err(Error::setting("max_wait", "`max_wait` is shorter than `quiet`"));
        }
        Ok(())
    }

    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        let Some(key) = self.key.of(message) else { return Ok(Enqueue::Pass) };
        let (older, now) = (queue.claim(&key, Until::Removed), queue.now());
        let latest = match self.max_wait {
            None => Time::NEVER,
            Some(_) if older.is_some_and(|older| queue.contains(older)) => queue.state().get(&key).unwrap_or(now),
            Some(max_wait) => begin_burst(&key, now + max_wait, queue),
        };
        let due = latest.min(now + self.quiet);
        Ok(older.map_or(Enqueue::Hold(due), |older| Enqueue::ReplaceAndHold(older, due)))
    }

    /// The newest of a backlog gets the key.
    fn on_restore(&mut self, message: &Message, queue: &mut Queue) -> Result<()> {
        let Some(key) = self.key.of(message) else { return Ok(()) };
        queue.take_over(&key, Until::Removed);
        if let Some(latest) = self.max_wait.map(|max_wait| message.arrival() + max_wait)
            && latest > queue.now()
            && queue.state().get::<Time>(&key).is_none_or(|other| latest < other)
        {
            begin_burst(&key, latest, queue);
        }
        Ok(())
    }
}

fn begin_burst(key: &[u8], latest: Time, queue: &Queue) -> Time {
    queue.state().put_for(key, &latest, latest - queue.now());
    latest
}

#[cfg(test)]
mod tests;
