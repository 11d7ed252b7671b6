//! What is noted about a message's head while it is checked, so that the engine need not search it again and again.

use crate::names::Names;
use crate::{Error, Property, RawTable, properties};

/// Places count from the start of the head.
#[derive(Clone, Copy, Default)]
pub(crate) struct HeadIndex {
    pub header_names: Names,
    pub head_bytes: u32,
    pub headers_at: u32,
    pub headers_end: u32,
    pub properties_at: u16,
    pub flags: u16,
}

impl HeadIndex {
    /// Checks properties that follow an address of this many bytes.
    #[inline(always)]
    pub fn of(address_bytes: usize, encoded: &[u8]) -> Result<Self, Error> {
        let head_bytes = i32::try_from(address_bytes + encoded.len()).map_err(|_| Error::TooLarge)?.cast_unsigned();
        let (flags, mut values) = properties::split(encoded)?;
        let mut index = Self { head_bytes, properties_at: address_bytes as u16, flags, ..Self::default() };
        for property in properties::present(flags) {
            let value = property.take(&mut values)?;
            if property == Property::Headers {
                index.header_names = RawTable(value.data).validate(1)?;
                index.headers_end = head_bytes - values.len() as u32;
                index.headers_at = index.headers_end - value.data.len() as u32;
            }
        }
        if values.is_empty() { Ok(index) } else { Err(Error::Trailing) }
    }
}
