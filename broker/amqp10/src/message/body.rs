//! A body's sections as bytes that other protocols can use, and back.

use super::fields::{Fields, Kept, Place, has_names, put, put_entries};
use super::names::{JMS_BODY, JMS_TYPE, KEPT_BODY};
use super::sections::Sections;
use crate::wire::{Raw, Scalar, Writer, code};
use sluice_message::{Message, Property, RawTable, RawValue};
use std::borrow::Cow;

/// The values of [`JMS_BODY`], in the order of Qpid JMS's numbers for them.
const JMS_KINDS: [&str; 6] = ["none", "object", "map", "bytes", "stream", "text"];
const NULL_TEXT: &str = "null-text";
/// A body that is none of those stays as it was encoded.
const ENCODED: &str = "amqp";
const JAVA_OBJECT: &str = "application/x-java-serialized-object";

/// The values of [`KEPT_BODY`], which may also be a list of the sizes of several data sections.
const ABSENT: &str = "absent";
const BINARY_VALUE: &str = "binary";
/// Where more data sections began is not kept.
const MAX_KEPT_SECTIONS: usize = 1_024;

/// The body, and with it the headers that say what it is.
#[inline]
pub fn read<'a>(
    sections: &Sections<'a>,
    content_type: Option<&str>,
    most_bytes: usize,
    headers: &mut Fields,
) -> Cow<'a, [u8]> {
    match sections.first {
        Some((code::DATA, data)) if sections.count == 1 => {
            let is_object = content_type == Some(JAVA_OBJECT);
            if is_object || (content_type.is_some() && is_jms(sections, "bytes")) {
                headers.name(JMS_BODY).text(if is_object { "object" } else { "bytes" });
            }
            data.bytes().ok().flatten().unwrap_or_default().into()
        }
        Some((code::DATA, _)) => join(sections, headers).into(),
        _ => read_typed(sections, most_bytes, headers),
    }
}

/// Whether Qpid JMS says that it is of this kind.
fn is_jms(sections: &Sections, kind: &str) -> bool {
    let number = sections.annotation(JMS_TYPE).map(Raw::scalar);
    matches!(number, Some(Ok(Scalar::Byte(number))) if JMS_KINDS.get(number as usize) == Some(&kind))
}

fn join(sections: &Sections, headers: &mut Fields) -> Vec<u8> {
    let parts = || {
        let mut rest = sections.body;
        std::iter::from_fn(move || Some(Raw::take(&mut rest).ok()?.composite()?.1.bytes().ok()?.unwrap_or_default()))
    };
    if sections.count <= MAX_KEPT_SECTIONS {
        let sizes = |list: &mut Writer| parts().for_each(|part| _ = list.uint(part.len() as u32));
        headers.name(KEPT_BODY).encoding(|writer| _ = writer.list(sizes));
    }
    let mut body = Vec::with_capacity(sections.body.len());
    parts().for_each(|part| body.extend_from_slice(part));
    body
}

fn read_typed<'a>(sections: &Sections<'a>, most_bytes: usize, headers: &mut Fields) -> Cow<'a, [u8]> {
    let mut converted = Vec::new();
    let mut fields = Fields { out: &mut converted, place: Place::JmsBody, most_bytes };
    let (kind, body) = match sections.first.map(|(code, value)| (code, value, value.scalar())) {
        None => {
            headers.name(KEPT_BODY).text(ABSENT);
            ("none", Cow::default())
        }
        Some((code::VALUE, _, Ok(Scalar::Null))) if is_jms(sections, "text") => (NULL_TEXT, Cow::default()),
        Some((code::VALUE, _, Ok(Scalar::Null))) if is_jms(sections, "object") => ("object", Cow::default()),
        Some((code::VALUE, _, Ok(Scalar::Null))) => ("none", Cow::default()),
        Some((code::VALUE, _, Ok(Scalar::String(text)))) => ("text", text.as_bytes().into()),
        Some((code::VALUE, _, Ok(Scalar::Binary(bytes)))) => {
            headers.name(KEPT_BODY).text(BINARY_VALUE);
            return bytes.into();
        }
        Some((code::VALUE, map, _))
            if has_names(map) && fields.entries(map) && fits(&fields, RawTable::parse(fields.out).is_ok()) =>
        {
            ("map", converted.into())
        }
        Some((code::SEQUENCE, list, _))
            if sections.count == 1
                && fields.items(list)
                && fits(&fields, RawValue::parse_array(fields.out).is_ok()) =>
        {
            ("stream", converted.into())
        }
        _ => (ENCODED, sections.body.into()),
    };
    headers.name(JMS_BODY).text(kind);
    body
}

