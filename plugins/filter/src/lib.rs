//! Drops, dead-letters or reroutes messages by an SQL-92 condition.

use sluice_sdk::prelude::*;
use sluice_sql::{Condition, Operand};

/// Drops, dead-letters or reroutes messages by an SQL-92 condition on their headers and JSON fields.
#[derive(Config)]
struct Filter {
    /// Act on the messages for which this is true.
    when: Option<String>,
    /// Act on the messages for which this is false or unknown.
    unless: Option<String>,
    /// What happens to them. Only a queue can dead-letter.
    #[config(default = "drop")]
    action: Action,
    /// Where "reroute" sends them; "" reaches the queue that the routing key names. List the target in emit_to.
    exchange: Option<String>,
    /// The routing key for "reroute". By default, the message's own.
    routing_key: Option<String>,
    #[config(skip)]
    condition: Option<Condition>,
}

#[derive(Config, PartialEq)]
enum Action {
    Drop,
    DeadLetter,
    Reroute,
}

fn pointer_to(path: &str) -> String {
    let mut pointer = String::with_capacity(path.len() + 1);
    for character in std::iter::once('.').chain(path.chars()) {
        match character {
            '.' => pointer.push('/'),
            '~' => pointer.push_str("~0"),
            '/' => pointer.push_str("~1"),
            other => pointer.push(other),
        }
    }
    pointer
}

/// `json.a.b` is a JSON field, a key such as `"property:type"` is itself, and any other name is a header.
fn lookup(message: &Message, name: &str) -> Operand<'static> {
    let value = match name.strip_prefix("json.") {
        Some(path) => message.json(&pointer_to(path)),
        None if name.contains(':') || matches!(name, "body" | "routing_key") => {
            name.parse::<Key>().map_or_else(|_| message.header(name), |key| key.value(message))
        }
        None => message.header(name),
    };
    match value {
        None | Some(Value::Null) => Operand::Null,
        Some(Value::Bool(flag)) => Operand::Bool(flag),
        Some(Value::Int(number) | Value::Timestamp(number)) => Operand::Int(number),
        Some(Value::Float(number)) => Operand::Float(number),
        Some(Value::Text(text)) => Operand::Text(text.into()),
        Some(other) => Operand::Text(other.to_string().into()),
    }
}

#[interceptor(example = r#"{"when": "json.id > 5 OR tenant = 'test'"}"#)]
impl Interceptor for Filter {
    fn setup(&mut self, setup: &Setup) -> Result<()> {
        let (name, source) = match (&self.when, &self.unless) {
            (Some(source), None) => ("when", source),
            (None, Some(source)) => ("unless", source),
            _ => return Err(Error::setting("when", "give exactly one of `when` and `unless`")),
        };
        if source.trim().is_empty() {
            return Err(Error::setting(name, format!("`{name}` is empty; expected an SQL-92 condition")));
        }
        let condition = Condition::parse(source).map_err(|error| Error::setting(name, format!("`{name}`: {error}")))?;
        self.condition = Some(condition);
        let problem = match (&self.action, self.exchange.is_some() || self.routing_key.is_some()) {
            (Action::Reroute, false) => r#""reroute" needs `exchange`, `routing_key` or both"#,
            (Action::Drop | Action::DeadLetter, true) => r#"`exchange` and `routing_key` need `action` = "reroute""#,
            (Action::DeadLetter, _) if setup.attachment() != Attachment::Queue => {
                r#"only a queue can dead-letter; expected `action` = "drop" or "reroute""#
            }
            _ => return Ok(()),
        };
        Err(Error::setting("action", problem))
    }

    fn on_publish(&mut self, message: &mut Message, _: &mut Exchange) -> Result<Publish> {
        let Some(reason) = self.catches(message) else { return Ok(Publish::Pass) };
        if self.action != Action::Reroute {
            return Ok(Publish::Drop.because(reason));
        }
        let address = (message.exchange(), message.routing_key());
        let (exchange, routing_key) = self.target(&address.0, message);
        // A message that was rerouted to this same exchange comes by again.
        if (&exchange, &routing_key) == (&address.0, &address.1) {
            return Ok(Publish::Pass);
        }
        Ok(Publish::Reroute { exchange, routing_key }.because(reason))
    }

    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        let Some(reason) = self.catches(message) else { return Ok(Enqueue::Pass) };
        if self.action == Action::Reroute {
            let (exchange, routing_key) = self.target("", message);
            if exchange.is_empty() && routing_key == queue.name() {
                return Ok(Enqueue::Pass);
            }
            queue.emit(message, &exchange, &routing_key);
        }
        Ok(if self.action == Action::DeadLetter { Enqueue::DeadLetter } else { Enqueue::Drop }.because(reason))
    }
}

impl Filter {
    /// Why the action applies to this message, if it does.
    fn catches(&self, message: &Message) -> Option<String> {
        match (self.condition.as_ref()?.matches(&|name| lookup(message, name)), &self.when, &self.unless) {
            (true, Some(source), _) => Some(format!("matches {source}")),
            (false, _, Some(source)) => Some(format!("does not match {source}")),
            _ => None,
        }
    }

    fn target(&self, default_exchange: &str, message: &Message) -> (String, String) {
        let exchange = self.exchange.as_deref().unwrap_or(default_exchange);
        (exchange.into(), self.routing_key.clone().unwrap_or_else(|| message.routing_key()))
    }
}

#[cfg(test)]
mod tests;
