//! What is kept of a simple value whose header does not tell its type: a value of that type, without the content. So
//! what a plugin overwrites or removes does not live on in the message.

use super::fields::{Kept, Place, milliseconds, put, uuid_text};
use super::names::{KEPT_ANNOTATIONS, KEPT_PROPERTIES};
use crate::wire::{Raw, Scalar, Writer};
use sluice_message::{Message, RawValue, Value};

/// A value that holds others is kept whole.
pub fn write(writer: &mut Writer, value: Raw) {
    match value.scalar() {
        Ok(Scalar::Symbol(_)) => writer.symbol(""),
        Ok(Scalar::Ulong(_)) => writer.ulong(0),
        Ok(Scalar::Uuid(_)) => writer.uuid(0),
        Ok(Scalar::Char(_)) => writer.char(0),
        Ok(Scalar::Decimal(_)) => writer.decimal(&[0; 4]),
        // Its header has only the seconds.
        Ok(Scalar::Timestamp(ms)) => writer.timestamp(ms.max(0) % 1_000),
        Ok(_) => writer.null(),
        Err(_) => writer.raw(value),
    };
}

/// By the name of a header that is a timestamp, the milliseconds that its sender gave beyond the seconds.
pub fn timestamp_rests(message: &Message) -> impl Iterator<Item = (&str, i64)> {
    let maps = [KEPT_ANNOTATIONS, KEPT_PROPERTIES].map(|name| Kept::map(message.header(name)));
    maps.into_iter().flat_map(Raw::entries).filter_map(|(key, stub)| match (key.text(), stub.scalar()) {
        (Ok(Some(name)), Ok(Scalar::Timestamp(rest @ 0..1_000))) => Some((name, rest)),
        _ => None,
    })
}

/// Writes a header's value with its stub's type, or with its own if an edit has made it something else.
pub fn fill(writer: &mut Writer, stub: Scalar, header: RawValue) {
    if try_fill(writer, stub, header).is_none() {
        put(writer, header, Place::Header);
    }
}

fn try_fill(writer: &mut Writer, stub: Scalar, header: RawValue) -> Option<()> {
    match (stub, header.as_str()) {
        (Scalar::Symbol(_), Some(text)) if text.is_ascii() => writer.symbol(text),
        (Scalar::Ulong(_), Some(text)) => writer.ulong(text.parse().ok()?),
        (Scalar::Ulong(_), None) => writer.ulong(header.as_i64()?.try_into().ok()?),
        (Scalar::Uuid(_), Some(text)) => {
            writer.uuid(u128::from_str_radix(&text.replace('-', ""), 16).ok().filter(|bits| uuid_text(*bits) == text)?)
        }
        (Scalar::Char(_), Some(text)) => writer.char(text.parse::<char>().ok()?.into()),
        (Scalar::Decimal(_), _) => writer.decimal(header.as_bytes().filter(|bytes| matches!(bytes.len(), 4 | 8 | 16))?),
        (Scalar::Timestamp(rest), None) => match header.decode() {
            Value::Timestamp(seconds) => writer.timestamp(milliseconds(seconds).saturating_add(rest)),
            Value::I64(ms) => writer.timestamp(ms),
            _ => return None,
        },
        _ => return None,
    };
    Some(())
}
