//! The typed values of properties, maps and streams, to and from the encoding that a message's headers have.

use super::reader::{Malformed, Read, Reader};
use super::{Writer, text};
use crate::limits::MAX_DEPTH;
use sluice_message::{RawValue, Value};

const NULL: u8 = 0;
const BOOLEAN: u8 = 1;
const BYTE: u8 = 2;
const CHAR: u8 = 3;
const SHORT: u8 = 4;
const INT: u8 = 5;
const LONG: u8 = 6;
const DOUBLE: u8 = 7;
const FLOAT: u8 = 8;
const STRING: u8 = 9;
const BYTES: u8 = 10;
const MAP: u8 = 11;
const LIST: u8 = 12;
const BIG_STRING: u8 = 13;

/// Text of up to so many bytes fits a two-byte length, however it has to be spelled.
const SHORT_TEXT_BYTES: usize = 8 << 10;

/// Appends a name as a table has it.
#[inline]
pub fn put_name(out: &mut Vec<u8>, name: &[u8]) -> Read<()> {
    out.push(name.len().try_into().map_err(|_| Malformed::LongName)?);
    out.extend_from_slice(name);
    Ok(())
}

/// Appends what `fill` appends, behind its four-byte length.
#[inline]
pub fn put_sized(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> Read<()>) -> Read<()> {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    fill(out)?;
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

#[inline]
pub fn put_string(out: &mut Vec<u8>, utf8: &[u8]) {
    out.push(b'S');
    out.extend_from_slice(&(utf8.len() as u32).to_be_bytes());
    out.extend_from_slice(utf8);
}

/// Appends a map as the entries of a table. `name` writes the names of its first level.
#[inline]
pub fn read_map(map: &[u8], out: &mut Vec<u8>, name: impl Fn(&mut Vec<u8>, &[u8]) -> Read<()>) -> Read<()> {
    if map.is_empty() { Ok(()) } else { entries(&mut Reader(map), out, &name, 0) }
}

/// Appends a stream as the items of an array.
pub fn read_stream(stream: &[u8], out: &mut Vec<u8>) -> Read<()> {
    let reader = &mut Reader(stream);
    while !reader.0.is_empty() {
        value(reader, out, 0)?;
    }
    Ok(())
}

type PutName<'a> = &'a dyn Fn(&mut Vec<u8>, &[u8]) -> Read<()>;

/// A count is only a claim, but each entry takes bytes, so a false one soon runs out of them.
fn entries(reader: &mut Reader<'_>, out: &mut Vec<u8>, name: PutName<'_>, depth: usize) -> Read<()> {
    (0..reader.int()?).try_for_each(|_| {
        name(out, &text::decode(reader.short_bytes()?))?;
        value(reader, out, depth)
    })
}

fn value(reader: &mut Reader<'_>, out: &mut Vec<u8>, depth: usize) -> Read<()> {
    let (tag, width) = match reader.byte()? {
        NULL => (b'V', 0),
        BOOLEAN => (b't', 1),
        BYTE => (b'b', 1),
        CHAR => (b'u', 2),
        SHORT => (b's', 2),
        INT => (b'I', 4),
        LONG => (b'l', 8),
        FLOAT => (b'f', 4),
        DOUBLE => (b'd', 8),
        other => return sized_value(other, reader, out, depth),
    };
    out.push(tag);
    out.extend_from_slice(reader.take(width)?);
    Ok(())
}

fn sized_value(kind: u8, reader: &mut Reader<'_>, out: &mut Vec<u8>, depth: usize) -> Read<()> {
    match kind {
        STRING => reader.short_bytes().map(|java| put_string(out, &text::decode(java))),
        BIG_STRING => reader.long_bytes().map(|java| put_string(out, &text::decode(java))),
        BYTES => {
            out.push(b'x');
            put_sized(out, |out| reader.long_bytes().map(|bytes| out.extend_from_slice(bytes)))
        }
        MAP | LIST if depth == MAX_DEPTH => Err(Malformed::TooDeep),
        MAP => {
            out.push(b'F');
            put_sized(out, |out| entries(reader, out, &put_name, depth + 1))
        }
        LIST => {
            out.push(b'A');
            put_sized(out, |out| (0..reader.int()?).try_for_each(|_| value(reader, out, depth + 1)))
        }
        _ => Err(Malformed::Expected("the type of a value")),
    }
}

#[inline]
pub fn write_map<'a>(out: &mut Writer<'_>, entries: impl Iterator<Item = (&'a [u8], RawValue<'a>)>) {
    write_properties(out, entries, |_| 0);
}