fn fits(fields: &Fields, is_valid: bool) -> bool {
    is_valid && fields.out.len() <= fields.most_bytes
}

/// How a message's body is to be written. A body that is not what its headers say, as after an edit, is data.
pub enum Form<'a> {
    Data,
    Split(Raw<'a>),
    Binary,
    Text,
    Null,
    Absent,
    Map(RawTable<'a>),
    Stream(RawValue<'a>),
    Object,
    Encoded,
}

impl<'a> Form<'a> {
    #[inline]
    pub fn of(message: &'a Message) -> Self {
        let (body, kept) = (message.body(), Kept::read(message.header(KEPT_BODY)));
        match (message.header(JMS_BODY).and_then(RawValue::as_str), kept) {
            (None, None) => Self::Data,
            (Some("text"), _) if str::from_utf8(body).is_ok() => Self::Text,
            (Some("none"), Some(Kept::Text(ABSENT))) if body.is_empty() => Self::Absent,
            (Some("none" | NULL_TEXT), _) if body.is_empty() => Self::Null,
            (Some("map"), _) => RawTable::parse(body).map_or(Self::Data, Self::Map),
            (Some("stream"), _) => RawValue::parse_array(body).map_or(Self::Data, Self::Stream),
            // A null object. An empty data section with Java's content type stays as it was.
            (Some("object"), _) if body.is_empty() && message.property(Property::ContentType).is_none() => Self::Null,
            (Some("object"), _) => Self::Object,
            (Some(ENCODED), _) if Sections::parse(body).is_ok_and(|it| it.body.len() == body.len()) => Self::Encoded,
            (_, Some(Kept::Text(BINARY_VALUE))) => Self::Binary,
            (_, Some(Kept::Other(list))) if list.is_list() && sizes(list).sum::<usize>() == body.len() => {
                Self::Split(list)
            }
            _ => Self::Data,
        }
    }

    /// Qpid JMS's number for it, where the sections alone would mislead.
    pub fn jms_type(&self, message: &Message) -> Option<i8> {
        let kind = message.header(JMS_BODY)?.as_str().map(|kind| if kind == NULL_TEXT { "text" } else { kind })?;
        let number = JMS_KINDS.iter().position(|known| *known == kind)?;
        (kind == "bytes" || !matches!(self, Self::Data)).then_some(number as i8)
    }

    /// The content type that goes without saying.
    pub fn content_type(&self) -> Option<&'static str> {
        matches!(self, Self::Object).then_some(JAVA_OBJECT)
    }

    /// Writes the body's sections. True if they end with the body's own bytes, which are left to the caller.
    #[inline]
    pub fn write(self, writer: &mut Writer, mut body: &[u8]) -> bool {
        match self {
            Self::Data | Self::Object => _ = writer.described(code::DATA).binary_prefix(body.len()),
            Self::Binary => _ = writer.described(code::VALUE).binary_prefix(body.len()),
            Self::Text => _ = writer.described(code::VALUE).string_prefix(body.len()),
            Self::Encoded | Self::Absent => {}
            Self::Null => _ = writer.described(code::VALUE).null(),
            Self::Map(table) => put_entries(writer.described(code::VALUE), table, Place::JmsBody),
            Self::Stream(array) => {
                writer
                    .described(code::SEQUENCE)
                    .list(|list| array.items().for_each(|item| put(list, item, Place::JmsBody)));
            }
            Self::Split(list) => {
                for part in sizes(list).filter_map(|size| body.split_off(..size)) {
                    writer.described(code::DATA).binary(part);
                }
            }
        }
        !matches!(self, Self::Map(_) | Self::Stream(_) | Self::Split(_))
    }
}

fn sizes(list: Raw) -> impl Iterator<Item = usize> {
    list.items().into_iter().flatten().filter_map(|size| Some(size.ok()?.number::<u32>().ok()?? as usize))
}
