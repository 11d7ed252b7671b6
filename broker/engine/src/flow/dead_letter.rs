//! Dead-lettering, with the history in RabbitMQ's `x-death` header.

use super::hidden::{take_foreign_mark, take_header};
use super::route::keys_in;
use super::{Fate, Origin};
use crate::limits::MAX_HOPS;
use crate::node::NodeId;
use crate::plugin::{Blame, Lineage};
use crate::staging::Staged;
use crate::{Engine, Millis};
use sluice_abi::Hook;
use sluice_message::{Error, Message, Property, Table, Value};

/// The deaths that a history keeps: the latest, of each queue and reason.
const MAX_DEATHS: usize = 100;

/// The entries of `x-death`, the latest first.
pub fn deaths(message: &Message) -> Vec<Table> {
    let Some(Value::Array(entries)) = message.header("x-death").map(|header| header.decode()) else {
        return Vec::new();
    };
    entries.iter().filter_map(Value::as_table).cloned().collect()
}

pub fn text<'a>(death: &'a Table, name: &str) -> &'a str {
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

impl Engine {
    /// Sends a message to its queue's dead-letter exchange. Without one, it is discarded.
    pub(super) fn dead_letter(&mut self, from: NodeId, mut message: Message, reason: &str, lineage: Lineage) -> Staged {
        let source = &self.nodes[from];
        let Some(settings) = source.as_queue().map(|queue| &queue.settings) else { return Ok(()) };
        let Some(name) = &settings.dead_letter_exchange else { return Ok(()) };
        let Ok(exchange) = self.exchange_named(name) else { return Ok(()) };
        let before = message.clone();
        let history = if take_foreign_mark(&mut message) { Vec::new() } else { deaths(&message) };
        let keys = keys_of(&message, &history);
        if settings.dead_letter_key.is_some() {
            take_header(&mut message, "BCC");
        }
        let rekeyed = settings.dead_letter_key.is_some() || keys.len() <= keys_in(&message, "CC").len();
        let history = record_death(&mut message, (history, keys), &source.name, reason, self.now).and_then(|history| {
            message.set_address(name, settings.dead_letter_key.as_deref().unwrap_or(before.routing_key()))?;
            Ok(history)
        });
        let history = match history {
            Ok(history) if lineage.hops < MAX_HOPS => history,
            outcome => {
                let too_far = format!("it was dead-lettered more than {MAX_HOPS} times in a row");
                let text = outcome.err().map_or(too_far, |error| error.to_string());
                return self.park(&source.destination(), &before, &Blame::on_broker(Hook::Remove, text));
            }
        };
        // A cycle with a consumer's rejection in it is a retry. One without would go round by itself for ever.
        let automatic = history.iter().take_while(|death| text(death, "reason") != "rejected");
        let barred: Vec<_> = automatic.map(|death| text(death, "queue").to_owned()).collect();
        let lineage = Lineage { hops: lineage.hops + 1, ..lineage };
        self.route(
            exchange,
            &message,
            Origin { lineage, barred: &barred, rekeyed, ..Origin::default() },
            &mut Fate::default(),
        )
    }
}
