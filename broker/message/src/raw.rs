//! Field values and tables, read in place.

use crate::names::Names;
use crate::{Error, MAX_DEPTH, Table, Value, take, take_long, take_short};

/// A value that is still encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawValue<'a> {
    pub(crate) tag: u8,
    /// Without the tag, and without the length of those types that have one.
    pub(crate) data: &'a [u8],
}

impl<'a> RawValue<'a> {
    #[inline(always)]
    fn take(bytes: &mut &'a [u8]) -> Result<Self, Error> {
        let tag = take(bytes, 1)?[0];
        let data = if tag == b'S' { take_long(bytes) } else { Self::take_other(tag, bytes) }?;
        Ok(Self { tag, data })
    }

    #[inline]
    fn take_other(tag: u8, bytes: &mut &'a [u8]) -> Result<&'a [u8], Error> {
        match tag {
            b'x' | b'A' | b'F' => take_long(bytes),
            b'V' => take(bytes, 0),
            b't' | b'b' | b'B' => take(bytes, 1),
            b's' | b'u' | b'U' => take(bytes, 2),
            b'I' | b'i' | b'f' => take(bytes, 4),
            b'D' => take(bytes, 5),
            b'l' | b'L' | b'd' | b'T' => take(bytes, 8),
            _ => Err(Error::UnknownType(tag)),
        }
    }

    fn validate(self, depth: usize) -> Result<(), Error> {
        match self.tag {
            b'A' | b'F' if depth >= MAX_DEPTH => Err(Error::TooDeep),
            b'F' => RawTable(self.data).validate(depth + 1).map(drop),
            b'A' => {
                let mut items = self.data;
                while !items.is_empty() {
                    Self::take(&mut items)?.validate(depth + 1)?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// The bytes of a string or a byte array.
    #[inline]
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        matches!(self.tag, b'S' | b'x').then_some(self.data)
    }

    /// A string that is UTF-8.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        (self.tag == b'S').then(|| crate::text(self.data))?
    }

    #[inline]
    pub fn is_array(self) -> bool {
        self.tag == b'A'
    }

    /// Whether it is a string, be it UTF-8 or not.
    #[inline]
    pub fn is_string(self) -> bool {
        self.tag == b'S'
    }

    pub fn as_table(self) -> Option<RawTable<'a>> {
        (self.tag == b'F').then_some(RawTable(self.data))
    }

    /// The items of an array; none for any other value.
    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        let mut items = if self.is_array() { self.data } else { &[] };
        std::iter::from_fn(move || Self::take(&mut items).ok())
    }

    /// Checks the items of an array: the bytes after its length.
    pub fn parse_array(items: &'a [u8]) -> Result<Self, Error> {
        let array = Self { tag: b'A', data: items };
        array.validate(0).map(|()| array)
    }

    /// An integer of any width, or a timestamp.
    pub fn as_i64(self) -> Option<i64> {
        if matches!(self.tag, b'S' | b'x' | b'A' | b'F') { None } else { self.decode().as_i64() }
    }

    /// The value, decoded.
    pub fn decode(self) -> Value {
        let data = self.data;
        match self.tag {
            b't' => Value::Bool(fixed(data) != [0]),
            b'b' => Value::I8(i8::from_be_bytes(fixed(data))),
            b'B' => Value::U8(u8::from_be_bytes(fixed(data))),
            b's' | b'U' => Value::I16(i16::from_be_bytes(fixed(data))),
            b'u' => Value::U16(u16::from_be_bytes(fixed(data))),
            b'I' => Value::I32(i32::from_be_bytes(fixed(data))),
            b'i' => Value::U32(u32::from_be_bytes(fixed(data))),
            b'l' | b'L' => Value::I64(i64::from_be_bytes(fixed(data))),
            b'f' => Value::F32(f32::from_be_bytes(fixed(data))),
            b'd' => Value::F64(f64::from_be_bytes(fixed(data))),
            b'T' => Value::Timestamp(u64::from_be_bytes(fixed(data))),
            b'D' => {
                let [scale, digits @ ..] = fixed::<5>(data);
                Value::Decimal { scale, digits: i32::from_be_bytes(digits) }
            }
            b'S' => Value::String(data.to_vec()),
            b'x' => Value::Bytes(data.to_vec()),
            b'F' => Value::Table(RawTable(data).decode()),
            b'A' => Value::Array(self.items().map(Self::decode).collect()),
            _ => Value::Void,
        }
    }
}

fn fixed<const N: usize>(data: &[u8]) -> [u8; N] {
    data.try_into().unwrap_or([0; N])
}

/// The entries of a valid table, still encoded. It iterates over names and values.
#[derive(Clone, Copy, Debug, Default)]
pub struct RawTable<'a>(pub(crate) &'a [u8]);

impl<'a> RawTable<'a> {
    /// Checks a table's entries: the bytes after its length.
    pub fn parse(entries: &'a [u8]) -> Result<Self, Error> {
        Self(entries).validate(1)?;
        Ok(Self(entries))
    }

    #[inline]
    pub(crate) fn validate(mut self, depth: usize) -> Result<Names, Error> {
        let mut names = Names::default();
        while !self.0.is_empty() {
            names.add(take_short(&mut self.0)?);
            let value = RawValue::take(&mut self.0)?;
            if matches!(value.tag, b'A' | b'F') {
                value.validate(depth)?;
            }
        }
        Ok(names)
    }

    /// The first value with this name.
    pub fn get(mut self, name: &[u8]) -> Option<RawValue<'a>> {
        self.find_map(|(key, value)| (key == name).then_some(value))
    }

    /// The table, decoded. A name that is not UTF-8 gets replacement characters.
    pub fn decode(self) -> Table {
        Table(self.map(|(name, value)| (String::from_utf8_lossy(name).into_owned(), value.decode())).collect())
    }
}

impl<'a> Iterator for RawTable<'a> {
    type Item = (&'a [u8], RawValue<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((take_short(&mut self.0).ok()?, RawValue::take(&mut self.0).ok()?))
    }
}
