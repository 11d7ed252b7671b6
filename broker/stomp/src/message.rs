//! A frame's headers as a message's properties, and back.

use crate::destination::Destination;
use crate::frame::{Frame, Writer, parse};
use sluice_connection::mapping::{self, Draft, EXPIRES_AT, JMS_BODY, REPLY_SPELLING};
use sluice_message::{Message, Property};

const PROPERTIES: [(&str, Property); 10] = [
    ("content-type", Property::ContentType),
    ("content-encoding", Property::ContentEncoding),
    ("priority", Property::Priority),
    ("correlation-id", Property::CorrelationId),
    ("expiration", Property::Expiration),
    ("amqp-message-id", Property::MessageId),
    ("timestamp", Property::Timestamp),
    ("type", Property::Type),
    ("user-id", Property::UserId),
    ("app-id", Property::AppId),
];

/// Headers that steer STOMP itself. They are neither stored from a frame, nor written to one from a message.
const FRAMING: [&str; 12] = [
    "destination",
    "content-length",
    "receipt",
    "receipt-id",
    "transaction",
    "subscription",
    "ack",
    "message-id",
    "redelivered",
    "browser",
    "persistent",
    "reply-to",
];

/// All of a SEND frame but its address, body and reply address.
pub fn draft(frame: &Frame) -> Result<Draft, String> {
    let mut draft = Draft::default();
    draft.persistent = frame.flag(&["persistent"])?.unwrap_or(false);
    if let Some(id) = frame.header("message-id") {
        draft.set(Property::MessageId, id);
    }
    for (name, value) in &frame.headers {
        match PROPERTIES.iter().find(|(header, _)| header == name).map(|(_, property)| *property) {
            Some(Property::Priority) => draft.set(Property::Priority, parse::<u8>(name, value, "from 0 to 255")?),
            Some(Property::Timestamp) => match value.parse::<i64>() {
                Ok(time @ 0..) => draft.set(Property::Timestamp, time),
                _ => draft.add_header(name, value.as_str()).map_err(|error| error.to_string())?,
            },
            Some(property) => draft.set(property, value.as_str()),
            None if name == "expires" || FRAMING.contains(&name.as_str()) => {}
            None => draft.add_header(name, value.as_str()).map_err(|error| error.to_string())?,
        }
    }
    if let Some(at_ms @ 1..) = frame.number(&["expires"])? {
        draft.expire_at(at_ms, mapping::now_ms());
    }
    if let Some(kind) = jms_kind(frame)?.filter(|_| frame.header(JMS_BODY).is_none()) {
        draft.add_header(JMS_BODY, kind).map_err(|error| error.to_string())?;
    }
    Ok(draft)
}

/// As in ActiveMQ, a body without a length is a `TextMessage` to JMS. A content type says that by itself.
fn jms_kind(frame: &Frame) -> Result<Option<&str>, String> {
    match frame.header("amq-msg-type") {
        Some(kind @ ("text" | "bytes")) => Ok(Some(kind)),
        Some(other) => Err(format!("the header `amq-msg-type` must be text or bytes, not {other:?}")),
        None if frame.any_header(&["content-length", "content-type"]).is_some() => Ok(None),
        None => Ok(str::from_utf8(&frame.body).is_ok().then_some("text")),
    }
}

/// Sets a reply address other than a temporary queue.
pub fn set_reply_to(draft: &mut Draft, address: &str) -> Result<(), String> {
    let queue = queue_of(address);
    draft.set(Property::ReplyTo, queue.as_deref().unwrap_or(address));
    if queue.is_some_and(|queue| reply_address(&queue) != address) {
        draft.add_header(REPLY_SPELLING, address).map_err(|error| error.to_string())?;
    }
    Ok(())
}

fn queue_of(address: &str) -> Option<String> {
    match Destination::parse(address) {
        Ok(Destination::Queue(name) | Destination::Existing(name) | Destination::Reply(name)) => Some(name),
        _ => (!address.starts_with('/')).then(|| address.into()),
    }
}

fn reply_address(queue: &str) -> String {
    format!("/reply-queue/{}", mapping::escape(queue))
}

/// Writes a message's properties, headers and body, and ends the frame.
pub fn write(frame: &mut Writer<'_>, message: &Message) {
    if message.is_persistent() {
        frame.header("persistent", "true");
    }
    for (name, property) in PROPERTIES {
        if let Some(value) = message.property(property) {
            frame.header(name, &mapping::text(value));
        }
    }
    let expires_at_ms = mapping::expires_at_ms(message);
    frame.optional("expires", expires_at_ms.map(|at| at.to_string())).optional("reply-to", reply_to(message));
    for (name, value) in message.headers() {
        let name = mapping::clean(name);
        let is_property =
            PROPERTIES.iter().any(|(key, property)| *key == name && message.property(*property).is_some());
        let is_written = is_property || (name == "expires" && expires_at_ms.is_some());
        let is_own =
            ["", EXPIRES_AT, REPLY_SPELLING].contains(&&*name) || (name == JMS_BODY && value.as_str() == Some("text"));
        // STOMP 1.0 clients trim names, so padding must not get one past this check.
        if !is_written && !FRAMING.contains(&name.trim()) && !is_own {
            frame.header(&name, &mapping::text(value));
        }
    }
    frame.body(message.body());
}

fn reply_to(message: &Message) -> Option<String> {
    let address = mapping::text(message.property(Property::ReplyTo)?);
    let spelling = message.header(REPLY_SPELLING).and_then(|value| value.as_str());
    Some(match spelling.filter(|spelling| queue_of(spelling).as_deref() == Some(&address)) {
        Some(spelling) => spelling.into(),
        None if address.starts_with('/') => address.into(),
        None => reply_address(&address),
    })
}
