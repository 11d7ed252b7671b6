//! A binding, ready to be followed.

use crate::api::{Binding, Destination, Error};
use crate::model::{DestinationId, Routing};
use crate::rabbitmq::headers_exchange;
use crate::selector::{Selector, Standing};
use sluice_message::{Message, Table};
use std::cmp::Ordering;

pub struct ResolvedBinding {
    /// With its arguments sorted.
    pub binding: Binding,
    pub source: DestinationId,
    pub target: DestinationId,
    encoded_arguments: Vec<u8>,
    selector: Option<Selector>,
    no_local: Option<String>,
}

impl ResolvedBinding {
    pub fn new(
        mut binding: Binding,
        source: DestinationId,
        target: DestinationId,
        routing: Routing,
    ) -> Result<Self, Error> {
        binding.arguments.sort();
        if routing == Routing::Headers {
            headers_exchange::check(&binding.arguments)?;
        }
        Ok(Self {
            source,
            target,
            encoded_arguments: binding.arguments.to_bytes(),
            selector: Selector::from_arguments(&binding.arguments)?,
            no_local: binding.arguments.get("x-no-local").and_then(|id| id.as_str()).map(Into::into),
            binding,
        })
    }

    /// Whether it takes a message that matches it, from the client with this id.
    #[inline]
    pub fn takes(&self, message: &Message, client_id: Option<&str>) -> bool {
        (self.no_local.is_none() || self.no_local.as_deref() != client_id)
            && self.selector.as_ref().is_none_or(|selector| selector.matches(message, Standing::default()))
    }

    /// As plugins see it.
    pub fn describe(&self) -> Table {
        let Binding { source, destination, routing_key, arguments } = &self.binding;
        Table::new()
            .with("source", source.as_str())
            .with("destination", destination.name())
            .with("kind", destination.kind())
            .with("routing_key", routing_key.as_str())
            .with("arguments", arguments.clone())
    }

    pub fn bytes(&self) -> usize {
        self.binding.routing_key.len() + self.encoded_arguments.len()
    }

    fn identity(&self) -> (&str, &Destination, &str, &[u8]) {
        (&self.binding.source, &self.binding.destination, &self.binding.routing_key, &self.encoded_arguments)
    }
}

impl Ord for ResolvedBinding {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for ResolvedBinding {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Eq for ResolvedBinding {}

impl PartialEq for ResolvedBinding {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}
