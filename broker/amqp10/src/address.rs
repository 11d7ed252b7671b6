//! Addresses: plain names, RabbitMQ's paths, and the spellings of STOMP and ActiveMQ.

use crate::error::{Condition, Error};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sluice_connection::activemq::is_queue_pattern;
use sluice_connection::mapping::{TOPIC_EXCHANGE, unescape};
use sluice_message::MAX_NAME_BYTES;

pub const MANAGEMENT: &str = "/management";
pub const QUEUES: &str = "/queues/";
/// Starts the names that the broker makes up.
pub const GENERATED_PREFIX: &str = "amq.gen-";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// One that `is_made` is declared on first use.
    Queue { name: String, is_made: bool },
    /// A key of `amq.topic`. Unlike an exchange, a topic accepts a message that nobody wants.
    Topic(String),
    /// With no key, each message's subject is its key.
    Exchange { name: String, key: Option<String> },
}

impl Address {
    /// `is_topic` says what a plain name stands for.
    pub fn parse(text: &str, is_topic: bool) -> Result<Self, Error> {
        let invalid = |cause: &str| {
            let shown = &text[..text.floor_char_boundary(MAX_NAME_BYTES)];
            Condition::InvalidField.with(format!("invalid address {shown:?}: {cause}"))
        };
        let key = |key: String| match key.len() {
            0..=MAX_NAME_BYTES => Ok(key),
            _ => Err(invalid("a name is longer than 255 bytes")),
        };
        let name = |name: String| if name.is_empty() { Err(invalid("the name is empty")) } else { key(name) };
        let decoded = |part| decode(part).ok_or_else(|| invalid("it is not UTF-8"));
        // Names with this prefix are the broker's to give, so a missing one is a reply queue that has gone.
        let made = |text: String| match name(text)? {
            name if is_queue_pattern(&name) => Err(invalid("a wildcard cannot stand for queues: name one")),
            name => Ok(Self::Queue { is_made: !name.starts_with("amq."), name }),
        };
        let existing = |text: String| name(text).map(|name| Self::Queue { name, is_made: false });

        let Some(path) = text.strip_prefix('/') else {
            return match text.split_once("://") {
                // ActiveMQ would take it for a list, or for a name with options.
                _ if text.contains([',', '?']) => Err(invalid("write a name with , or ? as /queue/NAME or /topic/KEY")),
                Some(("queue", rest)) => made(rest.into()),
                Some(("topic", rest)) => name(rest.into()).map(Self::Topic),
                _ if is_topic => name(text.into()).map(Self::Topic),
                _ => made(text.into()),
            };
        };
        let (kind, rest) = path.split_once('/').unwrap_or_default();
        match (kind, rest.split_once('/')) {
            ("queues", None) => existing(decoded(rest)?),
            ("exchanges", parts) => {
                let (exchange, routing_key) = parts.unwrap_or((rest, ""));
                Ok(Self::Exchange { name: name(decoded(exchange)?)?, key: Some(key(decoded(routing_key)?)?) })
            }
            ("queue", _) => made(unescape(rest)),
            ("amq", Some(("queue", rest))) => existing(unescape(rest)),
            ("topic", _) => name(unescape(rest)).map(Self::Topic),
            ("exchange", None) => Ok(Self::Exchange { name: name(unescape(rest))?, key: None }),
            ("exchange", Some((exchange, rest))) => {
                Ok(Self::Exchange { name: name(unescape(exchange))?, key: Some(key(unescape(rest))?) })
            }
            _ => Err(invalid("expected a name, /queues/NAME, /exchanges/NAME/KEY or /topic/KEY")),
        }
    }

    /// The exchange and the routing key.
    #[inline]
    pub fn route(&self) -> (&str, Option<&str>) {
        match self {
            Self::Queue { name, .. } => ("", Some(name)),
            Self::Topic(key) => (TOPIC_EXCHANGE, Some(key)),
            Self::Exchange { name, key } => (name, key.as_deref()),
        }
    }
}

pub fn of_queue(name: &str) -> String {
    format!("{QUEUES}{}", encode(name))
}

/// A name as one segment of a path.
pub fn encode(name: &str) -> String {
    utf8_percent_encode(name, RESERVED).to_string()
}

pub fn decode(segment: &str) -> Option<String> {
    percent_decode_str(segment).decode_utf8().ok().map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_names_its_exchange_and_key() {
        for (text, exchange, key) in [
            ("a/b", "", Some("a/b")),
            ("queue://a", "", Some("a")),
            (&*of_queue("a/b é%"), "", Some("a/b é%")),
            ("/amq/queue/a", "", Some("a")),
            ("/queue/a,b", "", Some("a,b")),
            ("/queues/a.*", "", Some("a.*")),
            ("topic://a.b", "amq.topic", Some("a.b")),
            ("/topic/a%2Fb", "amq.topic", Some("a/b")),
            ("/exchanges/x%2Fy/k%20", "x/y", Some("k ")),
            ("/exchanges/x", "x", Some("")),
            ("/exchange/x", "x", None),
        ] {
            assert_eq!(Address::parse(text, false).unwrap().route(), (exchange, key), "{text}");
        }
    }

    #[test]
    fn what_is_no_address_is_refused() {
        let paths = ["/", "/queues/", "/queues/a/b", "/queues/%FF", "/exchanges//k", "/other/a", "/queue/a.>"];
        for text in
            paths.into_iter().chain(["", "a,b", "topic://a,b", "a?consumer.exclusive=true", "a.*", &"a".repeat(256)])
        {
            assert_eq!(Address::parse(text, false).unwrap_err().condition, Condition::InvalidField, "{text}");
        }
    }
}
