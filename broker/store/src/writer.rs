//! The writer's state, and its choice for each commit: the journal, or redb.

use crate::entry::StoreEntry;
use crate::error::catch_corruption;
use crate::flush::{Pace, Tables};
use crate::id_set::IdSet;
use crate::journal::Journal;
use crate::liveness::FIRST_SCRATCH;
use crate::memtable::{Memtable, Piece};
use crate::shrink::{Progress, Shrink};
use crate::storage::Storage;
use crate::{Result, Side, Tuning};
use sluice_engine::{Batch, ContentId};

/// After contents have piled up in the memtable, this many large commits go straight to redb: they would be written twice.
const DIRECT_COMMITS: u32 = 48;
/// Each redb commit stores the map of free pages, which is about this much smaller than the file.
const FILE_BYTES_PER_MAP_BYTE: u64 = 8192;

pub struct Writer {
    pub tables: Tables,
    pub journal: Journal,
    pub tuning: Tuning,
    direct_commits: u32,
    /// The sizes of the last commits to the journal. A content that is consumed at once is freed two commits later.
    young_bytes: [usize; 3],
    pub shrink: Shrink,
}

/// What a commit added to [`Memtable`].
struct Added {
    first_piece: usize,
    first_content: ContentId,
    /// It drops a part of the log, or of the ids, which the journal cannot say.
    needs_redb: bool,
}

impl Writer {
    pub fn new(tables: Tables, journal: Journal, tuning: Tuning) -> Self {
        Self { tables, journal, tuning, direct_commits: 0, young_bytes: [0; 3], shrink: Shrink::default() }
    }

    pub fn commit<'a>(
        &mut self,
        storage: &Storage,
        batches: impl IntoIterator<Item = &'a Batch>,
        side: &[Side<'_>],
    ) -> Result<()> {
        let added = self.add(&mut storage.memtable.write(), batches);
        if !self.try_journal(storage, &added, side)? {
            return self.flush(storage, side, Pace::Busy);
        }
        let mut memtable = storage.memtable.write();
        side.iter().filter_map(side_entry).try_for_each(|entry| memtable.add_entry(entry))
    }

    /// False if the commit must go to redb instead.
    fn try_journal(&mut self, storage: &Storage, added: &Added, side: &[Side<'_>]) -> Result<bool> {
        if added.needs_redb || side.iter().any(|change| side_entry(change).is_none()) {
            return Ok(false);
        }
        let memtable = storage.memtable.read();
        let pieces = memtable.log[added.first_piece..].iter().map(Piece::entry);
        let entries =
            pieces.chain(memtable.durable_from(added.first_content)).chain(side.iter().filter_map(side_entry));
        let bytes = entries.clone().map(|entry| entry.size()).sum();
        if self.prefers_redb(storage, &memtable, bytes) {
            return Ok(false);
        }
        if bytes > 0 {
            self.journal.append(entries, bytes)?;
        }
        Ok(true)
    }

    fn add<'a>(&mut self, memtable: &mut Memtable, batches: impl IntoIterator<Item = &'a Batch>) -> Added {
        let first_content = FIRST_SCRATCH;
        let mut added = Added { first_piece: memtable.log.len(), first_content, needs_redb: false };
        for batch in batches {
            if let (Some((first, _)), Some((last, _))) = (batch.contents.first(), batch.contents.last()) {
                if Some(*first) <= self.tables.last_content {
                    memtable.drop_durable_from(*first);
                    self.tables.drop_durable_from(*first);
                    added.needs_redb = true;
                }
                self.tables.last_content = Some(*last);
            }
            let Tables { meta, liveness, stale_log, .. } = &mut self.tables;
            if !batch.records.is_empty() || batch.begins_checkpoint {
                let begins_checkpoint = batch.begins_checkpoint;
                memtable.add_piece(Piece {
                    number: meta.log_end,
                    begins_checkpoint,
                    records: batch.records[..].into(),
                });
                meta.extend(batch.records.len(), begins_checkpoint);
            }
            if batch.ends_checkpoint {
                (meta.log_start, meta.log_bytes) = (meta.checkpoint, meta.checkpoint_bytes);
                (*stale_log, added.needs_redb) = (true, true);
            }
            for (id, message) in batch.contents.iter().chain(&batch.spilled) {
                added.first_content = added.first_content.min(*id);
                memtable.add_content(*id, message.clone());
            }
            for &id in &batch.freed {
                if !memtable.free(id) {
                    liveness.free(id);
                }
            }
        }
        added
    }

