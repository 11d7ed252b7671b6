//! The journal: commits that have not reached redb yet, each one write and one sync.
//!
//! Frames follow each other from the start of the area. Each bears the epoch that redb's last commit recorded, so
//! that commit empties the journal without a write to it. Epochs start at a random number: no message can be made
//! to look like a frame.

use crate::Result;
use crate::entry::{self, StoreEntry, u32_at, u64_at};
use crate::file::{BLOCK_BYTES, punch};
use crate::volume::Volume;
use std::fs::File;
use std::ops::Range;

/// The checksum, the length of the entries, and the epoch.
const HEADER_BYTES: usize = 16;
/// A sync that must also record new blocks takes three times as long, so they are taken this many at once.
const ALLOCATION_BYTES: usize = 256 << 10;

/// A larger commit goes to redb. So after damage the next frame is never far, and a start need not read all the area.
const MAX_FRAME_BYTES: usize = 8 << 20;
/// This much of the area keeps its blocks while the store is idle.
pub const KEPT_BYTES: u64 = 8 << 20;
/// While the disk is short of space, the journal takes no new blocks beyond this.
const SPARING_BYTES: usize = 1 << 20;

pub struct Journal {
    volume: Volume,
    epoch: u64,
    used_bytes: usize,
    /// How much of the area is known to have blocks on the disk.
    allocated_bytes: usize,
    /// More than [`KEPT_BYTES`] may have blocks.
    is_spread: bool,
    /// A frame is built at a block boundary within this.
    buffer: Vec<u8>,
}

impl Journal {
    pub fn new(volume: Volume, epoch: u64) -> Self {
        Self { volume, epoch, used_bytes: 0, allocated_bytes: 0, is_spread: true, buffer: Vec::new() }
    }

    /// Visits the entries of every whole frame. Returns false if one is missing before the last: only the last can
    /// be torn by a crash, so that is damage.
    pub fn recover(&mut self, mut visit: impl FnMut(StoreEntry<'_>) -> Result<()>) -> Result<bool> {
        let mut area = Vec::with_capacity(self.volume.journal_bytes as usize);
        let (mut at, mut last, mut whole) = (0, 0..0, true);
        while at < self.volume.journal_bytes as usize && at <= last.end + MAX_FRAME_BYTES {
            self.read_frame(&mut area, at)?;
            let Some(entries) = self.entries(&area[at..]) else {
                at += BLOCK_BYTES;
                continue;
            };
            whole &= at == last.end;
            entry::split(entries).filter_map(entry::Unchecked::check).try_for_each(&mut visit)?;
            last = at..at + (HEADER_BYTES + entries.len()).next_multiple_of(BLOCK_BYTES);
            at = last.end;
        }
        self.used_bytes = last.end;
        self.write_again(&area, last)?;
        Ok(whole)
    }

    /// Reads on, until `area` has all of the frame that starts at `at`, if one does.
    fn read_frame(&self, area: &mut Vec<u8>, at: usize) -> Result<()> {
        self.read_up_to(area, at + HEADER_BYTES)?;
        let length = if u64_at(area, at + 8) == self.epoch { u32_at(area, at + 4) as usize } else { 0 };
        self.read_up_to(area, at + HEADER_BYTES + length)
    }

    fn read_up_to(&self, area: &mut Vec<u8>, end: usize) -> Result<()> {
        let (start, end) = (area.len(), end.next_multiple_of(ALLOCATION_BYTES).min(self.volume.journal_bytes as usize));
        if end > start {
            area.resize(end, 0);
            self.volume.backend.read((BLOCK_BYTES + start) as u64, &mut area[start..])?;
        }
        Ok(())
    }

    /// The last frame may have been read from the kernel's cache after a sync that failed or never came, and a
    /// later sync alone would not write it.
    fn write_again(&self, area: &[u8], frame: Range<usize>) -> Result<()> {
        let Some(bytes) = area.get(frame.clone()).filter(|bytes| !bytes.is_empty()) else { return Ok(()) };
        self.write(frame.start, bytes)
    }

    fn entries<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        bytes.get(..HEADER_BYTES).filter(|header| u64_at(header, 8) == self.epoch)?;
        let frame = bytes.get(..HEADER_BYTES + u32_at(bytes, 4) as usize)?;
        let entries = &frame[HEADER_BYTES..];
        let is_sound =
            checksum(frame) == u32_at(frame, 0) && entry::split(entries).all(|entry| entry.check().is_some());
        is_sound.then_some(entries)
    }

