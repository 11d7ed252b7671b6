//! The five kinds of body. Inside the broker none is compressed, and text is plain UTF-8, so that plugins and other
//! protocols can read them.

use super::names::VERBATIM;
use crate::exception::{Class, Exception};
use crate::wire::{Content, Malformed, Reader, Writer, kind, primitives, text};
use miniz_oxide::inflate::{DecompressError, TINFLStatus, decompress_to_vec_zlib_with_limit};
use sluice_connection::mapping::JMS_BODY;
use sluice_message::{Message, Property, RawTable, RawValue};
use std::borrow::Cow;

pub struct Body<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// For [`JMS_BODY`]. Bytes need none.
    pub label: Option<&'static str>,
    /// For [`VERBATIM`].
    pub verbatim: Option<u8>,
}

pub fn too_large(max_bytes: usize) -> Exception {
    Class::ResourceAllocation.with(format!("the message is larger than {max_bytes} bytes"))
}

#[inline]
pub fn read<'a>(content: &Content<'a>, max_bytes: usize) -> Result<Body<'a>, Exception> {
    let body = match content.body {
        Some(packed) if content.is_compressed => {
            let body = inflate(content.kind, packed, max_bytes)?;
            let Body { bytes, label, verbatim } = convert(content.kind, Some(&body))?;
            Body { bytes: bytes.into_owned().into(), label, verbatim }
        }
        body => convert(content.kind, body)?,
    };
    if body.bytes.len() > max_bytes { Err(too_large(max_bytes)) } else { Ok(body) }
}

#[inline]
fn convert(kind: u8, body: Option<&[u8]>) -> Result<Body<'_>, Exception> {
    let (sent, mut table) = (body.unwrap_or_default(), Vec::new());
    let labelled = |label, bytes| Ok(Body { bytes, label: Some(label), verbatim: None });
    let converted = match kind {
        kind::BYTES_MESSAGE => return Ok(Body { bytes: sent.into(), label: None, verbatim: None }),
        kind::MESSAGE => return labelled("none", sent.into()),
        kind::OBJECT_MESSAGE => return labelled("object", sent.into()),
        kind::TEXT_MESSAGE if sent.is_empty() => return labelled("null-text", sent.into()),
        kind::TEXT_MESSAGE => Reader(sent).long_bytes().map(|java| ("text", text::decode(java))),
        kind::MAP_MESSAGE => {
            primitives::read_map(sent, &mut table, primitives::put_name).map(|()| ("map", table.into()))
        }
        kind::STREAM_MESSAGE => primitives::read_stream(sent, &mut table).map(|()| ("stream", table.into())),
        _ => return Err(Class::MessageFormat.with("a BlobMessage is not supported: send a BytesMessage")),
    };
    match converted {
        Ok((label, bytes)) => labelled(label, bytes),
        // A map with a long name, say.
        Err(_) => Ok(Body { bytes: sent.into(), label: sent.is_empty().then_some("none"), verbatim: Some(kind) }),
    }
}

/// The bytes of a `BytesMessage` follow their length, and what was packed may be longer than that.
#[cold]
fn inflate(kind: u8, packed: &[u8], max_bytes: usize) -> Result<Vec<u8>, Exception> {
    let damaged = |cause: &dyn std::fmt::Display| Class::MessageFormat.with(format!("cannot unpack the body: {cause}"));
    let mut reader = Reader(packed);
    let length =
        (kind == kind::BYTES_MESSAGE).then(|| reader.int()).transpose().map_err(|it: Malformed| damaged(&it))?;
    let length = length.map(|length| length.cast_unsigned() as usize);
    if length.is_some_and(|length| length > max_bytes) {
        return Err(too_large(max_bytes));
    }
    match decompress_to_vec_zlib_with_limit(reader.0, length.unwrap_or(max_bytes + size_of::<i32>())) {
        Ok(body) => Ok(body),
        Err(DecompressError { status: TINFLStatus::HasMoreOutput, output }) if length.is_some() => Ok(output),
        Err(DecompressError { status: TINFLStatus::HasMoreOutput, .. }) => Err(too_large(max_bytes)),
        Err(error) => Err(damaged(&error)),
    }
}

/// A stored body, as the kind of message that it is shown as.
#[derive(Clone, Copy)]
pub enum Shown<'a> {
    Text(&'a [u8]),
    Map(RawTable<'a>),
    Stream(RawValue<'a>),
    AsItIs(u8, &'a [u8]),
}

impl<'a> Shown<'a> {
    /// A body that is not what its label says, as after a plugin's edit, is shown as bytes.
    #[inline]
    pub fn of(message: &'a Message) -> Self {
        let body = message.body();
        let bytes = Self::AsItIs(kind::BYTES_MESSAGE, body);
        let verbatim = message.header(VERBATIM).and_then(|kind| u8::try_from(kind.as_i64()?).ok());
        match (message.header(JMS_BODY).and_then(RawValue::as_bytes), verbatim) {
            (Some(b"none" | b"null-text"), _) if !body.is_empty() => bytes,
            (_, Some(kind @ kind::MESSAGE..=kind::TEXT_MESSAGE)) => Self::AsItIs(kind, body),
            (Some(b"text"), _) => Self::Text(body),
            (Some(b"null-text"), _) => Self::AsItIs(kind::TEXT_MESSAGE, body),
            (Some(b"map"), _) => RawTable::parse(body).map_or(bytes, Self::Map),
            (Some(b"stream"), _) => RawValue::parse_array(body).map_or(bytes, Self::Stream),
            (Some(b"object"), _) => Self::AsItIs(kind::OBJECT_MESSAGE, body),
            (Some(b"none"), _) => Self::AsItIs(kind::MESSAGE, body),
            (None, _) if claims_text(message) && str::from_utf8(body).is_ok() => Self::Text(body),
            _ => bytes,
        }
    }

    #[inline]
    pub fn kind(self) -> u8 {
        match self {
            Self::Text(_) => kind::TEXT_MESSAGE,
            Self::Map(_) => kind::MAP_MESSAGE,
            Self::Stream(_) => kind::STREAM_MESSAGE,
            Self::AsItIs(kind, _) => kind,
        }
    }

    #[inline]
    pub fn write(self, out: &mut Writer<'_>) {
        match self {
            Self::Text(utf8) => out.flag(true).sized(|out| _ = out.long_text(utf8)),
            Self::Map(table) => out.flag(true).sized(|out| primitives::write_map(out, table)),
            Self::Stream(array) => {
                out.flag(true).sized(|out| array.items().for_each(|item| primitives::write_value(out, item)))
            }
            Self::AsItIs(_, []) => out.null(),
            Self::AsItIs(_, bytes) => out.bytes(bytes),
        };
    }
}

fn claims_text(message: &Message) -> bool {
    let Some(media) = message.property(Property::ContentType).and_then(RawValue::as_str) else { return false };
    let media = media.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    media.starts_with("text/") || ["/json", "+json", "/xml", "+xml"].iter().any(|end| media.ends_with(end))
}
