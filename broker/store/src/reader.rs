//! Reading contents and side values while the store writes.

use crate::entry;
use crate::error::{catch_corruption, unless_damaged};
use crate::locations::Located;
use crate::read_view::ReadView;
use crate::redb_format::part_offsets;
use crate::shared::Shared;
use crate::tables::{self, CONTENTS, SEGMENTS, SIDE, read_side, side_value};
use crate::{Error, Log, Result, Sizes, Snapshot};
use redb::{Database, ReadTransaction, ReadableDatabase, ReadableTable};
use sluice_engine::ContentId;
use sluice_message::Message;
use std::sync::Arc;

/// A content, and its place among the answers.
type Wanted = (ContentId, usize);

/// Reads while the store writes. `Send + Sync`. It does not keep the file open: once the store is dropped, it fails.
#[derive(Clone)]
pub struct Reader {
    pub(crate) shared: Arc<Shared>,
}

impl Reader {
    /// One answer for each id, in the same order: `None` if it is damaged or gone. An error is an I/O error, and says
    /// nothing about the contents: reopen the store rather than report them missing.
    pub fn read(&self, ids: &[ContentId]) -> Result<Vec<Option<Message>>> {
        self.shared.storage.with_database(|database| {
            let memtable = self.shared.storage.memtable.read();
            let mut found: Vec<_> = ids.iter().map(|&id| memtable.get(id).cloned()).collect();
            drop(memtable);
            let mut wanted: Vec<_> = (0..ids.len()).filter(|&at| found[at].is_none()).map(|at| (ids[at], at)).collect();
            if wanted.is_empty() {
                return Ok(found);
            }
            wanted.sort_unstable();
            let (mut wanted, mut bytes) = (&wanted[..], Vec::new());
            while !wanted.is_empty() {
                let done = match self.read_located(wanted, &mut found)? {
                    Some(done) => done,
                    None => self.read_whole(database, wanted, &mut found, &mut bytes)?,
                };
                wanted = &wanted[done..];
            }
            Ok(found)
        })
    }

    /// Reads the first of `wanted` and its neighbours one by one, if they are few and their locations are known.
    /// Returns how many it has read.
    fn read_located(&self, wanted: &[Wanted], found: &mut [Option<Message>]) -> Result<Option<usize>> {
        let Some(segment) = self.shared.storage.locations.lock().of(wanted[0].0) else { return Ok(None) };
        let here = &wanted[..wanted.partition_point(|want| want.0 <= segment.last())];
        if !are_few(here.len(), segment.len()) {
            return Ok(None);
        }
        for &(id, at) in here {
            let Some(message) = segment.read(&self.shared.storage.volume, id)? else { return Ok(None) };
            found[at] = Some(message);
        }
        Ok(Some(here.len()))
    }

    /// Reads the segment of the first of `wanted`, and returns how many of them are in its range.
    fn read_whole(
        &self,
        database: &Database,
        wanted: &[Wanted],
        found: &mut [Option<Message>],
        bytes: &mut Vec<u8>,
    ) -> Result<usize> {
        let (id, locations) = (wanted[0].0, &self.shared.storage.locations);
        let version = locations.lock().version();
        let transaction = catch_corruption(|| Ok(database.begin_read()?))?;
        let (range, offsets) = part_offsets::observing(|| catch_corruption(|| read_segment(&transaction, id, bytes)));
        let Some((first, last)) = unless_damaged(range)?.flatten() else { return Ok(1) };
        let (here, mut stored) = (&wanted[..wanted.partition_point(|want| want.0 <= last)], 0);
        for entry in entry::split(bytes).inspect(|_| stored += 1) {
            let start = here.partition_point(|want| want.0 < ContentId(entry.number()));
            for &(_, at) in here[start..].iter().take_while(|want| want.0 == ContentId(entry.number())) {
                found[at] = found[at].take().or_else(|| entry.check()?.message());
            }
        }
        if are_few(here.len(), stored)
            && let Some(segment) = Located::new(first, bytes, &offsets)
        {
            locations.lock().keep(segment, version);
        }
        Ok(here.len())
    }

