//! A dead letter's new address, and its history in the `x-death` header.

use super::headers::{FOREIGN_HISTORY, keys_in, strip_blind_copies, take_header};
use crate::api::Millis;
use crate::model::DeathCause;
use sluice_message::{Error, Message, Property, Table, Value};

/// The deaths that a history keeps: the latest, of each queue and reason.
const MAX_DEATHS: usize = 100;

/// The entries of `x-death`, the latest first.
fn deaths(message: &Message) -> Vec<Table> {
    let Some(Value::Array(entries)) = message.header("x-death").map(|header| header.decode()) else {
        return Vec::new();
    };
    entries.iter().filter_map(Value::as_table).cloned().collect()
}

fn text<'a>(death: &'a Table, name: &str) -> &'a str {
    death.get(name).and_then(Value::as_str).unwrap_or_default()
}

/// The keys that routed a message to its queue, but for those in `BCC`. Once a dead-letter routing key has replaced
/// them, its `CC` is only a header.
fn keys_of(message: &Message, history: &[Table]) -> Vec<Value> {
    let mut keys = [vec![message.routing_key().into()], keys_in(message, "CC")].concat();
    if history.first().is_some_and(|death| death.get("routing-keys").and_then(Value::as_array) != Some(&keys)) {
        keys.truncate(1);
    }
    keys
}

/// Adds a death to a message's history, and returns that.
fn record_death(
    message: &mut Message,
    (mut history, keys): (Vec<Table>, Vec<Value>),
    queue: &str,
    reason: &str,
    now: Millis,
) -> Result<Vec<Table>, Error> {
    let (is_first, exchange) = (history.is_empty(), message.exchange().to_owned());
    let earlier = history.iter().position(|death| text(death, "queue") == queue && text(death, "reason") == reason);
    let mut death = earlier.map(|index| history.remove(index)).unwrap_or_else(|| {
        let death = Table::new().with("count", 0_i64).with("reason", reason).with("queue", queue);
        let death =
            death.with("time", Value::Timestamp(now / 1_000)).with("exchange", &*exchange).with("routing-keys", keys);
        match message.property(Property::Expiration) {
            Some(expiration) => death.with("original-expiration", expiration.decode()),
            None => death,
        }
    });
    death.insert("count", death.get("count").and_then(Value::as_i64).unwrap_or(0).saturating_add(1));
    history.insert(0, death);
    history.truncate(MAX_DEATHS);
    message.set_property(Property::Expiration, None)?;
    message.set_header("x-death", Some(&Value::Array(history.iter().cloned().map(Value::Table).collect())))?;
    for which in is_first.then_some("first").into_iter().chain(["last"]) {
        for (name, value) in [("exchange", &*exchange), ("queue", queue), ("reason", reason)] {
            message.set_header(&format!("x-{which}-death-{name}"), Some(&value.into()))?;
        }
    }
    Ok(history)
}

pub fn cause_name(cause: DeathCause) -> &'static str {
    match cause {
        DeathCause::Rejected => "rejected",
        DeathCause::Expired => "expired",
        DeathCause::Overflow => "maxlen",
        DeathCause::DeliveryLimit => "delivery_limit",
        DeathCause::Interceptor => "interceptor",
    }
}

pub struct DeadLetter {
    pub message: Message,
    /// The queues that would close a cycle.
    pub barred: Vec<String>,
    /// One routing key has taken the place of all its keys, those in `CC` too.
    pub rekeyed: bool,
}

impl DeadLetter {
    /// `now` is by the wall clock.
    pub fn new(
        before: &Message,
        queue: &str,
        cause: DeathCause,
        (exchange, key): (&str, Option<&str>),
        now: Millis,
    ) -> Result<Self, Error> {
        let mut message = before.clone();
        let history = if take_header(&mut message, FOREIGN_HISTORY) { Vec::new() } else { deaths(&message) };
        let keys = keys_of(&message, &history);
        if key.is_some() {
            strip_blind_copies(&mut message);
        }
        let rekeyed = key.is_some() || keys.len() <= keys_in(&message, "CC").len();
        let history = record_death(&mut message, (history, keys), queue, cause_name(cause), now)?;
        message.set_address(exchange, key.unwrap_or(before.routing_key()))?;
        // A cycle with a consumer's rejection in it is a retry. One without would go round by itself for ever.
        let automatic = history.iter().take_while(|death| text(death, "reason") != cause_name(DeathCause::Rejected));
        Ok(Self { message, barred: automatic.map(|death| text(death, "queue").to_owned()).collect(), rekeyed })
    }
}

pub fn has_died(message: &Message) -> bool {
    message.header("x-death").is_some()
}

/// The queue that last dead-lettered a message, and the message with the address that it had there.
pub fn before_death(message: &Message) -> Option<(String, Message)> {
    let (death, mut before) = (deaths(message).into_iter().next()?, message.clone());
    let key = death.get("routing-keys")?.as_array()?.first()?.as_str()?;
    before.set_address(text(&death, "exchange"), key).ok()?;
    Some((text(&death, "queue").into(), before))
}
