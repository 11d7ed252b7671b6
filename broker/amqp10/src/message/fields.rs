//! AMQP 1.0's values as the broker's field values, which have AMQP 0-9-1's encoding, and back.

use crate::wire::{Raw, Scalar, Writer};
use sluice_connection::mapping::MAX_HEAD_BYTES;
use sluice_message::{MAX_NAME_BYTES, RawTable, RawValue, Table, Value};

/// What the broker's `U16` stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// A `ushort`.
    Header,
    /// A Java `char`.
    JmsBody,
}

/// Appends field values to a buffer.
pub struct Fields<'a> {
    pub out: &'a mut Vec<u8>,
    pub place: Place,
    /// Once the buffer is larger, lists and maps are left unfinished.
    pub most_bytes: usize,
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn headers(out: &'a mut Vec<u8>) -> Self {
        Self { out, place: Place::Header, most_bytes: MAX_HEAD_BYTES }
    }

    /// Begins a table's entry. The name must fit.
    #[inline]
    pub fn name(&mut self, name: &str) -> &mut Self {
        self.out.push(name.len() as u8);
        self.out.extend_from_slice(name.as_bytes());
        self
    }

    #[inline]
    pub fn text(&mut self, text: &str) {
        self.sized(b'S', |fields| fields.out.extend_from_slice(text.as_bytes()));
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.sized(b'x', |fields| fields.out.extend_from_slice(bytes));
    }

    /// Bytes that hold what `fill` encodes.
    pub fn encoding(&mut self, fill: impl FnOnce(&mut Writer)) {
        self.sized(b'x', |fields| fill(&mut Writer::new(fields.out)));
    }

    /// Keeps a value exactly, for [`Kept`].
    #[inline]
    pub fn keep(&mut self, value: Raw) {
        match value.scalar() {
            Ok(Scalar::String(text)) => self.text(text),
            _ => self.encoding(|writer| _ = writer.raw(value)),
        }
    }

    #[inline]
    fn sized<T>(&mut self, tag: u8, fill: impl FnOnce(&mut Self) -> T) -> T {
        self.out.extend_from_slice(&[tag, 0, 0, 0, 0]);
        let start = self.out.len();
        let result = fill(self);
        let size = (self.out.len() - start) as u32;
        self.out[start - 4..start].copy_from_slice(&size.to_be_bytes());
        result
    }

    /// Appends the nearest field value to one that is valid. True if [`put`] would make the same value of it.
    #[inline]
    pub fn value(&mut self, value: Raw) -> bool {
        match value.scalar() {
            Ok(scalar) => self.scalar(scalar),
            Err(_) => self.compound(value),
        }
    }

    #[inline]
    fn scalar(&mut self, scalar: Scalar) -> bool {
        let (value, is_exact) = match scalar {
            Scalar::String(text) | Scalar::Symbol(text) => {
                self.text(text);
                return matches!(scalar, Scalar::String(_));
            }
            Scalar::Binary(bytes) | Scalar::Decimal(bytes) => {
                self.bytes(bytes);
                return matches!(scalar, Scalar::Binary(_));
            }
            Scalar::Null => (Value::Void, true),
            Scalar::Bool(flag) => (Value::Bool(flag), true),
            Scalar::Ubyte(number) => (Value::U8(number), true),
            Scalar::Ushort(number) => (Value::U16(number), self.place == Place::Header),
            Scalar::Uint(number) => (Value::U32(number), true),
            Scalar::Ulong(number) => (number.try_into().map_or_else(|_| number.to_string().into(), Value::I64), false),
            Scalar::Byte(number) => (Value::I8(number), true),
            Scalar::Short(number) => (Value::I16(number), true),
            Scalar::Int(number) => (Value::I32(number), true),
            Scalar::Long(number) => (Value::I64(number), true),
            Scalar::Float(number) => (Value::F32(number), true),
            Scalar::Double(number) => (Value::F64(number), true),
            Scalar::Char(code) => match u16::try_from(code) {
                Ok(unit) if self.place == Place::JmsBody => (Value::U16(unit), true),
                _ => (char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER).to_string().into(), false),
            },
            Scalar::Timestamp(ms @ 0..) => (Value::Timestamp(ms.cast_unsigned() / 1_000), ms % 1_000 == 0),
            Scalar::Timestamp(ms) => (Value::I64(ms), false),
            Scalar::Uuid(bits) => (uuid_text(bits).into(), false),
        };
        value.encode(self.out);
        is_exact
    }

    fn compound(&mut self, value: Raw) -> bool {
        if let Some((_, inner)) = value.descriptor() {
            self.value(inner);
            return false;
        }
        if has_names(value) {
            return self.sized(b'F', |fields| fields.entries(value));
        }
        if value.is_map() || value.items().is_ok_and(|items| items.take_no_room()) {
            self.encoding(|writer| _ = writer.raw(value));
            return false;
        }
        self.sized(b'A', |fields| fields.items(value)) && value.is_list()
    }

    /// The entries of a map that [`has_names`].
    pub fn entries(&mut self, map: Raw) -> bool {
        let mut is_exact = true;
        for (key, value) in map.entries() {
            if self.out.len() > self.most_bytes {
                return false;
            }
            is_exact &= matches!(key.scalar(), Ok(Scalar::String(_)));
            is_exact &= self.name(key.text().ok().flatten().unwrap_or_default()).value(value);
        }
        is_exact
    }

    pub fn items(&mut self, list: Raw) -> bool {
        let mut is_exact = true;
        for item in list.items().into_iter().flatten().flatten() {
            if self.out.len() > self.most_bytes {
                return false;
            }
            is_exact &= self.value(item);
        }
        is_exact
    }
}

