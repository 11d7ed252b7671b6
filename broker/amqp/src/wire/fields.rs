//! The fields of a frame, read in order.

use super::Malformed;
use sluice_message::Table;

/// What is left of a frame's payload.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (first, rest) = self.0.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_be_bytes)
    }

    /// Flags that share an octet, lowest first.
    #[inline]
    pub fn bits<const N: usize>(&mut self) -> Result<[bool; N], Malformed> {
        let [octet] = self.array()?;
        Ok(std::array::from_fn(|index| octet >> index & 1 == 1))
    }

    #[inline]
    pub fn bit(&mut self) -> Result<bool, Malformed> {
        self.bits().map(|[flag]| flag)
    }

    #[inline(always)]
    pub fn short(&mut self) -> Result<&'a [u8], Malformed> {
        let [length] = self.array()?;
        self.0.split_off(..usize::from(length)).ok_or(Malformed::Truncated)
    }

    pub fn long(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.u32()? as usize;
        self.0.split_off(..length).ok_or(Malformed::Truncated)
    }

    #[inline(always)]
    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        sluice_message::text(self.short()?).ok_or(Malformed::NotText)
    }

    /// A name that follows the access ticket, which AMQP 0-9-1 no longer uses.
    #[inline(always)]
    pub fn first_name(&mut self) -> Result<&'a str, Malformed> {
        self.u16()?;
        self.text()
    }

    pub fn table(&mut self) -> Result<Table, Malformed> {
        Ok(Table::decode(self.long()?)?)
    }

    #[inline]
    pub fn end(self) -> Result<(), Malformed> {
        if self.0.is_empty() { Ok(()) } else { Err(Malformed::Trailing) }
    }
}
