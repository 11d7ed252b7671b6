//! Named bytes that may expire: a plugin's state or timers, a protocol's notes, a stream's offsets.

use super::ShortBytes;
use crate::limits::{MAX_PAGE_BYTES, MAX_PAGE_ITEMS};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

type Millis = u64;

/// What an item costs beyond its key and value, so that many tiny ones also reach a limit.
pub const ITEM_BYTES: usize = 64;

/// A time that never comes.
pub const NEVER: Millis = Millis::MAX;

#[derive(Clone, Debug)]
pub struct Item {
    pub value: ShortBytes,
    pub expires: Millis,
}

impl Item {
    #[inline]
    pub fn new(value: &[u8], expires: Millis) -> Self {
        Self { value: ShortBytes::new(value), expires }
    }
}

/// Sorts as its bytes do. The first of them are at hand, so that a search of a large map seldom follows a pointer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    head: [u64; 3],
    bytes: ShortBytes,
}

impl Key {
    fn new(bytes: ShortBytes) -> Self {
        Self { head: bytes.head(), bytes }
    }

    fn copy_of(bytes: &[u8]) -> Self {
        Self::new(ShortBytes::new(bytes))
    }
}

#[derive(Default)]
pub struct TtlMap {
    items: BTreeMap<Key, Item>,
    expiries: BTreeSet<(Millis, Key)>,
    bytes: usize,
}

impl TtlMap {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// What it would hold with this item in it.
    pub fn bytes_with(&self, key: &[u8], value: &[u8]) -> usize {
        match self.items.get(&Key::copy_of(key)) {
            Some(old) => self.bytes - old.value.len() + value.len(),
            None => self.bytes + key.len() + value.len() + ITEM_BYTES,
        }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.items.contains_key(&Key::copy_of(key))
    }

    pub fn get(&self, key: &[u8], now: Millis) -> Option<&Item> {
        self.items.get(&Key::copy_of(key)).filter(|item| item.expires > now)
    }

    /// The items from `from` on that have this prefix and outlast `now`, by key.
    pub fn scan<'a>(
        &'a self,
        prefix: &[u8],
        from: Bound<&[u8]>,
        now: Millis,
    ) -> impl Iterator<Item = (&'a ShortBytes, &'a Item)> {
        let from = match from {
            Bound::Included(key) | Bound::Excluded(key) if key >= prefix => from,
            _ => Bound::Included(prefix),
        };
        let items = self.items.range((from.map(Key::copy_of), Bound::Unbounded)).map(|(key, item)| (&key.bytes, item));
        items.take_while(move |(key, _)| key.starts_with(prefix)).filter(move |(_, item)| item.expires > now)
    }

    /// The items with this prefix that follow `after`, as far as a page goes.
    pub fn page(
        &self,
        prefix: &[u8],
        after: Option<&[u8]>,
        limit: usize,
        now: Millis,
    ) -> impl Iterator<Item = (&ShortBytes, &Item)> {
        let items =
            self.scan(prefix, after.map_or(Bound::Unbounded, Bound::Excluded), now).take(limit.min(MAX_PAGE_ITEMS));
        items.scan(0, |bytes, (key, item)| {
            let before = std::mem::replace(bytes, *bytes + key.len() + item.value.len());
            (before < MAX_PAGE_BYTES).then_some((key, item))
        })
    }

    /// Sets or removes an item, and returns what it was.
    pub fn put(&mut self, key: ShortBytes, new: Option<Item>) -> Option<Item> {
        let expires = new.as_ref().map_or(NEVER, |new| new.expires);
        self.bytes += new.as_ref().map_or(0, |new| key.len() + new.value.len() + ITEM_BYTES);
        let key = Key::new(key);
        let old = match new {
            Some(new) => self.items.insert(key.clone(), new),
            None => self.items.remove(&key),
        };
        self.bytes -= old.as_ref().map_or(0, |old| key.bytes.len() + old.value.len() + ITEM_BYTES);
        let expired = old.as_ref().map_or(NEVER, |old| old.expires);
        if expired != expires && expired != NEVER {
            self.expiries.remove(&(expired, key.clone()));
        }
        if expired != expires && expires != NEVER {
            self.expiries.insert((expires, key));
        }
        old
    }

    /// Frees some of a map that is no longer used, and too large to drop at once. False if nothing was left.
    pub fn shed(&mut self, items: usize) -> bool {
        (0..items).all(|_| self.expiries.pop_first().is_some() || self.items.pop_first().is_some())
    }

    #[inline]
    pub fn next_expiry(&self) -> Millis {
        self.expiries.first().map_or(NEVER, |first| first.0)
    }

    /// An item whose time has come.
    pub fn due(&self, now: Millis) -> Option<(ShortBytes, Item)> {
        let (_, key) = self.expiries.first().filter(|first| first.0 <= now)?;
        Some((key.bytes.clone(), self.items.get(key)?.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_their_bytes_do() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = || {
            let zeros = std::iter::repeat_n(0, random.usize(..34));
            Vec::from_iter(zeros.chain((0..random.usize(..3)).map(|_| [0, 1, 255][random.usize(..3)])))
        };
        for _ in 0..5000 {
            let (left, right) = (draw(), draw());
            assert_eq!(Key::copy_of(&left).cmp(&Key::copy_of(&right)), left.cmp(&right));
        }
    }
}