/// Whether it is a map whose keys could be those of a table.
pub fn has_names(value: Raw) -> bool {
    value.is_map()
        && value.entries().all(|(key, _)| matches!(key.text(), Ok(Some(name)) if name.len() <= MAX_NAME_BYTES))
}

pub fn uuid_text(bits: u128) -> String {
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// What [`Fields::keep`] kept. Any client can set such a header, so it is checked again.
#[derive(Clone, Copy)]
pub enum Kept<'a> {
    Text(&'a str),
    Other(Raw<'a>),
}

impl<'a> Kept<'a> {
    #[inline]
    pub fn read(header: Option<RawValue<'a>>) -> Option<Self> {
        let header = header?;
        header.as_str().map(Self::Text).or_else(|| Raw::parse(header.as_bytes()?).ok().map(Self::Other))
    }

    /// Null unless it is a map.
    pub fn map(header: Option<RawValue<'a>>) -> Raw<'a> {
        match Self::read(header) {
            Some(Self::Other(map)) if map.is_map() => map,
            _ => Raw::NULL,
        }
    }

    pub fn scalar(self) -> Option<Scalar<'a>> {
        match self {
            Self::Text(text) => Some(Scalar::String(text)),
            Self::Other(value) => value.scalar().ok(),
        }
    }

    pub fn write(self, writer: &mut Writer) {
        match self {
            Self::Text(text) => writer.string(text),
            Self::Other(value) => writer.raw(value),
        };
    }
}

/// Whether this header is what became of that value.
pub fn agrees(original: Raw, header: RawValue) -> bool {
    let mut entry = Vec::new();
    Fields::headers(&mut entry).name("").value(original);
    RawTable::parse(&entry).is_ok_and(|table| table.get(b"") == Some(header))
}

/// `None` if it is too large or too deep for a header.
pub fn to_value(value: Raw) -> Option<Value> {
    let mut entry = Vec::new();
    Fields::headers(&mut entry).name("").value(value);
    RawTable::parse(&entry).ok().filter(|_| entry.len() <= MAX_HEAD_BYTES)?.get(b"").map(RawValue::decode)
}

/// Null is an empty table.
pub fn to_table(map: Raw) -> Option<Table> {
    match to_value(map)? {
        Value::Void => Some(Table::new()),
        Value::Table(table) => Some(table),
        _ => None,
    }
}

pub fn put_table(writer: &mut Writer, table: &Table) {
    put_entries(writer, RawTable::parse(&table.to_bytes()).unwrap_or_default(), Place::Header);
}

pub fn put_value(writer: &mut Writer, value: &Value) {
    let mut encoded = Vec::new();
    value.encode(&mut encoded);
    let value = RawValue::parse_array(&encoded).ok().and_then(|array| array.items().next());
    match value {
        Some(value) => put(writer, value, Place::Header),
        None => _ = writer.null(),
    }
}

pub fn put_entries(writer: &mut Writer, table: RawTable, place: Place) {
    writer.map(|map| table.for_each(|(name, value)| put(map.string(&String::from_utf8_lossy(name)), value, place)));
}

/// Writes a field value as an AMQP 1.0 value.
#[inline]
pub fn put(writer: &mut Writer, value: RawValue, place: Place) {
    if let Some(text) = value.as_str() {
        writer.string(text);
    } else if let Some(bytes) = value.as_bytes() {
        writer.binary(bytes);
    } else {
        put_other(writer, value, place);
    }
}

fn put_other(writer: &mut Writer, value: RawValue, place: Place) {
    if let Some(table) = value.as_table() {
        return put_entries(writer, table, place);
    }
    if value.is_array() {
        writer.list(|list| value.items().for_each(|item| put(list, item, place)));
        return;
    }
    match value.decode() {
        Value::Bool(flag) => writer.bool(flag),
        Value::I8(number) => writer.byte(number),
        Value::U8(number) => writer.ubyte(number),
        Value::I16(number) => writer.fixed(0x61, &number.to_be_bytes()),
        Value::U16(unit) if place == Place::JmsBody => writer.char(unit.into()),
        Value::U16(number) => writer.ushort(number),
        Value::I32(number) => writer.fixed(0x71, &number.to_be_bytes()),
        Value::U32(number) => writer.uint(number),
        Value::I64(number) => writer.fixed(0x81, &number.to_be_bytes()),
        Value::F32(number) => writer.fixed(0x72, &number.to_be_bytes()),
        Value::F64(number) => writer.fixed(0x82, &number.to_be_bytes()),
        Value::Timestamp(seconds) => writer.timestamp(milliseconds(seconds)),
        Value::Decimal { scale, digits } => {
            // A decimal64: the sign, the exponent with its bias, and the digits as an integer.
            let bits = u64::from(digits < 0) << 63 | (398 - u64::from(scale)) << 53 | u64::from(digits.unsigned_abs());
            writer.decimal(&bits.to_be_bytes())
        }
        _ => writer.null(),
    };
}

pub fn milliseconds(seconds: u64) -> i64 {
    seconds.saturating_mul(1_000).try_into().unwrap_or(i64::MAX)
}
