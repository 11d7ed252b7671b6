//! Room outside memory, which the engine may be lent.

use std::fmt::Debug;
use std::io;

pub const PAGE_BYTES: usize = 4_096;

/// What a [`PageFile`] needs to find a page again, and to check it.
#[derive(Clone, Copy, Debug)]
pub struct PageRef {
    pub place: u32,
    pub checksum: u32,
}

/// Holds pages while the process lives. All that is in them follows from the log, and where a page is decides nothing.
pub trait PageFile: Debug + Send + Sync {
    /// `None` if there is no room. The page then stays in memory.
    fn write(&self, page: &[u8; PAGE_BYTES]) -> Option<PageRef>;

    /// After an error the engine panics, and must be recovered from its log.
    fn read(&self, at: PageRef) -> io::Result<[u8; PAGE_BYTES]>;

    fn free(&self, at: PageRef);
}
