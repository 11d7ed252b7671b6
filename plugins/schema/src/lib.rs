//! Checks bodies against a JSON Schema.
//!
//! The validator is the plugin's own: the established crates bring a URL library, IDNA tables and every meta-schema,
//! which make a module of megabytes for the broker to compile.

mod check;
mod compile;
mod draft;
mod index;
mod pattern;
mod rule;
mod uri;

use rule::Rules;
use sluice_sdk::prelude::*;

/// Refuses or dead-letters a message whose body fails a JSON Schema, and says where it failed.
#[derive(Config)]
struct Schema {
    /// The JSON Schema, as a table or as JSON text.
    schema: Value,
    /// What happens to a message that fails. Only a queue can dead-letter, which adds the header x-schema-error.
    #[config(default = "refuse")]
    invalid: Action,
    #[config(skip)]
    rules: Rules,
}

#[derive(Config, PartialEq)]
enum Action {
    Refuse,
    DeadLetter,
}

#[interceptor(example = r#"{"schema": {"type": "object", "required": ["id"]}}"#)]
impl Interceptor for Schema {
    fn setup(&mut self, setup: &Setup) -> Result<()> {
        if self.invalid == Action::DeadLetter && setup.attachment() != Attachment::Queue {
            return Err(Error::setting("invalid", r#"only a queue can dead-letter; expected `invalid` = "refuse""#));
        }
        let rules = match &self.schema {
            Value::Text(json) => Value::from_json(json.trim_start_matches('\u{feff}').as_bytes())
                .and_then(|schema| compile::rules(&schema)),
            table => compile::rules(table),
        };
        self.rules = rules.map_err(|error| Error::setting("schema", format!("`schema`: {error}")))?;
        Ok(())
    }

    fn on_publish(&mut self, message: &mut Message, _: &mut Exchange) -> Result<Publish> {
        Ok(self.fault(message).map_or(Publish::Pass, |fault| Publish::Refuse.because(fault)))
    }

    fn on_enqueue(&mut self, message: &mut Message, _: &mut Queue) -> Result<Enqueue> {
        let Some(fault) = self.fault(message) else { return Ok(Enqueue::Pass) };
        if self.invalid == Action::Refuse {
            return Ok(Enqueue::Refuse.because(fault));
        }
        message.set_header("x-schema-error", &fault);
        Ok(Enqueue::DeadLetter.because(fault))
    }
}

impl Schema {
    fn fault(&self, message: &Message) -> Option<String> {
        match Value::from_json(message.body()) {
            Ok(body) => check::fault(&self.rules, &body),
            Err(error) => Some(format!("the body is {error}")),
        }
    }
}

#[cfg(test)]
mod tests;
