//! A backend that draws on a reserve when the disk is full.

use crate::reserve::{Reserve, is_full};
use redb::{BackendError, StorageBackend};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// After the disk was found full, the store is sparing with it for this many of redb's commits.
const SPARING_FLUSHES: u32 = 1024;

/// What the writer and its backend tell each other about the disk's space.
#[derive(Debug, Default)]
pub struct Space {
    /// How much of the reserve the commit in progress must leave.
    kept_bytes: AtomicU64,
    sparing_flushes: AtomicU32,
}

impl Space {
    /// The disk was full not long ago.
    pub fn is_short(&self) -> bool {
        self.sparing_flushes.load(Relaxed) > 0
    }

    pub fn note_flush(&self) {
        self.sparing_flushes.store(self.sparing_flushes.load(Relaxed).saturating_sub(1), Relaxed);
    }

    /// Runs a commit that must leave this much of the reserve.
    pub fn keeping<T>(&self, bytes: u64, commit: impl FnOnce() -> T) -> T {
        self.kept_bytes.store(bytes, Relaxed);
        let outcome = commit();
        self.kept_bytes.store(0, Relaxed);
        outcome
    }
}

#[derive(Debug)]
pub struct WithReserve<B, R> {
    pub backend: B,
    pub reserve: R,
    pub space: Arc<Space>,
}

impl<B, R: Reserve> WithReserve<B, R> {
    /// True if the outcome is a full disk, and the reserve has made some room.
    fn makes_room(&self, outcome: &Result<(), BackendError>) -> bool {
        if !matches!(outcome, Err(BackendError::Io(error)) if is_full(error)) {
            return false;
        }
        self.space.sparing_flushes.store(SPARING_FLUSHES, Relaxed);
        self.reserve.release(self.space.kept_bytes.load(Relaxed))
    }

    fn retry(&self, change: impl Fn() -> Result<(), BackendError>) -> Result<(), BackendError> {
        loop {
            let outcome = change();
            if !self.makes_room(&outcome) {
                return outcome;
            }
        }
    }
}

impl<B: StorageBackend, R: Reserve> StorageBackend for WithReserve<B, R> {
    fn len(&self) -> Result<u64, BackendError> {
        self.backend.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.backend.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.retry(|| self.backend.set_len(len))
    }

    /// A second sync would not write what the first has dropped, so the room is for when the store is opened again.
    fn sync_data(&self) -> Result<(), BackendError> {
        let outcome = self.backend.sync_data();
        self.makes_room(&outcome);
        outcome
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.retry(|| self.backend.write(offset, data))
    }

    fn close(&self) -> Result<(), BackendError> {
        self.backend.close()
    }
}
