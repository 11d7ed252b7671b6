//! Values as they cross the sandbox's wall.

use super::Value;
use crate::sys;
use sluice_abi::Tag;

/// An encoded value, split from what follows it but not yet decoded.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    pub tag: Tag,
    pub data: &'a [u8],
}

/// Takes a length and that many bytes.
pub fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (data, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *bytes = rest;
    Some(data)
}

/// Appends what `write` writes, after its length.
pub fn put_sized(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    write(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

impl<'a> Raw<'a> {
    /// The bytes are one value.
    #[inline(always)]
    pub fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        match bytes {
            [tag, _, _, _, _, data @ ..] if *tag == Tag::Text as u8 => Some(Self { tag: Tag::Text, data }),
            _ => Self::take(&mut bytes),
        }
    }

    /// For bytes that may be no value, or more than one.
    pub fn whole(mut bytes: &'a [u8]) -> Option<Self> {
        Self::take(&mut bytes).filter(|_| bytes.is_empty())
    }

    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let tag = Tag::from_code((*bytes.split_off_first()?).into())?;
        let data = match tag {
            Tag::Null => &[],
            Tag::Bool => bytes.split_off(..1)?,
            Tag::Int | Tag::Float | Tag::Timestamp => bytes.split_off(..8)?,
            Tag::Text | Tag::Bytes | Tag::List | Tag::Table => take_sized(bytes)?,
        };
        Some(Self { tag, data })
    }

    pub fn items(self) -> impl Iterator<Item = Raw<'a>> {
        let mut rest = self.data;
        std::iter::from_fn(move || Self::take(&mut rest))
    }

    pub fn entries(self) -> impl Iterator<Item = (&'a [u8], Raw<'a>)> {
        let mut rest = self.data;
        std::iter::from_fn(move || Some((take_sized(&mut rest)?, Self::take(&mut rest)?)))
    }

    pub fn get(self, name: &str) -> Option<Raw<'a>> {
        self.entries().find(|entry| entry.0 == name.as_bytes()).map(|entry| entry.1)
    }

    pub fn text(self) -> String {
        sys::into_text(sys::copy(self.data))
    }

    pub fn decode(self) -> Value {
        let eight = self.data.try_into().unwrap_or([0; 8]);
        match self.tag {
            Tag::Null => Value::Null,
            Tag::Bool => Value::Bool(self.data != [0]),
            Tag::Int => Value::Int(i64::from_le_bytes(eight)),
            Tag::Float => Value::Float(f64::from_le_bytes(eight)),
            Tag::Timestamp => Value::Timestamp(i64::from_le_bytes(eight)),
            Tag::Text => Value::Text(self.text()),
            Tag::Bytes => Value::Bytes(self.data.to_vec()),
            Tag::List => Value::List(self.items().map(Self::decode).collect()),
            Tag::Table => Value::Table(self.decode_entries()),
        }
    }

    pub fn decode_entries(self) -> Vec<(String, Value)> {
        self.entries().map(|(name, value)| (String::from_utf8_lossy(name).into_owned(), value.decode())).collect()
    }
}

pub fn encode(value: &Value, out: &mut Vec<u8>) {
    let mut put = |tag: Tag, data: &[u8]| {
        out.push(tag as u8);
        if matches!(tag, Tag::Text | Tag::Bytes) {
            out.extend_from_slice(&(data.len() as u32).to_le_bytes());
        }
        out.extend_from_slice(data);
    };
    match value {
        Value::Null => put(Tag::Null, &[]),
        Value::Bool(flag) => put(Tag::Bool, &[u8::from(*flag)]),
        Value::Int(number) => put(Tag::Int, &number.to_le_bytes()),
        Value::Float(number) => put(Tag::Float, &number.to_le_bytes()),
        Value::Timestamp(seconds) => put(Tag::Timestamp, &seconds.to_le_bytes()),
        Value::Text(text) => put(Tag::Text, text.as_bytes()),
        Value::Bytes(bytes) => put(Tag::Bytes, bytes),
        Value::List(items) => {
            put(Tag::List, &[]);
            put_sized(out, |out| items.iter().for_each(|item| encode(item, out)));
        }
        Value::Table(entries) => {
            put(Tag::Table, &[]);
            put_sized(out, |out| {
                for (name, value) in entries {
                    put_sized(out, |out| out.extend_from_slice(name.as_bytes()));
                    encode(value, out);
                }
            });
        }
    }
}
