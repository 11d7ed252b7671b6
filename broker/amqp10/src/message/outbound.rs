//! From the broker's message to a receiver's sections.

use super::body::Form;
use super::fields::{Kept, Place, agrees, milliseconds, put};
use super::names::*;
use super::properties::{id_text, is_jms_topic, reply_text};
use super::stub;
use crate::address::{self, Address};
use crate::wire::{Raw, Scalar, Writer, code};
use hashbrown::{HashMap, HashSet};
use sluice_connection::mapping::{TOPIC_EXCHANGE, expires_at_ms};
use sluice_engine::Delivery;
use sluice_message::{MAX_NAME_BYTES, Message, Property, RawValue};
use smallvec::SmallVec;

/// Up to so many entries are compared with each other, rather than hashed.
const FEW: usize = 16;

/// How a receiver is told the addresses in a message that came by another protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// `/queues/NAME`.
    Path,
    /// `NAME`.
    Plain,
    /// `NAME`, with annotations for what kind of destination and of body it is.
    Jms,
}

#[derive(Clone, Copy)]
enum Entry<'a> {
    Header(RawValue<'a>),
    Original(Raw<'a>),
    Stub(Scalar<'a>, RawValue<'a>),
    Text(&'a str),
    Byte(i8),
}

/// The entries of a map section. Of those with one name, the first counts.
#[derive(Default)]
struct Section<'a> {
    named: SmallVec<[(&'a str, Entry<'a>); FEW]>,
    /// Those that are in no header.
    unnamed: Vec<(Raw<'a>, Raw<'a>)>,
}

/// A message's headers, by where each belongs.
#[derive(Default)]
struct Sorted<'a> {
    annotations: Section<'a>,
    properties: Section<'a>,
    group: Option<&'a str>,
    sequence: Option<u32>,
    long_correlation_id: Option<RawValue<'a>>,
    long_subject: Option<&'a str>,
}

/// Appends a delivery's sections. True if the message's body is still to follow them, as it is.
pub fn encode(delivery: &Delivery, spelling: Spelling, out: &mut Vec<u8>) -> bool {
    let (message, priority) = delivery.parts();
    let (writer, form, mut sorted) = (&mut Writer::new(out), Form::of(message), Sorted::default());
    let expiration = text(message, Property::Expiration).filter(|_| message.header(KEPT_TTL).is_none());
    writer.described(code::HEADER).list(|header| {
        header
            .bool(message.is_persistent())
            .optional(priority.or(message.priority()), Writer::ubyte)
            .optional(expiration.and_then(|ms| ms.parse().ok()), Writer::uint)
            .bool(!delivery.redelivered)
            .uint(delivery.failed_attempts);
    });

    sorted.annotations.add(EXCHANGE, Entry::Text(message.exchange()));
    sorted.annotations.add(ROUTING_KEY, Entry::Text(message.routing_key()));
    let (to, reply_to) = (sorted.to(message, spelling), sorted.reply_to(message, spelling));
    sorted.sort(message);
    text(message, Property::AppId).into_iter().for_each(|id| sorted.annotations.add(APP_ID, Entry::Text(id)));
    if spelling == Spelling::Jms {
        form.jms_type(message).into_iter().for_each(|kind| sorted.annotations.add(JMS_TYPE, Entry::Byte(kind)));
    }
    sorted.annotations.write(writer, code::MESSAGE_ANNOTATIONS);
    writer.described(code::PROPERTIES).list(|list| {
        put_id(list, message.property(Property::MessageId), message.header(KEPT_MESSAGE_ID));
        list.optional(message.property(Property::UserId).and_then(RawValue::as_bytes), Writer::binary)
            .optional(to, Writer::string)
            .optional(text(message, Property::Type).or(sorted.long_subject), Writer::string)
            .optional(reply_to.as_deref(), Writer::string);
        let correlation_id = message.property(Property::CorrelationId).or(sorted.long_correlation_id);
        put_id(list, correlation_id, message.header(KEPT_CORRELATION_ID));
        list.optional(text(message, Property::ContentType).or(form.content_type()), Writer::symbol)
            .optional(text(message, Property::ContentEncoding), Writer::symbol)
            .optional(expires_at_ms(message).map(u64::cast_signed), Writer::timestamp)
            .optional(created_ms(message), Writer::timestamp)
            .optional(sorted.group, Writer::string)
            .optional(sorted.sequence, Writer::uint)
            .optional(message.header(KEPT_REPLY_TO_GROUP).and_then(RawValue::as_str), Writer::string);
    });
    sorted.properties.write(writer, code::APPLICATION_PROPERTIES);

    let (body_follows, footer) = (form.write(writer, message.body()), Kept::map(message.header(KEPT_FOOTER)));
    if !footer.is_null() {
        writer.encoded(if body_follows { message.body() } else { &[] }).described(code::FOOTER).raw(footer);
    }
    body_follows && footer.is_null()
}

#[inline]
fn text(message: &Message, property: Property) -> Option<&str> {
    message.property(property)?.as_str()
}

#[inline]
fn put_id(list: &mut Writer, id: Option<RawValue>, kept: Option<RawValue>) {
    let is_current =
        |kept: &Kept| kept.scalar().is_some_and(|kept| id_text(kept).as_deref() == id.and_then(RawValue::as_str));
    match (Kept::read(kept).filter(is_current), id) {
        (Some(original), _) => original.write(list),
        (None, Some(id)) => put(list, id, Place::Header),
        (None, None) => _ = list.null(),
    }
}

