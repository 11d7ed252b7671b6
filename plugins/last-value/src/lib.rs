//! A last-value cache: a new binding gets the last message of its routing key.

use sluice_sdk::prelude::*;

/// Keeps the last message of each routing key, and sends it to each new binding of that key.
#[derive(Config)]
struct LastValue {
    /// How long to keep a message at most. Without it, one with no expiration stays until the next comes.
    max_age: Option<Duration>,
}

fn time_to_live(message: &Message) -> Option<Duration> {
    Some(Duration::from_millis(message.property(Property::Expiration)?.as_int()?.try_into().ok()?))
}

#[interceptor(
    attaches = [exchanges],
    reads_body = [publish, bind],
    state("*": (Time, Message)),
    exchange_type("x-lvc", routes_as = "direct")
)]
impl Interceptor for LastValue {
    fn on_publish(&mut self, message: &mut Message, exchange: &mut Exchange) -> Result<Publish> {
        let (key, last) = (message.routing_key(), (exchange.now(), message.copy()));
        match time_to_live(message).into_iter().chain(self.max_age).min() {
            Some(Duration::ZERO) => exchange.state().delete(key),
            Some(span) => exchange.state().put_for(key, &last, span),
            None => exchange.state().put(key, &last),
        }
        Ok(Publish::Pass)
    }

    fn on_bind(&mut self, binding: &Binding, exchange: &mut Exchange) -> Result<Permit> {
        let last = exchange.state().get::<(Time, Message)>(binding.routing_key());
        let Some((sent, mut message)) = last.filter(|_| binding.source() == exchange.name()) else {
            return Ok(Permit::Pass);
        };
        if let Some(span) = time_to_live(&message) {
            let left = span.saturating_sub(exchange.now() - sent);
            message.set_property(Property::Expiration, left.as_millis().to_string());
        }
        match binding.kind() {
            Attachment::Queue => exchange.emit(&message, "", binding.destination()),
            _ => exchange.emit(&message, binding.destination(), binding.routing_key()),
        }
        Ok(Permit::Pass)
    }
}

#[cfg(test)]
mod tests;
