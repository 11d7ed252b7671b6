//! Which stored contents are still wanted, and so which segments can be deleted or thinned.

use crate::id_set::IdSet;
use sluice_engine::ContentId;
use std::collections::{BTreeMap, BTreeSet};

/// Durable ids are below this one.
pub const FIRST_SCRATCH: ContentId = ContentId(ContentId::SCRATCH);

/// A run of contents that is stored, and deleted, as one. It is known by its first id.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub last: ContentId,
    pub bytes: u64,
    pub stored: u32,
    pub live: u32,
}

impl Segment {
    fn is_sparse(&self) -> bool {
        self.live * 2 <= self.stored
    }
}

#[derive(Default)]
pub struct Liveness {
    pub ids: IdSet,
    /// What the log names, and no segment's range has: it was lost before it reached this store.
    pub absent: IdSet,
    /// Those with a live content. Their ranges do not overlap.
    pub segments: BTreeMap<ContentId, Segment>,
    /// Segments that are at least half dead.
    pub sparse: BTreeSet<ContentId>,
    /// Segments that wait to be deleted.
    pub dead: BTreeSet<ContentId>,
    /// The size of `segments`.
    pub bytes: u64,
    pub contents: u64,
}

impl Liveness {
    /// Adds a segment found in the file. Until `retain` says otherwise, every id in its range may be wanted.
    pub fn found(&mut self, first: ContentId, mut segment: Segment) {
        segment.live = self.ids.add_range(first, segment.last, None);
        self.insert(first, segment);
    }

    /// Adds a segment whose live ids are in `ids` already.
    pub fn insert(&mut self, first: ContentId, segment: Segment) {
        if segment.live == 0 {
            self.dead.insert(first);
            return;
        }
        if segment.is_sparse() {
            self.sparse.insert(first);
        }
        self.bytes += segment.bytes;
        self.contents += u64::from(segment.live);
        self.segments.insert(first, segment);
    }

    pub fn take(&mut self, first: ContentId) -> Option<Segment> {
        self.sparse.remove(&first);
        let segment = self.segments.remove(&first)?;
        self.bytes -= segment.bytes;
        self.contents -= u64::from(segment.live);
        Some(segment)
    }

    /// Whether a segment that is in use holds any id from `first` to `last`.
    pub fn overlaps(&self, first: ContentId, last: ContentId) -> bool {
        self.segments.range(..=last).next_back().is_some_and(|(_, segment)| segment.last >= first)
    }

    pub fn wants(&self, id: ContentId) -> bool {
        self.ids.contains(id) || self.absent.contains(id)
    }

    pub fn free(&mut self, id: ContentId) {
        if !self.ids.remove(id) {
            self.absent.remove(id);
            return;
        }
        let Some((&first, segment)) = self.segments.range_mut(..=id).next_back() else { return };
        let was_sparse = segment.is_sparse();
        segment.live -= 1;
        self.contents -= 1;
        if segment.live == 0 {
            self.take(first);
            self.dead.insert(first);
        } else if segment.is_sparse() && !was_sparse {
            self.sparse.insert(first);
        }
    }

    /// Frees all but `wanted`.
    pub fn retain(&mut self, wanted: &IdSet) {
        let Self { dead, segments, .. } = std::mem::take(self);
        self.dead = dead;
        for (first, mut segment) in segments {
            segment.live = self.ids.add_range(first, segment.last, Some(wanted));
            self.insert(first, segment);
        }
    }
}
