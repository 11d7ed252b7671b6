//! A one-word filter of a table's names, so that a search for an absent header reads no header.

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