#[inline]
fn created_ms(message: &Message) -> Option<i64> {
    let seconds = message.property(Property::Timestamp)?.as_i64()?;
    let exact = message.header(TIMESTAMP_MS).and_then(RawValue::as_i64).filter(|ms| (*ms).max(0) / 1_000 == seconds);
    Some(exact.unwrap_or(milliseconds(seconds.cast_unsigned())))
}

impl<'a> Sorted<'a> {
    /// A JMS subscriber to a wildcard has no other way to know a message's topic.
    #[inline]
    fn to(&mut self, message: &'a Message, spelling: Spelling) -> Option<&'a str> {
        let original = message.header(KEPT_TO).and_then(RawValue::as_str);
        if original.is_some() || spelling != Spelling::Jms || message.exchange() != TOPIC_EXCHANGE {
            return original;
        }
        self.annotations.add(JMS_DESTINATION, Entry::Byte(JMS_TOPIC));
        Some(message.routing_key())
    }

    #[inline]
    fn reply_to(&mut self, message: &'a Message, spelling: Spelling) -> Option<String> {
        let current = text(message, Property::ReplyTo);
        if let Some(original) = message.header(KEPT_REPLY_TO).and_then(RawValue::as_str) {
            let is_topic = is_jms_topic(message.header(JMS_REPLY_TO).and_then(RawValue::as_i64));
            if reply_text(original, is_topic).as_deref() == current {
                return Some(original.into());
            }
        }
        let current = current?;
        let (kind, address) = match (current.starts_with('/'), spelling) {
            (false, Spelling::Path) => (JMS_QUEUE, address::of_queue(current)),
            (true, Spelling::Jms) if let Ok(Address::Topic(key)) = Address::parse(current, false) => (JMS_TOPIC, key),
            _ => (JMS_QUEUE, current.into()),
        };
        if spelling == Spelling::Jms {
            self.annotations.add(JMS_REPLY_TO, Entry::Byte(kind));
        }
        Some(address)
    }

    #[inline]
    fn sort(&mut self, message: &'a Message) {
        let mut properties = self.properties.originals(message.header(KEPT_PROPERTIES), |_| true);
        let mut annotations =
            self.annotations.originals(message.header(KEPT_ANNOTATIONS), |name| name.starts_with("x-"));
        for (name, value) in message.headers() {
            let Some(name) = sluice_message::text(name).filter(|name| !is_hidden(name)) else { continue };
            let entry = |kept: Option<Raw<'a>>| match kept.map(|kept| (kept, kept.scalar())) {
                Some((_, Ok(stub))) => Entry::Stub(stub, value),
                Some((original, Err(_))) if agrees(original, value) => Entry::Original(original),
                _ => Entry::Header(value),
            };
            let is_long = || value.as_str().is_none_or(|text| text.len() > MAX_NAME_BYTES);
            match (name, properties.as_mut().and_then(|originals| originals.remove(name))) {
                (_, original @ Some(_)) => self.properties.add(name, entry(original)),
                (GROUP_ID, _) if value.as_str().is_some() => self.group = self.group.or(value.as_str()),
                (GROUP_SEQUENCE, _) if let Some(number) = value.as_i64() => self.sequence = Some(number as u32),
                (LONG_CORRELATION_ID, _) if value.as_bytes().is_some() && is_long() => {
                    self.long_correlation_id = Some(value)
                }
                (LONG_SUBJECT, _) if value.as_str().is_some() && is_long() => self.long_subject = value.as_str(),
                ("CC", _) => self.annotations.add(COPIES, Entry::Header(value)),
                _ if name.starts_with("x-") => {
                    self.annotations.add(name, entry(annotations.as_mut().and_then(|originals| originals.remove(name))))
                }
                _ => self.properties.add(name, Entry::Header(value)),
            }
        }
    }
}

impl<'a> Section<'a> {
    #[inline]
    fn add(&mut self, name: &'a str, entry: Entry<'a>) {
        self.named.push((name, entry));
    }

    /// Takes in the kept entries that have no header, and returns the others.
    #[inline]
    fn originals(
        &mut self,
        kept: Option<RawValue<'a>>,
        has_header: fn(&str) -> bool,
    ) -> Option<HashMap<&'a str, Raw<'a>>> {
        let mut originals = kept.map(|_| HashMap::new())?;
        for (key, value) in Kept::map(kept).entries() {
            match key.text() {
                Ok(Some(name)) if has_header(name) && !is_reserved(name) => _ = originals.insert(name, value),
                _ => self.unnamed.push((key, value)),
            }
        }
        Some(originals)
    }

    #[inline]
    fn write(&self, writer: &mut Writer, code: u8) {
        if self.named.is_empty() && self.unnamed.is_empty() {
            return;
        }
        let mut seen = (self.named.len() > FEW).then(HashSet::new);
        writer.described(code).map(|map| {
            for (index, &(name, entry)) in self.named.iter().enumerate() {
                let is_first = match &mut seen {
                    Some(seen) => seen.insert(name),
                    None => self.named[..index].iter().all(|earlier| earlier.0 != name),
                };
                if !is_first {
                    continue;
                }
                let map = if code == code::MESSAGE_ANNOTATIONS { map.symbol(name) } else { map.string(name) };
                match entry {
                    Entry::Header(value) => put(map, value, Place::Header),
                    Entry::Original(value) => _ = map.raw(value),
                    Entry::Stub(stub, value) => stub::fill(map, stub, value),
                    Entry::Text(text) => _ = map.string(text),
                    Entry::Byte(number) => _ = map.byte(number),
                }
            }
            self.unnamed.iter().for_each(|&(key, value)| _ = map.raw(key).raw(value));
        });
    }
}
