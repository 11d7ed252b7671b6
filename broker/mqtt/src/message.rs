//! A PUBLISH as a message, and back.

use crate::codec;
use crate::deadline::Deadline;
use crate::topic::{self, REPLY_PREFIX};
use crate::user_properties::{self, LONG_CORRELATION, REPLY_TOPIC};
use bytes::Bytes;
use rmqtt_codec::types::QoS;
use rmqtt_codec::v5::PublishProperties;
use sluice_connection::mapping::{self, Draft, TOPIC_EXCHANGE, TOPIC_PREFIX};
use sluice_message::{Error, MAX_NAME_BYTES, Message, Property, Value};

/// Only for QoS 2. The lower levels are a transient and a persistent message.
const QOS: &str = "x-mqtt-publish-qos";
const RETAIN: &str = "x-mqtt-retain";
const UTF8: &str = "x-mqtt-utf8";
/// On the copy of a retained message that a new subscription gets: that subscription's filter.
pub(crate) const RETAINED_FOR: &str = "x-mqtt-retained-for";
/// The steady half of the [`Deadline`] of a message with an expiry.
const DEADLINE: &str = "x-mqtt-deadline";

/// The topic must have been checked. An error is text for the client.
pub fn from_publish(publish: &rmqtt_codec::types::Publish) -> Result<Message, String> {
    let mut draft = Draft::default();
    draft.persistent = publish.qos != QoS::AtMostOnce;
    if let Some(properties) = &publish.properties {
        check_texts(properties)?;
        add_properties(&mut draft, properties).map_err(|error| error.to_string())?;
    }
    let flags = [
        (publish.qos == QoS::ExactlyOnce).then_some((QOS, Value::U8(2))),
        publish.retain.then_some((RETAIN, true.into())),
    ];
    for (name, value) in flags.into_iter().flatten() {
        draft.add_header(name, value).map_err(|error| error.to_string())?;
    }
    match publish.topic.strip_prefix(REPLY_PREFIX) {
        Some(queue) => draft.finish("", queue, &publish.payload),
        None => draft.finish(TOPIC_EXCHANGE, &topic::swap_separators(&publish.topic), &publish.payload),
    }
}

fn check_texts(properties: &PublishProperties) -> Result<(), String> {
    let texts = properties.user_properties.iter().flat_map(|(name, value)| [name, value]);
    if texts.chain(&properties.content_type).any(|text| text.contains('\0')) {
        return Err("a property has a NUL".into());
    }
    properties.response_topic.as_deref().map_or(Ok(()), topic::check_name)
}

fn add_properties(draft: &mut Draft, properties: &PublishProperties) -> Result<(), Error> {
    user_properties::add(draft, &properties.user_properties)?;
    if let Some(content_type) = &properties.content_type {
        draft.set(Property::ContentType, &**content_type);
    }
    if let Some(data) = &properties.correlation_data {
        match str::from_utf8(data) {
            Ok(id) if id.len() <= MAX_NAME_BYTES && !id.contains('\0') => draft.set(Property::CorrelationId, id),
            _ => draft.add_header(LONG_CORRELATION, Value::Bytes(data.to_vec()))?,
        }
    }
    if let Some(topic) = &properties.response_topic {
        set_reply_address(draft, topic)?;
    }
    if let Some(lifetime_ms) = properties.message_expiry_interval.map(codec::lifetime_ms) {
        let Deadline { wall_ms, steady } = Deadline::after(lifetime_ms);
        draft.expire_at(wall_ms, wall_ms - lifetime_ms);
        draft.add_header(DEADLINE, Value::I64(steady as i64))?;
    }
    if properties.is_utf8_payload { draft.add_header(UTF8, true) } else { Ok(()) }
}

fn set_reply_address(draft: &mut Draft, topic: &str) -> Result<(), Error> {
    if let Some(queue) = topic.strip_prefix(REPLY_PREFIX) {
        draft.set(Property::ReplyTo, queue);
        return Ok(());
    }
    let key = topic::swap_separators(topic);
    let address = format!("{TOPIC_PREFIX}{}", mapping::escape(&key));
    if address.len() <= MAX_NAME_BYTES {
        draft.set(Property::ReplyTo, address);
    }
    draft.add_header(REPLY_TOPIC, key)
}

/// The QoS that a message was published with.
pub(crate) fn qos(message: &Message) -> QoS {
    match message.header(QOS).and_then(|value| value.as_i64()) {
        Some(2) => QoS::ExactlyOnce,
        _ if message.is_persistent() => QoS::AtLeastOnce,
        _ => QoS::AtMostOnce,
    }
}

pub(crate) fn was_retained(message: &Message) -> bool {
    message.header(RETAIN).is_some()
}

/// What is left of a message's lifetime; all of it, where the sender gave no deadline.
pub(crate) fn remaining_ms(message: &Message) -> Option<u64> {
    let lifetime: u64 = message.property(Property::Expiration)?.as_str()?.parse().ok()?;
    let Some(wall_ms) = mapping::expires_at_ms(message) else { return Some(lifetime) };
    let remaining = match message.header(DEADLINE).and_then(|value| value.as_i64()) {
        Some(steady) => Deadline { wall_ms, steady: steady as u64 }.remaining_ms(),
        None => wall_ms.saturating_sub(mapping::now_ms()),
    };
    Some(remaining.min(lifetime))
}

/// What an MQTT 5 client gets besides the topic and the payload.
pub fn properties(message: &Message) -> PublishProperties {
    let text = |property| message.property(property).map(mapping::text);
    let correlation = message.property(Property::CorrelationId).or(message.header(LONG_CORRELATION));
    let response_topic = response_topic(message);
    PublishProperties {
        user_properties: user_properties::of(message, text(Property::ReplyTo).filter(|_| response_topic.is_none())),
        content_type: text(Property::ContentType).map(|text| (*text).into()),
        correlation_data: correlation
            .and_then(|value| value.as_bytes())
            .filter(|data| data.len() <= u16::MAX.into())
            .map(Bytes::copy_from_slice),
        message_expiry_interval: remaining_ms(message).map(codec::expiry_interval),
        is_utf8_payload: message.header(UTF8).is_some() && str::from_utf8(message.body()).is_ok(),
        response_topic: response_topic.map(Into::into),
        ..PublishProperties::default()
    }
}

fn response_topic(message: &Message) -> Option<String> {
    let topic = match message.property(Property::ReplyTo).and_then(|value| value.as_str()) {
        None => topic::swap_separators(message.header(REPLY_TOPIC)?.as_str()?),
        Some(queue) if !queue.starts_with('/') => format!("{REPLY_PREFIX}{queue}"),
        Some(address) => topic::swap_separators(&mapping::unescape(address.strip_prefix(TOPIC_PREFIX)?)),
    };
    topic::check_name(&topic).is_ok().then_some(topic)
}
