//! Where in the file the contents of some segments lie, so that one can be read without its neighbours.
//!
//! redb reads whole pages, and a page has 64 KiB of contents. Messages that leave in another order than they came, as
//! with varied delays or times to live, would have it read once for each. A location is only a hint, since redb may
//! move a page at any commit: what is read there counts if it has the same hash, whose seed no sender knows.

use crate::Result;
use crate::entry;
use crate::tables::{PART_BYTES, PartKey};
use redb::StorageBackend;
use sluice_engine::ContentId;
use sluice_message::Message;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Contents whose locations are kept, at 12 bytes each.
const MAX_LOCATIONS: usize = 8 << 20;

#[derive(Default)]
pub struct Locations {
    /// By their first ids.
    segments: BTreeMap<ContentId, Arc<Located>>,
    count: usize,
    /// Counts the commits that have changed segments.
    version: u64,
}

/// One segment.
pub struct Located {
    first: ContentId,
    seed: u64,
    /// The offset of each part.
    parts: Box<[u64]>,
    entries: Box<[Location]>,
}

struct Location {
    /// From the segment's first.
    id: u32,
    /// Within the run. It begins where the one before ends.
    end: u32,
    hash: u32,
}

impl Locations {
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn of(&self, id: ContentId) -> Option<Arc<Located>> {
        let (_, segment) = self.segments.range(..=id).next_back()?;
        segment.position(id).map(|_| segment.clone())
    }

    /// `version` is from before the segment was read. After a commit, its ids may mean other contents.
    pub fn keep(&mut self, segment: Located, version: u64) {
        if version == self.version && self.count < MAX_LOCATIONS {
            self.count += segment.entries.len();
            self.count -= self.segments.insert(segment.first, Arc::new(segment)).map_or(0, |old| old.entries.len());
        }
    }

    /// A commit has deleted these segments, or written them again.
    pub fn forget(&mut self, firsts: Vec<ContentId>) {
        self.version += u64::from(!firsts.is_empty());
        for first in firsts {
            self.count -= self.segments.remove(&first).map_or(0, |old| old.entries.len());
        }
    }
}

impl Located {
    /// `None` unless `offsets` has all parts of the run.
    pub fn new(first: ContentId, run: &[u8], offsets: &[(PartKey, u64)]) -> Option<Self> {
        let offset_of = |place| offsets.iter().find(|(key, _)| *key == (first.0, place as u32)).map(|found| found.1);
        let parts = (0..run.len().div_ceil(PART_BYTES)).map(offset_of).collect::<Option<_>>()?;
        let (seed, mut end) = (RandomState::new().hash_one(()), 0);
        let locate = |entry: entry::Unchecked<'_>| {
            end += entry.bytes().len();
            let id = entry.number().checked_sub(first.0)?.try_into().ok()?;
            Some(Location { id, end: end.try_into().ok()?, hash: xxh3_64_with_seed(entry.bytes(), seed) as u32 })
        };
        Some(Self { first, seed, parts, entries: entry::split(run).map(locate).collect::<Option<_>>()? })
    }

    fn position(&self, id: ContentId) -> Option<usize> {
        self.entries.binary_search_by_key(&(id.0 - self.first.0), |location| location.id.into()).ok()
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn last(&self) -> ContentId {
        ContentId(self.first.0 + self.entries.last().map_or(0, |location| u64::from(location.id)))
    }

    /// `None` if it is not there, or not any more.
    pub fn read(&self, database: &dyn StorageBackend, id: ContentId) -> Result<Option<Message>> {
        let Some(position) = self.position(id) else { return Ok(None) };
        let Location { end, hash, .. } = self.entries[position];
        let mut at = position.checked_sub(1).map_or(0, |before| self.entries[before].end as usize);
        let mut bytes = vec![0; end as usize - at];
        let mut rest = &mut bytes[..];
        while !rest.is_empty() {
            let (piece, later) = rest.split_at_mut(rest.len().min(PART_BYTES - at % PART_BYTES));
            database.read(self.parts[at / PART_BYTES] + (at % PART_BYTES) as u64, piece)?;
            (at, rest) = (at + piece.len(), later);
        }
        let entry = entry::first(&bytes).filter(|_| xxh3_64_with_seed(&bytes, self.seed) as u32 == hash);
        Ok(entry.and_then(|entry| entry.message()))
    }
}