/// The client reads the strings of a map's first level as plain UTF-8, although it writes them in Java's spelling.
/// `rest_ms` tells by its name what a timestamp has beyond its seconds.
#[inline]
pub fn write_properties<'a>(
    out: &mut Writer<'_>,
    entries: impl Iterator<Item = (&'a [u8], RawValue<'a>)>,
    rest_ms: impl Fn(&[u8]) -> i64,
) {
    write_entries(out, entries, |out, name, value| match value.as_bytes().filter(|_| value.is_string()) {
        Some(utf8) => match u16::try_from(utf8.len()) {
            Ok(length) => _ = out.byte(STRING).raw(&length.to_be_bytes()).raw(utf8),
            Err(_) => _ = out.byte(BIG_STRING).sized(|out| _ = out.raw(utf8)),
        },
        None => write_exact(out, value, &|| rest_ms(name)),
    });
}

#[inline]
fn write_entries<'a>(
    out: &mut Writer<'_>,
    entries: impl Iterator<Item = (&'a [u8], RawValue<'a>)>,
    write_value: impl Fn(&mut Writer<'_>, &[u8], RawValue<'_>),
) {
    let (start, mut count) = (out.0.len(), 0_u32);
    out.int(0);
    for (name, value) in entries {
        write_value(out.short_text(name), name, value);
        count += 1;
    }
    out.0[start..start + 4].copy_from_slice(&count.to_be_bytes());
}

pub fn write_value(out: &mut Writer<'_>, value: RawValue<'_>) {
    write_exact(out, value, &|| 0);
}

/// A number for which Java has no type takes the next wider one, and a timestamp is in milliseconds.
fn write_exact(out: &mut Writer<'_>, value: RawValue<'_>, rest_ms: &dyn Fn() -> i64) {
    if let Some(bytes) = value.as_bytes() {
        match value.is_string() {
            true if bytes.len() <= SHORT_TEXT_BYTES => out.byte(STRING).short_text(bytes),
            true => out.byte(BIG_STRING).long_text(bytes),
            false => out.byte(BYTES).sized(|out| _ = out.raw(bytes)),
        };
    } else if let Some(table) = value.as_table() {
        write_entries(out.byte(MAP), table, |out, _, value| write_value(out, value));
    } else if value.is_array() {
        out.byte(LIST).int(value.items().count() as i32);
        value.items().for_each(|item| write_value(out, item));
    } else {
        match value.decode() {
            Value::Bool(flag) => out.byte(BOOLEAN).flag(flag),
            Value::I8(number) => out.byte(BYTE).raw(&number.to_be_bytes()),
            Value::U8(number) => out.byte(SHORT).raw(&[0, number]),
            Value::I16(number) => out.byte(SHORT).raw(&number.to_be_bytes()),
            Value::U16(unit) => out.byte(CHAR).raw(&unit.to_be_bytes()),
            Value::I32(number) => out.byte(INT).int(number),
            Value::F32(number) => out.byte(FLOAT).raw(&number.to_be_bytes()),
            Value::Timestamp(seconds) => {
                out.byte(LONG).long(rest_ms().saturating_add_unsigned(seconds.saturating_mul(1_000)))
            }
            other => match (other.as_i64(), other.as_f64()) {
                (Some(number), _) => out.byte(LONG).long(number),
                (_, Some(number)) => out.byte(DOUBLE).raw(&number.to_be_bytes()),
                _ => out.byte(NULL),
            },
        };
    }
}
