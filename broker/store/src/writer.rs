//! The writer's state, and its choice for each commit: the journal, or redb.

use crate::entry::Entry;
use crate::error::fenced;
use crate::flush::{Pace, Tables};
use crate::journal::Journal;
use crate::liveness::IdSet;
use crate::recent::{Piece, Recent};
use crate::shared::Shared;
use crate::shrink::Shrink;
use crate::{Result, Side, Tuning};
use sluice_engine::{Batch, ContentId};

/// After recent contents have piled up, this many large commits go straight to redb: they would be written twice.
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

/// What a commit added to [`Recent`].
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
        shared: &Shared,
        batches: impl IntoIterator<Item = &'a Batch>,
        side: &[Side<'_>],
    ) -> Result<()> {
        let added = self.add(&mut shared.recent.write(), batches);
        if !self.try_journal(shared, &added, side)? {
            return self.flush(shared, side, Pace::Busy);
        }
        let mut recent = shared.recent.write();
        side.iter().filter_map(side_entry).try_for_each(|entry| recent.add_entry(entry))
    }

    /// False if the commit must go to redb instead.
    fn try_journal(&mut self, shared: &Shared, added: &Added, side: &[Side<'_>]) -> Result<bool> {
        if added.needs_redb || side.iter().any(|change| side_entry(change).is_none()) {
            return Ok(false);
        }
        let recent = shared.recent.read();
        let pieces = recent.log[added.first_piece..].iter().map(Piece::entry);
        let entries = pieces.chain(recent.durable_from(added.first_content)).chain(side.iter().filter_map(side_entry));
        let bytes = entries.clone().map(|entry| entry.size()).sum();
        if self.prefers_redb(shared, &recent, bytes) {
            return Ok(false);
        }
        if bytes > 0 {
            self.journal.append(entries, bytes)?;
        }
        Ok(true)
    }

    fn add<'a>(&mut self, recent: &mut Recent, batches: impl IntoIterator<Item = &'a Batch>) -> Added {
        let first_content = ContentId(ContentId::SCRATCH);
        let mut added = Added { first_piece: recent.log.len(), first_content, needs_redb: false };
        for batch in batches {
            if let (Some((first, _)), Some((last, _))) = (batch.contents.first(), batch.contents.last()) {
                if first.0 < self.tables.content_end {
                    recent.drop_durable_from(*first);
                    self.tables.drop_durable_from(first.0);
                    added.needs_redb = true;
                }
                self.tables.content_end = last.0 + 1;
            }
            let Tables { meta, liveness, stale_log, .. } = &mut self.tables;
            if !batch.records.is_empty() || batch.begins_checkpoint {
                let begins_checkpoint = batch.begins_checkpoint;
                recent.add_piece(Piece { number: meta.log_end, begins_checkpoint, records: batch.records[..].into() });
                meta.extend(batch.records.len(), begins_checkpoint);
            }
            if batch.ends_checkpoint {
                (meta.log_start, meta.log_bytes) = (meta.checkpoint, meta.checkpoint_bytes);
                (*stale_log, added.needs_redb) = (true, true);
            }
            for (id, message) in batch.contents.iter().chain(&batch.spilled) {
                added.first_content = added.first_content.min(*id);
                recent.add_content(*id, message.clone());
            }
            for &id in &batch.freed {
                if !recent.free(id) {
                    liveness.free(id.0);
                }
            }
        }
        added
    }

    fn prefers_redb(&mut self, shared: &Shared, recent: &Recent, entry_bytes: usize) -> bool {
        let large = entry_bytes as u64 > self.tuning.small_commit_bytes + shared.file_bytes() / FILE_BYTES_PER_MAP_BYTE;
        if large && self.direct_commits > 0 {
            self.direct_commits -= 1;
            return true;
        }
        self.young_bytes = [entry_bytes, self.young_bytes[0], self.young_bytes[1]];
        let allowance = self.tuning.recent_bytes + self.young_bytes.iter().sum::<usize>();
        if recent.bytes() > allowance {
            if recent.content_bytes() > recent.bytes() / 2 {
                self.direct_commits = DIRECT_COMMITS;
            }
            return true;
        }
        entry_bytes > 0 && !self.journal.has_room(entry_bytes)
    }

    pub fn flush(&mut self, shared: &Shared, side: &[Side<'_>], pace: Pace) -> Result<()> {
        self.shrink.interrupt()?;
        shared.with_database(|database| fenced(|| self.tables.flush(database, &shared.recent.read(), side, pace)))?;
        self.journal.restart(self.tables.meta.epoch);
        self.young_bytes = [0; 3];
        shared.volume.space.note_flush();
        self.shrink.note(self.tables.live_bytes());
        // Taken first, so that readers do not wait while the messages are dropped.
        let flushed = std::mem::take(&mut *shared.recent.write());
        drop(flushed);
        shared.measure_file()
    }

    pub fn retain(&mut self, shared: &Shared, live: impl FnOnce(&mut dyn FnMut(ContentId))) {
        let mut wanted = IdSet::default();
        wanted.fill(|add| {
            live(&mut |id| {
                if !id.is_scratch() {
                    add(id.0);
                }
            });
        });
        self.tables.liveness.retain(&wanted);
        let mut recent = shared.recent.write();
        let unwanted: Vec<_> = recent.contents().map(|(id, _)| id).filter(|id| !wanted.contains(id.0)).collect();
        for id in unwanted {
            recent.free(id);
        }
    }

    pub fn maintain(&mut self, shared: &Shared) -> Result<bool> {
        self.journal.release_buffer();
        self.direct_commits = 0;
        if !self.journal.is_empty() || shared.recent.read().bytes() > 0 || self.tables.has_garbage() {
            self.flush(shared, &[], Pace::Idle)?;
            return Ok(true);
        }
        shared.file.lock().iter().for_each(|file| self.journal.release_blocks(file));
        shared.measure_file()?;
        self.shrink(shared)
    }
}

/// `None` for a change that the journal cannot hold.
fn side_entry<'a>(change: &'a Side<'_>) -> Option<Entry<'a>> {
    match *change {
        Side::Put(key, value) => Some(Entry::side(key, Some(value))),
        Side::Delete(key) => Some(Entry::side(key, None)),
        Side::DeleteRange(..) => None,
    }
}