    /// Those of the ids that are durable and not freed, so that one which cannot be read is damaged. From an open
    /// until [`Store::retain`](crate::Store::retain), it may also name freed ones.
    pub fn wanted(&self, ids: &[ContentId]) -> Result<Vec<ContentId>> {
        let writer = self.shared.writer.lock();
        let liveness = &writer.as_ref().ok_or_else(Error::closed)?.tables.liveness;
        let memtable = self.shared.storage.memtable.read();
        let is_wanted = |id: &ContentId| !id.is_scratch() && (liveness.wants(*id) || memtable.get(*id).is_some());
        Ok(ids.iter().copied().filter(is_wanted).collect())
    }

    /// A side value.
    pub fn side(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.shared.storage.with_database(|database| {
            if let Some(value) = self.shared.storage.memtable.read().side.get(key) {
                return Ok(value.as_deref().map(<[u8]>::to_vec));
            }
            read_side(&catch_corruption(|| Ok(database.begin_read()?))?, key)
        })
    }

    /// Visits side values from `from` up to but not including `to`, ascending or descending, while `visit` returns true.
    pub fn side_range(
        &self,
        from: &[u8],
        to: &[u8],
        descending: bool,
        mut visit: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<()> {
        if from >= to {
            return Ok(());
        }
        let (mut memtable, mut stored) = self.shared.storage.with_database(|database| {
            let memtable = self.shared.storage.memtable.read();
            let changes = memtable.side.range(from.to_vec()..to.to_vec());
            let changes: Vec<_> = changes.map(|(key, value)| (key.clone(), value.clone())).collect();
            Ok((changes, catch_corruption(|| Ok(database.begin_read()?.open_table(SIDE)?.range_owned(from..to)?))?))
        })?;
        if !descending {
            memtable.reverse();
        }
        loop {
            let row = catch_corruption(|| {
                let row = if descending { stored.next_back() } else { stored.next() }.transpose()?;
                row.map(|(key, value)| Ok((key.value().to_vec(), side_value(key.value(), value.value())?))).transpose()
            })?;
            let comes_first =
                |key: &Vec<u8>| row.as_ref().is_none_or(|row| *key == row.0 || (*key > row.0) == descending);
            let mut hidden = false;
            while let Some((key, value)) = memtable.pop_if(|(key, _)| comes_first(key)) {
                hidden = row.as_ref().is_some_and(|row| row.0 == key);
                if value.is_some_and(|value| !visit(&key, &value)) {
                    return Ok(());
                }
            }
            if row.is_none_or(|(key, value)| !hidden && !visit(&key, &value)) {
                return Ok(());
            }
        }
    }

    /// The store as of the last commit. While it lives, freed space is not reused.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::of(&self.shared)
    }

    pub fn log(&self) -> Result<Log> {
        ReadView::of(&self.shared).map(Log)
    }

    pub fn sizes(&self) -> Sizes {
        *self.shared.storage.sizes.lock()
    }
}

/// Whether so many of a segment's contents are quicker read one by one.
fn are_few(wanted: usize, stored: usize) -> bool {
    wanted * 4 <= stored
}

/// Reads the segment whose range has `id`, and returns that range.
fn read_segment(
    transaction: &ReadTransaction,
    ContentId(id): ContentId,
    out: &mut Vec<u8>,
) -> Result<Option<(ContentId, ContentId)>> {
    let segments = transaction.open_table(SEGMENTS)?;
    let row = segments.range(..=id)?.next_back().transpose()?;
    let numbers = row.and_then(|(_, value)| entry::decode_numbers(value.value()));
    let Some((first, [last, _, _])) = numbers.filter(|&(_, [last, _, _])| last >= id) else { return Ok(None) };
    tables::read_run(&transaction.open_table(CONTENTS)?, first, out)?;
    Ok(Some((ContentId(first), ContentId(last))))
}
