//! What a store shares with its readers. The writer is locked before any of the storage.

use crate::storage::Storage;
use crate::writer::Writer;
use crate::{Error, Result};
use parking_lot::Mutex;

pub struct Shared {
    /// Held for the whole of a commit. `None` once one has failed, or the store is closed.
    pub writer: Mutex<Option<Writer>>,
    pub storage: Storage,
}

impl Shared {
    /// Runs a change. After a failure, what is in memory may be ahead of the file, so the writer is gone for good.
    pub fn write<T>(&self, change: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        let mut slot = self.writer.lock();
        let mut writer = slot.take().ok_or_else(Error::closed)?;
        let outcome = change(&mut writer)?;
        let (liveness, memtable) = (&writer.tables.liveness, self.storage.memtable.read());
        let contents = liveness.contents + memtable.content_count();
        let content_bytes = liveness.bytes + memtable.content_bytes() as u64;
        drop(memtable);
        let mut sizes = self.storage.sizes.lock();
        (sizes.log_bytes, sizes.contents, sizes.content_bytes) =
            (writer.tables.meta.log_bytes, contents, content_bytes);
        *slot = Some(writer);
        Ok(outcome)
    }
}
