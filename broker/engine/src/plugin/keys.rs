//! The keys that one interceptor holds at one destination.
//!
//! A key is kept as a 128-bit SipHash under the vhost's secret, so that all cost the same and nobody can aim for a
//! collision.

use crate::Millis;
use crate::node::NEVER;
use crate::structures::SortedMap;
use hashbrown::HashTable;
use siphasher::sip128::SipHasher13;
use sluice_abi::Until;
use std::ops::Range;

pub type Digest = [u64; 2];

#[inline]
pub fn digest(secret: &[u8; 16], bytes: &[u8]) -> Digest {
    let hash = SipHasher13::new_with_key(secret).hash(bytes);
    [hash.h1, hash.h2]
}

/// A table that grows rehashes all that it holds, so a large one is split to keep that pause short.
const SHARDS: usize = 256;
const SHARD_AT: usize = 1 << 16;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Slot {
    tag: u32,
    number: u64,
}

#[inline]
fn spread(tag: u32) -> u64 {
    u64::from(tag).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Keys in the order of a number that the caller gives each, and by their digests.
#[derive(Default)]
pub struct KeyIndex<V, const SPREAD: u32> {
    pub by_number: SortedMap<(Digest, V), SPREAD>,
    shards: Vec<HashTable<Slot>>,
}

impl<V: Copy, const SPREAD: u32> KeyIndex<V, SPREAD> {
    /// The key's number and value.
    #[inline(always)]
    pub fn find(&self, digest: Digest) -> Option<(u64, V)> {
        if self.by_number.is_empty() {
            return None;
        }
        let (tag, mut found) = (digest[0] as u32, None);
        self.shards[self.shard(digest)].find(spread(tag), |slot| {
            if slot.tag == tag {
                found = self.value_if(slot.number, digest).map(|value| (slot.number, value));
            }
            found.is_some()
        });
        found
    }

    #[inline(never)]
    fn value_if(&self, number: u64, digest: Digest) -> Option<V> {
        self.by_number.get(number).filter(|found| found.0 == digest).map(|found| found.1)
    }

    #[inline]
    fn shard(&self, digest: Digest) -> usize {
        digest[1] as usize & (self.shards.len() - 1)
    }

    /// Sets or removes the key with this number, and returns what it was. No other may have the new digest.
    #[inline(always)]
    pub fn put(&mut self, number: u64, new: Option<(Digest, V)>) -> Option<(Digest, V)> {
        if new.is_some() && (self.shards.is_empty() || (self.shards.len() == 1 && self.by_number.len() >= SHARD_AT)) {
            self.reshard();
        }
        let old = self.by_number.put(number, new);
        if let Some((digest, _)) = old {
            self.unlink(number, digest);
        }
        if let Some((digest, _)) = new {
            self.link(number, digest);
        }
        old
    }

    #[inline]
    fn unlink(&mut self, number: u64, digest: Digest) {
        let shard = self.shard(digest);
        let table = &mut self.shards[shard];
        if let Ok(entry) = table.find_entry(spread(digest[0] as u32), |slot| { slot.number } == number) {
            entry.remove();
        }
        if table.capacity() > 4_096 && table.len() < table.capacity() / 16 {
            table.shrink_to(table.len() * 2, |slot| spread(slot.tag));
        }
    }

    #[inline]
    fn link(&mut self, number: u64, digest: Digest) {
        let (tag, shard) = (digest[0] as u32, self.shard(digest));
        self.shards[shard].insert_unique(spread(tag), Slot { tag, number }, |slot| spread(slot.tag));
    }

    #[cold]
    fn reshard(&mut self) {
        self.shards = vec![HashTable::new(); if self.shards.is_empty() { 1 } else { SHARDS }];
        let keys = std::mem::take(&mut self.by_number);
        keys.iter().for_each(|(number, (digest, _))| self.link(*number, *digest));
        self.by_number = keys;
    }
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
