//! The headers and annotations that mean something to the translation.

pub use sluice_connection::mapping::{EXPIRES_AT, GROUP_ID, JMS_BODY, LONG_CORRELATION_ID, TIMESTAMP_MS};

pub const GROUP_SEQUENCE: &str = "JMSXGroupSeq";
/// A subject that does not fit the property `type`.
pub const LONG_SUBJECT: &str = "JMSType";

/// Each of these holds a field that is a string as text, and any other as its encoding.
pub const KEPT_MESSAGE_ID: &str = "x-amqp10-message-id";
pub const KEPT_CORRELATION_ID: &str = "x-amqp10-correlation-id";
pub const KEPT_TO: &str = "x-amqp10-to";
pub const KEPT_REPLY_TO: &str = "x-amqp10-reply-to";
pub const KEPT_REPLY_TO_GROUP: &str = "x-amqp10-reply-to-group-id";
/// Null: `expiration` comes of the absolute expiry time.
pub const KEPT_TTL: &str = "x-amqp10-ttl";
/// Maps, of only those entries that no header tells exactly. One that has a header is a [stub](super::stub).
pub const KEPT_PROPERTIES: &str = "x-amqp10-application-properties";
pub const KEPT_ANNOTATIONS: &str = "x-amqp10-message-annotations";
pub const KEPT_FOOTER: &str = "x-amqp10-footer";
/// The sections that the body came in, if they were not the usual ones for its kind.
pub const KEPT_BODY: &str = "x-amqp10-body";

/// Qpid JMS's annotations.
pub const JMS_TYPE: &str = "x-opt-jms-msg-type";
pub const JMS_DESTINATION: &str = "x-opt-jms-dest";
pub const JMS_REPLY_TO: &str = "x-opt-jms-reply-to";
/// The values of the last two.
pub const JMS_QUEUE: i8 = 0;
pub const JMS_TOPIC: i8 = 1;

/// RabbitMQ's annotations. The header `CC` is the first.
pub const COPIES: &str = "x-cc";
pub const EXCHANGE: &str = "x-exchange";
pub const ROUTING_KEY: &str = "x-routing-key";
pub const APP_ID: &str = "x-basic-app-id";

/// The translations' own headers, which no receiver sees as such.
#[inline]
pub fn is_hidden(name: &str) -> bool {
    name.starts_with("x-")
        && (name.starts_with("x-amqp10")
            || name.starts_with("x-openwire")
            || [JMS_BODY, TIMESTAMP_MS, EXPIRES_AT].contains(&name))
}

/// Whether a sender's entry of this name must not become a header: it would be taken for something else, or not fit.
#[inline]
pub fn is_reserved(name: &str) -> bool {
    is_hidden(name) || matches!(name, "CC" | "BCC") || name.len() > sluice_message::MAX_NAME_BYTES
}

/// Whether a header of this name is an application property, unless something says otherwise.
#[inline]
pub fn is_plain(name: &str) -> bool {
    !name.starts_with("x-") && ![GROUP_ID, GROUP_SEQUENCE].contains(&name)
}
