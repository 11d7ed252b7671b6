//! A way in for HTTP and SOAP clients, at `/in/NAME`.

use crate::PasswordHash;
use serde::{Deserialize, Serialize};
use sluice_engine::Access;
use std::collections::BTreeMap;

/// The default exchange, as rights name it.
pub(crate) const DEFAULT_EXCHANGE: &str = "amq.default";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// Unique in the broker.
    pub name: String,
    pub vhost: String,
    pub to: EndpointTarget,
    /// The caller waits for a consumer's reply.
    pub reply: bool,
    /// For the confirm and the reply together.
    pub timeout_ms: u64,
    /// A body's limit, where that is below the broker's.
    pub message_bytes: Option<usize>,
    /// The request's headers that become the message's.
    pub headers: Vec<String>,
    /// By user: a bearer token that logs in at this endpoint alone.
    pub tokens: BTreeMap<String, PasswordHash>,
    /// The document's text.
    pub wsdl: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndpointTarget {
    Queue(String),
    /// With no routing key, the caller gives one.
    Exchange {
        name: String,
        routing_key: Option<String>,
    },
}

impl Endpoint {
    pub fn queue(&self) -> Option<&str> {
        match &self.to {
            EndpointTarget::Queue(name) => Some(name),
            EndpointTarget::Exchange { .. } => None,
        }
    }

    /// Whether these rights allow a call. The default exchange reaches every queue, so the right to it will do for one.
    pub fn admits(&self, access: &Access) -> bool {
        match &self.to {
            EndpointTarget::Queue(name) => access.allows_write(name) || access.allows_write(DEFAULT_EXCHANGE),
            EndpointTarget::Exchange { name, .. } => access.allows_write(name),
        }
    }
}
