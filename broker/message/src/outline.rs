//! What is noted about a message's head while it is checked, so that the engine need not search it again and again.

use crate::{Error, Property, RawTable, properties};

/// A summary of a table's names. It can tell that a name is not among them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Names(u64);

impl Names {
    #[inline]
    fn bit(name: &[u8]) -> u64 {
        let (first, last) = (name.first().map_or(0, |byte| *byte), name.last().map_or(0, |byte| *byte));
        1 << ((name.len() * 11 + usize::from(first) + usize::from(last) * 5) % 64)
    }

    #[inline]
    pub fn add(&mut self, name: &[u8]) {
        self.0 |= Self::bit(name);
    }

    #[inline]
    pub fn may_have(self, name: &[u8]) -> bool {
        self.0 & Self::bit(name) != 0
    }
}

/// Places count from the start of the head.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outline {
    pub header_names: Names,
    pub head_bytes: u32,
    pub headers_at: u32,
    pub headers_end: u32,
    pub properties_at: u16,
    pub flags: u16,
}

impl Outline {
    /// Checks properties that follow an address of this many bytes.
    #[inline]
    pub fn of(address_bytes: usize, encoded: &[u8]) -> Result<Self, Error> {
        let head_bytes = i32::try_from(address_bytes + encoded.len()).map_err(|_| Error::TooLarge)?.cast_unsigned();
        let (flags, mut values) = properties::split(encoded)?;
        let mut outline = Self { head_bytes, properties_at: address_bytes as u16, flags, ..Self::default() };
        for property in properties::present(flags) {
            let value = property.take(&mut values)?;
            if property == Property::Headers {
                outline.header_names = RawTable(value.data).validate(1)?;
                outline.headers_end = head_bytes - values.len() as u32;
                outline.headers_at = outline.headers_end - value.data.len() as u32;
            }
        }
        if values.is_empty() { Ok(outline) } else { Err(Error::Trailing) }
    }
}
