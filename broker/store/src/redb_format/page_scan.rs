//! Finds redb's leaves by reading every page, for when the tree that leads to them is damaged or cut off.
//!
//! Old copies turn up too. That is harmless, since an entry is only ever asked for by its number, and is checked.

use super::{LEAF, PAGE_BYTES};
use crate::Result;
use crate::entry::{u32_at, u64_at};
use crate::tables::{Meta, PART_BYTES, PartKey};
use redb::StorageBackend;
use std::collections::BTreeMap;
use std::ops::Range;

const KEY_BYTES: usize = 12;
const MAX_LEAF_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct PageScan {
    /// The newest that was found.
    pub meta: Option<Meta>,
    /// Where each copy of a part lies.
    parts: BTreeMap<PartKey, Vec<Range<u64>>>,
}

impl PageScan {
    pub fn scan(database: &dyn StorageBackend) -> Result<Self> {
        let (mut scan, mut page, mut offset) = (Self::default(), [0; PAGE_BYTES], 0);
        while offset < database.len()? {
            database.read(offset, &mut page)?;
            let meta = Meta::decode(&page[8..8 + Meta::default().encode().len()]);
            scan.meta = scan.meta.into_iter().chain(meta).max_by_key(|meta| meta.epoch);
            for (key, bytes) in parts_of(&page).unwrap_or_default() {
                scan.parts.entry(key).or_default().push(offset + bytes.start as u64..offset + bytes.end as u64);
            }
            offset += PAGE_BYTES as u64;
        }
        Ok(scan)
    }

    /// The first keys of the runs in this range.
    pub fn runs(&self, keys: Range<u64>) -> impl DoubleEndedIterator<Item = u64> {
        self.parts.range((keys.start, 0)..(keys.end, 0)).filter(|(key, _)| key.1 == 0).map(|(key, _)| key.0)
    }

    /// Each copy of a run.
    pub fn read_run(&self, database: &dyn StorageBackend, first: u64) -> Result<Vec<Vec<u8>>> {
        let mut runs = vec![Vec::new(); self.parts.get(&(first, 0)).map_or(0, Vec::len)];
        for (copy, run) in runs.iter_mut().enumerate() {
            for (_, copies) in self.parts.range((first, 0)..=(first, u32::MAX)) {
                let (part, start) = (&copies[copy.min(copies.len() - 1)], run.len());
                run.resize(start + (part.end - part.start) as usize, 0);
                database.read(part.start, &mut run[start..])?;
            }
        }
        Ok(runs)
    }
}

/// Such a leaf has its type, a spare byte, a `u16` count, the `u32` end of each value, the keys and the values.
pub(super) fn parts_of(page: &[u8; PAGE_BYTES]) -> Option<Vec<(PartKey, Range<usize>)>> {
    let count = usize::from(u16::from_le_bytes([page[2], page[3]]));
    let (keys, mut start) = (4 + 4 * count, 4 + (4 + KEY_BYTES) * count);
    if page[0] != LEAF || start > PAGE_BYTES {
        return None;
    }
    let part = |index| {
        let (key, end) = (keys + index * KEY_BYTES, u32_at(page, 4 + 4 * index) as usize);
        let bytes = std::mem::replace(&mut start, end)..end;
        let plausible = (1..=PART_BYTES).contains(&bytes.len()) && end <= MAX_LEAF_BYTES;
        plausible.then(|| ((u64_at(page, key), u32_at(page, key + 8)), bytes))
    };
    (0..count).map(part).collect()
}
