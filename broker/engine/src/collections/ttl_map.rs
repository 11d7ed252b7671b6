//! Named bytes that may expire: a plugin's state or timers, a protocol's notes, a stream's offsets.

use crate::limits::{MAX_PAGE_BYTES, MAX_PAGE_ITEMS};
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

type Millis = u64;

/// What an item costs beyond its key and value, so that many tiny ones also reach a limit.
pub const ITEM_BYTES: usize = 64;

/// A time that never comes.
pub const NEVER: Millis = Millis::MAX;

#[derive(Clone, Debug)]
pub struct Item {
    pub value: Bytes,
    pub expires: Millis,
}

#[derive(Default)]
pub struct TtlMap {
    items: BTreeMap<Bytes, Item>,
    expiries: BTreeSet<(Millis, Bytes)>,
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
        match self.items.get(key) {
            Some(old) => self.bytes - old.value.len() + value.len(),
            None => self.bytes + key.len() + value.len() + ITEM_BYTES,
        }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.items.contains_key(key)
    }

    pub fn get(&self, key: &[u8], now: Millis) -> Option<&Item> {
        self.items.get(key).filter(|item| item.expires > now)
    }

    /// The items from `from` on that have this prefix and outlast `now`, by key.
    pub fn scan<'a>(
        &'a self,
        prefix: &[u8],
        from: Bound<&[u8]>,
        now: Millis,
    ) -> impl Iterator<Item = (&'a Bytes, &'a Item)> {
        let from = match from {
            Bound::Included(key) | Bound::Excluded(key) if key >= prefix => from,
            _ => Bound::Included(prefix),
        };
        let items = self.items.range::<[u8], _>((from, Bound::Unbounded));
        items.take_while(move |(key, _)| key.starts_with(prefix)).filter(move |(_, item)| item.expires > now)
    }

    /// The items with this prefix that follow `after`, as far as a page goes.
    pub fn page(
        &self,
        prefix: &[u8],
        after: Option<&[u8]>,
        limit: usize,
        now: Millis,
    ) -> impl Iterator<Item = (&Bytes, &Item)> {
        let items =
            self.scan(prefix, after.map_or(Bound::Unbounded, Bound::Excluded), now).take(limit.min(MAX_PAGE_ITEMS));
        items.scan(0, |bytes, (key, item)| {
            let before = std::mem::replace(bytes, *bytes + key.len() + item.value.len());
            (before < MAX_PAGE_BYTES).then_some((key, item))
        })
    }

    /// Sets or removes an item, and returns what it was.
    pub fn put(&mut self, key: Bytes, new: Option<Item>) -> Option<Item> {
        let old = self.items.remove(&key);
        if let Some(old) = &old {
            self.bytes -= key.len() + old.value.len() + ITEM_BYTES;
            if old.expires != NEVER {
                self.expiries.remove(&(old.expires, key.clone()));
            }
        }
        if let Some(new) = new {
            self.bytes += key.len() + new.value.len() + ITEM_BYTES;
            if new.expires != NEVER {
                self.expiries.insert((new.expires, key.clone()));
            }
            self.items.insert(key, new);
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
    pub fn due(&self, now: Millis) -> Option<(Bytes, Item)> {
        let (_, key) = self.expiries.first().filter(|first| first.0 <= now)?;
        Some((key.clone(), self.items.get(key)?.clone()))
    }
}
