//! Opening, recovering, committing and closing.

use crate::error::catch_corruption;
use crate::file::{LockedFile, TempFile};
use crate::flush::{Pace, Tables};
use crate::journal::{self, Journal};
use crate::liveness::FIRST_SCRATCH;
use crate::memtable::Memtable;
use crate::read_view::ReadView;
use crate::shared::Shared;
use crate::simulation::DISKS;
use crate::space::{Space, WithReserve};
use crate::storage::Storage;
use crate::tables::{self, Meta};
use crate::volume::Volume;
use crate::writer::Writer;
use crate::{Error, Reader, Reserve, ReserveFile, Result, Side, Sizes, Tuning, redb_format::page_check};
use redb::{Database, ReadableDatabase, StorageBackend};
use sluice_engine::{BadRecord, Batch, ContentId, Recovery};
use sluice_message::Message;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;

/// The kernel caches the file as well, so redb needs to keep little more than the branches of its trees.
const CACHE_BYTES: usize = 8 << 20;

/// The writer. It is `Send`; one thread uses it at a time. Dropping it closes the file.
pub struct Store {
    shared: Arc<Shared>,
}

impl Store {
    /// Opens the file, or creates it (its folder must exist). On a full disk it draws on the [`ReserveFile`] of its
    /// folder, or of the one above.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, Tuning::default())
    }

    /// Likewise. The journal has its default size.
    pub fn open_with(path: &Path, tuning: Tuning) -> Result<Self> {
        if !path.try_exists()? {
            // A file that exists is always whole, so an empty one is known to be damaged.
            let (temp_file, file) = TempFile::create(path)?;
            Self::create_in(file)?.close()?;
            temp_file.publish()?;
        }
        let file = LockedFile::open(path)?;
        let handle = file.handle()?;
        if let Some(disks) = DISKS.get() {
            return Self::load(labelled(disks.attach(&handle)?)?, None, disks.tuning());
        }
        let space = Arc::<Space>::default();
        let backend: Arc<dyn StorageBackend> = match ReserveFile::of(path) {
            Some(reserve) => Arc::new(WithReserve { backend: file, reserve, space: space.clone() }),
            None => Arc::new(file),
        };
        let mut volume = labelled(backend)?;
        volume.space = space;
        Self::load(volume, Some(handle), tuning)
    }

    pub(crate) fn create_in(file: LockedFile) -> Result<Self> {
        match DISKS.get() {
            Some(disks) => Self::open_or_create(disks.attach(&file.handle()?)?, Arc::default(), disks.tuning()),
            None => Self::open_backend(file),
        }
    }

    /// Opens the store that the backend holds, or creates one in it.
    pub fn open_backend(backend: impl StorageBackend) -> Result<Self> {
        Self::open_tuned(backend, Tuning::default())
    }

    pub fn open_tuned(backend: impl StorageBackend, tuning: Tuning) -> Result<Self> {
        Self::open_or_create(Arc::new(backend), Arc::default(), tuning)
    }

    /// A write that finds the backend full is tried again, with space from the reserve.
    pub fn open_with_reserve(backend: impl StorageBackend, reserve: impl Reserve, tuning: Tuning) -> Result<Self> {
        let space = Arc::<Space>::default();
        Self::open_or_create(Arc::new(WithReserve { backend, reserve, space: space.clone() }), space, tuning)
    }

    fn open_or_create(backend: Arc<dyn StorageBackend>, space: Arc<Space>, tuning: Tuning) -> Result<Self> {
        if let Some(mut volume) = Volume::open(backend.clone())? {
            volume.space = space;
            return Self::load(volume, None, tuning);
        }
        let mut volume = Volume::blank(backend, tuning.journal_bytes)?;
        volume.space = space;
        let meta = Meta { epoch: RandomState::new().hash_one(()), ..Meta::default() };
        let store = Self::assemble(&volume, open_database(&volume)?, Tables { meta, ..Tables::default() }, tuning);
        store
            .shared
            .write(|writer| writer.flush(&store.shared.storage, &[], Pace::Busy).and_then(|()| volume.label()))?;
        Ok(store)
    }

    fn load(volume: Volume, file: Option<File>, tuning: Tuning) -> Result<Self> {
        volume.check_length()?;
        let (database, tables) = catch_corruption(|| {
            let database = open_database(&volume)?;
            let transaction = database.begin_read()?;
            let (meta, liveness) = (Meta::read(&transaction)?, tables::read_segments(&transaction)?);
            let newest = liveness.segments.range(..FIRST_SCRATCH).next_back();
            let last_content = newest.map(|(_, segment)| segment.last);
            Ok((database, Tables { meta, liveness, stale_log: true, last_content, ..Tables::default() }))
        })?;
        let store = Self::assemble(&volume, database, tables, tuning);
        store.shared.write(|writer| {
            let mut memtable = store.shared.storage.memtable.write();
            if !writer.journal.recover(|entry| memtable.add_entry(entry))? {
                return Err(Error::damaged("the journal"));
            }
            memtable
                .log
                .iter()
                .for_each(|piece| writer.tables.meta.extend(piece.records.len(), piece.begins_checkpoint));
            if let Some(newest) = memtable.durable_from(ContentId(0)).last() {
                writer.tables.last_content = writer.tables.last_content.max(Some(ContentId(newest.number)));
            }
            *store.shared.storage.file.lock() = file;
            store.shared.storage.measure_file()?;
            writer.shrink.note(store.sizes().disk_bytes.saturating_sub(volume.journal_bytes.min(journal::KEPT_BYTES)));
            Ok(())
        })?;
        Ok(store)
    }

    fn assemble(volume: &Volume, database: Database, tables: Tables, tuning: Tuning) -> Self {
        let journal = Journal::new(volume.clone(), tables.meta.epoch);
        let storage = Storage {
            database: Some(database).into(),
            memtable: Memtable::default().into(),
            file: None.into(),
            sizes: Sizes::default().into(),
            locations: Default::default(),
            volume: volume.clone(),
        };
        Self { shared: Arc::new(Shared { writer: Some(Writer::new(tables, journal, tuning)).into(), storage }) }
    }

    /// Replays the log into `recovery`, then drops the contents that it does not call live. Call it before the first
    /// commit. It may be called again on an open store.
    pub fn recover(&mut self, recovery: &mut Recovery) -> Result<()> {
        self.replay(|records| recovery.apply(records))?;
        self.retain(|visit| recovery.live_contents(visit))
    }

    /// The first half of `recover`: each batch's records, from the last whole checkpoint on.
    pub fn replay(&mut self, mut apply: impl FnMut(&[u8]) -> Result<(), BadRecord>) -> Result<()> {
        let mut view = ReadView::of(&self.shared)?;
        while let Some(piece) = view.next_piece()? {
            apply(&piece.records).map_err(|error| Error::Damaged(error.to_string()))?;
        }
        Ok(())
    }

    /// The second half: drops all scratch contents, and the durable ones that `live` does not name to its argument.
    pub fn retain(&mut self, live: impl FnOnce(&mut dyn FnMut(ContentId))) -> Result<()> {
        self.shared.write(|writer| {
            writer.retain(&self.shared.storage, live);
            Ok(())
        })
    }

    /// Notes that the log refers to these contents, so that any which never reached this store count as damaged.
    pub fn expect(&mut self, ids: impl Iterator<Item = ContentId>) -> Result<()> {
        self.shared.write(|writer| {
            let (memtable, liveness) = (self.shared.storage.memtable.read(), &mut writer.tables.liveness);
            let absent = ids.filter(|&id| memtable.get(id).is_none() && !liveness.ids.contains(id));
            liveness.absent.fill(|add| absent.for_each(add));
            Ok(())
        })
    }

    /// When this returns, the batch is on disk, and readers see it. A batch with many bytes of new contents fails
    /// rather than take the last of the reserve, which draining needs.
    pub fn commit(&mut self, batch: &Batch) -> Result<()> {
        self.shared.write(|writer| {
            let Tuning { small_commit_bytes, slack_bytes, .. } = writer.tuning;
            let bytes: usize = batch.contents.iter().chain(&batch.spilled).map(|(_, message)| message.size()).sum();
            let kept_bytes = if bytes as u64 > small_commit_bytes { 2 * slack_bytes } else { 0 };
            self.shared.storage.volume.space.keeping(kept_bytes, || writer.commit(&self.shared.storage, [batch], &[]))
        })
    }

    /// Stores batches, in order, and side changes, in order, all or none of them.
    ///
    /// A batch whose first durable content is not newer than all that are stored first drops those from its id up:
    /// a new leader uses the ids of a cut-off tail again. Freeing an id that is not there does nothing.
    pub fn commit_all<'a>(&mut self, batches: impl IntoIterator<Item = &'a Batch>, side: &[Side<'_>]) -> Result<()> {
        self.shared.write(|writer| writer.commit(&self.shared.storage, batches, side))
    }

    /// Stores sound copies of durable contents that are damaged or absent. Those that are not wanted are passed over.
    pub fn repair(&mut self, contents: Vec<(ContentId, Message)>) -> Result<()> {
        self.shared.write(|writer| {
            writer.tables.repairs = contents;
            writer.flush(&self.shared.storage, &[], Pace::Busy)
        })
    }

    /// Does a short slice of upkeep: reclaims space and returns it to the disk. Call it once no batch has come for a
    /// second or so, and again while it returns true and still none has come. With nothing to do it costs nothing.
    pub fn maintain(&mut self) -> Result<bool> {
        self.shared.write(|writer| writer.maintain(&self.shared.storage))
    }

    pub fn reader(&self) -> Reader {
        Reader { shared: self.shared.clone() }
    }

    pub fn sizes(&self) -> Sizes {
        *self.shared.storage.sizes.lock()
    }

    /// Closes the file as dropping does, but reports a failure. What was committed is safe either way.
    pub fn close(mut self) -> Result<()> {
        self.finish()
    }

    fn finish(&mut self) -> Result<()> {
        // With the journal empty, damage to its last frame cannot be mistaken for a crash.
        let flushed = self.shared.write(|writer| match writer.journal.is_empty() {
            true => writer.shrink.interrupt(),
            false => writer.flush(&self.shared.storage, &[], Pace::Busy),
        });
        *self.shared.writer.lock() = None;
        let database = self.shared.storage.database.write().take();
        *self.shared.storage.memtable.write() = Memtable::default();
        *self.shared.storage.file.lock() = None;
        flushed.and(catch_corruption(|| Ok(database.map_or(Ok(()), Database::close)?)))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

/// The volume of a file that must have been a whole store once.
pub(crate) fn labelled(backend: Arc<dyn StorageBackend>) -> Result<Volume> {
    Volume::open(backend)?.ok_or_else(|| Error::Damaged("the file is empty, or its start is wiped".into()))
}

pub(crate) fn open_database(volume: &Volume) -> Result<Database> {
    page_check::check(volume, volume.database_offset())?;
    catch_corruption(|| Ok(Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(volume.clone())?))
}
