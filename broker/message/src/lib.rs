//! Sluice's message and its field values.
//!
//! Every protocol translates to this one shape. Properties and headers keep AMQP 0-9-1's encoding, and are decoded
//! only where something reads them, so that what a client sent comes back byte for byte.

#[allow(unsafe_code, reason = "a prefetch, and a block that is filled in place")]
mod block;
mod builder;
mod encoding;
mod head_index;
mod json;
mod message;
mod names;
mod properties;
mod raw;
#[allow(unsafe_code, reason = "ASCII needs no second check as UTF-8")]
mod text;
mod value;

pub use builder::MessageBuilder;
pub use message::Message;
pub use properties::Property;
pub use raw::{RawTable, RawValue};
pub use text::text;
pub use value::{Table, Value};

/// How deep tables and arrays may nest.
pub const MAX_DEPTH: usize = 32;

/// The longest name, routing key or text property, in bytes.
pub const MAX_NAME_BYTES: usize = 255;

/// Why some bytes are not a message or a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("a field runs past the end of its data")]
    Truncated,
    #[error("there are bytes after the last property")]
    Trailing,
    #[error("unknown field type {0:#04x}")]
    UnknownType(u8),
    #[error("tables and arrays nest more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("{0} is longer than {MAX_NAME_BYTES} bytes")]
    TooLong(&'static str),
    #[error("the properties take 2 GiB or more")]
    TooLarge,
    #[error("{0} is not UTF-8")]
    NotText(&'static str),
    #[error("the property {0} takes {1}")]
    WrongType(&'static str, &'static str),
}

/// Splits `count` bytes off the front.
#[inline]
fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8], Error> {
    bytes.split_off(..count).ok_or(Error::Truncated)
}

/// Splits off bytes that follow a one-byte length.
#[inline]
fn take_short<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Error> {
    let length = take(bytes, 1)?[0];
    take(bytes, length.into())
}

/// Splits off bytes that follow a four-byte length.
#[inline]
fn take_long<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Error> {
    let (length, rest) = bytes.split_first_chunk().ok_or(Error::Truncated)?;
    *bytes = rest;
    take(bytes, u32::from_be_bytes(*length) as usize)
}

fn put_short(out: &mut Vec<u8>, what: &'static str, bytes: &[u8]) -> Result<(), Error> {
    out.push(u8::try_from(bytes.len()).map_err(|_| Error::TooLong(what))?);
    out.extend_from_slice(bytes);
    Ok(())
}

/// Writes what `fill` writes, behind its four-byte length.
fn put_long<T>(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    let result = fill(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    result
}
