//! Holds a message for its `x-delay` header. A later message with the same key takes its place, or cancels it.

use sluice_sdk::prelude::*;

const DELAY: &str = "x-delay";
const CANCEL: &str = "x-delay-cancel";

/// Holds a message for the milliseconds in its x-delay header.
#[derive(Config)]
struct Delay {
    /// A message cancels the one with its key that is not yet delivered. With the header x-delay-cancel = true, it
    /// does nothing else.
    #[config(default = "header:x-delay-key")]
    key: Key,
    /// The delay of a message that has no x-delay header.
    default: Option<Duration>,
}

enum Plan {
    Now,
    At(Time),
    OnlyCancel,
    Invalid,
}

const INVALID: &str = "the header `x-delay` must be a number of milliseconds";

#[interceptor(
    attaches = [queues, exchanges],
    queue_argument = "x-jms-delay",
    exchange_type("x-delayed-message", routes_as = "argument:x-delayed-type"),
    invariant(not_early, delay = "header:x-delay", default = "{default}"),
    invariant(newest_wins, key = "{key}", until = "deliver", only = "queues")
)]
impl Interceptor for Delay {
    fn on_publish(&mut self, message: &mut Message, exchange: &mut Exchange) -> Result<Publish> {
        Ok(match self.plan(message, exchange) {
            Plan::Now => Publish::Pass,
            Plan::At(due) => Publish::Hold(due),
            Plan::OnlyCancel => Publish::Drop.because("a cancellation"),
            Plan::Invalid => Publish::Refuse.because(INVALID),
        })
    }

    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        Ok(match self.plan(message, queue) {
            Plan::Now => Enqueue::Pass,
            Plan::At(due) => Enqueue::Hold(due),
            Plan::OnlyCancel => Enqueue::Drop.because("a cancellation"),
            Plan::Invalid => Enqueue::Refuse.because(INVALID),
        })
    }

    fn on_restore(&mut self, message: &Message, here: &mut Destination) -> Result<()> {
        if let Some(key) = self.key.of(message) {
            here.take_over(key, Until::Delivered);
        }
        Ok(())
    }
}

impl Delay {
    fn plan(&self, message: &mut Message, here: &mut Destination) -> Plan {
        let delay = match message.header(DELAY).map(|ms| ms.as_float()) {
            None => self.default,
            Some(None) => return Plan::Invalid,
            Some(Some(ms)) if ms <= 0.0 => None,
            Some(Some(ms)) => {
                // As in RabbitMQ, the header turns negative: a message that is sent on is not delayed again.
                message.set_header(DELAY, -(ms.ceil() as i64));
                Some(Duration::from_millis(ms.ceil() as u64))
            }
        };
        if let Some(key) = self.key.of(message) {
            if let Some(earlier) = here.take_over(key, Until::Delivered) {
                here.remove(earlier);
            }
            if message.header(CANCEL).and_then(|cancel| cancel.as_bool()) == Some(true) {
                return Plan::OnlyCancel;
            }
        }
        delay.map_or(Plan::Now, |delay| Plan::At(here.now() + delay))
    }
}

#[cfg(test)]
mod tests;
