//! Learns where in the file parts lie, from the leaves that redb reads to answer a query.

use super::page_scan::parts_of;
use crate::tables::PartKey;
use std::cell::RefCell;

thread_local! {
    static SEEN: RefCell<Option<Vec<(PartKey, u64)>>> = const { RefCell::new(None) };
}

/// Also returns the offset of each part that `query` made redb read. One that redb had in its cache is missing.
pub fn observing<T>(query: impl FnOnce() -> T) -> (T, Vec<(PartKey, u64)>) {
    SEEN.set(Some(Vec::new()));
    (query(), SEEN.take().unwrap_or_default())
}

/// The backend has read this page.
pub fn note_read(offset: u64, page: &[u8]) {
    SEEN.with_borrow_mut(|seen| {
        if let Some(seen) = seen
            && let Some(parts) = page.first_chunk().and_then(parts_of)
        {
            seen.extend(parts.into_iter().map(|(key, bytes)| (key, offset + bytes.start as u64)));
        }
    });
}
