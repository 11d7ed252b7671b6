//! User properties as a message's properties and headers, and back as they were sent: in order, repeats included.

use rmqtt_codec::v5::{UserProperties, UserProperty};
use sluice_connection::mapping::{self, Draft, EXPIRES_AT, REPLY_SPELLING};
use sluice_message::{Error, MAX_NAME_BYTES, Message, Property, Value};
use std::borrow::Cow;

/// Headers with this prefix are the broker's; a user property cannot set one.
const RESERVED_PREFIX: &str = "x-mqtt-";
/// RabbitMQ's headers for a response topic, and for correlation data that `correlation_id` cannot hold.
pub(crate) const REPLY_TOPIC: &str = "x-reply-to-topic";
pub(crate) const LONG_CORRELATION: &str = "x-correlation-id";
/// The user properties that are not plain headers, each as an array of its position, name and value. It is left out
/// where the message's properties say as much.
const AS_SENT: &str = "x-mqtt-user-properties";
/// Properties for which MQTT has no field travel as user properties, by default first and in this order.
const NAMED: [(&str, Property); 4] = [
    ("priority", Property::Priority),
    ("message-id", Property::MessageId),
    ("content-encoding", Property::ContentEncoding),
    ("type", Property::Type),
];

fn is_internal(name: &str) -> bool {
    name.starts_with(RESERVED_PREFIX) || [REPLY_TOPIC, LONG_CORRELATION, EXPIRES_AT, REPLY_SPELLING].contains(&name)
}

/// The index in [`NAMED`] of the property that a pair sets, and how that spells the value.
fn named<'a>(name: &str, value: &'a str) -> Option<(usize, Cow<'a, str>)> {
    let index = NAMED.iter().position(|(key, _)| *key == name)?;
    match NAMED[index].1 {
        Property::Priority => Some((index, value.parse::<u8>().ok()?.to_string().into())),
        _ => (value.len() <= MAX_NAME_BYTES).then_some((index, value.into())),
    }
}

pub(crate) fn add(draft: &mut Draft, pairs: &[UserProperty]) -> Result<(), Error> {
    let (mut as_sent, mut is_default, mut last_index) = (Vec::new(), true, None);
    for (position, (name, value)) in pairs.iter().enumerate() {
        let (name, value) = (&**name, &**value);
        match named(name, value) {
            Some((index, spelling)) => {
                match (NAMED[index].1, value.parse::<u8>()) {
                    (Property::Priority, Ok(priority)) => draft.set(Property::Priority, priority),
                    (property, _) => draft.set(property, value),
                }
                is_default &= position == as_sent.len() && last_index < Some(index) && spelling == value;
                last_index = Some(index);
            }
            // As headers, `CC` and `BCC` would be lists of routing keys.
            None if is_internal(name) || matches!(name, "CC" | "BCC") || name.len() > MAX_NAME_BYTES => {
                is_default = false;
            }
            None => {
                draft.add_header(name, value)?;
                continue;
            }
        }
        as_sent.push((position, name, value));
    }
    if is_default {
        return Ok(());
    }
    let entry = |(position, name, value): (usize, &str, &str)| {
        Value::Array(vec![Value::I32(position as i32), name.into(), value.into()])
    };
    draft.add_header(AS_SENT, Value::Array(as_sent.into_iter().map(entry).collect()))
}

/// `reply_to` is an address that is no response topic.
pub(crate) fn of(message: &Message, reply_to: Option<Cow<'_, str>>) -> UserProperties {
    let header = message.header(AS_SENT).map(|value| value.decode());
    let entries = header.as_ref().and_then(Value::as_array).unwrap_or_default();
    let mut as_sent: Vec<_> = entries.iter().filter_map(read_entry).collect();
    let mut pairs = Vec::new();
    for (name, property) in NAMED {
        let current = message.property(property).map(mapping::text);
        let sent = as_sent.iter().rev().filter(|(_, key, _)| *key == name).find_map(|(_, _, value)| named(name, value));
        // A plugin or an operator may have changed it since.
        if sent.map(|(_, spelling)| spelling) != current {
            as_sent.retain(|(_, key, _)| *key != name);
            pairs.extend(current.map(|value| pair(name, &value)));
        }
    }
    pairs.extend(reply_to.map(|address| pair("reply-to", &address)));

    let headers = message.headers().map(|(name, value)| (mapping::clean(name), value));
    let mut headers =
        headers.filter(|(name, _)| !is_internal(name)).map(|(name, value)| pair(&name, &mapping::text(value)));
    let first = pairs.len();
    for (position, name, value) in as_sent {
        pairs.extend(headers.by_ref().take(position.saturating_sub(pairs.len() - first)));
        pairs.push(pair(name, value));
    }
    pairs.extend(headers);
    pairs
}

/// A sender in another protocol may have put anything here.
fn read_entry(entry: &Value) -> Option<(usize, &str, &str)> {
    let [position, name, value] = entry.as_array()? else { return None };
    let (name, value) = (name.as_str()?, value.as_str()?);
    (!name.contains('\0') && !value.contains('\0')).then_some((position.as_i64()?.try_into().ok()?, name, value))
}

fn pair(name: &str, value: &str) -> UserProperty {
    let fit = |text: &str| text[..text.floor_char_boundary(u16::MAX.into())].into();
    (fit(name), fit(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(texts: &[(&str, &str)]) -> UserProperties {
        texts.iter().map(|(name, value)| pair(name, value)).collect()
    }

    fn message_with(sent: &[UserProperty]) -> Message {
        let mut draft = Draft::default();
        add(&mut draft, sent).unwrap();
        draft.finish("", "key", b"").unwrap()
    }

    #[test]
    fn every_short_list_comes_back_as_it_was_sent() {
        let long = "x".repeat(MAX_NAME_BYTES + 1);
        let choices = pairs(&[
            ("site", "north"),
            ("type", "alarm"),
            ("type", &long),
            ("message-id", "7"),
            ("priority", "3"),
            ("priority", "007"),
            ("priority", "high"),
            ("x-mqtt-retain", "1"),
            ("BCC", "audit"),
            (&long, "name"),
        ]);
        for number in 0..2_000 {
            let digits = number.to_string().into_bytes();
            let sent: Vec<_> = digits.iter().map(|digit| choices[usize::from(digit - b'0')].clone()).collect();
            assert_eq!(of(&message_with(&sent), None), sent);
        }
    }

    #[test]
    fn a_list_in_the_default_order_needs_no_header_of_the_brokers() {
        let message = message_with(&pairs(&[("priority", "3"), ("type", "alarm"), ("site", "north")]));
        assert!(message.header(AS_SENT).is_none());
    }

    #[test]
    fn a_property_that_was_changed_on_the_way_arrives_changed() {
        let mut message = message_with(&pairs(&[("site", "north"), ("priority", "007"), ("type", "alarm")]));
        message.set_priority(9);
        assert_eq!(of(&message, None), pairs(&[("priority", "9"), ("site", "north"), ("type", "alarm")]));
    }
}
