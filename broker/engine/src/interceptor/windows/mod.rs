//! Keys that are held for a span of time, in the order of their stamps and by their digests.
//!
//! They are kept in pages, like the leaves of a B-tree, and most pages of a large set are not in memory. What stays
//! there is a fingerprint of each key, so a key that is new reads no page, and one that is held reads one.

mod fingerprints;
mod pages;

use crate::api::PageFile;
use crate::collections::SortedMap;
use crate::model::{Digest, Window};
use fingerprints::Fingerprints;
pub use pages::Row;
use pages::{PAGE_ROWS, Pages};
use std::sync::Arc;

#[derive(Default)]
pub struct Windows {
    /// Each page's number, by the lowest stamp that belongs in it. None is empty, and the first is in memory.
    order: SortedMap<u32>,
    pages: Pages,
    fingerprints: Fingerprints,
    len: usize,
}

impl Windows {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn find(&self, digest: Digest) -> Option<Row> {
        if self.len == 0 { None } else { self.search(digest) }
    }

    #[inline(never)]
    fn search(&self, digest: Digest) -> Option<Row> {
        let in_page = |page| self.pages.rows(page).iter().find(|row| row.digest == digest).copied();
        self.fingerprints.pages_of(digest).find_map(in_page)
    }

    #[inline]
    pub fn first(&self) -> Option<Row> {
        self.pages.rows(self.order.first()?.1).first().copied()
    }

    pub fn last(&self) -> Option<Row> {
        self.pages.rows(self.order.last()?.1).last().copied()
    }

    /// The last one below this stamp.
    pub fn below(&self, stamp: u64) -> Option<Row> {
        let &(start, page) = self.order.below(stamp)?;
        let rows = self.pages.rows(page);
        match position(&rows, stamp) {
            0 => self.pages.rows(self.order.below(start)?.1).last().copied(),
            at => Some(rows[at - 1]),
        }
    }

    pub fn has(&self, stamp: u64) -> bool {
        self.below(stamp + 1).is_some_and(|row| row.stamp == stamp)
    }

    /// Those from this stamp on.
    pub fn starting_at(&self, stamp: u64) -> impl Iterator<Item = Row> {
        let start = self.page_of(stamp).map_or(0, |(start, _)| start);
        self.order.starting_at(start).flat_map(move |&(_, page)| {
            let rows = self.pages.rows(page);
            (position(&rows, stamp)..rows.len()).map(move |at| rows[at])
        })
    }

    /// The start and the number of the page where a stamp belongs.
    fn page_of(&self, stamp: u64) -> Option<(u64, u32)> {
        self.order.below(stamp.saturating_add(1)).copied()
    }

    /// Sets or removes the key with this stamp, and returns what it was. No other may have the new digest.
    pub fn put(&mut self, stamp: u64, new: Option<(Digest, Window)>) -> Option<(Digest, Window)> {
        let old = self.has(stamp).then(|| self.remove(stamp));
        if let Some((digest, window)) = new {
            self.insert(Row { stamp, digest, window });
        }
        old.map(|row| (row.digest, row.window))
    }

    /// It must be there.
    pub fn remove(&mut self, stamp: u64) -> Row {
        let (start, page) = self.page_of(stamp).expect("the window is in a page");
        let rows = self.pages.rows_mut(page);
        let row = rows.remove(position(rows, stamp));
        self.fingerprints.remove(row.digest, page);
        self.len -= 1;
        if rows.is_empty() {
            self.pages.remove(page);
            self.order.remove(start);
            match self.order.first() {
                Some(&(_, first)) => _ = self.pages.rows_mut(first),
                None => *self = Self::default(),
            }
        }
        row
    }

    fn insert(&mut self, row: Row) {
        let page = self.page_with_room(row.stamp);
        let rows = self.pages.rows_mut(page);
        rows.insert(position(rows, row.stamp), row);
        self.fingerprints.insert(row.digest, page);
        self.len += 1;
    }

    fn page_with_room(&mut self, stamp: u64) -> u32 {
        let page = self.page_of(stamp).map_or_else(|| self.page_from_zero(), |(_, page)| page);
        let rows = self.pages.rows_mut(page);
        if rows.len() < PAGE_ROWS {
            return page;
        }
        // Stamps mostly ascend, which leaves pages full.
        let kept = if position(rows, stamp) == PAGE_ROWS { PAGE_ROWS } else { PAGE_ROWS / 2 };
        let (start, moved) = (rows[kept - 1].stamp + 1, rows.split_off(kept));
        let next = self.pages.add(moved);
        for row in self.pages.rows(next).iter() {
            self.fingerprints.remove(row.digest, page);
            self.fingerprints.insert(row.digest, next);
        }
        self.order.insert(start, next);
        if stamp < start { page } else { next }
    }

    /// The first page, which from now on takes the lowest stamps too.
    fn page_from_zero(&mut self) -> u32 {
        let first = self.order.key_at_least(0).and_then(|start| self.order.remove(start));
        let page = first.unwrap_or_else(|| self.pages.add(Vec::new()));
        self.order.insert(0, page);
        page
    }

    /// Call it after changes, so that only a few pages stay in memory.
    #[inline]
    pub fn page_out(&mut self, file: &Option<Arc<dyn PageFile>>) {
        if self.pages.is_crowded()
            && let (Some(file), Some(&(_, first))) = (file, self.order.first())
        {
            self.pages.page_out(file, first);
        }
    }
}

/// Where a stamp is among a page's rows, or belongs.
#[inline]
fn position(rows: &[Row], stamp: u64) -> usize {
    match rows {
        [.., last] if last.stamp < stamp => rows.len(),
        _ => rows.partition_point(|row| row.stamp < stamp),
    }
}

#[cfg(test)]
mod tests;
