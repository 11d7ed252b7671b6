//! Brings a requeued message back after growing pauses, and then dead-letters it.

use sluice_sdk::prelude::*;
use std::num::NonZeroU32;

/// Holds a requeued message for growing pauses, and dead-letters it once it is out of attempts.
#[derive(Config)]
struct Retry {
    /// How often a message is delivered in all.
    #[config(default = 5)]
    attempts: NonZeroU32,
    /// The first pause.
    #[config(default = "1s")]
    pause: Duration,
    /// Each pause is this many times the one before.
    #[config(default = 2)]
    factor: f64,
    /// The longest pause.
    #[config(default = "1h")]
    max_pause: Duration,
    /// Up to this share of a pause, from 0 to 1, is taken off at random, so that retries spread out.
    #[config(default = 0)]
    jitter: f64,
}

#[interceptor(attaches = [queues], reads_body = [])]
impl Interceptor for Retry {
    fn setup(&mut self, _: &Setup) -> Result<()> {
        if self.factor < 1.0 {
            return Err(Error::setting("factor", "`factor` must be 1 or more"));
        }
        if !(0.0..=1.0).contains(&self.jitter) {
            return Err(Error::setting("jitter", "`jitter` must be from 0 to 1"));
        }
        if self.pause > self.max_pause {
            return Err(Error::setting("pause", "`pause` is longer than `max_pause`"));
        }
        Ok(())
    }

    /// A lost consumer counts as an attempt too: the message may be what killed it.
    fn on_settle(&mut self, message: &Message, how: Settlement, queue: &mut Queue) -> Result<Settle> {
        if matches!(how, Settlement::Ack | Settlement::Reject) || message.is_untried() {
            return Ok(Settle::Pass);
        }
        let earlier = message.delivery_count();
        if earlier >= self.attempts.get() - 1 {
            return Ok(Settle::DeadLetter.because(format!("failed {} times", self.attempts)));
        }
        let grown_ms = self.pause.as_millis() as f64 * self.factor.powi(earlier.min(1000) as i32).min(f64::MAX);
        let chance = queue.random() as f64 / u64::MAX as f64;
        let pause_ms = grown_ms.min(self.max_pause.as_millis() as f64) * (1.0 - self.jitter * chance);
        Ok(Settle::Hold(queue.now() + Duration::from_millis(pause_ms as u64)))
    }
}

#[cfg(test)]
mod tests;
