//! A new store file, from a snapshot or from what an inspection finds.

use crate::entry::{self, HEADER_BYTES, Kind, StoreEntry};
use crate::file::TempFile;
use crate::snapshot::MAGIC;
use crate::{Error, FORMAT, Result, Side, Store};
use sluice_engine::{Batch, ContentId};
use std::io::{self, Read};
use std::path::Path;

/// How much a new store takes in with each commit.
const LOAD_BYTES: usize = 8 << 20;

/// Builds a new store file from a snapshot's bytes, reading no further than their end. The file appears at `path`,
/// replacing any that is there, only when it is whole and synced. Side values are not part of the stream: `side` is
/// stored in their place.
pub fn restore(mut snapshot: impl Read, path: &Path, side: &[Side<'_>]) -> Result<()> {
    let mut bytes = Vec::new();
    read_exactly(&mut snapshot, MAGIC.len() as u64, &mut bytes)?;
    if bytes != MAGIC {
        return Err(invalid("this is not a snapshot of a Sluice store"));
    }
    let found = read_entry(&mut snapshot, &mut bytes)?.number;
    if found > FORMAT {
        return Err(Error::NewerFormat { found });
    }
    let mut loader = Loader::create(path)?;
    for count in 0.. {
        match read_entry(&mut snapshot, &mut bytes)? {
            StoreEntry { kind: Kind::End, number, .. } if number == count => break,
            entry => loader.add(entry)?,
        }
    }
    loader.finish(side)
}

fn read_entry<'a>(from: &mut impl Read, bytes: &'a mut Vec<u8>) -> Result<StoreEntry<'a>> {
    bytes.clear();
    read_exactly(from, HEADER_BYTES as u64, bytes)?;
    let size = bytes.first_chunk().map_or(0, |header| entry::size(header) - HEADER_BYTES as u64);
    read_exactly(from, size, bytes)?;
    entry::first(bytes).ok_or_else(|| invalid("the snapshot is damaged: a checksum is wrong"))
}

/// Memory is taken as the bytes arrive, so a damaged length costs none.
fn read_exactly(from: &mut impl Read, count: u64, out: &mut Vec<u8>) -> Result<()> {
    if (from.take(count).read_to_end(out)? as u64) < count {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the snapshot is cut short").into());
    }
    Ok(())
}

fn invalid(text: &str) -> Error {
    io::Error::new(io::ErrorKind::InvalidData, text).into()
}

/// Fills a new file with entries: the log in order, and contents by ascending id.
pub(crate) struct Loader {
    store: Store,
    temp_file: TempFile,
    batches: Vec<Batch>,
    contents: Batch,
    bytes: usize,
}

impl Loader {
    pub fn create(path: &Path) -> Result<Self> {
        let (temp_file, file) = TempFile::create(path)?;
        Ok(Self {
            store: Store::create_in(file)?,
            temp_file,
            batches: Vec::new(),
            contents: Batch::default(),
            bytes: 0,
        })
    }

    pub fn add(&mut self, entry: StoreEntry<'_>) -> Result<()> {
        let misplaced = || invalid("the snapshot is damaged: an entry is missing or out of place");
        match entry.kind {
            Kind::Content => {
                self.contents.contents.push((ContentId(entry.number), entry.message().ok_or_else(misplaced)?));
            }
            Kind::Records | Kind::Checkpoint => {
                let begins_checkpoint = entry.kind == Kind::Checkpoint;
                self.batches.push(Batch { records: entry.body.into(), begins_checkpoint, ..Batch::default() });
            }
            _ => return Err(misplaced()),
        }
        self.bytes += entry.size() + size_of::<Batch>();
        if self.bytes >= LOAD_BYTES { self.commit(&[]) } else { Ok(()) }
    }

    fn commit(&mut self, side: &[Side<'_>]) -> Result<()> {
        self.store.commit_all(self.batches.iter().chain([&self.contents]), side)?;
        self.batches.clear();
        self.contents.contents.clear();
        self.bytes = 0;
        Ok(())
    }

    pub fn finish(mut self, side: &[Side<'_>]) -> Result<()> {
        self.commit(side)?;
        self.store.close()?;
        self.temp_file.publish()
    }
}
