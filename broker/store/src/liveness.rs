//! Which stored contents are still wanted, and so which segments can be deleted or thinned.

use sluice_engine::ContentId;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Durable ids are below this one.
pub const FIRST_SCRATCH: ContentId = ContentId(ContentId::SCRATCH);

/// A set of ids, at a bit each where they are dense.
#[derive(Clone, Default)]
pub struct IdSet(BTreeMap<u64, u64>);

impl IdSet {
    /// Quickest when neighbouring ids come together.
    pub fn fill(&mut self, ids: impl FnOnce(&mut dyn FnMut(ContentId))) {
        let (mut word, mut bits) = (0, 0u64);
        let mut store = |word, bits| {
            if bits != 0 {
                *self.0.entry(word).or_default() |= bits;
            }
        };
        ids(&mut |ContentId(id)| {
            if id / 64 != word {
                store(std::mem::replace(&mut word, id / 64), std::mem::take(&mut bits));
            }
            bits |= 1 << (id % 64);
        });
        store(word, bits);
    }

    pub fn contains(&self, ContentId(id): ContentId) -> bool {
        self.0.get(&(id / 64)).is_some_and(|bits| bits >> (id % 64) & 1 == 1)
    }

    /// In ascending order.
    pub fn range(&self, range: Range<ContentId>) -> impl Iterator<Item = ContentId> {
        let ids = |(&word, &bits): (&u64, &u64)| {
            (0..64).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| ContentId(word * 64 + bit))
        };
        self.0.range(range.start.0 / 64..=range.end.0 / 64).flat_map(ids).filter(move |id| range.contains(id))
    }

    pub fn without(&self, other: &Self) -> Self {
        let rest = self.0.iter().map(|(word, bits)| (*word, bits & !other.0.get(word).unwrap_or(&0)));
        Self(rest.filter(|(_, bits)| *bits != 0).collect())
    }

    pub fn remove(&mut self, ContentId(id): ContentId) -> bool {
        let Some(bits) = self.0.get_mut(&(id / 64)) else { return false };
        let found = *bits >> (id % 64) & 1 == 1;
        *bits &= !(1 << (id % 64));
        if *bits == 0 {
            self.0.remove(&(id / 64));
        }
        found
    }

    /// Adds the ids from `first` to `last` that `source` has, or all of them, and counts them.
    fn add_range(&mut self, ContentId(first): ContentId, ContentId(last): ContentId, source: Option<&Self>) -> u32 {
        let mut count = 0;
        for word in first / 64..=last / 64 {
            let from_first = if word == first / 64 { u64::MAX << (first % 64) } else { u64::MAX };
            let to_last = if word == last / 64 { u64::MAX >> (63 - last % 64) } else { u64::MAX };
            let known = source.map_or(u64::MAX, |source| source.0.get(&word).copied().unwrap_or(0));
            let bits = from_first & to_last & known;
            if bits != 0 {
                *self.0.entry(word).or_default() |= bits;
                count += bits.count_ones();
            }
        }
        count
    }
}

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
        let old = std::mem::take(self);
        self.dead = old.dead;
        for (first, mut segment) in old.segments {
            segment.live = self.ids.add_range(first, segment.last, Some(wanted));
            self.insert(first, segment);
        }
    }
}