    fn prefers_redb(&mut self, storage: &Storage, memtable: &Memtable, entry_bytes: usize) -> bool {
        let large =
            entry_bytes as u64 > self.tuning.small_commit_bytes + storage.file_bytes() / FILE_BYTES_PER_MAP_BYTE;
        if large && self.direct_commits > 0 {
            self.direct_commits -= 1;
            return true;
        }
        self.young_bytes = [entry_bytes, self.young_bytes[0], self.young_bytes[1]];
        let allowance = self.tuning.recent_bytes + self.young_bytes.iter().sum::<usize>();
        if memtable.bytes() > allowance {
            if memtable.content_bytes() > memtable.bytes() / 2 {
                self.direct_commits = DIRECT_COMMITS;
            }
            return true;
        }
        entry_bytes > 0 && !self.journal.has_room(entry_bytes)
    }

    pub fn flush(&mut self, storage: &Storage, side: &[Side<'_>], pace: Pace) -> Result<()> {
        self.shrink.interrupt()?;
        storage.with_database(|database| {
            catch_corruption(|| self.tables.flush(database, &storage.memtable.read(), side, pace))
        })?;
        storage.locations.lock().forget(std::mem::take(&mut self.tables.removed_segments));
        self.journal.restart(self.tables.meta.epoch);
        self.young_bytes = [0; 3];
        storage.volume.space.note_flush();
        self.shrink.note(self.tables.live_bytes());
        // Taken first, so that readers do not wait while the messages are dropped.
        let flushed = std::mem::take(&mut *storage.memtable.write());
        drop(flushed);
        storage.measure_file()
    }

    pub fn retain(&mut self, storage: &Storage, live: impl FnOnce(&mut dyn FnMut(ContentId))) {
        let mut wanted = IdSet::default();
        wanted.fill(|add| {
            live(&mut |id| {
                if !id.is_scratch() {
                    add(id);
                }
            });
        });
        self.tables.liveness.retain(&wanted);
        let mut memtable = storage.memtable.write();
        let unwanted: Vec<_> = memtable.contents().map(|(id, _)| id).filter(|id| !wanted.contains(*id)).collect();
        for id in unwanted {
            memtable.free(id);
        }
        let mut absent = wanted.without(&self.tables.liveness.ids);
        memtable.contents().for_each(|(id, _)| _ = absent.remove(id));
        self.tables.liveness.absent = absent;
    }

    pub fn maintain(&mut self, storage: &Storage) -> Result<bool> {
        self.journal.release_buffer();
        self.direct_commits = 0;
        if !self.journal.is_empty() || storage.memtable.read().bytes() > 0 || self.tables.has_garbage() {
            self.flush(storage, &[], Pace::Idle)?;
            return Ok(true);
        }
        storage.file.lock().iter().for_each(|file| self.journal.release_blocks(file));
        storage.measure_file()?;
        match self.shrink.step(storage, self.tables.live_bytes(), self.tuning.slack_bytes)? {
            Progress::NothingToDo => Ok(false),
            Progress::Unfinished => Ok(true),
            Progress::Finished => self.flush(storage, &[], Pace::Idle).map(|()| false),
        }
    }
}

/// `None` for a change that the journal cannot hold.
fn side_entry<'a>(change: &'a Side<'_>) -> Option<StoreEntry<'a>> {
    match *change {
        Side::Put(key, value) => Some(StoreEntry::side(key, Some(value))),
        Side::Delete(key) => Some(StoreEntry::side(key, None)),
        Side::DeleteRange(..) => None,
    }
}
