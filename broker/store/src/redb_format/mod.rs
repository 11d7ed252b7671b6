//! All that knows how redb lays out its pages. That is no part of redb's API, so the format's version is checked.
//!
//! The layout is that of redb's format 3, as its design document gives it.

pub mod page_check;
mod page_scan;
pub mod part_offsets;

pub use page_scan::PageScan;

use crate::{Error, Result};
use xxhash_rust::xxh3::xxh3_128;

const VERSION: u8 = 3;
const PAGE_BYTES: usize = 4096;
/// The first byte of a leaf.
const LEAF: u8 = 1;
const HEADER_BYTES: usize = 320;
const FLAGS: usize = 9;
const PRIMARY_SLOT: u8 = 1;
const TWO_PHASE: u8 = 4;

/// Whether a header's commit was made only once its pages were synced. If not, redb checks every page itself.
pub fn is_two_phase(header: &[u8]) -> bool {
    header.get(FLAGS).is_some_and(|flags| flags & TWO_PHASE != 0)
}

/// The header's record of the latest commit, unless it is damaged. Another format is an error, and is no damage.
fn primary_slot(header: &[u8; HEADER_BYTES]) -> Result<Option<&[u8]>> {
    let slot = &header[64 + 128 * usize::from(header[FLAGS] & PRIMARY_SLOT)..][..128];
    match slot[0] {
        _ if xxh3_128(&slot[..112]).to_le_bytes() != slot[112..] => Ok(None),
        VERSION => Ok(Some(slot)),
        found => Err(Error::PageFormat { found, known: VERSION }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use redb::StorageBackend;

    fn header_of_a_new_database() -> [u8; HEADER_BYTES] {
        let file = tempfile::NamedTempFile::new().unwrap();
        drop(redb::Database::create(file.path()).unwrap());
        *std::fs::read(file.path()).unwrap().first_chunk().unwrap()
    }

    #[test]
    fn redb_writes_the_format_that_is_parsed_here() {
        assert!(primary_slot(&header_of_a_new_database()).unwrap().is_some());
    }

    #[test]
    fn another_format_is_refused_and_a_flipped_version_is_damage() {
        let mut header = header_of_a_new_database();
        let at = 64 + 128 * usize::from(header[FLAGS] & PRIMARY_SLOT);
        header[at] += 1;
        assert!(primary_slot(&header).unwrap().is_none());
        let checksum = xxh3_128(&header[at..at + 112]).to_le_bytes();
        header[at + 112..at + 128].copy_from_slice(&checksum);
        let backend = redb::backends::InMemoryBackend::new();
        backend.set_len(HEADER_BYTES as u64).and_then(|()| backend.write(0, &header)).unwrap();
        assert!(matches!(page_check::check(&backend, 0), Err(Error::PageFormat { found: 4, known: 3 })));
    }
}
