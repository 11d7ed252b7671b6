//! A client's message as the broker's. The body is copied once, from the read buffer to the message's own memory.

use super::body::{self, Body};
use super::names::{self, ESCAPE, GROUP_SEQUENCE, LONG_TYPE, USER, VERBATIM};
use crate::exception::{Class, Exception};
use crate::wire::primitives::{put_name, put_sized, put_string, read_map};
use crate::wire::{Content, LocalId, Malformed, MessageId, text};
use sluice_connection::activemq::Address;
use sluice_connection::mapping::{self, EXPIRES_AT, GROUP_ID, JMS_BODY, LONG_CORRELATION_ID, MAX_HEAD_BYTES};
use sluice_connection::mapping::{TIMESTAMP_MS, TOPIC_PREFIX};
use sluice_engine::limits::MAX_TTL_MS;
use sluice_message::{MAX_NAME_BYTES, Message, Property, Value};
use std::borrow::Cow;
use std::io::Write;

/// Keeps its buffers from one message to the next.
pub struct Translator {
    max_body_bytes: usize,
    properties: Vec<u8>,
    /// The last producer's part of a message id, and the digest of that producer.
    id_prefix: (Vec<u8>, Option<u64>),
}

/// A text goes into its property if it fits, and otherwise into a header.
fn split(java: Option<&[u8]>) -> [Option<Cow<'_, [u8]>>; 2] {
    match java.map(text::decode) {
        Some(text) if text.len() > MAX_NAME_BYTES => [None, Some(text)],
        text => [text, None],
    }
}

fn reply_address(address: Address<'_>) -> Cow<'_, str> {
    match (address, names::key_of(address)) {
        (Address::Queue(_) | Address::TemporaryQueue(_), queue) => queue,
        (_, key) => format!("{TOPIC_PREFIX}{}", mapping::escape(&key)).into(),
    }
}

impl Translator {
    pub fn new(max_body_bytes: usize) -> Self {
        Self { max_body_bytes, properties: Vec::new(), id_prefix: (Vec::new(), None) }
    }

    pub(crate) fn too_large(&self) -> Exception {
        body::too_large(self.max_body_bytes)
    }

    pub fn translate(&mut self, content: &Content<'_>, exchange: &str, key: &str) -> Result<Message, Exception> {
        let invalid = |cause: &dyn std::fmt::Display| Class::MessageFormat.with(format!("invalid message: {cause}"));
        let long_head = || invalid(&format!("its properties are larger than {MAX_HEAD_BYTES} bytes"));
        if content.properties.is_some_and(|properties| properties.len() > 2 * MAX_HEAD_BYTES) {
            return Err(long_head());
        }
        let body = body::read(content, self.max_body_bytes)?;
        self.encode_properties(content, &body).map_err(|cause| invalid(&cause))?;
        if exchange.len() + key.len() + self.properties.len() > MAX_HEAD_BYTES {
            return Err(long_head());
        }
        Message::with_properties(exchange, key, &self.properties, &body.bytes).map_err(|cause| invalid(&cause))
    }

    /// In the order of [`Property::ALL`].
    fn encode_properties(&mut self, content: &Content<'_>, body: &Body<'_>) -> Result<(), Malformed> {
        let ([correlation_id, long_correlation_id], [jms_type, long_type]) =
            (split(content.correlation_id), split(content.jms_type));
        let mut flags = 0;
        let mut mark = |property: Property| flags |= property.flag();
        let out = &mut self.properties;
        out.clear();
        out.extend_from_slice(&[0; 2]);

        mark(Property::Headers);
        put_sized(out, |out| {
            let texts = [
                (GROUP_ID, content.group.map(text::decode)),
                (USER, content.user.map(text::decode)),
                (LONG_CORRELATION_ID, long_correlation_id),
                (LONG_TYPE, long_type),
                (JMS_BODY, body.label.map(|label| label.as_bytes().into())),
            ];
            for (name, text) in &texts {
                text.iter().try_for_each(|text| put_name(out, name.as_bytes()).map(|()| put_string(out, text)))?;
            }
            encode_numbers(content, body, out)?;
            read_map(content.properties.unwrap_or_default(), out, put_property_name)
        })?;

        mark(Property::DeliveryMode);
        mark(Property::Priority);
        out.extend_from_slice(&[1 + u8::from(content.is_persistent), content.priority]);
        if let Some(id) = correlation_id {
            mark(Property::CorrelationId);
            put_name(out, &id)?;
        }
        if let Some(destination) = &content.reply_to {
            mark(Property::ReplyTo);
            put_name(out, reply_address(destination.address()).as_bytes())?;
        }
        if let Ok(at_ms @ 1..) = u64::try_from(content.expires_at_ms) {
            mark(Property::Expiration);
            put_name(out, at_ms.saturating_sub(mapping::now_ms()).min(MAX_TTL_MS).to_string().as_bytes())?;
        }
        mark(Property::MessageId);
        encode_id(&content.id, &mut self.id_prefix, out)?;
        if content.timestamp_ms > 0 {
            mark(Property::Timestamp);
            out.extend_from_slice(&(content.timestamp_ms / 1_000).to_be_bytes());
        }
        if let Some(jms_type) = jms_type {
            mark(Property::Type);
            put_name(out, &jms_type)?;
        }
        out[..2].copy_from_slice(&u16::to_be_bytes(flags));
        Ok(())
    }
}

#[inline]
fn encode_numbers(content: &Content<'_>, body: &Body<'_>, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let numbers = [
        (GROUP_SEQUENCE, (content.group_sequence != 0).then_some(Value::I32(content.group_sequence))),
        (TIMESTAMP_MS, (content.timestamp_ms > 0).then_some(Value::I64(content.timestamp_ms))),
        (EXPIRES_AT, (content.expires_at_ms > 0).then_some(Value::I64(content.expires_at_ms))),
        (VERBATIM, body.verbatim.map(Value::U8)),
    ];
    for (name, number) in &numbers {
        number.iter().try_for_each(|number| put_name(out, name.as_bytes()).map(|()| number.encode(out)))?;
    }
    Ok(())
}

fn put_property_name(out: &mut Vec<u8>, name: &[u8]) -> Result<(), Malformed> {
    if names::needs_escape(name) { put_name(out, &[ESCAPE.as_bytes(), name].concat()) } else { put_name(out, name) }
}

/// The id as `getJMSMessageID` spells it.
#[inline]
fn encode_id(id: &MessageId<'_>, prefix: &mut (Vec<u8>, Option<u64>), out: &mut Vec<u8>) -> Result<(), Malformed> {
    if let Some(java) = id.text {
        return put_name(out, &text::decode(java));
    }
    let producer = Some(MessageId { sequence: 0, ..*id }.digest());
    if prefix.1 != producer {
        let LocalId { session, number } = id.producer.local;
        *prefix = (format!("{}:{session}:{number}:", text::decode_str(id.producer.connection)).into_bytes(), producer);
    }
    let start = out.len();
    put_name(out, &prefix.0)?;
    write!(out, "{}", id.sequence).expect("a vector takes any bytes");
    out[start] = (out.len() - start - 1).try_into().map_err(|_| Malformed::LongName)?;
    Ok(())
}
