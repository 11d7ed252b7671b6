//! From a sender's sections to the broker's message.

use super::fields::Fields;
use super::names::*;
use super::properties::{id_text, is_jms_topic, reply_text};
use super::{body, sections::Sections, stub};
use crate::address::Address;
use crate::error::{Condition, Error};
use crate::wire::{Raw, Scalar, Writer};
use sluice_connection::mapping::{MAX_HEAD_BYTES, now_ms};
use sluice_message::{MAX_NAME_BYTES, Message, Property, Value};
use std::io::Write;

/// What the standard takes a message without a priority to have.
const DEFAULT_PRIORITY: u8 = 4;
/// Buffers that grew past this are let go.
const KEPT_BYTES: usize = 4 << 10;

/// Its buffers are used again, so that only the message itself is allocated.
pub struct Translator {
    max_body_bytes: usize,
    properties: Vec<u8>,
    /// The properties that follow the headers.
    later: Vec<u8>,
}

/// The broker's properties as they are encoded, which is in the order of [`Property::ALL`].
struct Properties<'a> {
    flags: u16,
    out: &'a mut Vec<u8>,
}

impl Properties<'_> {
    #[inline]
    fn fixed(&mut self, property: Property, bytes: &[u8]) {
        self.flags |= property.flag();
        self.out.extend_from_slice(bytes);
    }

    #[inline]
    fn text(&mut self, property: Property, text: Option<impl AsRef<[u8]>>) -> Result<(), Error> {
        let Some(text) = text.as_ref().map(AsRef::as_ref) else { return Ok(()) };
        let length = u8::try_from(text.len()).map_err(|_| sluice_message::Error::TooLong(property.name()))?;
        self.fixed(property, &[length]);
        self.out.extend_from_slice(text);
        Ok(())
    }
}

impl Translator {
    pub fn new(max_body_bytes: usize) -> Self {
        Self { max_body_bytes, properties: Vec::new(), later: Vec::new() }
    }

    /// Where a message on the anonymous relay wants to go.
    pub fn address_of(sections: &Sections) -> Result<Address, Error> {
        let [_, _, to] = sections.properties.fields()?;
        let missing = || Condition::PreconditionFailed.with("a message on a link with no target address needs a `to`");
        Address::parse(to.text()?.ok_or_else(missing)?, names_topic(sections, JMS_DESTINATION))
    }

    #[inline]
    pub fn translate(&mut self, sections: &Sections, address: &Address) -> Result<Message, Error> {
        let message = self.build(sections, address);
        for buffer in [&mut self.properties, &mut self.later] {
            buffer.clear();
            buffer.shrink_to(KEPT_BYTES);
        }
        message
    }

    fn build(&mut self, sections: &Sections, address: &Address) -> Result<Message, Error> {
        let fields: [Raw; 13] = sections.properties.fields()?;
        let [_, _, _, subject, _, _, content_type, content_encoding, ..] = fields;
        let mut first = Properties { flags: 0, out: &mut self.properties };
        first.out.extend_from_slice(&[0; 2]);
        first.text(Property::ContentType, content_type.bytes()?)?;
        first.text(Property::ContentEncoding, content_encoding.bytes()?)?;

        let headers_at = first.out.len() + 4;
        first.out.extend_from_slice(&[0; 4]);
        let (mut later, mut headers) =
            (Properties { flags: first.flags, out: &mut self.later }, Fields::headers(first.out));
        read_application_properties(sections.application_properties, &mut headers);
        read_annotations(sections.annotations, &mut headers);
        read_properties(sections, fields, &mut later, &mut headers)?;
        if !sections.footer.is_null() {
            headers.name(KEPT_FOOTER).keep(sections.footer);
        }
        let body = body::read(sections, content_type.text()?, self.max_body_bytes, &mut headers);

        let (mut flags, out) = (later.flags, &mut self.properties);
        match (out.len() - headers_at) as u32 {
            0 => out.truncate(headers_at - 4),
            size => {
                out[headers_at - 4..headers_at].copy_from_slice(&size.to_be_bytes());
                flags |= Property::Headers.flag();
            }
        }
        out[..2].copy_from_slice(&flags.to_be_bytes());
        out.extend_from_slice(&self.later);
        let (exchange, key) = address.route();
        let key = key.or(subject.text()?).unwrap_or_default();
        if out.len() + exchange.len() + key.len() > MAX_HEAD_BYTES {
            let text = format!("the properties and annotations are larger than {MAX_HEAD_BYTES} bytes");
            return Err(Condition::MessageSizeExceeded.with(text));
        }
        if body.len() > self.max_body_bytes {
            let text =
                format!("message size {} is larger than configured max size {}", body.len(), self.max_body_bytes);
            return Err(Condition::MessageSizeExceeded.with(text));
        }
        Ok(Message::with_properties(exchange, key, out, &body)?)
    }
}

