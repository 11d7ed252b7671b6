//! A store as a stream of bytes: a magic number, the format, the log, the contents, and an end mark.

use crate::entry::{self, Kind, StoreEntry};
use crate::error::{catch_corruption, unless_damaged};
use crate::id_set::IdSet;
use crate::liveness::FIRST_SCRATCH;
use crate::read_view::ReadView;
use crate::shared::Shared;
use crate::tables::{self, CONTENTS, read_side};
use crate::{FORMAT, Result};
use sluice_engine::ContentId;
use std::io::{self, Read};
use std::ops::Range;

pub const MAGIC: &[u8; 8] = b"SLUICESN";

/// A consistent copy of a store, as a stream of checksummed bytes in bounded memory: a backup, or a replica's start.
/// It is `Send`, and `std::io::Read`. Contents that are damaged are [left out](Self::left_out).
pub struct Snapshot {
    view: ReadView,
    live: IdSet,
    /// The durable segments that are yet to be read.
    segments: std::vec::IntoIter<Range<ContentId>>,
    left_out: Vec<ContentId>,
    entries: u64,
    ended: bool,
    ready: io::Cursor<Vec<u8>>,
}

impl Snapshot {
    pub(crate) fn of(shared: &Shared) -> Result<Self> {
        let (view, (live, segments, left_out)) = ReadView::with(shared, |writer| {
            let liveness = &writer.tables.liveness;
            let segments = liveness.segments.range(..FIRST_SCRATCH);
            let segments: Vec<_> = segments.map(|(&first, segment)| first..ContentId(segment.last.0 + 1)).collect();
            (liveness.ids.clone(), segments, liveness.absent.range(ContentId(0)..FIRST_SCRATCH).collect())
        })?;
        let ready = io::Cursor::new([MAGIC, &entry::encode_numbers(FORMAT, &[])[..]].concat());
        Ok(Self { view, live, segments: segments.into_iter(), left_out, entries: 0, ended: false, ready })
    }

    /// The [wanted](crate::Reader::wanted) contents that could not be read, so far.
    pub fn left_out(&self) -> &[ContentId] {
        &self.left_out
    }

    /// A side value, as of the snapshot.
    pub fn side(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.view.memtable.side.get(key) {
            Some(value) => Ok(value.as_deref().map(<[u8]>::to_vec)),
            None => read_side(&self.view.transaction, key),
        }
    }

    fn refill(&mut self) -> Result<()> {
        self.ready.set_position(0);
        let out = self.ready.get_mut();
        out.clear();
        let mut write = |entry: StoreEntry<'_>| {
            entry.write(out);
            self.entries += 1;
        };
        if let Some(piece) = self.view.next_piece()? {
            write(piece.entry());
        } else if let Some(ids) = self.segments.next() {
            let mut bytes = Vec::new();
            let transaction = &self.view.transaction;
            unless_damaged(catch_corruption(|| {
                tables::read_run(&transaction.open_table(CONTENTS)?, ids.start.0, &mut bytes)
            }))?;
            let live = entry::split(&bytes).filter(|entry| self.live.contains(ContentId(entry.number())));
            let sound: Vec<_> = live.filter_map(entry::Unchecked::check).collect();
            let is_unread = |id: &ContentId| sound.binary_search_by_key(&id.0, |entry| entry.number).is_err();
            self.left_out.extend(self.live.range(ids).filter(is_unread));
            sound.into_iter().for_each(write);
        } else {
            self.view.memtable.durable_from(ContentId(0)).for_each(write);
            StoreEntry { kind: Kind::End, number: self.entries, head: &[], body: &[] }.write(out);
            self.ended = true;
        }
        Ok(())
    }
}

impl Read for Snapshot {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.ready.position() == self.ready.get_ref().len() as u64 && !self.ended {
            self.refill().map_err(io::Error::other)?;
        }
        self.ready.read(out)
    }
}
