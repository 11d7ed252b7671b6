//! Orders a queue by a field of its messages, with optional ageing.

use sluice_sdk::prelude::*;
use std::collections::BTreeMap;

/// Gives each message a priority from one of its fields.
#[derive(Config)]
struct Priority {
    /// The field that decides.
    #[config(default = "property:priority")]
    from: Key,
    /// The priority, from 0 to 255, for each value of the field. Without a map, the value itself is the priority.
    map: Option<BTreeMap<String, u8>>,
    /// The priority for any other value. Without it, the priority is unchanged.
    default: Option<u8>,
    /// Each full span of waiting adds one level, so that no message starves.
    age: Option<Duration>,
}

#[interceptor(attaches = [queues])]
impl Interceptor for Priority {
    fn setup(&mut self, _: &Setup) -> Result<()> {
        match self.age {
            Some(Duration::ZERO) => Err(Error::setting("age", "`age` must be longer than zero")),
            _ => Ok(()),
        }
    }

    fn on_enqueue(&mut self, message: &mut Message, _: &mut Queue) -> Result<Enqueue> {
        match (self.level(message), self.age) {
            (Some(level), None) => message.set_priority(level),
            (None, None) => {}
            (level, Some(age)) => {
                if let Some(level) = level.or_else(|| stated_level(message)) {
                    message.set_priority(level);
                }
                message.set_ageing(age);
            }
        }
        Ok(Enqueue::Pass)
    }

    fn on_restore(&mut self, message: &Message, queue: &mut Queue) -> Result<()> {
        let Some(age) = self.age else { return Ok(()) };
        message.set_ageing(age);
        // Version 0.1.0 stored such a message with priority 0, and its level as a head start in its rank.
        let is_in_rank = |level: &u8| {
            message.priority() == 0
                && message.rank() == (message.arrival() - age.saturating_mul((*level).into())).as_millis()
        };
        if let Some(level) = stated_level(message).filter(|level| *level > 0).filter(is_in_rank) {
            queue.set_priority(message.id(), level);
        }
        Ok(())
    }
}

fn stated_level(message: &Message) -> Option<u8> {
    message.property(Property::Priority)?.as_int()?.try_into().ok()
}

impl Priority {
    fn level(&self, message: &Message) -> Option<u8> {
        let value = self.from.text(message)?;
        match &self.map {
            Some(map) => map.get(&value).copied().or(self.default),
            None => value.parse().ok().or(self.default),
        }
    }
}

#[cfg(test)]
mod tests;