fn names_topic(sections: &Sections, annotation: &str) -> bool {
    let kind = sections.annotation(annotation).and_then(|kind| kind.scalar().ok());
    is_jms_topic(if let Some(Scalar::Byte(kind)) = kind { Some(kind.into()) } else { None })
}

/// What must be kept of a map's entry, beside its header.
enum Rest {
    Nothing,
    /// That it belongs in this map.
    Name,
    Type,
    /// It has no header.
    All,
}

/// Makes headers of a map's entries, and keeps what `add` says that they do not tell.
#[inline]
fn read_map<'a>(
    map: Raw<'a>,
    kept_as: &str,
    headers: &mut Fields,
    add: impl Fn(Scalar<'a>, Raw<'a>, &mut Fields) -> Rest,
) {
    let mut kept = Vec::new();
    for (key, value) in map.entries() {
        if headers.out.len() + kept.len() > MAX_HEAD_BYTES {
            break;
        }
        match key.scalar().map_or(Rest::All, |name| add(name, value, headers)) {
            Rest::Nothing => {}
            rest => kept.push((key, value, rest)),
        }
    }
    let put = |map: &mut Writer, (key, value, rest): &(Raw, Raw, Rest)| match rest {
        Rest::Nothing | Rest::Name => _ = map.raw(*key).null(),
        Rest::Type => stub::write(map.raw(*key), *value),
        Rest::All => _ = map.raw(*key).raw(*value),
    };
    if !kept.is_empty() {
        headers.name(kept_as).encoding(|writer| _ = writer.map(|map| kept.iter().for_each(|entry| put(map, entry))));
    }
}

#[inline]
fn read_application_properties(map: Raw, headers: &mut Fields) {
    read_map(map, KEPT_PROPERTIES, headers, |key, value, headers| match key {
        Scalar::String(name) | Scalar::Symbol(name) if !is_reserved(name) => match headers.name(name).value(value) {
            true if is_plain(name) => Rest::Nothing,
            true => Rest::Name,
            false => Rest::Type,
        },
        _ => Rest::All,
    });
}

#[inline]
fn read_annotations(map: Raw, headers: &mut Fields) {
    read_map(map, KEPT_ANNOTATIONS, headers, |key, value, headers| match key {
        // Left from an earlier delivery.
        Scalar::Symbol(EXCHANGE | ROUTING_KEY) => Rest::Nothing,
        Scalar::Symbol(APP_ID) if app_id(value).is_some() => Rest::Nothing,
        Scalar::Symbol(COPIES) | Scalar::String(COPIES) => {
            headers.name("CC").value(value);
            Rest::Nothing
        }
        Scalar::Symbol(name) | Scalar::String(name) if name.starts_with("x-") && !is_reserved(name) => {
            if headers.name(name).value(value) { Rest::Nothing } else { Rest::Type }
        }
        _ => Rest::All,
    });
}

fn app_id(annotation: Raw<'_>) -> Option<&str> {
    if let Ok(Scalar::String(id)) = annotation.scalar() {
        Some(id).filter(|id| id.len() <= MAX_NAME_BYTES)
    } else {
        None
    }
}

