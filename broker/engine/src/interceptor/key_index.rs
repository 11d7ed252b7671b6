//! Finds the keys that are bound to messages by their digests, and keeps them in order.

use crate::collections::SortedMap;
use crate::model::Digest;
use hashbrown::HashTable;

/// A table that grows rehashes all that it holds, so a large one is split to keep that pause short.
const SHARDS: usize = 256;
const SHARD_AT: usize = 1 << 16;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Slot {
    tag: u32,
    number: u64,
}

impl Slot {
    #[inline]
    fn hash(&self) -> u64 {
        spread(self.tag)
    }
}

#[inline]
fn spread(tag: u32) -> u64 {
    u64::from(tag).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Keys in the order of a number that the caller gives each, and by their digests.
///
/// While there is one table, a key that goes leaves its slot behind: by then the slot is out of the processor's cache,
/// and building the table again now and then costs less than fetching each.
#[derive(Default)]
pub struct KeyIndex {
    pub by_number: SortedMap<Digest, 8>,
    shards: Vec<HashTable<Slot>>,
}

impl KeyIndex {
    /// The key's number.
    #[inline(always)]
    pub fn find(&self, digest: Digest) -> Option<u64> {
        if self.by_number.is_empty() {
            return None;
        }
        let (tag, table) = (digest.tag(), &self.shards[self.shard(digest)]);
        table.find(spread(tag), |slot| slot.tag == tag && self.has(slot.number, digest)).map(|slot| slot.number)
    }

    #[inline(never)]
    fn has(&self, number: u64, digest: Digest) -> bool {
        self.by_number.get(number) == Some(&digest)
    }

    #[inline]
    fn shard(&self, digest: Digest) -> usize {
        digest.1 as usize & (self.shards.len() - 1)
    }

    /// Sets or removes the key with this number, and returns what it was. No other may have the new digest.
    #[inline(always)]
    pub fn put(&mut self, number: u64, new: Option<Digest>) -> Option<Digest> {
        let old = self.by_number.put(number, new);
        if let Some(digest) = old {
            if self.shards.len() > 1 {
                self.unlink(number, digest);
            } else if is_sparse(&self.shards[0], self.by_number.len()) {
                self.rebuild();
            }
        }
        if let Some(digest) = new {
            self.link(number, digest);
        }
        old
    }

    #[inline(never)]
    fn unlink(&mut self, number: u64, digest: Digest) {
        let shard = self.shard(digest);
        let table = &mut self.shards[shard];
        if let Ok(entry) = table.find_entry(spread(digest.tag()), |slot| { slot.number } == number) {
            entry.remove();
        }
        if is_sparse(table, table.len()) {
            table.shrink_to(table.len() * 2, Slot::hash);
        }
    }

    /// Gives a key of `by_number` its slot.
    #[inline]
    fn link(&mut self, number: u64, digest: Digest) {
        let new = Slot { tag: digest.tag(), number };
        let (keys, count) = (&self.by_number, self.by_number.len());
        match &mut self.shards[..] {
            [] => self.rebuild(),
            [table] if count > SHARD_AT || (table.len() == table.capacity() && table.len() >= 2 * count) => {
                self.rebuild()
            }
            [table] => {
                // A key that comes again and again must not leave a trail of slots for each search to follow.
                let is_left = |slot: &Slot| keys.get(slot.number).is_none_or(|key| key.tag() != slot.tag);
                match table
                    .find_mut(new.hash(), |slot| slot.tag == new.tag && (is_left(slot) || { slot.number } == number))
                {
                    Some(slot) => *slot = new,
                    None => _ = table.insert_unique(new.hash(), new, Slot::hash),
                }
            }
            _ => self.add_slot(digest, new),
        }
    }

    #[inline]
    fn add_slot(&mut self, digest: Digest, slot: Slot) {
        let shard = self.shard(digest);
        self.shards[shard].insert_unique(slot.hash(), slot, Slot::hash);
    }

    /// Makes the slots afresh, one for each key.
    #[inline(never)]
    fn rebuild(&mut self) {
        let keys = std::mem::take(&mut self.by_number);
        match &mut self.shards[..] {
            _ if keys.len() > SHARD_AT => self.shards = vec![HashTable::new(); SHARDS],
            [table] if !is_sparse(table, keys.len()) => table.clear(),
            _ => self.shards = vec![HashTable::with_capacity(2 * keys.len())],
        }
        keys.iter().for_each(|&(number, digest)| self.add_slot(digest, Slot { tag: digest.tag(), number }));
        self.by_number = keys;
    }
}

/// Whether a table holds much more memory than so many keys need.
#[inline]
fn is_sparse(table: &HashTable<Slot>, keys: usize) -> bool {
    table.capacity() > 4_096 && keys < table.capacity() / 16
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::digest;
    use std::collections::{BTreeMap, HashMap};

    fn key(name: u64) -> Digest {
        digest(&[0; 16], &name.to_le_bytes())
    }

    #[test]
    fn it_agrees_with_a_map_as_keys_and_numbers_come_again() {
        for (seed, names) in [1, 5, 200, 20_000].into_iter().enumerate() {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            let mut index = KeyIndex::default();
            let (mut by_number, mut by_name) = (BTreeMap::new(), HashMap::new());
            for step in 0..40_000 {
                let (name, number) = (random.u64(..names), step - random.u64(..=step.min(3)));
                assert_eq!(index.find(key(name)), by_name.get(&name).copied());
                if random.u64(..30_000) > step && !by_name.contains_key(&name) {
                    let old = by_number.insert(number, name).inspect(|old| _ = by_name.remove(old));
                    assert_eq!(index.put(number, Some(key(name))), old.map(key));
                    by_name.insert(name, number);
                } else if let Some((number, name)) =
                    if random.bool() { by_number.pop_first() } else { by_number.pop_last() }
                {
                    assert_eq!(index.put(number, None), Some(key(name)));
                    by_name.remove(&name);
                }
                assert!(index.shards.iter().all(|table| table.len() as u64 <= names));
            }
            assert!(by_number.is_empty() && index.shards[0].capacity() <= 4_096);
        }
    }

    #[test]
    fn slots_that_are_left_behind_do_not_pile_up_and_a_split_loses_no_key() {
        let mut index = KeyIndex::default();
        for number in 0..50_000 {
            index.put(number, Some(key(number)));
            index.put(number.wrapping_sub(100), None);
        }
        assert!(index.shards[0].capacity() <= 500);
        let end = 50_000 + SHARD_AT as u64;
        (50_000..end).for_each(|number| _ = index.put(number, Some(key(number))));
        assert_eq!(index.shards.len(), SHARDS);
        assert!((0..end).filter_map(|name| index.find(key(name))).eq(49_900..end));
        (49_900..end).for_each(|number| _ = index.put(number, None));
        assert!(index.shards.iter().all(HashTable::is_empty));
    }
}
