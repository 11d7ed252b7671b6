//! The three areas of a store's file: the label, the journal, and the redb database.

use crate::{Error, FORMAT, Result, entry, file::BLOCK_BYTES, redb_format, space::Space};
use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};
use std::sync::Arc;

const MAGIC: &[u8; 8] = b"SLUICEDB";
/// The label is written twice, so that damage to one copy does not cost the whole file.
const LABEL_OFFSETS: [usize; 2] = [0, BLOCK_BYTES / 2];
const MAX_JOURNAL_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Volume {
    pub backend: Arc<dyn StorageBackend>,
    pub journal_bytes: u64,
    pub space: Arc<Space>,
    /// A header that waits for the pages which it names to be synced. redb's compaction writes both at once and
    /// relies on checksums, but after a failed sync pages pass that check from the kernel's cache and are not on disk.
    held_header: Arc<Mutex<Option<Vec<u8>>>>,
}

impl Volume {
    /// Reads the label, and writes nothing. `None` if there is none yet.
    pub fn open(backend: Arc<dyn StorageBackend>) -> Result<Option<Self>> {
        let mut block = [0; BLOCK_BYTES];
        let length = backend.len()?;
        backend.read(0, &mut block[..length.min(BLOCK_BYTES as u64) as usize])?;
        if block == [0; BLOCK_BYTES] {
            return Ok(None);
        }
        let label = LABEL_OFFSETS.iter().find_map(|&at| entry::first(block[at..].strip_prefix(MAGIC)?));
        let label = label.ok_or_else(|| Error::Damaged("this is no Sluice store, or its label is damaged".into()))?;
        if label.number > FORMAT {
            return Err(Error::NewerFormat { found: label.number });
        }
        let journal_bytes = label.body.first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
        let journal_bytes = journal_bytes.filter(|&bytes| bytes <= MAX_JOURNAL_BYTES);
        let journal_bytes = journal_bytes.ok_or_else(|| Error::damaged("the label"))?;
        Ok(Some(Self { backend, journal_bytes, space: Arc::default(), held_header: Arc::default() }))
    }

    /// Empties the backend. It has no label until `label` is called.
    pub fn blank(backend: Arc<dyn StorageBackend>, journal_bytes: u64) -> Result<Self> {
        let journal_bytes = journal_bytes.min(MAX_JOURNAL_BYTES).next_multiple_of(BLOCK_BYTES as u64);
        let volume = Self { backend, journal_bytes, space: Arc::default(), held_header: Arc::default() };
        volume.backend.set_len(0)?;
        volume.backend.set_len(volume.database_offset())?;
        Ok(volume)
    }

    pub fn label(&self) -> Result<()> {
        let label = [MAGIC, &entry::encode_numbers(FORMAT, &[self.journal_bytes])[..]].concat();
        let mut block = [0; BLOCK_BYTES];
        for at in LABEL_OFFSETS {
            block[at..at + label.len()].copy_from_slice(&label);
        }
        self.backend.write(0, &block)?;
        Ok(self.backend.sync_data()?)
    }

    /// redb would take an empty area for a new database.
    pub fn check_length(&self) -> Result<()> {
        if self.len()? == 0 { Err(Error::Damaged("the file is cut short".into())) } else { Ok(()) }
    }

    pub fn database_offset(&self) -> u64 {
        BLOCK_BYTES as u64 + self.journal_bytes
    }
}

/// redb sees only its own area.
impl StorageBackend for Volume {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.backend.len()?.saturating_sub(self.database_offset()))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let outcome = self.backend.read(offset.saturating_add(self.database_offset()), out);
        // Only a damaged page points past the end. An I/O error would make redb refuse all further work, whereas
        // zeros fail just this read.
        if outcome.is_err() && offset.saturating_add(out.len() as u64) > self.len()? {
            out.fill(0);
            return Ok(());
        }
        outcome.inspect(|()| redb_format::part_offsets::note_read(offset, out))
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.backend.set_len(len + self.database_offset())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        if let Some(header) = self.held_header.lock().take() {
            self.backend.sync_data()?;
            self.backend.write(self.database_offset(), &header)?;
        }
        self.backend.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        if offset == 0 {
            let mut held = self.held_header.lock();
            *held = (!redb_format::is_two_phase(data)).then(|| data.into());
            if held.is_some() {
                return Ok(());
            }
        }
        self.backend.write(offset + self.database_offset(), data)
    }

    fn close(&self) -> Result<(), BackendError> {
        self.backend.close()
    }
}
