//! Where a target publishes.

use crate::{session::Session, spec::End, spec::Unroutable};
use sluice_engine::{KEPT_ADDRESS, Publish};
use sluice_message::{Message, Value};

pub const UNROUTABLE: &str = "the exchange routes it to no queue";
/// `CC` would put a copy into every queue that it names, although the message has been routed already.
const FORMER_CC: &str = "x-sluice-cc";

pub struct Route {
    exchange: String,
    /// `None` keeps the message's own.
    routing_key: Option<String>,
    /// So a message that finds no queue means that the queue has gone.
    pub is_to_queue: bool,
    is_mandatory: bool,
    keeps_address: bool,
}

impl Route {
    pub fn of(end: &End) -> Self {
        Self {
            exchange: end.exchange.clone().unwrap_or_default(),
            routing_key: end.queue.clone().or(end.routing_key.clone()),
            is_to_queue: end.queue.is_some(),
            is_mandatory: end.unroutable != Some(Unroutable::Drop),
            keeps_address: end.keep_address == Some(true),
        }
    }

    /// An error is a refusal for good.
    pub fn publish(&self, original: &Message, session: &Session) -> Result<Publish, String> {
        let mut message = original.clone();
        let routing_key = self.routing_key.as_deref().unwrap_or(original.routing_key());
        let mut edit = || {
            if (original.exchange(), original.routing_key()) != (&self.exchange, routing_key) {
                message.set_address(&self.exchange, routing_key)?;
            }
            if self.keeps_address {
                let address = [original.exchange(), original.routing_key()].map(Value::from);
                return message.set_header(KEPT_ADDRESS, Some(&Value::Array(address.into())));
            }
            // The engine would take a sender's for the bridge's own.
            message.set_header(KEPT_ADDRESS, None)?;
            if let Some(copies) = original.header("CC").filter(|_| self.is_to_queue) {
                message.set_header("CC", None)?;
                message.set_header(FORMER_CC, Some(&copies.decode()))?;
            }
            Ok(())
        };
        edit().map_err(|error: sluice_message::Error| error.to_string())?;
        match session.can_carry(&message) {
            true => Ok(Publish { message, mandatory: self.is_mandatory, confirm: true }),
            false => Err("its properties do not fit into one of the far side's frames".into()),
        }
    }
}
