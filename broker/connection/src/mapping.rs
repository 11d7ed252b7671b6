//! The conventions by which a message means the same in every protocol.

use sluice_engine::limits::MAX_TTL_MS;
use sluice_message::{Error, Message, Property, RawValue, Table, Value};
use std::borrow::Cow;
use std::time::{SystemTime, UNIX_EPOCH};

/// The exchange behind STOMP's and MQTT's topics.
pub const TOPIC_EXCHANGE: &str = "amq.topic";
/// A `reply_to` that starts with this names a routing key of [`TOPIC_EXCHANGE`]. One without a leading slash names a
/// queue.
pub const TOPIC_PREFIX: &str = "/topic/";
pub use sluice_engine::DIRECT_REPLY_TO;
/// `reply_to` holds a queue's bare name, which every protocol can answer to. This header keeps STOMP's spelling.
pub const REPLY_SPELLING: &str = "x-stomp-reply-to";
/// When the message expires, in milliseconds since 1970. `expiration` alone cannot tell how much time is left.
pub const EXPIRES_AT: &str = "x-expires-at";
/// The kind of a JMS message's body: `text`, `null-text`, `bytes`, `map`, `stream`, `object` or `none`.
pub const JMS_BODY: &str = "x-jms-body";
/// `timestamp` in milliseconds. It counts while the two agree.
pub const TIMESTAMP_MS: &str = "x-timestamp-ms";
/// A correlation id that does not fit the property.
pub const LONG_CORRELATION_ID: &str = "x-correlation-id";
/// The milliseconds for which the `delay` plugin holds a message.
pub const DELAY: &str = "x-delay";
/// The key of the `groups` plugin.
pub const GROUP_ID: &str = "JMSXGroupID";
/// A message's address and properties must fit one AMQP frame, with room left for what plugins add.
pub const MAX_HEAD_BYTES: usize = 96 << 10;

/// Makes the arguments of a subscriber's queue name a type, since the vhost's default is for queues that users declare.
pub fn classic_by_default(mut arguments: Table) -> Table {
    if arguments.get("x-queue-type").is_none() {
        arguments.insert("x-queue-type", "classic");
    }
    arguments
}

/// The wall clock: for times that clients name or are told, and never for spans.
pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as u64)
}

/// The properties and headers of a message that is being translated.
#[derive(Debug, Default)]
pub struct Draft {
    pub persistent: bool,
    properties: Vec<(Property, Value)>,
    headers: Vec<(String, Value)>,
}

impl Draft {
    /// The last value for a property counts.
    pub fn set(&mut self, property: Property, value: impl Into<Value>) {
        self.properties.push((property, value.into()));
    }

    /// Headers keep their order, and a name may repeat.
    pub fn add_header(&mut self, name: &str, value: impl Into<Value>) -> Result<(), Error> {
        if name.len() > sluice_message::MAX_NAME_BYTES {
            return Err(Error::TooLong("a header's name"));
        }
        self.headers.push((name.into(), value.into()));
        Ok(())
    }

    pub fn expire_at(&mut self, at_ms: u64, now_ms: u64) {
        self.set(Property::Expiration, at_ms.saturating_sub(now_ms).min(MAX_TTL_MS).to_string());
        self.headers.retain(|(name, _)| name != EXPIRES_AT);
        self.headers.push((EXPIRES_AT.into(), Value::I64(at_ms.try_into().unwrap_or(i64::MAX))));
    }

    /// Copies the body, so that the message does not pin a read buffer. An error is text for the client.
    pub fn finish(self, exchange: &str, routing_key: &str, body: &[u8]) -> Result<Message, String> {
        let message = self.build(exchange, routing_key, body).map_err(|error| error.to_string())?;
        if message.head().len() > MAX_HEAD_BYTES {
            return Err(format!("the headers are larger than {MAX_HEAD_BYTES} bytes"));
        }
        Ok(message)
    }

    fn build(mut self, exchange: &str, routing_key: &str, body: &[u8]) -> Result<Message, Error> {
        // The flag of `delivery_mode` alone, and its value: all that most messages of a sensor have.
        let plain = [0x10, 0, 1 + u8::from(self.persistent)];
        let with = |properties: &[u8], body: &[u8]| Message::with_properties(exchange, routing_key, properties, body);
        if !self.headers.is_empty() {
            self.properties.push((Property::Headers, Table::from_iter(self.headers).into()));
        }
        if self.properties.is_empty() {
            return with(&plain, body);
        }
        let mut head = with(&plain, &[])?;
        self.properties.iter().try_for_each(|(property, value)| head.set_property(*property, Some(value)))?;
        with(head.encoded_properties(), body)
    }
}

/// A value for a protocol that has only text. Tables and arrays become JSON. Both STOMP and MQTT forbid NUL, so it is
/// replaced, like bytes that are not UTF-8.
pub fn text(value: RawValue<'_>) -> Cow<'_, str> {
    match value.as_bytes() {
        Some(bytes) => clean(bytes),
        None => match value.decode() {
            Value::Timestamp(seconds) => seconds.to_string().into(),
            other => other.to_string().into(),
        },
    }
}

/// Bytes as text without NUL.
pub fn clean(bytes: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(bytes);
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text }
}

/// When a message expires, if its sender said so. Dead-lettering removes `expiration`, and with it the deadline.
pub fn expires_at_ms(message: &Message) -> Option<u64> {
    message.property(Property::Expiration)?;
    message.header(EXPIRES_AT)?.as_i64()?.try_into().ok()
}

/// A name as one part of an address such as `/topic/KEY`.
pub fn escape(name: &str) -> String {
    name.replace('%', "%25").replace('/', "%2F")
}

pub fn unescape(part: &str) -> String {
    if part.contains('%') { part.replace("%2F", "/").replace("%2f", "/").replace("%25", "%") } else { part.into() }
}
