//! Messages to and from the JSON of RabbitMQ's `publish` and `get`.

use crate::fields::{Fields, wrong};
use crate::limits::PROPERTY_BYTES;
use crate::problem::{Problem, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value};
use sluice_engine::Delivery;
use sluice_message::{Message, Property};
use utoipa::ToSchema;

/// How bytes are to be shown.
#[derive(Clone, Copy, Default)]
pub struct Payload {
    /// Even where they are text.
    pub base64: bool,
    pub truncate: Option<usize>,
}

impl Payload {
    pub fn new(encoding: Option<&str>, truncate: Option<usize>) -> Result<Self> {
        match encoding.unwrap_or("auto") {
            encoding @ ("auto" | "base64") => Ok(Self { base64: encoding == "base64", truncate }),
            _ => Err(wrong("encoding", "auto or base64")),
        }
    }

    pub fn encode(self, bytes: &[u8]) -> (String, Encoding) {
        let start = &bytes[..bytes.len().min(self.truncate.unwrap_or(usize::MAX))];
        let text = match str::from_utf8(start) {
            Ok(text) => Some(text),
            // A cut through a character does not make text binary.
            Err(error) if start.len() < bytes.len() && error.error_len().is_none() => {
                str::from_utf8(&start[..error.valid_up_to()]).ok()
            }
            Err(_) => None,
        };
        match text.filter(|_| !self.base64) {
            Some(text) => (text.into(), Encoding::String),
            None => (BASE64_STANDARD.encode(start), Encoding::Base64),
        }
    }
}

/// The bytes of `text`, in the encoding that the field `name` gave.
pub fn decode(text: &str, encoding: Option<&str>, name: &str) -> Result<Bytes> {
    match encoding.unwrap_or("string") {
        "string" => Ok(Bytes::copy_from_slice(text.as_bytes())),
        "base64" => {
            // `base64` the command breaks its lines.
            let packed: Vec<_> = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
            BASE64_STANDARD
                .decode(packed)
                .map(Bytes::from)
                .map_err(|error| Problem::bad(format!("bad base64: {error}")))
        }
        _ => Err(wrong(name, "string or base64")),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    String,
    Base64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = MessageContent)]
pub struct MessageJson {
    exchange: String,
    routing_key: String,
    #[schema(value_type = Object)]
    properties: Map<String, Value>,
    payload: String,
    payload_encoding: Encoding,
    /// Of the whole body, even if `payload` is truncated
    payload_bytes: usize,
}

impl MessageJson {
    pub fn new(message: &Message, payload: Payload) -> Self {
        let property =
            |property: Property| Some((property.name().into(), message.property(property)?.decode().to_json()));
        let (payload, payload_encoding) = payload.encode(message.body());
        Self {
            exchange: message.exchange().into(),
            routing_key: message.routing_key().into(),
            properties: Property::ALL.into_iter().filter_map(property).collect(),
            payload,
            payload_encoding,
            payload_bytes: message.body().len(),
        }
    }
}

/// A message as `get` shows it.
#[derive(Serialize, ToSchema)]
pub struct Received {
    redelivered: bool,
    /// How many still wait
    message_count: u64,
    #[serde(flatten)]
    message: MessageJson,
}

impl Received {
    pub fn new(delivery: &Delivery, message_count: u64, payload: Payload) -> Self {
        let message = MessageJson::new(&delivery.to_message(), payload);
        Self { redelivered: delivery.redelivered, message_count, message }
    }
}

pub fn from_json(exchange: &str, fields: &Fields) -> Result<Message> {
    let body = decode(fields.text("payload")?, fields.optional_text("payload_encoding")?, "payload_encoding")?;
    let mut message = Message::new(exchange, fields.text("routing_key")?, body)?;
    let properties = Fields(fields.object("properties")?.cloned().unwrap_or_default());
    for property in Property::ALL {
        let Some(given) = properties.get(property.name()) else { continue };
        let value = match property {
            Property::Headers => properties.table("headers")?.into(),
            Property::DeliveryMode | Property::Priority | Property::Timestamp => {
                properties.number::<i64>(property.name())?.unwrap_or_default().into()
            }
            _ if given.is_number() => given.to_string().into(),
            _ => properties.text(property.name())?.into(),
        };
        message.set_property(property, Some(&value))?;
    }
    Ok(message)
}

/// Refuses what an AMQP client could not have sent, and so might be unable to receive.
pub fn within_limits(message: Message, body_bytes: usize) -> Result<Message> {
    let sizes = [
        ("body", message.body().len(), body_bytes),
        ("properties", message.encoded_properties().len(), PROPERTY_BYTES),
    ];
    match sizes.into_iter().find(|(_, size, limit)| size > limit) {
        Some((part, _, limit)) => Err(Problem::too_large(format!("a message's {part} may take at most {limit} bytes"))),
        None => Ok(message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_message_comes_back_as_it_was_sent() {
        let properties = json!({ "delivery_mode": 2, "message_id": "m", "timestamp": 7, "headers": { "a": [1, "b"] } });
        let sent =
            json!({ "routing_key": "k", "payload": "/wA=", "payload_encoding": "base64", "properties": properties });
        let shown =
            json!(MessageJson::new(&from_json("x", &Fields::of(sent.clone()).unwrap()).unwrap(), Payload::default()));
        for (name, value) in sent.as_object().unwrap() {
            assert_eq!(&shown[name], value, "{name}");
        }
    }

    #[test]
    fn truncated_text_stays_text() {
        let payload = Payload { base64: false, truncate: Some(2) };
        assert_eq!(payload.encode("aéb".as_bytes()), ("a".into(), Encoding::String));
        assert_eq!(payload.encode(b"a\xc3"), ("YcM=".into(), Encoding::Base64));
    }
}