    pub fn has_room(&self, entry_bytes: usize) -> bool {
        let frame_bytes = HEADER_BYTES + entry_bytes;
        let end = self.used_bytes + frame_bytes;
        let is_spared = end > self.allocated_bytes.max(SPARING_BYTES) && self.volume.space.is_short();
        frame_bytes <= MAX_FRAME_BYTES && end as u64 <= self.volume.journal_bytes && !is_spared
    }

    pub fn is_empty(&self) -> bool {
        self.used_bytes == 0
    }

    /// Writes a frame and syncs it. There must be room for the entries, whose size is `entry_bytes`.
    pub fn append<'a>(&mut self, entries: impl Iterator<Item = StoreEntry<'a>>, entry_bytes: usize) -> Result<()> {
        let end = self.used_bytes + (HEADER_BYTES + entry_bytes).next_multiple_of(BLOCK_BYTES);
        let mut write_end = end;
        if end > self.allocated_bytes {
            write_end = end.next_multiple_of(ALLOCATION_BYTES).min(self.volume.journal_bytes as usize);
            self.allocated_bytes = write_end;
            self.is_spread |= write_end as u64 > KEPT_BYTES;
        }
        let write_bytes = write_end - self.used_bytes;
        self.buffer.clear();
        self.buffer.reserve(BLOCK_BYTES + write_bytes);
        let start = self.buffer.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
        self.buffer.resize(start + HEADER_BYTES, 0);
        entries.for_each(|entry| entry.write(&mut self.buffer));
        let frame = &mut self.buffer[start..];
        frame[4..8].copy_from_slice(&(entry_bytes as u32).to_le_bytes());
        frame[8..16].copy_from_slice(&self.epoch.to_le_bytes());
        let checksum = checksum(frame);
        frame[..4].copy_from_slice(&checksum.to_le_bytes());
        self.buffer.resize(start + write_bytes, 0);
        self.write(self.used_bytes, &self.buffer[start..])?;
        self.used_bytes = end;
        Ok(())
    }

    fn write(&self, at: usize, frame: &[u8]) -> Result<()> {
        self.volume.backend.write((BLOCK_BYTES + at) as u64, frame)?;
        Ok(self.volume.backend.sync_data()?)
    }

    /// redb has all that the journal held, and has recorded this epoch.
    pub fn restart(&mut self, epoch: u64) {
        (self.epoch, self.used_bytes) = (epoch, 0);
    }

    pub fn release_buffer(&mut self) {
        self.buffer = Vec::new();
    }

    /// Gives back the blocks that only a busy store needs, where the file system can take them. It must be empty.
    pub fn release_blocks(&mut self, file: &File) {
        let spare_bytes = self.volume.journal_bytes.saturating_sub(KEPT_BYTES) as usize;
        if std::mem::take(&mut self.is_spread) && punch(file, BLOCK_BYTES as u64 + KEPT_BYTES, spare_bytes).is_ok() {
            self.allocated_bytes = self.allocated_bytes.min(KEPT_BYTES as usize);
        }
    }
}

/// Of the rest of a frame's header, and of its entries' checksums: those cover the bytes already.
fn checksum(frame: &[u8]) -> u32 {
    let mut covered = frame[4..HEADER_BYTES].to_vec();
    entry::split(&frame[HEADER_BYTES..]).for_each(|entry| covered.extend_from_slice(entry.checksum()));
    crc32fast::hash(&covered)
}
