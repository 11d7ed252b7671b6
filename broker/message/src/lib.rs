//! Sluice's message and its field values.
//!
//! Every protocol translates to this one shape. Properties and headers keep AMQP 0-9-1's encoding, and are decoded
//! only where something reads them, so that what a client sent comes back byte for byte.

mod block;
mod builder;
mod json;
mod message;
mod outline;
mod properties;
mod raw;
mod table;
mod value;

pub use builder::MessageBuilder;
pub use message::Message;
pub use properties::Property;
pub use raw::{RawTable, RawValue};
pub use table::Table;
pub use value::Value;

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

/// The bytes as text, if they are UTF-8. For a short name this takes a fraction of what `str::from_utf8` does.
#[inline]
pub fn text(bytes: &[u8]) -> Option<&str> {
    const TOP_BITS: u64 = 0x8080_8080_8080_8080;
    let is_ascii = match bytes.last_chunk() {
        Some(last) => bytes.as_chunks().0.iter().chain([last]).all(|word| u64::from_ne_bytes(*word) & TOP_BITS == 0),
        None => bytes.iter().all(u8::is_ascii),
    };
    // SAFETY: ASCII is UTF-8.
    if is_ascii { Some(unsafe { str::from_utf8_unchecked(bytes) }) } else { str::from_utf8(bytes).ok() }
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
