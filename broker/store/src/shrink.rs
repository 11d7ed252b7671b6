//! Returns the file's free space to the disk.
//!
//! A file that holds little is compacted. redb cannot do that in slices, so a file that holds much has holes punched
//! in it instead. redb does not tell which pages are free, but it hands them out: a transaction that is never
//! committed fills them with zeros, which the file turns into holes.

use crate::error::fenced;
use crate::file::{self, HOLE_BYTES};
use crate::flush::Pace;
use crate::shared::Shared;
use crate::writer::Writer;
use crate::{Error, Result};
use redb::{CompactionError, CompactionMode, TableDefinition, WriteTransaction};

/// Compacting this much takes a few tens of milliseconds.
const COMPACT_LIVE_BYTES: u64 = 16 << 20;
const ZEROS: TableDefinition<u64, &[u8]> = TableDefinition::new("zeros");
const HOLES_PER_SLICE: u64 = 64;

#[derive(Default)]
pub struct Shrink {
    /// The most that the file has held since space was last returned.
    peak_bytes: u64,
    /// The transaction that is being filled with zeros, and the next key in it.
    filling: Option<(WriteTransaction, u64)>,
}

impl Shrink {
    pub fn note(&mut self, used_bytes: u64) {
        self.peak_bytes = self.peak_bytes.max(used_bytes);
    }

    /// Makes way for a transaction that matters.
    pub fn interrupt(&mut self) -> Result<()> {
        let Some((transaction, _)) = self.filling.take() else { return Ok(()) };
        fenced(|| Ok(transaction.abort()?))
    }
}

impl Writer {
    /// Nothing may be recent. True if there is more to do.
    pub fn shrink(&mut self, shared: &Shared) -> Result<bool> {
        let live_bytes = self.tables.live_bytes();
        let spare_bytes = match shared.volume.space.is_short() {
            true => live_bytes / 32 + self.tuning.slack_bytes / 8,
            false => live_bytes / 2 + self.tuning.slack_bytes,
        };
        if self.shrink.peak_bytes <= live_bytes + spare_bytes {
            return Ok(false);
        }
        if live_bytes <= COMPACT_LIVE_BYTES {
            self.shrink.interrupt()?;
            if !compact(shared)? {
                return Ok(false);
            }
        } else if shared.file.lock().as_ref().is_some_and(file::takes_holes) && self.punch_holes(shared)? {
            return Ok(true);
        }
        // Compaction leaves no map of free pages behind, and the zeros leave the file too long.
        self.flush(shared, &[], Pace::Idle)?;
        self.shrink.peak_bytes = live_bytes;
        Ok(false)
    }

    /// False once the file has had to grow, which shows that no free page is left.
    fn punch_holes(&mut self, shared: &Shared) -> Result<bool> {
        let filling = self.shrink.filling.take();
        let zeros = vec![0; HOLE_BYTES - 64];
        let begin = || shared.with_database(|database| Ok((database.begin_write()?, 0)));
        self.shrink.filling = Some(fenced(|| {
            let (transaction, first) = filling.map_or_else(begin, Ok)?;
            let mut table = transaction.open_table(ZEROS)?;
            (first..first + HOLES_PER_SLICE).try_for_each(|key| table.insert(key, &zeros[..]).map(drop))?;
            drop(table);
            Ok((transaction, first + HOLES_PER_SLICE))
        })?);
        let before = shared.file_bytes();
        shared.measure_file()?;
        Ok(shared.file_bytes() <= before)
    }
}

/// False if a snapshot is in the way.
fn compact(shared: &Shared) -> Result<bool> {
    let mut database = shared.database.write();
    let database = database.as_mut().ok_or_else(Error::closed)?;
    fenced(|| match database.compact(CompactionMode::Balanced) {
        Ok(_) => Ok(true),
        Err(CompactionError::TransactionInProgress) => Ok(false),
        Err(error) => Err(error.into()),
    })
}
