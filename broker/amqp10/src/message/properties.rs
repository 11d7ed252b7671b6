//! What becomes of the ids and the reply address, which both directions must agree on.

use super::fields::uuid_text;
use crate::address::Address;
use crate::wire::Scalar;
use sluice_connection::mapping::{TOPIC_PREFIX, escape};
use sluice_message::MAX_NAME_BYTES;
use std::borrow::Cow;

/// A message's or a correlation id as a property, if it fits one.
#[inline]
pub fn id_text(id: Scalar<'_>) -> Option<Cow<'_, str>> {
    let text = match id {
        Scalar::String(text) | Scalar::Symbol(text) => text.into(),
        Scalar::Ulong(number) => number.to_string().into(),
        Scalar::Uint(number) => number.to_string().into(),
        Scalar::Long(number) => number.to_string().into(),
        Scalar::Int(number) => number.to_string().into(),
        Scalar::Uuid(bits) => format!("urn:uuid:{}", uuid_text(bits)).into(),
        Scalar::Binary(bytes) if bytes.len() <= MAX_NAME_BYTES / 2 => {
            bytes.iter().map(|byte| format!("{byte:02x}")).collect()
        }
        _ => return None,
    };
    Some(text).filter(|text: &Cow<str>| text.len() <= MAX_NAME_BYTES)
}

/// A reply address as every protocol can answer to it, if it fits the property.
pub fn reply_text(address: &str, is_topic: bool) -> Option<String> {
    let text = match Address::parse(address, is_topic) {
        Ok(Address::Queue { name, .. }) => name,
        Ok(Address::Topic(key)) => format!("{TOPIC_PREFIX}{}", escape(&key)),
        Ok(Address::Exchange { .. }) | Err(_) => address.into(),
    };
    Some(text).filter(|text| text.len() <= MAX_NAME_BYTES)
}

/// Whether the annotation that says what a JMS destination is names a topic, temporary or not.
pub fn is_jms_topic(kind: Option<i64>) -> bool {
    matches!(kind, Some(1 | 3))
}
