//! Destinations, as RabbitMQ spells them.

use sluice_connection::mapping::{TOPIC_EXCHANGE, TOPIC_PREFIX, escape, unescape};
use sluice_message::MAX_NAME_BYTES;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    /// `/queue/NAME`, which is made on first use.
    Queue(String),
    /// `/amq/queue/NAME`, which must exist.
    Existing(String),
    /// `/reply-queue/NAME`: somebody's reply address, which may be gone by now.
    Reply(String),
    /// `/temp-queue/NAME`, whose name only this connection knows.
    Temporary(String),
    /// `/exchange/NAME[/KEY]`, and `/topic/KEY`.
    Exchange { name: String, key: String },
}

impl Destination {
    pub fn parse(text: &str) -> Result<Self, String> {
        let invalid = |cause: &str| format!("invalid destination {text:?}: {cause}");
        let part = |escaped: &str| match unescape(escaped) {
            name if name.len() > MAX_NAME_BYTES => Err(invalid("a name is longer than 255 bytes")),
            name => Ok(name),
        };
        let name = |escaped: &str| if escaped.is_empty() { Err(invalid("the name is empty")) } else { part(escaped) };
        let (kind, rest) = text.strip_prefix('/').and_then(|path| path.split_once('/')).unwrap_or_default();
        match (kind, rest.split_once('/')) {
            ("queue", _) => name(rest).map(Self::Queue),
            ("amq", Some(("queue", rest))) => name(rest).map(Self::Existing),
            ("reply-queue", _) => name(rest).map(Self::Reply),
            ("temp-queue", _) => name(rest).map(Self::Temporary),
            ("topic", _) => Ok(Self::Exchange { name: TOPIC_EXCHANGE.into(), key: name(rest)? }),
            ("exchange", parts) => {
                let (exchange, key) = parts.unwrap_or((rest, ""));
                Ok(Self::Exchange { name: name(exchange)?, key: part(key)? })
            }
            _ => Err(invalid("expected /queue/, /topic/, /exchange/, /amq/queue/, /temp-queue/ or /reply-queue/")),
        }
    }
}

/// The destination that a message with this address was sent to.
pub(crate) fn format(exchange: &str, routing_key: &str) -> String {
    match (exchange, escape(routing_key)) {
        ("", key) => format!("/queue/{key}"),
        (TOPIC_EXCHANGE, key) if !key.is_empty() => format!("{TOPIC_PREFIX}{key}"),
        (_, key) if key.is_empty() => format!("/exchange/{}", escape(exchange)),
        (_, key) => format!("/exchange/{}/{key}", escape(exchange)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delivered_destination_leads_back_to_the_same_address() {
        for (name, key) in [("amq.topic", "a.b"), ("amq.topic", ""), ("a/b", "100%2F"), ("logs", "x/y")] {
            let expected = Destination::Exchange { name: name.into(), key: key.into() };
            assert_eq!(Destination::parse(&format(name, key)), Ok(expected));
        }
        assert_eq!(Destination::parse(&format("", "a/%b")), Ok(Destination::Queue("a/%b".into())));
    }
}
