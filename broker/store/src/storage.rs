//! Where a store's data is: redb, the memtable and the file. Locks are taken in the order of the fields.

use crate::locations::Locations;
use crate::memtable::Memtable;
use crate::volume::Volume;
use crate::{Error, Result, Sizes};
use parking_lot::{Mutex, RwLock};
use redb::Database;
use std::fs::File;
use std::os::unix::fs::MetadataExt;

pub struct Storage {
    /// `None` once the store is closed.
    pub database: RwLock<Option<Database>>,
    /// Emptied only after redb has it all: a reader that looks here first misses nothing.
    pub memtable: RwLock<Memtable>,
    /// For asking how much of the disk it takes.
    pub file: Mutex<Option<File>>,
    pub sizes: Mutex<Sizes>,
    pub locations: Mutex<Locations>,
    pub volume: Volume,
}

impl Storage {
    pub fn with_database<T>(&self, work: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        work(self.database.read().as_ref().ok_or_else(Error::closed)?)
    }

    pub fn file_bytes(&self) -> u64 {
        self.sizes.lock().file_bytes
    }

    pub fn measure_file(&self) -> Result<()> {
        let file_bytes = self.volume.backend.len()?;
        let metadata = self.file.lock().as_ref().map(File::metadata).transpose()?;
        let mut sizes = self.sizes.lock();
        sizes.file_bytes = file_bytes;
        sizes.disk_bytes = metadata.map_or(file_bytes, |metadata| metadata.blocks() * 512);
        Ok(())
    }
}
