//! The redb tables, and runs of entries stored in them as parts that fill a page each.

use crate::entry::{self, Kind, StoreEntry};
use crate::error::catch_corruption;
use crate::liveness::{Liveness, Segment};
use crate::{Error, Result};
use redb::{ReadTransaction, ReadableTable, Table, TableDefinition};
use sluice_engine::ContentId;

/// A run's first number, and the place of a part within the run.
pub type PartKey = (u64, u32);
pub type Parts<'t> = Table<'t, PartKey, &'static [u8]>;

pub const META: TableDefinition<(), &[u8]> = TableDefinition::new("meta");
pub const LOG: TableDefinition<PartKey, &[u8]> = TableDefinition::new("log");
pub const CONTENTS: TableDefinition<PartKey, &[u8]> = TableDefinition::new("contents");
/// Describes each run of `CONTENTS`, so that a start need not read those.
pub const SEGMENTS: TableDefinition<u64, &[u8]> = TableDefinition::new("segments");
pub const SIDE: TableDefinition<&[u8], &[u8]> = TableDefinition::new("side");

/// Added to a piece's number in the keys of `LOG`, so that a page found loose shows which table it is from.
pub const LOG_KEYS: u64 = 1 << 62;

/// redb rounds a leaf up to a power of two of pages; this leaves room for its header and the key.
pub const PART_BYTES: usize = (64 << 10) - 64;
/// A run ends here even if that wastes some of its last part.
const RUN_BYTES: usize = 4 * PART_BYTES;
/// The widest range of ids in a segment.
const RUN_SPAN: u64 = 1 << 16;

/// Where the log stands. Pieces are numbered without gaps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Meta {
    /// That of the journal's frames which follow this commit.
    pub epoch: u64,
    /// The piece at which recovery starts.
    pub log_start: u64,
    /// The piece at which the latest checkpoint began, whole or not.
    pub checkpoint: u64,
    pub log_end: u64,
    /// From `log_start` on.
    pub log_bytes: u64,
    /// From `checkpoint` on.
    pub checkpoint_bytes: u64,
}

impl Meta {
    /// Two copies, since nothing can be salvaged without it.
    pub fn encode(&self) -> Vec<u8> {
        let values = [self.log_start, self.checkpoint, self.log_end, self.log_bytes, self.checkpoint_bytes];
        entry::encode_numbers(self.epoch, &values).repeat(2)
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (epoch, [log_start, checkpoint, log_end, log_bytes, checkpoint_bytes]) =
            entry::decode_numbers(bytes).or_else(|| entry::decode_numbers(&bytes[bytes.len() / 2..]))?;
        Some(Self { epoch, log_start, checkpoint, log_end, log_bytes, checkpoint_bytes })
    }

    pub fn read(transaction: &ReadTransaction) -> Result<Self> {
        let meta = transaction.open_table(META)?.get(())?.and_then(|row| Self::decode(row.value()));
        meta.ok_or_else(|| Error::damaged("the record of where the log starts"))
    }

    /// Counts a piece that is added to the log.
    pub fn extend(&mut self, bytes: usize, begins_checkpoint: bool) {
        if begins_checkpoint {
            (self.checkpoint, self.checkpoint_bytes) = (self.log_end, 0);
        }
        self.log_end += 1;
        self.log_bytes += bytes as u64;
        self.checkpoint_bytes += bytes as u64;
    }
}

pub fn encode_segment(first: ContentId, segment: &Segment) -> Vec<u8> {
    entry::encode_numbers(first.0, &[segment.last.0, segment.bytes, segment.stored.into()])
}

pub fn read_segments(transaction: &ReadTransaction) -> Result<Liveness> {
    let (mut liveness, mut previous) = (Liveness::default(), None);
    for row in transaction.open_table(SEGMENTS)?.range(..)? {
        let (key, value) = row?;
        let numbers = entry::decode_numbers(value.value());
        let (first, [last, bytes, stored]) = numbers
            .filter(|&(first, [last, _, _])| first == key.value() && previous < Some(first) && first <= last)
            .filter(|&(first, [last, _, _])| last - first < RUN_SPAN)
            .ok_or_else(|| Error::damaged("the list of segments"))?;
        liveness.found(ContentId(first), Segment { last: ContentId(last), bytes, stored: stored as u32, live: 0 });
        previous = Some(last);
    }
    Ok(liveness)
}

/// How many of `entries` belong in one run: as many as leave its last part nearly full.
pub fn run_length(entries: &[StoreEntry<'_>]) -> usize {
    let mut bytes = 0;
    for (count, entry) in entries.iter().enumerate() {
        let room = usize::next_multiple_of(bytes, PART_BYTES) - bytes;
        let full = bytes >= RUN_BYTES || (entry.size() > room && room < PART_BYTES / 8);
        // Recovery starts at a checkpoint, and the runs before it are deleted.
        let apart = entry.kind == entry::Kind::Checkpoint || entry.number - entries[0].number >= RUN_SPAN;
        if count > 0 && (full || apart || entry.size() > RUN_BYTES) {
            return count;
        }
        bytes += entry.size();
    }
    entries.len()
}

/// Stores a run, and returns its size. `part` is a buffer to work in.
pub fn write_run(table: &mut Parts<'_>, first: u64, entries: &[StoreEntry<'_>], part: &mut Vec<u8>) -> Result<u64> {
    let mut place = 0;
    part.clear();
    for entry in entries {
        if part.len() + entry.size() <= PART_BYTES {
            entry.write(part);
            continue;
        }
        for mut bytes in [&entry.header()[..], entry.head, entry.body] {
            while let Some(filling) = bytes.split_off(..PART_BYTES - part.len()) {
                part.extend_from_slice(filling);
                table.insert((first, place), &part[..])?;
                part.clear();
                place += 1;
            }
            part.extend_from_slice(bytes);
        }
    }
    if !part.is_empty() {
        table.insert((first, place), &part[..])?;
    }
    Ok(u64::from(place) * PART_BYTES as u64 + part.len() as u64)
}

/// Reads a run into `out`. Only a full part can have another behind it.
pub fn read_run(table: &impl ReadableTable<PartKey, &'static [u8]>, first: u64, out: &mut Vec<u8>) -> Result<()> {
    out.clear();
    for place in 0.. {
        let Some(part) = table.get((first, place))? else { break };
        out.extend_from_slice(part.value());
        if part.value().len() < PART_BYTES {
            break;
        }
    }
    Ok(())
}

/// Returns how many parts there were.
pub fn delete_run(table: &mut Parts<'_>, first: u64) -> Result<usize> {
    let mut place = 0;
    while table.remove((first, place))?.is_some_and(|part| part.value().len() == PART_BYTES) {
        place += 1;
    }
    Ok(place as usize + 1)
}

pub fn read_side(transaction: &ReadTransaction, key: &[u8]) -> Result<Option<Vec<u8>>> {
    catch_corruption(|| transaction.open_table(SIDE)?.get(key)?.map(|row| side_value(key, row.value())).transpose())
}

pub fn side_value(key: &[u8], row: &[u8]) -> Result<Vec<u8>> {
    let entry = entry::first(row).filter(|entry| entry.kind == Kind::Side && entry.head == key);
    Ok(entry.ok_or_else(|| Error::damaged("a side value"))?.body.to_vec())
}
