//! Sluice's change batches, kept in redb: one file for each vhost.
//!
//! A commit is one write and one sync of the file's journal. What the journal holds is also in memory, and moves
//! into redb in bulk; large commits of a growing backlog go there at once. The engine's log and the messages'
//! contents are kept apart, so that a start reads only the log.

mod entry;
mod error;
mod file;
mod flush;
mod id_set;
mod inspect;
mod journal;
mod liveness;
mod locations;
mod log;
mod memtable;
mod page_file;
mod read_view;
mod reader;
mod redb_format;
mod reserve;
mod restore;
mod shared;
mod shrink;
#[doc(hidden)]
pub mod simulation;
mod snapshot;
mod space;
mod storage;
mod store;
mod tables;
mod volume;
mod writer;

pub use error::{Error, Result, is_catching_corruption};
pub use inspect::{Finding, Findings, Inspection};
pub use log::Log;
pub use page_file::TempPageFile;
pub use reader::Reader;
pub use redb::{BackendError, StorageBackend};
pub use reserve::{Reserve, ReserveFile};
pub use restore::restore;
pub use snapshot::Snapshot;
pub use store::Store;

/// The version of the stored format that this build writes.
pub const FORMAT: u64 = 1;

/// Named bytes, kept beside the log for the store's user: replication's votes, members and entries. Keys sort by bytes.
#[derive(Clone, Copy, Debug)]
pub enum Side<'a> {
    Put(&'a [u8], &'a [u8]),
    Delete(&'a [u8]),
    /// From the first key, up to but not including the second.
    DeleteRange(&'a [u8], &'a [u8]),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    pub file_bytes: u64,
    /// What the file takes of the disk.
    pub disk_bytes: u64,
    pub log_bytes: u64,
    /// Durable and scratch contents that are not freed.
    pub contents: u64,
    /// Their bytes, with those of freed ones that still share a segment with them.
    pub content_bytes: u64,
}

/// When data moves from one place to the next. Small values let a short simulation reach every path.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The journal's size. It is fixed when the file is made.
    pub journal_bytes: u64,
    /// How much may wait in memory for redb's next commit, besides the last three commits. It bounds that one's pause.
    pub recent_bytes: usize,
    /// A commit up to this size goes to the journal even while a backlog grows.
    pub small_commit_bytes: u64,
    /// Free space that is not worth returning to the disk. Twice as much of the reserve is kept from large commits.
    pub slack_bytes: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { journal_bytes: 64 << 20, recent_bytes: 4 << 20, small_commit_bytes: 128 << 10, slack_bytes: 8 << 20 }
    }
}
