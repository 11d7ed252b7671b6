//! Says which pages may have a key, in about ten bytes for each.
//!
//! A slot is 36 bits of a digest and a page's number. A table is its slots in ascending order, each at or soon after
//! the place that its value suggests. So it works when nine tenths full, and grows by a seventh in one pass; a table
//! that doubles would take twice the memory at its worst.

use crate::model::Digest;

const PAGE_BITS: u32 = 28;
const PAGE_MASK: u64 = (1 << PAGE_BITS) - 1;
/// One more would make a slot look empty.
pub const MAX_PAGES: usize = PAGE_MASK as usize;
const EMPTY: u64 = u64::MAX;

/// A large table is split by so many of the highest bits, to keep short the pause in which one grows.
const SHARD_BITS: u32 = 10;
const SHARD_AT: usize = 1 << 16;
/// How many slots are added at a time for those that are pushed off the end.
const OVERFLOW: usize = 8;

#[derive(Default)]
pub struct Fingerprints {
    tables: Vec<Table>,
}

fn slot(digest: Digest, page: u32) -> u64 {
    digest.0 & !PAGE_MASK | u64::from(page)
}

impl Fingerprints {
    #[inline]
    fn shard(&self, slot: u64) -> usize {
        if self.tables.len() > 1 { (slot >> (u64::BITS - SHARD_BITS)) as usize } else { 0 }
    }

    #[inline]
    pub fn pages_of(&self, digest: Digest) -> impl Iterator<Item = u32> {
        let first = slot(digest, 0);
        let slots = self.tables.get(self.shard(first)).map_or(&[][..], |table| &table.slots[table.position(first)..]);
        let alike = slots.iter().take_while(move |&&slot| slot != EMPTY && slot & !PAGE_MASK == first);
        alike.map(|slot| (slot & PAGE_MASK) as u32)
    }

    pub fn insert(&mut self, digest: Digest, page: u32) {
        match &self.tables[..] {
            [] => self.tables = vec![Table::of(&[], 0)],
            [whole] if whole.len >= SHARD_AT => self.tables = whole.split(),
            _ => {}
        }
        let shard = self.shard(slot(digest, page));
        self.tables[shard].insert(slot(digest, page));
    }

    /// It must be there.
    pub fn remove(&mut self, digest: Digest, page: u32) {
        let shard = self.shard(slot(digest, page));
        self.tables[shard].remove(slot(digest, page));
    }
}

struct Table {
    /// There is no empty one between a slot and its home.
    slots: Vec<u64>,
    homes: usize,
    len: usize,
    /// How many of the highest bits all its slots share.
    shared_bits: u32,
}

impl Table {
    fn of(ascending: &[u64], shared_bits: u32) -> Self {
        let homes = ascending.len() * 9 / 7 + 4;
        let mut table = Self { slots: vec![EMPTY; homes], homes, len: ascending.len(), shared_bits };
        let mut next = 0;
        for &slot in ascending {
            next = next.max(table.home(slot));
            table.reach(next);
            table.slots[next] = slot;
            next += 1;
        }
        table
    }

    fn ascending(&self) -> Vec<u64> {
        let mut slots = self.slots.clone();
        slots.retain(|slot| *slot != EMPTY);
        slots
    }

    fn split(&self) -> Vec<Self> {
        let slots = self.ascending();
        let start = |shard: u64| slots.partition_point(|slot| slot >> (u64::BITS - SHARD_BITS) < shard);
        (0..1 << SHARD_BITS).map(|shard| Self::of(&slots[start(shard)..start(shard + 1)], SHARD_BITS)).collect()
    }

    #[inline]
    fn home(&self, slot: u64) -> usize {
        ((u128::from((slot & !PAGE_MASK) << self.shared_bits) * self.homes as u128) >> u64::BITS) as usize
    }

    /// Where the slot is, or belongs.
    #[inline]
    fn position(&self, slot: u64) -> usize {
        let home = self.home(slot);
        home + self.slots[home..].iter().take_while(|other| **other < slot).count()
    }

    #[inline]
    fn reach(&mut self, position: usize) {
        if position == self.slots.len() {
            self.slots.reserve_exact(OVERFLOW);
            self.slots.extend([EMPTY; OVERFLOW]);
        }
    }

    fn insert(&mut self, slot: u64) {
        if self.len * 10 >= self.homes * 9 {
            *self = Self::of(&self.ascending(), self.shared_bits);
        }
        let at = self.position(slot);
        let end = at + self.slots[at..].iter().take_while(|other| **other != EMPTY).count();
        self.reach(end);
        self.slots.copy_within(at..end, at + 1);
        self.slots[at] = slot;
        self.len += 1;
    }

    fn remove(&mut self, slot: u64) {
        let mut at = self.position(slot);
        assert_eq!(self.slots[at], slot, "each key has a slot");
        while let Some(&next) = self.slots.get(at + 1).filter(|next| **next != EMPTY && self.home(**next) <= at) {
            self.slots[at] = next;
            at += 1;
        }
        self.slots[at] = EMPTY;
        self.len -= 1;
        if self.len * 2 + 32 < self.homes {
            *self = Self::of(&self.ascending(), self.shared_bits);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(index: &Fingerprints) -> usize {
        index.tables.iter().map(|table| size_of::<Table>() + table.slots.capacity() * 8).sum()
    }

    #[test]
    fn it_finds_every_key_through_a_split_in_eleven_bytes_each_and_gives_the_memory_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let keys = Vec::from_iter((0..300_000).map(|page| (Digest(random.u64(..), 0), page)));
        let mut index = Fingerprints::default();
        keys.iter().for_each(|&(digest, page)| index.insert(digest, page));
        assert!(bytes(&index) <= 11 * keys.len(), "{}", bytes(&index));
        let (gone, kept) = keys.split_at(keys.len() - 1_000);
        gone.iter().for_each(|&(digest, page)| index.remove(digest, page));
        assert!(gone.iter().all(|&(digest, page)| index.pages_of(digest).all(|found| found != page)));
        assert!(kept.iter().all(|&(digest, page)| index.pages_of(digest).eq([page])));
        assert!(bytes(&index) < 400 << SHARD_BITS);
    }

    #[test]
    fn keys_that_look_alike_each_keep_a_slot_even_at_the_ends() {
        let mut index = Fingerprints::default();
        for digest in [Digest(u64::MAX, 0), Digest(0, 0)] {
            (0..100).for_each(|page| index.insert(digest, page / 2));
            assert!(index.pages_of(digest).eq((0..100).map(|page| page / 2)));
            (0..50).for_each(|page| index.remove(digest, page));
            assert!(index.pages_of(digest).eq(0..50));
        }
    }
}
