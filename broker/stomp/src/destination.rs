//! Destinations, as RabbitMQ spells them, and ActiveMQ's composites of them.

use sluice_connection::activemq::Address;
use sluice_connection::mapping::{TOPIC_EXCHANGE, TOPIC_PREFIX, escape, unescape};
use sluice_engine::SCHEDULED_EXCHANGE;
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
    /// The members of `/queue/a,b`, `/queue/a,/topic/b` or `/queue/a,topic://b`. Any other destination is its own.
    pub fn members(text: &str) -> Result<Vec<Self>, String> {
        let composite = match (text.strip_prefix("/queue/"), text.strip_prefix(TOPIC_PREFIX)) {
            (Some(names), _) if names.contains(',') => Address::Queue(names),
            (_, Some(names)) if names.contains(',') => Address::Topic(names),
            _ => return Ok(vec![Self::parse(text)?]),
        };
        let mut members = Vec::new();
        for member in composite.members().map_err(|cause| format!("invalid destination {text:?}: {cause}"))? {
            let member = match member {
                _ if member.name().starts_with('/') => Self::parse(member.name()),
                Address::Queue(name) => Self::parse(&format!("/queue/{name}")),
                Address::Topic(name) => Self::parse(&format!("{TOPIC_PREFIX}{name}")),
                _ => Err(format!("invalid destination {text:?}: write /temp-queue/NAME for a temporary member")),
            }?;
            if !members.contains(&member) {
                members.push(member);
            }
        }
        Ok(members)
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let invalid = |cause: &str| format!("invalid destination {text:?}: {cause}");
        let part = |escaped: &str| match unescape(&escaped.replace("%2C", ",").replace("%2c", ",")) {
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
    let alone = |key: String| if key.contains(',') { key.replace(',', "%2C") } else { key };
    match (exchange, escape(routing_key)) {
        ("", key) => format!("/queue/{}", alone(key)),
        (TOPIC_EXCHANGE | SCHEDULED_EXCHANGE, key) if !key.is_empty() => format!("{TOPIC_PREFIX}{}", alone(key)),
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
        assert_eq!(Destination::members(&format("", "a/%b,%2C")), Ok(vec![Destination::Queue("a/%b,%2C".into())]));
    }
}
