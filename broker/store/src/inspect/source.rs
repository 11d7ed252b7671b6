//! Gets entries out of a file that may be damaged: through redb's tree where that works, else from a scan of its pages.

use super::overlay::Overlay;
use crate::entry::{self, Kind};
use crate::error::{catch_corruption, unless_damaged};
use crate::redb_format::PageScan;
use crate::store::{labelled, open_database};
use crate::tables::{self, CONTENTS, LOG, LOG_KEYS, Meta};
use crate::volume::Volume;
use crate::{Error, Result};
use redb::{Database, ReadableDatabase, ReadableTable, StorageBackend};
use sluice_engine::ContentId;
use std::collections::BTreeMap;
use std::sync::Arc;

/// How many scanned runs before a key are tried: the nearest may be an old one, or no run at all.
const SCANNED_RUNS: usize = 4;

pub struct Source {
    /// The file as it is, whatever opening the database did to its own view.
    pub volume: Volume,
    database: Option<Database>,
    page_scan: Option<PageScan>,
    /// The entries of the runs that were read last, by key: a content's id, or `LOG_KEYS` plus a piece's number.
    entries: BTreeMap<u64, Vec<u8>>,
    last_run: Option<u64>,
}

pub fn untouched(backend: &Arc<dyn StorageBackend>) -> Result<Volume> {
    labelled(Arc::new(Overlay::new(backend.clone())?))
}

impl Source {
    pub fn open(backend: &Arc<dyn StorageBackend>) -> Result<Self> {
        let database = unless_damaged(open_database(&untouched(backend)?))?;
        Ok(Self { volume: untouched(backend)?, database, page_scan: None, entries: BTreeMap::new(), last_run: None })
    }

    fn ask_tree<T>(&self, ask: impl FnOnce(redb::ReadTransaction) -> Result<T>) -> Result<Option<T>> {
        let Some(database) = &self.database else { return Ok(None) };
        unless_damaged(catch_corruption(|| ask(database.begin_read()?)))
    }

    fn page_scan(&mut self) -> Result<(&PageScan, &Volume)> {
        let page_scan = match self.page_scan.take() {
            Some(page_scan) => page_scan,
            None => PageScan::scan(&self.volume)?,
        };
        Ok((self.page_scan.insert(page_scan), &self.volume))
    }

    pub fn meta(&mut self) -> Result<Option<Meta>> {
        match self.ask_tree(|transaction| Meta::read(&transaction))? {
            Some(meta) => Ok(Some(meta)),
            None => Ok(self.page_scan()?.0.meta),
        }
    }

    /// The bytes of a sound entry. Keys must be asked for in ascending order, the log's before the contents'.
    pub fn take(&mut self, key: u64) -> Result<Option<Vec<u8>>> {
        if !self.entries.contains_key(&key) {
            self.entries.retain(|&kept, _| kept > key);
            self.read_from_tree(key)?;
        }
        if !self.entries.contains_key(&key) {
            let (page_scan, volume) = self.page_scan()?;
            let runs = page_scan
                .runs(key & LOG_KEYS..key + 1)
                .rev()
                .take(SCANNED_RUNS)
                .map(|first| page_scan.read_run(volume, first));
            let runs = runs.collect::<Result<Vec<_>>>()?;
            runs.iter().flatten().for_each(|run| self.keep(run));
        }
        Ok(self.entries.remove(&key))
    }

    fn read_from_tree(&mut self, key: u64) -> Result<()> {
        let mut run = Vec::new();
        let first = self.ask_tree(|transaction| {
            let table = transaction.open_table(if key < LOG_KEYS { CONTENTS } else { LOG })?;
            let first = table.range(..=(key, u32::MAX))?.next_back().transpose()?.map(|(key, _)| key.value().0);
            if let Some(first) = first.filter(|_| first != self.last_run) {
                tables::read_run(&table, first, &mut run)?;
            }
            Ok(first)
        })?;
        self.last_run = first.flatten();
        self.keep(&run);
        Ok(())
    }

    fn keep(&mut self, run: &[u8]) {
        for entry in entry::rescue(run) {
            let key = match entry.kind {
                Kind::Content if entry.number < LOG_KEYS => entry.number,
                Kind::Records | Kind::Checkpoint => LOG_KEYS | entry.number,
                _ => continue,
            };
            self.entries.entry(key).or_insert_with(|| [&entry.header()[..], entry.head, entry.body].concat());
        }
    }

    /// Visits the bytes of each run of durable contents.
    pub fn each_run(&mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let Some(liveness) = self.ask_tree(|transaction| tables::read_segments(&transaction))? else {
            let (page_scan, volume) = self.page_scan()?;
            let mut visit_copies = |first| page_scan.read_run(volume, first)?.iter().try_for_each(|run| visit(run));
            return page_scan.runs(0..LOG_KEYS).try_for_each(&mut visit_copies);
        };
        for (&first, _) in liveness.segments.range(..ContentId(LOG_KEYS)) {
            let mut run = Vec::new();
            self.ask_tree(|transaction| tables::read_run(&transaction.open_table(CONTENTS)?, first.0, &mut run))?;
            visit(&run)?;
        }
        Ok(())
    }

    /// Has redb check the checksum of every page. The tree is not used afterwards.
    pub fn check_pages(&mut self) -> Result<()> {
        let mut database = self.database.take().ok_or_else(|| Error::damaged("the database's header"))?;
        let sound = catch_corruption(move || Ok(database.check_integrity()?))?;
        if sound { Ok(()) } else { Err(Error::damaged("a page of the database")) }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        // Closing commits, and so reads pages.
        let database = self.database.take();
        let _ = catch_corruption(|| Ok(database.map(Database::close)));
    }
}
