//! Decoded values and tables, to and from AMQP 0-9-1's encoding.

use crate::{Error, MAX_NAME_BYTES, RawTable, Table, Value, put_long};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

impl Value {
    /// Appends the type and the value, as AMQP 0-9-1 encodes them.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut put = |tag: u8, bytes: &[u8]| {
            out.push(tag);
            out.extend_from_slice(bytes);
        };
        match self {
            Self::Void => put(b'V', &[]),
            Self::Bool(flag) => put(b't', &[u8::from(*flag)]),
            Self::I8(number) => put(b'b', &number.to_be_bytes()),
            Self::U8(number) => put(b'B', &number.to_be_bytes()),
            Self::I16(number) => put(b's', &number.to_be_bytes()),
            Self::U16(number) => put(b'u', &number.to_be_bytes()),
            Self::I32(number) => put(b'I', &number.to_be_bytes()),
            Self::U32(number) => put(b'i', &number.to_be_bytes()),
            Self::I64(number) => put(b'l', &number.to_be_bytes()),
            Self::F32(number) => put(b'f', &number.to_be_bytes()),
            Self::F64(number) => put(b'd', &number.to_be_bytes()),
            Self::Timestamp(seconds) => put(b'T', &seconds.to_be_bytes()),
            Self::Decimal { scale, digits } => {
                put(b'D', &[*scale]);
                out.extend_from_slice(&digits.to_be_bytes());
            }
            Self::String(bytes) | Self::Bytes(bytes) => {
                put(if matches!(self, Self::String(_)) { b'S' } else { b'x' }, &[]);
                put_long(out, |out| out.extend_from_slice(bytes));
            }
            Self::Array(items) => {
                put(b'A', &[]);
                put_long(out, |out| items.iter().for_each(|item| item.encode(out)));
            }
            Self::Table(table) => {
                put(b'F', &[]);
                table.encode(out);
            }
        }
    }
}

impl Table {
    /// Decodes a table's entries: the bytes after its length.
    pub fn decode(entries: &[u8]) -> Result<Self, Error> {
        Ok(RawTable::parse(entries)?.decode())
    }

    /// Appends the length and the entries, as AMQP 0-9-1 encodes them.
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_long(out, |out| self.encode_entries(out));
    }

    /// The bytes that [`Table::decode`] reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.encode_entries(&mut out);
        out
    }

    fn encode_entries(&self, out: &mut Vec<u8>) {
        for (name, value) in &self.0 {
            let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
            out.push(name.len() as u8);
            out.extend_from_slice(name.as_bytes());
            value.encode(out);
        }
    }
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.to_bytes())
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::decode(&Bytes::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
