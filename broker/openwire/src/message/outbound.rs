//! The broker's message as a client's, inside a `MessageDispatch`.

use super::body::Shown;
use super::names::{self, ESCAPE, GROUP_SEQUENCE, LONG_TYPE, USER};
use crate::wire::{Id, LocalId, MessageId, Writer, kind, primitives};
use hashbrown::HashMap;
use sluice_connection::activemq::Address;
use sluice_connection::mapping::{self, GROUP_ID, LONG_CORRELATION_ID, TIMESTAMP_MS, TOPIC_PREFIX};
use sluice_message::{Message, Property, RawValue};
use std::cell::LazyCell;

const DEFAULT_PRIORITY: u8 = 4;
const HIGHEST_PRIORITY: u8 = 9;

/// One delivery.
pub struct Dispatch<'a> {
    pub consumer: Id<'a>,
    pub destination: Address<'a>,
    pub message: &'a Message,
    /// In place of the message's own.
    pub priority: Option<u8>,
    /// Of its entry in its queue: the same in each delivery, and no other message's.
    pub entry_id: MessageId<'a>,
    /// The client gives up a message whose id it has seen, as a `failover:` client does. A sender's id will not do for
    /// that, since a plugin or a dead letter may put several copies of one message into a queue.
    pub is_audited: bool,
    /// The client must not know the message again, so its id has this in place of the entry's session and sequence.
    pub fresh_id: Option<(i64, i64)>,
    pub redeliveries: u32,
    pub is_first_of_group: bool,
}

fn bytes(value: Option<RawValue<'_>>) -> Option<&[u8]> {
    value?.as_bytes()
}

/// STOMP has only text.
fn number(value: Option<RawValue<'_>>) -> Option<i64> {
    value.and_then(|value| value.as_i64().or_else(|| value.as_str()?.parse().ok()))
}

/// Splits `:NUMBER` off the end, if that is spelled as Java would spell it.
#[inline]
fn last_number(text: &[u8]) -> Option<(&[u8], i64)> {
    let colon = text.iter().rposition(|byte| !byte.is_ascii_digit()).filter(|at| text[*at] == b':')?;
    match &text[colon + 1..] {
        [] | [b'0', _, ..] => None,
        digits if digits.len() > 18 => None,
        digits => Some((&text[..colon], digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))),
    }
}

/// The fields of an id that a client made, so that the message is equal to the one that was sent.
#[inline]
fn parse_id(text: &[u8], broker_sequence: i64) -> Option<MessageId<'_>> {
    let (text, sequence) = last_number(text)?;
    let (text, number) = last_number(text)?;
    let (connection, session) = last_number(text)?;
    let producer = Id { connection, local: LocalId { session, number } };
    (connection.is_ascii() && !connection.contains(&0)).then_some(MessageId {
        text: None,
        producer,
        sequence,
        broker_sequence,
    })
}

impl Dispatch<'_> {
    /// Returns the digest of the id that the client will ack.
    pub fn write(&self, out: &mut Writer<'_>) -> u64 {
        let text = bytes(self.message.property(Property::MessageId));
        let id = text.filter(|_| !self.is_audited).and_then(|text| parse_id(text, self.entry_id.broker_sequence));
        let mut id = id.unwrap_or(MessageId { text, ..self.entry_id });
        let shown;
        if let Some((session, sequence)) = self.fresh_id {
            // `JMSMessageID` stays as it was.
            let Id { connection, local } = id.producer;
            shown = [connection, format!(":{}:{}:{}", local.session, local.number, id.sequence).as_bytes()].concat();
            (id.text, id.producer.local.session, id.sequence) = (text.or(Some(&shown[..])), session, sequence);
        }
        let redeliveries = self.redeliveries.try_into().unwrap_or(i32::MAX);
        out.command(kind::MESSAGE_DISPATCH, |out| {
            out.id(kind::CONSUMER_ID, self.consumer).destination(self.destination);
            self.write_message(&id, redeliveries, out);
            out.int(redeliveries);
        });
        id.digest()
    }

    fn write_message(&self, id: &MessageId<'_>, redeliveries: i32, out: &mut Writer<'_>) {
        let (message, body) = (self.message, Shown::of(self.message));
        let either = |property, header| bytes(message.property(property).or_else(|| message.header(header)));
        begin_message(out, body.kind(), self.destination, id);
        out.optional_string(message.header(GROUP_ID).map(mapping::text).as_deref());
        out.int(number(message.header(GROUP_SEQUENCE)).and_then(|it| it.try_into().ok()).unwrap_or(0));
        out.optional_string(either(Property::CorrelationId, LONG_CORRELATION_ID));
        out.flag(message.is_persistent()).long(expires_at_ms(message));
        out.byte(self.priority.or_else(|| message.priority()).unwrap_or(DEFAULT_PRIORITY).min(HIGHEST_PRIORITY));
        write_reply_to(message, out);
        out.long(timestamp_ms(message)).optional_string(either(Property::Type, LONG_TYPE));
        body.write(out);
        write_properties(message, out);
        // It holds no command, is for no particular consumer, and is not compressed.
        out.null().null().flag(false).int(redeliveries);
        end_message(out, either(Property::UserId, USER), self.is_first_of_group);
    }
}

