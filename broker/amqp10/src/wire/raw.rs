//! Encoded values, read in place. The small steps are always inlined: passing a value between them through memory
//! doubles the time that a message takes.

use super::code;
use crate::limits::MAX_DEPTH;

/// Why some bytes are not what they should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a value runs past the end of its data")]
    Truncated,
    #[error("unknown format code {0:#04x}")]
    UnknownType(u8),
    #[error("values nest more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("the field {0} is missing")]
    Missing(&'static str),
    #[error("a frame of {0} bytes is too large, or smaller than its header")]
    FrameSize(usize),
}

const DESCRIBED: u8 = 0x00;

/// A value that is still encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw<'a> {
    pub(super) format: u8,
    /// Without the format code and the size. Of a described value, its descriptor and then the value.
    pub(super) data: &'a [u8],
}

/// A value that holds no others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    Ubyte(u8),
    Ushort(u16),
    Uint(u32),
    Ulong(u64),
    Byte(i8),
    Short(i16),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Decimal(&'a [u8]),
    Char(u32),
    /// Milliseconds since 1970.
    Timestamp(i64),
    Uuid(u128),
    Binary(&'a [u8]),
    String(&'a str),
    Symbol(&'a str),
}

#[inline]
fn split<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8], Malformed> {
    bytes.split_off(..count).ok_or(Malformed::Truncated)
}

#[inline]
fn split_byte(bytes: &mut &[u8]) -> Result<u8, Malformed> {
    bytes.split_off_first().copied().ok_or(Malformed::Truncated)
}

/// A size or a count, whose width the format code tells.
#[inline]
fn split_number(bytes: &mut &[u8], format: u8) -> Result<usize, Malformed> {
    if format & 0x10 == 0 {
        split_byte(bytes).map(usize::from)
    } else {
        Ok(u32::from_be_bytes(fixed(split(bytes, 4)?)) as usize)
    }
}

#[inline]
fn fixed<const N: usize>(data: &[u8]) -> [u8; N] {
    data.try_into().unwrap_or([0; N])
}

impl<'a> Raw<'a> {
    pub const NULL: Self = Self { format: 0x40, data: &[] };

    /// Splits one value off the front. What it holds is not looked at: see [`Self::validate`].
    #[inline(always)]
    pub fn take(bytes: &mut &'a [u8]) -> Result<Self, Malformed> {
        match split_byte(bytes)? {
            DESCRIBED => Self::take_described(bytes),
            format => Self::take_as(format, bytes),
        }
    }

    #[inline(always)]
    fn take_as(format: u8, bytes: &mut &'a [u8]) -> Result<Self, Malformed> {
        let size = match format >> 4 {
            0x4 => 0,
            category @ 0x5..=0x9 => 1 << (category - 0x5),
            0xa..=0xf => split_number(bytes, format)?,
            _ => return Err(Malformed::UnknownType(format)),
        };
        Ok(Self { format, data: split(bytes, size)? })
    }

    #[inline(always)]
    fn take_described(bytes: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (start, mut missing, mut depth) = (*bytes, 2, 1);
        while missing > 0 {
            match split_byte(bytes)? {
                DESCRIBED if depth == MAX_DEPTH => return Err(Malformed::TooDeep),
                DESCRIBED => (missing, depth) = (missing + 1, depth + 1),
                format => missing -= Self::take_as(format, bytes).map(|_| 1)?,
            }
        }
        Ok(Self { format: DESCRIBED, data: &start[..start.len() - bytes.len()] })
    }

    /// One valid value that takes all of these bytes.
    pub fn parse(mut bytes: &'a [u8]) -> Result<Self, Malformed> {
        let value = Self::take(&mut bytes)?;
        value.validate()?;
        if bytes.is_empty() { Ok(value) } else { Err(Malformed::Expected("nothing after the value")) }
    }

    /// Checks all that it holds.
    #[inline]
    pub fn validate(self) -> Result<(), Malformed> {
        self.validate_at(0)
    }

    fn validate_at(self, depth: usize) -> Result<(), Malformed> {
        if let Some((descriptor, value)) = self.descriptor() {
            return [descriptor, value].into_iter().try_for_each(|part| part.validate_below(depth));
        }
        if !self.is_compound() {
            return self.scalar().map(drop);
        }
        let mut items = self.items()?;
        if self.is_map() && items.left % 2 == 1 {
            return Err(Malformed::Expected("a value for each key of a map"));
        }
        // They are all the same, however many are claimed.
        if items.take_no_room() {
            items.left = items.left.min(1);
        }
        items.try_for_each(|item| item?.validate_below(depth))?;
        if items.bytes.is_empty() { Ok(()) } else { Err(Malformed::Expected("as many items as the count says")) }
    }

    #[inline]
    fn validate_below(self, depth: usize) -> Result<(), Malformed> {
        if depth == MAX_DEPTH { Err(Malformed::TooDeep) } else { self.validate_at(depth + 1) }
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.format == 0x40
    }

    #[inline]
    pub fn is_list(self) -> bool {
        matches!(self.format, 0x45 | 0xc0 | 0xd0)
    }

    #[inline]
    pub fn is_map(self) -> bool {
        matches!(self.format, 0xc1 | 0xd1)
    }

    #[inline]
    pub fn is_compound(self) -> bool {
        self.is_list() || self.is_map() || matches!(self.format, 0xe0 | 0xf0)
    }

    #[inline(always)]
    pub fn scalar(self) -> Result<Scalar<'a>, Malformed> {
        let data = self.data;
        let text = || sluice_message::text(data).ok_or(Malformed::Expected("text in UTF-8"));
        Ok(match self.format {
            0x40 => Scalar::Null,
            0x41 | 0x42 => Scalar::Bool(self.format == 0x41),
            0x56 => Scalar::Bool(data != [0]),
            0x50 => Scalar::Ubyte(u8::from_be_bytes(fixed(data))),
            0x60 => Scalar::Ushort(u16::from_be_bytes(fixed(data))),
            0x43 | 0x52 => Scalar::Uint(u8::from_be_bytes(fixed(data)).into()),
            0x70 => Scalar::Uint(u32::from_be_bytes(fixed(data))),
            0x44 | 0x53 => Scalar::Ulong(u8::from_be_bytes(fixed(data)).into()),
            0x80 => Scalar::Ulong(u64::from_be_bytes(fixed(data))),
            0x51 => Scalar::Byte(i8::from_be_bytes(fixed(data))),
            0x61 => Scalar::Short(i16::from_be_bytes(fixed(data))),
            0x54 => Scalar::Int(i8::from_be_bytes(fixed(data)).into()),
            0x71 => Scalar::Int(i32::from_be_bytes(fixed(data))),
            0x55 => Scalar::Long(i8::from_be_bytes(fixed(data)).into()),
            0x81 => Scalar::Long(i64::from_be_bytes(fixed(data))),
            0x72 => Scalar::Float(f32::from_be_bytes(fixed(data))),
            0x82 => Scalar::Double(f64::from_be_bytes(fixed(data))),
            0x74 | 0x84 | 0x94 => Scalar::Decimal(data),
            0x73 => Scalar::Char(u32::from_be_bytes(fixed(data))),
            0x83 => Scalar::Timestamp(i64::from_be_bytes(fixed(data))),
            0x98 => Scalar::Uuid(u128::from_be_bytes(fixed(data))),
            0xa0 | 0xb0 => Scalar::Binary(data),
            0xa1 | 0xb1 => Scalar::String(text()?),
            0xa3 | 0xb3 => Scalar::Symbol(text()?),
            format if format == DESCRIBED || self.is_compound() => return Err(Malformed::Expected("a simple value")),
            format => return Err(Malformed::UnknownType(format)),
        })
    }

    /// The descriptor and the value, if it is described.
    #[inline(always)]
    pub fn descriptor(self) -> Option<(Self, Self)> {
        let mut data = (self.format == DESCRIBED).then_some(self.data)?;
        Some((Self::take(&mut data).ok()?, Self::take(&mut data).ok()?))
    }

    /// The [`code`] and the value, if it is one of the standard's composite types.
    #[inline(always)]
    pub fn composite(self) -> Option<(u8, Self)> {
        let (descriptor, value) = self.descriptor()?;
        match descriptor.scalar().ok()? {
            Scalar::Ulong(code) => Some((code.try_into().ok()?, value)),
            Scalar::Symbol(name) => Some((code::by_name(name)?, value)),
            _ => None,
        }
    }

    /// Of a list, a map or an array. Null has none.
    #[inline(always)]
    pub fn items(self) -> Result<Items<'a>, Malformed> {
        let mut bytes = self.data;
        match self.format {
            0x40 | 0x45 => Ok(Items { bytes, left: 0, format: None }),
            0xc0 | 0xd0 | 0xc1 | 0xd1 => {
                Ok(Items { left: split_number(&mut bytes, self.format)?, bytes, format: None })
            }
            0xe0 | 0xf0 => {
                let (left, mut format) = (split_number(&mut bytes, self.format)?, split_byte(&mut bytes)?);
                if format == DESCRIBED {
                    Self::take(&mut bytes)?.scalar()?;
                    format = split_byte(&mut bytes)?;
                }
                Ok(Items { bytes, left, format: Some(format) })
            }
            _ => Err(Malformed::Expected("a list or a map")),
        }
    }

    /// The first fields of a list. Those that it lacks are null.
    #[inline(always)]
    pub fn fields<const N: usize>(self) -> Result<[Self; N], Malformed> {
        if !self.is_list() && !self.is_null() {
            return Err(Malformed::Expected("a list"));
        }
        let mut fields = [Self::NULL; N];
        for (field, item) in fields.iter_mut().zip(self.items()?) {
            *field = item?;
        }
        Ok(fields)
    }

    /// The keys and values of a map that is valid. Anything else has none.
    #[inline]
    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let mut items = self.items().ok().filter(|_| self.is_map());
        std::iter::from_fn(move || {
            let items = items.as_mut()?;
            Some((items.next()?.ok()?, items.next()?.ok()?))
        })
    }

    /// Whether a field that takes one symbol or several has this one.
    pub fn has_symbol(self, wanted: &str) -> bool {
        match self.items() {
            Ok(items) if items.take_no_room() => false,
            Ok(items) => items.map_while(Result::ok).any(|item| item.text() == Ok(Some(wanted))),
            Err(_) => self.text() == Ok(Some(wanted)),
        }
    }

    /// A field of an unsigned type. Some clients choose the width by the value.
    #[inline(always)]
    pub fn number<T: TryFrom<u64>>(self) -> Result<Option<T>, Malformed> {
        let number = match self.scalar()? {
            Scalar::Null => return Ok(None),
            Scalar::Ubyte(number) => number.into(),
            Scalar::Ushort(number) => number.into(),
            Scalar::Uint(number) => number.into(),
            Scalar::Ulong(number) => number,
            _ => return Err(Malformed::Expected("an unsigned number")),
        };
        T::try_from(number).map(Some).map_err(|_| Malformed::Expected("a smaller number"))
    }

    /// Null is false.
    #[inline(always)]
    pub fn flag(self) -> Result<bool, Malformed> {
        match self.scalar()? {
            Scalar::Null => Ok(false),
            Scalar::Bool(flag) => Ok(flag),
            _ => Err(Malformed::Expected("a boolean")),
        }
    }

    /// A string or a symbol.
    #[inline(always)]
    pub fn text(self) -> Result<Option<&'a str>, Malformed> {
        match self.scalar()? {
            Scalar::Null => Ok(None),
            Scalar::String(text) | Scalar::Symbol(text) => Ok(Some(text)),
            _ => Err(Malformed::Expected("text")),
        }
    }

    /// A binary, or the bytes of text.
    #[inline(always)]
    pub fn bytes(self) -> Result<Option<&'a [u8]>, Malformed> {
        match self.format {
            0x40 => Ok(None),
            0xa0 | 0xb0 | 0xa1 | 0xb1 | 0xa3 | 0xb3 => Ok(Some(self.data)),
            _ => Err(Malformed::Expected("a binary")),
        }
    }

    #[inline(always)]
    pub fn timestamp(self) -> Result<Option<i64>, Malformed> {
        match self.scalar()? {
            Scalar::Null => Ok(None),
            Scalar::Timestamp(ms) | Scalar::Long(ms) => Ok(Some(ms)),
            _ => Err(Malformed::Expected("a timestamp")),
        }
    }
}

/// What a list, a map or an array holds. It ends with its first error.
#[derive(Clone, Copy, Debug)]
pub struct Items<'a> {
    bytes: &'a [u8],
    left: usize,
    /// The one format code of an array's items.
    format: Option<u8>,
}

impl Items<'_> {
    /// An array of nulls, say, whose count its size does not bound.
    pub fn take_no_room(&self) -> bool {
        self.format.is_some_and(|format| format >> 4 == 0x4)
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Result<Raw<'a>, Malformed>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let item = match self.format {
            None => Raw::take(&mut self.bytes),
            Some(format) => Raw::take_as(format, &mut self.bytes),
        };
        Some(item.inspect_err(|_| self.left = 0))
    }
}
