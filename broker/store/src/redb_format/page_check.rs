//! Checks redb's own structure before redb is let at it: its lists of tables and of free pages, and every branch.
//!
//! redb writes a checksum for each page, but reads them only in a pass over the whole file. Damage to these few
//! pages could make it overwrite live data, loop, or abort the process. Our own leaves are not read: their entries
//! have checksums.

use super::{HEADER_BYTES, LEAF, PAGE_BYTES, is_two_phase, primary_slot};
use crate::{Error, Result};
use redb::StorageBackend;
use xxhash_rust::xxh3::xxh3_128;

/// `start` is where the database lies in its file, for the messages.
pub fn check(database: &dyn StorageBackend, start: u64) -> Result<()> {
    let mut header = [0; HEADER_BYTES];
    database.read(0, &mut header)?;
    let slot = primary_slot(&header)?;
    if !is_two_phase(&header) {
        return Ok(());
    }
    let slot = slot.ok_or_else(|| Error::damaged("the database's header"))?;
    let [lead_pages, data_pages] = [16, 20].map(|at| number::<4>(&header, at).unwrap_or_default() as u64);
    let walk = Walk { database, start, lead_pages, region_pages: lead_pages + data_pages, length: database.len()? };
    for (present, root, leaves) in [(1, 8, Leaves::Ours), (2, 40, Leaves::Plain)] {
        if let Some(root) = Link::at(slot, root, root + 8).filter(|_| slot[present] != 0) {
            walk.tree(root, Shape { key_bytes: None, value_bytes: None, leaves: Leaves::Tables(&leaves) })?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Leaves<'a> {
    /// Not checked here.
    Ours,
    Plain,
    /// Each value describes a table, whose leaves are these.
    Tables(&'a Leaves<'a>),
}

#[derive(Clone, Copy)]
struct Shape<'a> {
    key_bytes: Option<usize>,
    value_bytes: Option<usize>,
    leaves: Leaves<'a>,
}

#[derive(Clone, Copy)]
struct Link {
    page: u64,
    checksum: [u8; 16],
}

impl Link {
    fn at(bytes: &[u8], page: usize, checksum: usize) -> Option<Self> {
        Some(Self { page: number::<8>(bytes, page)? as u64, checksum: *bytes.get(checksum..)?.first_chunk()? })
    }

    fn vouches_for(&self, page: &[u8], end: usize) -> Option<()> {
        (xxh3_128(page.get(..end)?).to_le_bytes() == self.checksum).then_some(())
    }
}

struct Walk<'a> {
    database: &'a dyn StorageBackend,
    start: u64,
    lead_pages: u64,
    region_pages: u64,
    length: u64,
}

impl Walk<'_> {
    /// Returns false for a leaf that is not to be checked: its siblings are such leaves too.
    fn tree(&self, link: Link, shape: Shape<'_>) -> Result<bool> {
        let (order, region) = (link.page >> 59, link.page >> 20 & 0xF_FFFF);
        let block = 1 + region * self.region_pages + self.lead_pages + ((link.page & 0xF_FFFF >> order) << order);
        let (offset, size) = (block.saturating_mul(PAGE_BYTES as u64), (PAGE_BYTES as u64) << order);
        if offset.saturating_add(size) > self.length {
            return Err(Error::Damaged("the file is cut short, or the database's header is damaged".into()));
        }
        let mut page = vec![0; size as usize];
        self.database.read(offset, &mut page)?;
        if page[0] == LEAF && matches!(shape.leaves, Leaves::Ours) {
            return Ok(false);
        }
        let below = if page[0] == LEAF { leaf(&page, link, shape) } else { branch(&page, link, shape) };
        let at = offset + self.start;
        for (link, shape) in below.ok_or_else(|| Error::damaged(format_args!("the page at byte {at}")))? {
            if !self.tree(link, shape)? && page[0] != LEAF {
                break;
            }
        }
        Ok(true)
    }
}

/// The children of a sound branch.
fn branch<'a>(page: &[u8], link: Link, shape: Shape<'a>) -> Option<Vec<(Link, Shape<'a>)>> {
    let keys = number::<2>(page, 2)?;
    let (pages, ends) = (8 + 16 * (keys + 1), 8 + 24 * (keys + 1));
    let end = shape.key_bytes.map(|bytes| ends + keys * bytes).or_else(|| number::<4>(page, ends + 4 * keys - 4))?;
    link.vouches_for(page, end)?;
    (0..=keys).map(|child| Some((Link::at(page, pages + 8 * child, 8 + 16 * child)?, shape))).collect()
}

/// The roots of the tables that a sound leaf describes, if it describes any.
fn leaf<'a>(page: &[u8], link: Link, shape: Shape<'a>) -> Option<Vec<(Link, Shape<'a>)>> {
    let count = number::<2>(page, 2).filter(|&count| count > 0)?;
    let value_ends = 4 + if shape.key_bytes.is_none() { 4 * count } else { 0 };
    let keys = value_ends + if shape.value_bytes.is_none() { 4 * count } else { 0 };
    let values = shape.key_bytes.map(|bytes| keys + count * bytes).or_else(|| number::<4>(page, value_ends - 4))?;
    let value_start = |index: usize| match shape.value_bytes {
        None if index > 0 => number::<4>(page, value_ends + 4 * index - 4),
        bytes => Some(values + index * bytes.unwrap_or(0)),
    };
    link.vouches_for(page, value_start(count)?)?;
    let Leaves::Tables(&leaves) = shape.leaves else { return Some(Vec::new()) };
    let table = |index| {
        let value = page.get(value_start(index)?..value_start(index + 1)?)?;
        let width = |at: usize| number::<4>(value, at + 1).filter(|_| value[at] != 0);
        let root = Link::at(value, 10, 18).filter(|_| value[9] != 0)?;
        Some((root, Shape { key_bytes: width(42), value_bytes: width(47), leaves }))
    };
    Some((0..count).filter_map(table).collect())
}

/// A little-endian number of `N` bytes.
fn number<const N: usize>(bytes: &[u8], at: usize) -> Option<usize> {
    Some(bytes.get(at..)?.first_chunk::<N>()?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}
