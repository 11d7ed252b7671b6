//! The fields of records.

use crate::api::{BadRecord, MessageId};
use crate::model::{Digest, MapId, ScopeId};
use sluice_message::Table;

/// Ids and times are below this.
pub const ID_LIMIT: u64 = 1 << 55;

pub struct Writer<'a>(pub &'a mut Vec<u8>);

impl Writer<'_> {
    /// Seven bits to a byte, the lowest first. Each byte but the last has its top bit set.
    #[inline(always)]
    pub fn number(&mut self, number: impl Into<u64>) -> &mut Self {
        match number.into() {
            small @ ..0x80 => self.0.push(small as u8),
            large => self.large_number(large),
        }
        self
    }

    #[inline]
    fn large_number(&mut self, mut number: u64) {
        while number >> 56 != 0 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        // All at once: the bits are spread out by halves, and the bytes beyond the last are cut off again.
        let last = number.ilog2() as usize / 7;
        number = (number & 0x0fff_ffff) | (number >> 28 << 32);
        number = (number & 0x0000_3fff_0000_3fff) | (number & 0x0fff_c000_0fff_c000) << 2;
        number = (number & 0x007f_007f_007f_007f) | (number & 0x3f80_3f80_3f80_3f80) << 1;
        let end = self.0.len() + last + 1;
        self.0.extend_from_slice(&(number | 0x0080_8080_8080_8080 & ((1 << (8 * last)) - 1)).to_le_bytes());
        self.0.truncate(end);
    }

    #[inline]
    pub fn signed(&mut self, number: i64) -> &mut Self {
        self.number((number << 1 ^ number >> 63) as u64)
    }

    /// A time that may be never.
    pub fn time(&mut self, time: u64) -> &mut Self {
        self.number(time.wrapping_add(1))
    }

    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.number(bytes.as_ref().len() as u64).0.extend_from_slice(bytes.as_ref());
        self
    }

    pub fn table(&mut self, table: &Table) -> &mut Self {
        self.bytes(table.to_bytes())
    }

    #[inline]
    pub fn digest(&mut self, digest: Digest) -> &mut Self {
        self.0.extend_from_slice(&digest.to_bytes());
        self
    }

    pub fn map(&mut self, map: MapId) -> &mut Self {
        self.number(match map {
            MapId::Notes => 0,
            MapId::Groups => 1,
            MapId::State(scope) => 2 + 2 * u64::from(scope.0),
            MapId::Timers(scope) => 3 + 2 * u64::from(scope.0),
        })
    }
}

pub type Read<T> = Result<T, BadRecord>;

#[cold]
pub fn bad(text: impl Into<String>) -> BadRecord {
    BadRecord(text.into())
}

pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn take(&mut self, count: usize) -> Read<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| bad("it ends too soon"))
    }

    #[inline]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Read<T> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return T::try_from(number).map_err(|_| bad("a number is too large"));
            }
        }
        Err(bad("a number is too long"))
    }

    /// An id or a time, with room left to count on from it.
    #[inline]
    pub fn id(&mut self) -> Read<u64> {
        Some(self.number()?).filter(|id| *id < ID_LIMIT).ok_or_else(|| bad("an id is too large"))
    }

    #[inline]
    pub fn message_id(&mut self) -> Read<MessageId> {
        self.id().map(MessageId)
    }

    pub fn scope(&mut self) -> Read<ScopeId> {
        self.number().map(ScopeId)
    }

    pub fn flag(&mut self) -> Read<bool> {
        Ok(self.number::<u8>()? != 0)
    }

    pub fn signed(&mut self) -> Read<i64> {
        self.number().map(|number: u64| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    pub fn time(&mut self) -> Read<u64> {
        self.number().map(|time: u64| time.wrapping_sub(1))
    }

    pub fn bytes(&mut self) -> Read<&'a [u8]> {
        let length = self.number()?;
        self.take(length)
    }

    pub fn text(&mut self) -> Read<String> {
        String::from_utf8(self.bytes()?.into()).map_err(|_| bad("a name is not UTF-8"))
    }

    pub fn table(&mut self) -> Read<Table> {
        Table::decode(self.bytes()?).map_err(|error| bad(error.to_string()))
    }

    #[inline]
    pub fn fixed<const N: usize>(&mut self) -> Read<[u8; N]> {
        Ok(self.take(N)?.try_into().unwrap_or([0; N]))
    }

    #[inline]
    pub fn digest(&mut self) -> Read<Digest> {
        Ok(Digest(u64::from_le_bytes(self.fixed()?), u64::from_le_bytes(self.fixed()?)))
    }

    pub fn map(&mut self) -> Read<MapId> {
        let code: u32 = self.number()?;
        let scope = || u16::try_from(code / 2 - 1).map(ScopeId).map_err(|_| bad("no such shelf"));
        Ok(match code {
            0 => MapId::Notes,
            1 => MapId::Groups,
            _ if code.is_multiple_of(2) => MapId::State(scope()?),
            _ => MapId::Timers(scope()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_of_any_width_takes_the_fewest_bytes_and_comes_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for bits in 1..=64_usize {
            let top = 1_u64 << (bits - 1);
            for number in [top, top | (top - 1), top | random.u64(..top)] {
                let mut bytes = Vec::new();
                Writer(&mut bytes).number(number);
                assert_eq!((bytes.len(), Reader(&bytes).number()), (bits.div_ceil(7), Ok(number)));
            }
        }
    }
}
