//! The keys that one interceptor holds at one destination.
//!
//! A key is kept as a 128-bit SipHash under the vhost's secret, so that all cost the same and nobody can aim for a
//! collision.

use super::key_index::KeyIndex;
use crate::Millis;
use crate::node::NEVER;
use siphasher::sip128::SipHasher13;
use sluice_abi::Until;
use std::ops::Range;

/// Two numbers, unlike an array, stay in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest(pub u64, pub u64);

impl Digest {
    #[inline]
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.1) << 64 | u128::from(self.0)).to_le_bytes()
    }

    #[inline]
    pub(super) fn tag(self) -> u32 {
        self.0 as u32
    }
}

#[inline]
pub fn digest(secret: &[u8; 16], bytes: &[u8]) -> Digest {
    let hash = SipHasher13::new_with_key(secret).hash(bytes);
    Digest(hash.h1, hash.h2)
}

/// Who has a key that is held for a span of time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window(u64);

impl Window {
    pub fn new(holder: u64, stored: bool) -> Self {
        Self(holder << 1 | u64::from(stored))
    }

    pub fn holder(self) -> u64 {
        self.0 >> 1
    }

    pub fn is_stored(self) -> bool {
        self.0 & 1 != 0
    }
}

/// Where a key is.
#[derive(Clone, Copy, Debug)]
pub enum Held {
    Bound(u64),
    Window(u64, Window),
}

impl Held {
    pub fn holder(self) -> u64 {
        match self {
            Self::Bound(number) => number >> 8,
            Self::Window(_, window) => window.holder(),
        }
    }

    pub fn until(self) -> Until {
        match self {
            Self::Bound(number) if number & 1 != 0 => Until::Delivered,
            Self::Bound(_) => Until::Removed,
            Self::Window(..) => Until::Elapsed,
        }
    }

    pub fn expires(self) -> Millis {
        if let Self::Window(stamp, _) = self { stamp >> STAMP_BITS } else { NEVER }
    }
}

/// A window's number, its stamp, is its expiry and then this many bits that keep equal expiries in order.
const STAMP_BITS: u32 = 20;

#[derive(Default)]
pub struct Keys {
    /// Numbered by the message's id, seven bits that count its keys, and a bit for "until delivered".
    bound: KeyIndex<(), 8>,
    /// How many of them have that bit.
    until_delivered: usize,
    pub windows: KeyIndex<Window, 0>,
}

impl Keys {
    pub fn len(&self) -> usize {
        self.bound.by_number.len() + self.windows.by_number.len()
    }

    #[inline]
    pub fn any_bound(&self) -> bool {
        !self.bound.by_number.is_empty()
    }

    #[inline]
    pub fn any_until_delivered(&self) -> bool {
        self.until_delivered > 0
    }

    /// Sets or removes a key that is bound to a message, and returns what it was.
    #[inline(always)]
    pub fn put_bound(&mut self, number: u64, new: Option<Digest>) -> Option<Digest> {
        let old = self.bound.put(number, new.map(|digest| (digest, ()))).map(|old| old.0);
        if Held::Bound(number).until() == Until::Delivered {
            self.until_delivered = self.until_delivered + usize::from(new.is_some()) - usize::from(old.is_some());
        }
        old
    }

    pub fn clear_bound(&mut self) {
        (self.bound, self.until_delivered) = Default::default();
    }

    /// Also a window that has ended and is not yet swept.
    #[inline]
    pub fn find(&self, digest: Digest) -> Option<Held> {
        let window = || self.windows.find(digest).map(|(stamp, window)| Held::Window(stamp, window));
        self.bound.find(digest).map(|(number, ())| Held::Bound(number)).or_else(window)
    }

    #[inline]
    pub fn holder(&self, digest: Digest, now: Millis) -> Option<Held> {
        self.find(digest).filter(|held| held.expires() > now)
    }

    fn numbers_of(id: u64) -> Range<u64> {
        id << 8..(id + 1) << 8
    }

    /// Visits the numbers and digests of a message's keys.
    #[inline]
    pub fn each_of(&self, id: u64, mut visit: impl FnMut(u64, Digest)) {
        let Range { start, end } = Self::numbers_of(id);
        self.bound.by_number.each_in(start..end, |number, (digest, ())| visit(number, *digest));
    }

    /// The lowest number, from `from` on, of a key of this message.
    #[inline(always)]
    pub fn first_of(&self, id: u64, from: u64) -> Option<u64> {
        let numbers = Self::numbers_of(id);
        self.bound.by_number.key_at_least(from.max(numbers.start)).filter(|number| *number < numbers.end)
    }

    /// A number for one more key of this message.
    #[inline]
    pub fn next_number(&self, id: u64, until: Until) -> u64 {
        let numbers = Self::numbers_of(id);
        let last = self.bound.by_number.below(numbers.end).map(|key| key.0).filter(|last| numbers.contains(last));
        last.map_or(numbers.start, |last| (last | 1) + 1) | u64::from(until == Until::Delivered)
    }

    /// A stamp for one more window with this expiry. A time beyond the year 2500 counts as that year.
    pub fn next_stamp(&self, expires: Millis) -> u64 {
        let first = expires.min((1 << (64 - STAMP_BITS)) - (1 << 32)) << STAMP_BITS;
        let windows = &self.windows.by_number;
        let mut stamp = windows.below(first + (1 << STAMP_BITS)).map_or(first, |last| first.max(last.0 + 1));
        while windows.get(stamp).is_some() {
            stamp += 1;
        }
        stamp
    }

    /// The window that ends first.
    #[inline]
    pub fn oldest_window(&self) -> Option<Held> {
        self.windows.by_number.first().map(|&(stamp, (_, window))| Held::Window(stamp, window))
    }
}
