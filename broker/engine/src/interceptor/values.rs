//! Values as they cross the sandbox's wall.

use sluice_abi::Tag;
use sluice_message::{MAX_DEPTH, MAX_NAME_BYTES, RawValue, Table, Value};

#[inline]
pub fn put_sized(out: &mut Vec<u8>, tag: Tag, bytes: &[u8]) {
    let [a, b, c, d] = (bytes.len() as u32).to_le_bytes();
    out.extend_from_slice(&[tag as u8, a, b, c, d]);
    out.extend_from_slice(bytes);
}

#[inline]
fn put_length_and(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

fn put_fixed(out: &mut Vec<u8>, tag: Tag, bytes: &[u8]) {
    out.push(tag as u8);
    out.extend_from_slice(bytes);
}

fn put_nested(out: &mut Vec<u8>, tag: Tag, fill: impl FnOnce(&mut Vec<u8>)) {
    put_sized(out, tag, &[]);
    let start = out.len();
    fill(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

#[inline(always)]
pub fn put_raw(out: &mut Vec<u8>, value: RawValue<'_>) {
    #[inline(never)]
    fn put_decoded(out: &mut Vec<u8>, value: RawValue<'_>) {
        put(out, &value.decode());
    }

    match value.as_str() {
        Some(text) => put_sized(out, Tag::Text, text.as_bytes()),
        None => put_decoded(out, value),
    }
}

pub fn put(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Bool(flag) => put_fixed(out, Tag::Bool, &[u8::from(*flag)]),
        Value::Timestamp(seconds) => put_fixed(out, Tag::Timestamp, &seconds.to_le_bytes()),
        Value::String(bytes) if value.as_str().is_some() => put_sized(out, Tag::Text, bytes),
        Value::String(bytes) | Value::Bytes(bytes) => put_sized(out, Tag::Bytes, bytes),
        Value::Array(items) => put_nested(out, Tag::List, |out| items.iter().for_each(|item| put(out, item))),
        Value::Table(table) => put_table(out, table),
        _ => match (value.as_i64(), value.as_f64()) {
            (Some(number), _) => put_fixed(out, Tag::Int, &number.to_le_bytes()),
            (_, Some(number)) => put_fixed(out, Tag::Float, &number.to_le_bytes()),
            _ => out.push(Tag::Null as u8),
        },
    }
}

pub fn put_table(out: &mut Vec<u8>, table: &Table) {
    put_nested(out, Tag::Table, |out| {
        for (name, value) in table.iter() {
            put_length_and(out, name.as_bytes());
            put(out, value);
        }
    });
}

/// Decodes exactly one value. `None` if the bytes are not that, or nest too deep.
pub fn decode(mut bytes: &[u8]) -> Option<Value> {
    take(&mut bytes, 1).filter(|_| bytes.is_empty())
}

fn take_fixed<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

pub fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(take_fixed(bytes)?);
    bytes.split_off(..length as usize)
}

fn take_all<T, All: FromIterator<T>>(mut bytes: &[u8], one: impl Fn(&mut &[u8]) -> Option<T>) -> Option<All> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| one(&mut bytes))).collect()
}

fn take(bytes: &mut &[u8], depth: usize) -> Option<Value> {
    Some(match Tag::from_code((*bytes.split_off_first()?).into())? {
        Tag::Null => Value::Void,
        Tag::Bool => Value::Bool(take_fixed(bytes)? != [0]),
        Tag::Int => Value::I64(i64::from_le_bytes(take_fixed(bytes)?)),
        Tag::Float => Value::F64(f64::from_le_bytes(take_fixed(bytes)?)),
        Tag::Timestamp => Value::Timestamp(u64::from_le_bytes(take_fixed(bytes)?)),
        Tag::Text => str::from_utf8(take_sized(bytes)?).ok()?.into(),
        Tag::Bytes => Value::Bytes(take_sized(bytes)?.into()),
        Tag::List | Tag::Table if depth >= MAX_DEPTH => return None,
        Tag::List => Value::Array(take_all(take_sized(bytes)?, |items| take(items, depth + 1))?),
        Tag::Table => Value::Table(take_all(take_sized(bytes)?, |entries| {
            let name = str::from_utf8(take_sized(entries)?).ok().filter(|name| name.len() <= MAX_NAME_BYTES)?;
            Some((name.to_owned(), take(entries, depth + 1)?))
        })?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_crosses_and_comes_back_and_a_cut_one_is_refused() {
        let list = vec![Value::Void, true.into(), 1.5.into(), Value::Bytes(vec![255]), Value::Timestamp(9)];
        let value = Value::Table(Table::new().with("text", "é").with("number", -7_i64).with("list", list));
        let mut bytes = Vec::new();
        put(&mut bytes, &value);
        assert_eq!(decode(&bytes), Some(value));
        assert!((0..bytes.len()).all(|length| decode(&bytes[..length]).is_none()));
    }
}
