//! Java's numbers, strings and arrays, read in place.

use super::{kind, text};
use std::borrow::Cow;

/// Why some bytes are not OpenWire.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a field runs past the end of its frame")]
    Truncated,
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("a frame of {0} bytes is too large")]
    FrameSize(u32),
    #[error("maps and lists nest more than {} deep", crate::limits::MAX_DEPTH)]
    TooDeep,
    #[error("a name is longer than {} bytes", sluice_message::MAX_NAME_BYTES)]
    LongName,
}

pub(super) type Read<T> = Result<T, Malformed>;

/// What is left of a frame.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn take(&mut self, count: usize) -> Read<&'a [u8]> {
        self.0.split_off(..count).ok_or(Malformed::Truncated)
    }

    #[inline]
    fn fixed<const N: usize>(&mut self) -> Read<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline]
    pub fn byte(&mut self) -> Read<u8> {
        self.fixed().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn flag(&mut self) -> Read<bool> {
        Ok(self.byte()? != 0)
    }

    #[inline]
    pub fn int(&mut self) -> Read<i32> {
        self.fixed().map(i32::from_be_bytes)
    }

    #[inline]
    pub fn long(&mut self) -> Read<i64> {
        self.fixed().map(i64::from_be_bytes)
    }

    /// Bytes behind a two-byte length.
    #[inline]
    pub fn short_bytes(&mut self) -> Read<&'a [u8]> {
        let length = self.fixed().map(u16::from_be_bytes)?;
        self.take(length.into())
    }

    /// Bytes behind a four-byte length.
    #[inline]
    pub fn long_bytes(&mut self) -> Read<&'a [u8]> {
        let length = self.fixed().map(u32::from_be_bytes)?;
        self.take(length as usize)
    }

    #[inline]
    fn nullable<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<Option<T>> {
        if self.flag()? { read(self).map(Some) } else { Ok(None) }
    }

    #[inline]
    pub fn bytes(&mut self) -> Read<Option<&'a [u8]>> {
        self.nullable(Self::long_bytes)
    }

    /// A string as Java wrote it.
    #[inline]
    pub fn raw_string(&mut self) -> Read<Option<&'a [u8]>> {
        self.nullable(Self::short_bytes)
    }

    #[inline]
    pub fn string(&mut self) -> Read<Option<Cow<'a, str>>> {
        Ok(self.raw_string()?.map(text::decode_str))
    }

    /// The kind of a nested structure, whose fields follow; `None` for null.
    #[inline]
    pub fn kind(&mut self) -> Read<Option<u8>> {
        self.nullable(Self::byte)
    }

    /// The brokers that a command has passed through.
    pub fn skip_path(&mut self) -> Read<()> {
        for _ in 0..self.nullable(|reader| reader.fixed().map(u16::from_be_bytes))?.unwrap_or(0) {
            match self.kind()? {
                Some(kind::BROKER_ID) => _ = self.raw_string()?,
                _ => return Err(Malformed::Expected("a broker's id")),
            }
        }
        Ok(())
    }
}
