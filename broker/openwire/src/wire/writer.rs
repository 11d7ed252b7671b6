//! Java's numbers, strings and arrays, written.

use super::text;
use bytes::{BufMut, BytesMut};

pub struct Writer<'a>(pub &'a mut BytesMut);

impl Writer<'_> {
    /// A command of the broker's, which wants no response.
    #[inline]
    pub fn command(&mut self, kind: u8, fields: impl FnOnce(&mut Self)) {
        self.sized(|out| fields(out.byte(kind).int(0).flag(false)));
    }

    /// Writes what `fill` writes, behind its four-byte length.
    #[inline]
    pub fn sized(&mut self, fill: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.0.len();
        fill(self.int(0));
        let length = (self.0.len() - start - 4) as u32;
        self.0[start..start + 4].copy_from_slice(&length.to_be_bytes());
        self
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) -> &mut Self {
        self.raw(&[byte])
    }

    #[inline]
    pub fn flag(&mut self, flag: bool) -> &mut Self {
        self.byte(flag.into())
    }

    #[inline]
    pub fn null(&mut self) -> &mut Self {
        self.flag(false)
    }

    #[inline]
    pub fn int(&mut self, number: i32) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    #[inline]
    pub fn long(&mut self, number: i64) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    /// Begins a nested structure.
    #[inline]
    pub fn kind(&mut self, kind: u8) -> &mut Self {
        self.raw(&[1, kind])
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.flag(true).sized(|out| _ = out.raw(bytes))
    }

    /// Text behind a two-byte length. What does not fit is cut.
    #[inline]
    pub fn short_text(&mut self, utf8: &[u8]) -> &mut Self {
        self.0.put_u16(0);
        let start = self.0.len();
        text::encode(utf8, self.0);
        let mut length = (self.0.len() - start).min(u16::MAX.into());
        while self.0.get(start + length).is_some_and(|byte| byte & 0xC0 == 0x80) {
            length -= 1;
        }
        self.0.truncate(start + length);
        self.0[start - 2..start].copy_from_slice(&(length as u16).to_be_bytes());
        self
    }

    #[inline]
    pub fn long_text(&mut self, utf8: &[u8]) -> &mut Self {
        self.sized(|out| text::encode(utf8, out.0))
    }

    #[inline]
    pub fn string(&mut self, utf8: impl AsRef<[u8]>) -> &mut Self {
        self.flag(true).short_text(utf8.as_ref())
    }

    #[inline]
    pub fn optional_string(&mut self, utf8: Option<impl AsRef<[u8]>>) -> &mut Self {
        match utf8 {
            Some(utf8) => self.string(utf8),
            None => self.null(),
        }
    }
}
