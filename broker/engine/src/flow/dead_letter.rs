//! Dead-lettering, with the history in RabbitMQ's `x-death` header.

use super::hidden::{take_foreign_mark, take_header};
use super::route::keys_in;
use super::{Fate, Origin};
use crate::limits::MAX_HOPS;
use crate::node::NodeId;
use crate::plugin::{Blame, Lineage};
use crate::staging::Staged;
use crate::traces::What;
use crate::{Engine, Millis};
use sluice_abi::{Hook, Removal};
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
    /// Sends a message to its queue's dead-letter exchange. If no queue takes it, it is parked; or, with no `blame` and
    /// no promise of at-least-once, discarded, as someone asked.
    pub(super) fn dead_letter(
        &mut self,
        from: NodeId,
        message: &Message,
        reason: &str,
        blame: Option<Box<Blame>>,
        lineage: Lineage,
    ) -> Staged {
        let at_least_once = self.nodes[from].as_queue().is_some_and(|queue| queue.settings.at_least_once == Some(true));
        let must_land = blame.is_some() || at_least_once;
        let obstacle = match self.route_dead_letter(from, message, reason, must_land, lineage)? {
            Ok(()) => return Ok(()),
            Err(Obstacle::Nowhere(_)) if !must_land => return Ok(()),
            Err(Obstacle::Nowhere(text) | Obstacle::Limit(text)) => text,
        };
        let mut blame = blame.unwrap_or_else(|| Blame::on_broker(Hook::Remove, format!("dead-lettered as {reason}")));
        if let Some(step) = self.trace(from, blame.hook, What::Removed(Removal::Parked), lineage.left_as, Some(message))
        {
            step.reason.clone_from(&obstacle);
        }
        blame.text = format!("{}; {obstacle}", blame.text);
        self.park(&self.nodes[from].destination(), message, &blame)
    }

    fn route_dead_letter(
        &mut self,
        from: NodeId,
        before: &Message,
        reason: &str,
        must_land: bool,
        lineage: Lineage,
    ) -> Staged<Result<(), Obstacle>> {
        let source = &self.nodes[from];
        let settings = source.as_queue().map(|queue| &queue.settings);
        let Some((settings, name)) = settings.and_then(|it| Some((it, it.dead_letter_exchange.as_ref()?))) else {
            return Ok(Err(Obstacle::Nowhere("there is no dead-letter exchange".into())));
        };
        let Ok(exchange) = self.exchange_named(name) else {
            return Ok(Err(Obstacle::Nowhere(format!("the dead-letter exchange '{name}' does not exist"))));
        };
        if lineage.hops >= MAX_HOPS {
            return Ok(Err(Obstacle::Limit(format!("it was dead-lettered more than {MAX_HOPS} times in a row"))));
        }
        if self.op.budget.is_spent() {
            return Ok(Err(Obstacle::Limit(super::TOO_MUCH_WORK.into())));
        }
        let mut message = before.clone();
        let history = if take_foreign_mark(&mut message) { Vec::new() } else { deaths(&message) };
        let keys = keys_of(&message, &history);
        if settings.dead_letter_key.is_some() {
            take_header(&mut message, "BCC");
        }
        let rekeyed = settings.dead_letter_key.is_some() || keys.len() <= keys_in(&message, "CC").len();
        let history = record_death(&mut message, (history, keys), &source.name, reason, self.clock.wall());
        let key = settings.dead_letter_key.as_deref().unwrap_or(before.routing_key());
        let history = match history.and_then(|history| message.set_address(name, key).map(|()| history)) {
            Ok(history) => history,
            Err(error) => return Ok(Err(Obstacle::Limit(error.to_string()))),
        };
        // A cycle with a consumer's rejection in it is a retry. One without would go round by itself for ever.
        let automatic = history.iter().take_while(|death| text(death, "reason") != "rejected");
        let barred: Vec<_> = automatic.map(|death| text(death, "queue").to_owned()).collect();
        let lineage = Lineage { hops: lineage.hops + 1, left_as: 0, ..lineage };
        let (origin, mut fate) =
            (Origin { lineage, barred: &barred, rekeyed, must_land, ..Origin::default() }, Fate::default());
        self.route(exchange, &message, origin, &mut fate)?;
        let nowhere = || Obstacle::Nowhere("the dead-letter exchange routes it to no queue".into());
        Ok(if fate.is_unroutable() { Err(nowhere()) } else { Ok(()) })
    }
}

/// Why a dead letter did not go on.
enum Obstacle {
    Nowhere(String),
    /// One of the broker's own, which nobody asked for.
    Limit(String),
}
