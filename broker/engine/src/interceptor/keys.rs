//! The keys that one interceptor holds at one destination.

use super::key_index::KeyIndex;
use super::windows::Windows;
use crate::api::{MessageId, Millis};
use crate::model::{Digest, KeyRef, STAMP_BITS};
use sluice_abi::Until;
use std::ops::Range;

#[derive(Default)]
pub struct Keys {
    /// Numbered by the message's id, seven bits that count its keys, and a bit for "until delivered".
    bound: KeyIndex,
    /// How many of them have that bit.
    until_delivered: usize,
    pub windows: Windows,
}

impl Keys {
    pub fn len(&self) -> usize {
        self.bound.by_number.len() + self.windows.len()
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
        let old = self.bound.put(number, new);
        if KeyRef::Bound(number).until() == Until::Delivered {
            self.until_delivered = self.until_delivered + usize::from(new.is_some()) - usize::from(old.is_some());
        }
        old
    }

    pub fn clear_bound(&mut self) {
        (self.bound, self.until_delivered) = Default::default();
    }

    /// Also a window that has ended and is not yet swept.
    #[inline]
    pub fn find(&self, digest: Digest) -> Option<KeyRef> {
        let window = || self.windows.find(digest).map(|row| KeyRef::Window(row.stamp, row.window));
        self.bound.find(digest).map(KeyRef::Bound).or_else(window)
    }

    #[inline]
    pub fn holder(&self, digest: Digest, now: Millis) -> Option<KeyRef> {
        self.find(digest).filter(|held| held.expires() > now)
    }

    fn numbers_of(id: MessageId) -> Range<u64> {
        id.0 << 8..(id.0 + 1) << 8
    }

    /// Visits the numbers and digests of a message's keys.
    #[inline]
    pub fn each_of(&self, id: MessageId, mut visit: impl FnMut(u64, Digest)) {
        let Range { start, end } = Self::numbers_of(id);
        self.bound.by_number.each_in(start..end, |number, digest| visit(number, *digest));
    }

    /// The lowest number, from `from` on, of a key of this message.
    #[inline(always)]
    pub fn first_of(&self, id: MessageId, from: u64) -> Option<u64> {
        let numbers = Self::numbers_of(id);
        self.bound.by_number.key_at_least(from.max(numbers.start)).filter(|number| *number < numbers.end)
    }

    /// A number for one more key of this message.
    #[inline]
    pub fn next_number(&self, id: MessageId, until: Until) -> u64 {
        let numbers = Self::numbers_of(id);
        let last = self.bound.by_number.below(numbers.end).map(|key| key.0).filter(|last| numbers.contains(last));
        last.map_or(numbers.start, |last| (last | 1) + 1) | u64::from(until == Until::Delivered)
    }

    /// A stamp for one more window with this expiry. A time beyond the year 2500 counts as that year.
    pub fn next_stamp(&self, expires: Millis) -> u64 {
        let first = expires.min((1 << (64 - STAMP_BITS)) - (1 << 32)) << STAMP_BITS;
        let mut stamp = self.windows.below(first + (1 << STAMP_BITS)).map_or(first, |last| first.max(last.stamp + 1));
        while stamp >> STAMP_BITS != first >> STAMP_BITS && self.windows.has(stamp) {
            stamp += 1;
        }
        stamp
    }

    /// The window that ends first.
    #[inline]
    pub fn oldest_window(&self) -> Option<KeyRef> {
        self.windows.first().map(|row| KeyRef::Window(row.stamp, row.window))
    }
}