/// Up to the group's id.
#[inline]
fn begin_message(out: &mut Writer<'_>, kind: u8, destination: Address<'_>, id: &MessageId<'_>) {
    out.kind(kind).int(0).flag(false).id(kind::PRODUCER_ID, id.producer).destination(destination);
    out.null().null().message_id(id).null();
}

/// From the brokers that it has passed on. All that a network of brokers would use is empty.
#[inline]
fn end_message(out: &mut Writer<'_>, user: Option<&[u8]>, is_first_of_group: bool) {
    out.null().long(0).optional_string(user).raw(&[0; 2]).null().long(0).long(0).flag(is_first_of_group);
}

#[inline]
fn timestamp_ms(message: &Message) -> i64 {
    let Some(seconds) = message.property(Property::Timestamp).and_then(RawValue::as_i64) else { return 0 };
    number(message.header(TIMESTAMP_MS)).filter(|ms| ms / 1_000 == seconds).unwrap_or(seconds.saturating_mul(1_000))
}

/// Where only a lifetime is known, it is counted from now: the broker has checked that it is not over.
#[inline]
fn expires_at_ms(message: &Message) -> i64 {
    let Some(span_ms) = number(message.property(Property::Expiration)) else { return 0 };
    // A client would discard one that had to be delivered at once or never.
    let from_now = || if span_ms > 0 { span_ms.saturating_add_unsigned(mapping::now_ms()) } else { 0 };
    mapping::expires_at_ms(message).and_then(|at| at.try_into().ok()).unwrap_or_else(from_now)
}

#[inline]
fn write_reply_to(message: &Message, out: &mut Writer<'_>) {
    let address = message.property(Property::ReplyTo).map(mapping::text).filter(|address| !address.is_empty());
    match address.as_deref().map(|address| (address.strip_prefix(TOPIC_PREFIX), address)) {
        Some((Some(key), _)) => out.destination(names::of_topic(&mapping::unescape(key))),
        Some((None, queue)) => out.destination(names::of_queue(queue)),
        None => out.null(),
    };
}

#[inline]
fn write_properties(message: &Message, out: &mut Writer<'_>) {
    let mut properties = message.headers().filter_map(|(name, value)| match name.strip_prefix(ESCAPE.as_bytes()) {
        Some(name) => Some((name, value)),
        None if names::is_internal(name) => None,
        None => (![GROUP_ID, GROUP_SEQUENCE, USER, LONG_TYPE].iter().any(|it| it.as_bytes() == name))
            .then_some((name, value)),
    });
    let rests = LazyCell::new(|| {
        sluice_amqp10::timestamp_rests(message).map(|(name, ms)| (name.as_bytes(), ms)).collect::<HashMap<_, _>>()
    });
    let rest_ms = |name: &[u8]| rests.get(name).copied().unwrap_or(0);
    match properties.next() {
        Some(first) => out
            .flag(true)
            .sized(|out| primitives::write_properties(out, [first].into_iter().chain(properties), rest_ms)),
        None => out.null(),
    };
}

/// Tells a consumer of the advisory topic that a temporary destination has come or gone.
pub(crate) fn advisory(
    out: &mut Writer<'_>,
    consumer: Id<'_>,
    id: &MessageId<'_>,
    topic: &str,
    news: (Address<'_>, bool),
) {
    let (topic, (destination, exists)) = (Address::Topic(topic), news);
    out.command(kind::MESSAGE_DISPATCH, |out| {
        out.id(kind::CONSUMER_ID, consumer).destination(topic);
        begin_message(out, kind::MESSAGE, topic, id);
        out.null().int(0).null().flag(false).long(0).byte(0).null().long(0).string("Advisory").null().null();
        out.kind(kind::DESTINATION_INFO)
            .int(0)
            .flag(false)
            .null()
            .destination(destination)
            .flag(!exists)
            .long(0)
            .null();
        out.null().flag(false).int(0);
        end_message(out, None, false);
        out.int(0);
    });
}
