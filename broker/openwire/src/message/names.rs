//! What destinations and properties are called inside the broker.

use sluice_connection::activemq::Address;
use sluice_connection::mapping::{EXPIRES_AT, JMS_BODY, LONG_CORRELATION_ID, REPLY_SPELLING, TIMESTAMP_MS};
use std::borrow::Cow;

const TEMPORARY_QUEUE: &str = "amq.temp-queue.";
/// A temporary topic is a routing key, and an empty queue of that name which says that it exists.
const TEMPORARY_TOPIC: &str = "amq.temp-topic.";

pub const GROUP_SEQUENCE: &str = "JMSXGroupSeq";
pub const USER: &str = "JMSXUserID";
/// A `JMSType` that does not fit the property.
pub const LONG_TYPE: &str = "JMSType";
/// The kind of a message whose body is as its sender wrote it, because it has no form of the broker's.
pub const VERBATIM: &str = "x-openwire-type";
/// Goes before the name of a property that the broker would take for a header of its own.
pub const ESCAPE: &str = "x-openwire.";

/// The name of a destination's queue, or its routing key.
#[inline]
pub fn key_of(address: Address<'_>) -> Cow<'_, str> {
    match address {
        Address::Queue(name) | Address::Topic(name) => name.into(),
        Address::TemporaryQueue(name) => format!("{TEMPORARY_QUEUE}{name}").into(),
        Address::TemporaryTopic(name) => format!("{TEMPORARY_TOPIC}{name}").into(),
    }
}

#[inline]
pub fn of_queue(queue: &str) -> Address<'_> {
    queue.strip_prefix(TEMPORARY_QUEUE).map_or(Address::Queue(queue), Address::TemporaryQueue)
}

#[inline]
pub fn of_topic(key: &str) -> Address<'_> {
    key.strip_prefix(TEMPORARY_TOPIC).map_or(Address::Topic(key), Address::TemporaryTopic)
}

/// The temporary destination that a queue stands for.
pub fn temporary(queue: &str) -> Option<Address<'_>> {
    [of_queue(queue), of_topic(queue)].into_iter().find(|it| !matches!(it, Address::Queue(_) | Address::Topic(_)))
}

/// Whether a header is a protocol's own, and so no JMS property.
#[inline]
pub fn is_internal(name: &[u8]) -> bool {
    name.starts_with(b"x-")
        && (name.starts_with(b"x-openwire")
            || name.starts_with(b"x-amqp10")
            || name.starts_with(b"x-opt-jms-")
            || name.starts_with(b"x-mqtt-")
            || name == b"x-reply-to-topic"
            || [JMS_BODY, TIMESTAMP_MS, EXPIRES_AT, LONG_CORRELATION_ID, REPLY_SPELLING]
                .iter()
                .any(|own| own.as_bytes() == name))
}

/// `CC` and `BCC` would be taken for routing keys.
#[inline]
pub fn needs_escape(property: &[u8]) -> bool {
    is_internal(property) || matches!(property, b"CC" | b"BCC")
}