/// The header section, and the properties but for the content's type and encoding.
#[inline]
fn read_properties(
    sections: &Sections,
    fields: [Raw; 13],
    later: &mut Properties,
    headers: &mut Fields,
) -> Result<(), Error> {
    let [id, user, to, subject, reply_to, correlation, _, _, expires, created, group, sequence, reply_group] = fields;
    let [durable, priority, ttl] = sections.header.fields()?;
    later.fixed(Property::DeliveryMode, &[1 + u8::from(durable.flag()?)]);
    later.fixed(Property::Priority, &[priority.number()?.unwrap_or(DEFAULT_PRIORITY)]);
    match correlation.scalar()? {
        Scalar::Binary(bytes) => headers.name(LONG_CORRELATION_ID).bytes(bytes),
        Scalar::String(text) if text.len() > MAX_NAME_BYTES => headers.name(LONG_CORRELATION_ID).text(text),
        _ => read_id(correlation, Property::CorrelationId, KEPT_CORRELATION_ID, later, headers)?,
    }
    if let Some(address) = reply_to.text()? {
        later.text(Property::ReplyTo, reply_text(address, names_topic(sections, JMS_REPLY_TO)))?;
        headers.name(KEPT_REPLY_TO).text(address);
    }
    read_expiry(ttl, expires, later, headers)?;
    read_id(id, Property::MessageId, KEPT_MESSAGE_ID, later, headers)?;
    // Some clients write 0, or nothing between quotes, for a field that was not set.
    if let Some(ms) = created.timestamp()?.filter(|ms| *ms != 0) {
        later.fixed(Property::Timestamp, &(ms.max(0) / 1_000).to_be_bytes());
        if ms % 1_000 != 0 || ms < 0 {
            Value::I64(ms).encode(headers.name(TIMESTAMP_MS).out);
        }
    }
    match subject.text()? {
        Some(subject) if subject.len() > MAX_NAME_BYTES => headers.name(LONG_SUBJECT).text(subject),
        subject => later.text(Property::Type, subject)?,
    }
    later.text(Property::UserId, user.bytes()?.filter(|user| !user.is_empty()))?;
    later.text(Property::AppId, sections.annotation(APP_ID).and_then(app_id))?;
    for (name, field) in [(KEPT_TO, to), (GROUP_ID, group), (KEPT_REPLY_TO_GROUP, reply_group)] {
        field.text()?.into_iter().for_each(|text| headers.name(name).text(text));
    }
    if let Some(number) = sequence.number::<u32>()?.filter(|number| *number != 0 || !group.is_null()) {
        Value::I32(number.cast_signed()).encode(headers.name(GROUP_SEQUENCE).out);
    }
    Ok(())
}

#[inline]
fn read_id(
    id: Raw,
    property: Property,
    kept_as: &str,
    later: &mut Properties,
    headers: &mut Fields,
) -> Result<(), Error> {
    let scalar = id.scalar()?;
    let text = id_text(scalar);
    if !matches!((scalar, &text), (Scalar::Null, _) | (Scalar::String(_), Some(_))) {
        headers.name(kept_as).keep(id);
    }
    later.text(property, text.as_deref())
}

/// The time to live counts where there is one, since it does not depend on the sender's clock.
#[inline]
fn read_expiry(ttl: Raw, expires: Raw, later: &mut Properties, headers: &mut Fields) -> Result<(), Error> {
    let (ttl_ms, at_ms) = (ttl.number::<u32>()?.filter(|ms| *ms > 0), expires.timestamp()?.filter(|ms| *ms > 0));
    let span_ms = match (ttl_ms, at_ms) {
        (Some(ms), _) => ms.into(),
        (None, Some(at_ms)) => {
            headers.name(KEPT_TTL).keep(Raw::NULL);
            at_ms.cast_unsigned().saturating_sub(now_ms()).min(sluice_engine::limits::MAX_TTL_MS)
        }
        (None, None) => return Ok(()),
    };
    at_ms.into_iter().for_each(|at_ms| Value::I64(at_ms).encode(headers.name(EXPIRES_AT).out));
    later.fixed(Property::Expiration, &[span_ms.checked_ilog10().unwrap_or(0) as u8 + 1]);
    write!(later.out, "{span_ms}").map_err(|error| Condition::Internal.with(error.to_string()))
}
