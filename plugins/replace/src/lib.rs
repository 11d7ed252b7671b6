//! Keeps only the newest message of each key.

use sluice_sdk::prelude::*;

/// Has a message replace the older one with its key.
#[derive(Config)]
struct Replace {
    /// What makes a message a newer version of another.
    #[config(argument = "x-replace-key")]
    key: Key,
    /// Whether the newcomer takes the old message's place, or joins the tail.
    #[config(default = "keep")]
    position: Position,
}

#[derive(Config)]
enum Position {
    Keep,
    Tail,
}

#[interceptor(
    attaches = [queues],
    queue_argument = "x-replace-key",
    example = r#"{"key": "routing_key"}"#,
    invariant(newest_wins, key = "{key}")
)]
impl Interceptor for Replace {
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        let older = self.key.of(message).and_then(|key| queue.claim(key, Until::Removed));
        Ok(match (older, &self.position) {
            (None, _) => Enqueue::Pass,
            (Some(older), Position::Keep) => Enqueue::Replace(older),
            (Some(older), Position::Tail) => Enqueue::ReplaceAtTail(older),
        })
    }

    /// The newest of a backlog gets the key. If an older one did, its replacement would overtake a stale message.
    fn on_restore(&mut self, message: &Message, queue: &mut Queue) -> Result<()> {
        if let Some(key) = self.key.of(message) {
            queue.take_over(key, Until::Removed);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
