//! One redb commit: it takes in all of the memtable, and does a bounded share of the upkeep.

use crate::entry::{self, StoreEntry};
use crate::liveness::{FIRST_SCRATCH, Liveness, Segment};
use crate::memtable::{Memtable, Piece};
use crate::tables::{self, CONTENTS, LOG, LOG_KEYS, META, Meta, PART_BYTES, Parts, SEGMENTS, SIDE};
use crate::{Result, Side};
use redb::{Database, ReadableTable, Table, WriteTransaction};
use sluice_engine::ContentId;
use sluice_message::Message;

/// The parts that any commit may delete. It may delete two more for each that it writes, so garbage cannot grow.
const UPKEEP_PARTS: usize = 64;
/// While busy, this many sparse segments are let be: consumers are probably about to finish them.
const SPARSE_SEGMENTS: usize = 256;

/// What the writer knows about redb's tables.
#[derive(Default)]
pub struct Tables {
    /// Counts the pieces that are still only in the memtable, too.
    pub meta: Meta,
    pub liveness: Liveness,
    /// There may be pieces before the log's start.
    pub stale_log: bool,
    /// No durable id in the file is above this one, wanted or not.
    pub last_content: Option<ContentId>,
    /// The ids from here up are being used again, so the next flush must clear them away.
    pub reused_from: Option<ContentId>,
    /// Sound copies of damaged contents, for the next flush.
    pub repairs: Vec<(ContentId, Message)>,
    /// Those that the last flush deleted or wrote again.
    pub removed_segments: Vec<ContentId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Busy,
    Idle,
}

impl Tables {
    /// `side` is applied after the memtable's side values. After an error, `self` no longer matches the file.
    pub fn flush(&mut self, database: &Database, memtable: &Memtable, side: &[Side<'_>], pace: Pace) -> Result<()> {
        let mut transaction = database.begin_write()?;
        // Without this, the first start after a crash would read the whole file.
        transaction.set_quick_repair(true);
        let parts = UPKEEP_PARTS * if pace == Pace::Idle { 4 } else { 1 } + 2 * memtable.bytes() / PART_BYTES;
        self.write_log(&transaction, &memtable.log, parts)?;
        let mut contents = Contents {
            parts: transaction.open_table(CONTENTS)?,
            segments: transaction.open_table(SEGMENTS)?,
            liveness: &mut self.liveness,
            removed: &mut self.removed_segments,
            buffer: Vec::new(),
        };
        if let Some(first) = self.reused_from.take() {
            contents.make_way(first, ContentId(ContentId::SCRATCH - 1))?;
        }
        contents.add(memtable)?;
        for (id, message) in std::mem::take(&mut self.repairs) {
            if contents.liveness.wants(id) {
                contents.repair(StoreEntry::content(id, &message))?;
                self.last_content = self.last_content.max(Some(id));
            }
        }
        contents.delete_dead(parts)?;
        contents.thin_sparse(parts / 2, pace)?;
        drop(contents);
        write_side(&transaction, memtable, side)?;
        self.meta.epoch = self.meta.epoch.wrapping_add(1);
        transaction.open_table(META)?.insert((), &self.meta.encode()[..])?;
        Ok(transaction.commit()?)
    }

    pub fn drop_durable_from(&mut self, first: ContentId) {
        let ids: Vec<_> = self.liveness.ids.range(first..FIRST_SCRATCH).collect();
        ids.into_iter().for_each(|id| self.liveness.free(id));
        self.reused_from = Some(self.reused_from.map_or(first, |earlier| earlier.min(first)));
    }

    pub fn live_bytes(&self) -> u64 {
        self.liveness.bytes + self.meta.log_bytes
    }

    pub fn has_garbage(&self) -> bool {
        self.stale_log || !self.liveness.dead.is_empty() || !self.liveness.sparse.is_empty()
    }

    fn write_log(&mut self, transaction: &WriteTransaction, pieces: &[Piece], mut parts: usize) -> Result<()> {
        let mut log = transaction.open_table(LOG)?;
        let wanted = pieces.iter().filter(|piece| piece.number >= self.meta.log_start);
        let entries: Vec<_> = wanted.map(Piece::entry).collect();
        let mut buffer = Vec::new();
        for run in runs(&entries) {
            tables::write_run(&mut log, LOG_KEYS + run[0].number, run, &mut buffer)?;
        }
        while self.stale_log && parts > 0 {
            let first = log.first()?.map(|(key, _)| key.value()).filter(|key| key.0 < LOG_KEYS + self.meta.log_start);
            self.stale_log = match first {
                Some(key) => log.remove(key)?.is_some(),
                None => false,
            };
            parts -= 1;
        }
        Ok(())
    }
}

fn runs<'a, 'e>(mut entries: &'a [StoreEntry<'e>]) -> impl Iterator<Item = &'a [StoreEntry<'e>]> {
    std::iter::from_fn(move || entries.split_off(..tables::run_length(entries)).filter(|run| !run.is_empty()))
}

struct Contents<'t> {
    parts: Parts<'t>,
    segments: Table<'t, u64, &'static [u8]>,
    liveness: &'t mut Liveness,
    removed: &'t mut Vec<ContentId>,
    buffer: Vec<u8>,
}

