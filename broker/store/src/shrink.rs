//! Returns the file's free space to the disk.
//!
//! A file that holds little is compacted. redb cannot do that in slices, so a file that holds much has holes punched
//! in it instead. redb does not tell which pages are free, but it hands them out: a transaction that is never
//! committed fills them with zeros, which the file turns into holes.

use crate::error::catch_corruption;
use crate::file::{self, HOLE_BYTES};
use crate::storage::Storage;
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

pub enum Progress {
    NothingToDo,
    Unfinished,
    /// A commit must follow: compaction leaves no map of free pages behind, and the zeros leave the file too long.
    Finished,
}

impl Shrink {
    pub fn note(&mut self, used_bytes: u64) {
        self.peak_bytes = self.peak_bytes.max(used_bytes);
    }

    /// Makes way for a transaction that matters.
    pub fn interrupt(&mut self) -> Result<()> {
        let Some((transaction, _)) = self.filling.take() else { return Ok(()) };
        catch_corruption(|| Ok(transaction.abort()?))
    }

    /// Does a slice of the work. The memtable must be empty.
    pub fn step(&mut self, storage: &Storage, live_bytes: u64, slack_bytes: u64) -> Result<Progress> {
        let spare_bytes = match storage.volume.space.is_short() {
            true => live_bytes / 32 + slack_bytes / 8,
            false => live_bytes / 2 + slack_bytes,
        };
        if self.peak_bytes <= live_bytes + spare_bytes {
            return Ok(Progress::NothingToDo);
        }
        if live_bytes <= COMPACT_LIVE_BYTES {
            self.interrupt()?;
            if !compact(storage)? {
                return Ok(Progress::NothingToDo);
            }
        } else if storage.file.lock().as_ref().is_some_and(file::takes_holes) && self.punch_holes(storage)? {
            return Ok(Progress::Unfinished);
        }
        self.peak_bytes = live_bytes;
        Ok(Progress::Finished)
    }

    /// False once the file has had to grow, which shows that no free page is left.
    fn punch_holes(&mut self, storage: &Storage) -> Result<bool> {
        let filling = self.filling.take();
        let zeros = vec![0; HOLE_BYTES - 64];
        let begin = || storage.with_database(|database| Ok((database.begin_write()?, 0)));
        self.filling = Some(catch_corruption(|| {
            let (transaction, first) = filling.map_or_else(begin, Ok)?;
            let mut table = transaction.open_table(ZEROS)?;
            (first..first + HOLES_PER_SLICE).try_for_each(|key| table.insert(key, &zeros[..]).map(drop))?;
            drop(table);
            Ok((transaction, first + HOLES_PER_SLICE))
        })?);
        let before = storage.file_bytes();
        storage.measure_file()?;
        Ok(storage.file_bytes() <= before)
    }
}

/// False if a snapshot is in the way.
fn compact(storage: &Storage) -> Result<bool> {
    let mut database = storage.database.write();
    let database = database.as_mut().ok_or_else(Error::closed)?;
    catch_corruption(|| match database.compact(CompactionMode::Balanced) {
        Ok(_) => Ok(true),
        Err(CompactionError::TransactionInProgress) => Ok(false),
        Err(error) => Err(error.into()),
    })
}