impl Contents<'_> {
    fn add(&mut self, memtable: &Memtable) -> Result<()> {
        let entries: Vec<_> = memtable.contents().map(|(id, message)| StoreEntry::content(id, message)).collect();
        for run in runs(&entries) {
            let (first, last) = (ContentId(run[0].number), ContentId(run[run.len() - 1].number));
            self.make_way(first, last)?;
            self.liveness.ids.fill(|add| run.iter().for_each(|entry| add(ContentId(entry.number))));
            self.write(first, run, Segment { last, bytes: 0, stored: 0, live: run.len() as u32 })?;
        }
        Ok(())
    }

    fn repair(&mut self, sound: StoreEntry<'_>) -> Result<()> {
        let id = ContentId(sound.number);
        match self.liveness.segments.range(..=id).next_back().filter(|_| self.liveness.ids.contains(id)) {
            Some((&first, _)) => self.rewrite(first, Some(sound)).map(drop),
            None => {
                self.make_way(id, id)?;
                self.liveness.absent.remove(id);
                self.liveness.ids.fill(|add| add(id));
                self.write(id, &[sound], Segment { last: id, bytes: 0, stored: 0, live: 1 })
            }
        }
    }

    /// Ids can come round again, and the segments in the file must never overlap.
    fn make_way(&mut self, first: ContentId, last: ContentId) -> Result<()> {
        let before = self.liveness.dead.range(..first).next_back();
        let dead: Vec<ContentId> = before.into_iter().chain(self.liveness.dead.range(first..=last)).copied().collect();
        for first in dead {
            self.delete(first)?;
        }
        if !self.liveness.overlaps(first, last) {
            return Ok(());
        }
        if let Some((&before, _)) = self.liveness.segments.range(..first).next_back() {
            self.thin(before)?;
        }
        if self.liveness.overlaps(first, last) {
            let text = format!("content {} is not newer than those that are stored", first.0);
            return Err(std::io::Error::new(std::io::ErrorKind::InvalidInput, text).into());
        }
        Ok(())
    }

    fn write(&mut self, first: ContentId, run: &[StoreEntry<'_>], mut segment: Segment) -> Result<()> {
        segment.bytes = tables::write_run(&mut self.parts, first.0, run, &mut self.buffer)?;
        segment.stored = run.len() as u32;
        self.segments.insert(first.0, &tables::encode_segment(first, &segment)[..])?;
        self.liveness.insert(first, segment);
        Ok(())
    }

    fn delete(&mut self, first: ContentId) -> Result<usize> {
        self.liveness.dead.remove(&first);
        self.segments.remove(first.0)?;
        self.removed.push(first);
        tables::delete_run(&mut self.parts, first.0)
    }

    fn delete_dead(&mut self, mut parts: usize) -> Result<()> {
        while let Some(&first) = self.liveness.dead.first().filter(|_| parts > 0) {
            parts = parts.saturating_sub(self.delete(first)?);
        }
        Ok(())
    }

    fn thin_sparse(&mut self, mut parts: usize, pace: Pace) -> Result<()> {
        let spared = if pace == Pace::Idle { 0 } else { SPARSE_SEGMENTS.max(self.liveness.segments.len() / 4) };
        while let Some(&first) =
            self.liveness.sparse.first().filter(|_| parts > 0 && self.liveness.sparse.len() > spared)
        {
            parts = parts.saturating_sub(self.thin(first)?);
        }
        Ok(())
    }

    /// Stores a segment again without its dead contents. redb packs what is small into shared pages, so one stuck
    /// message keeps little more than its own size.
    fn thin(&mut self, first: ContentId) -> Result<usize> {
        self.rewrite(first, None)
    }

    fn rewrite(&mut self, first: ContentId, repaired: Option<StoreEntry<'_>>) -> Result<usize> {
        let Some(mut segment) = self.liveness.take(first) else { return Ok(1) };
        let mut bytes = Vec::new();
        tables::read_run(&self.parts, first.0, &mut bytes)?;
        let live = entry::split(&bytes).filter(|entry| self.liveness.ids.contains(ContentId(entry.number())));
        let mut run: Vec<_> = live.filter_map(entry::Unchecked::check).collect();
        if let Some(repaired) = repaired
            && let Err(place) = run.binary_search_by_key(&repaired.number, |entry| entry.number)
        {
            run.insert(place, repaired);
        }
        let parts = tables::delete_run(&mut self.parts, first.0)?;
        self.removed.push(first);
        segment.last =
            (first.0..=segment.last.0).rev().map(ContentId).find(|&id| self.liveness.ids.contains(id)).unwrap_or(first);
        self.write(first, &run, segment)?;
        Ok(parts)
    }
}

fn write_side(transaction: &WriteTransaction, memtable: &Memtable, later: &[Side<'_>]) -> Result<()> {
    let mut table = transaction.open_table(SIDE)?;
    let memtable = memtable.side.iter().map(|(key, value)| match value {
        Some(value) => Side::Put(key, value),
        None => Side::Delete(key),
    });
    let mut row = Vec::new();
    for change in memtable.chain(later.iter().copied()) {
        match change {
            Side::Put(key, value) => {
                row.clear();
                StoreEntry::side(key, Some(value)).write(&mut row);
                table.insert(key, &row[..])?;
            }
            Side::Delete(key) => drop(table.remove(key)?),
            Side::DeleteRange(from, to) if from < to => table.retain_in(from..to, |_, _| false)?,
            Side::DeleteRange(..) => {}
        }
    }
    Ok(())
}
