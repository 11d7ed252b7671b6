//! Looks through a store's file for damage, and copies what is good. The file itself is never changed.

mod overlay;
mod source;

use crate::entry::{self, StoreEntry};
use crate::file::LockedFile;
use crate::id_set::IdSet;
use crate::journal::Journal;
use crate::memtable::Memtable;
use crate::restore::Loader;
use crate::tables::LOG_KEYS;
use crate::{Error, Result, Store};
use overlay::Overlay;
use redb::StorageBackend;
use sluice_engine::{BadRecord, ContentId};
use sluice_message::Message;
use source::Source;
use std::fmt;
use std::fs::File;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

/// Something that is wrong with a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// Damage that by itself loses nothing, though it may keep the broker from starting.
    Structure(String),
    /// Pieces of the log, by number. Each was one commit's changes to queues, keys and state.
    LostLog(RangeInclusive<u64>),
    /// A piece that the engine cannot apply, as when it builds on one that is lost.
    BadRecord(u64, BadRecord),
    /// Messages that a queue holds, by content id.
    LostContents(RangeInclusive<u64>),
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, range, of) = match self {
            Self::Structure(text) => return formatter.write_str(text),
            Self::BadRecord(piece, error) => return write!(formatter, "piece {piece}: {error}"),
            Self::LostLog(range) => ("piece", range, " of the log"),
            Self::LostContents(range) => ("stored message", range, ""),
        };
        match (range.start(), range.end()) {
            (first, last) if first == last => write!(formatter, "{what} {first}{of} is damaged"),
            (first, last) => write!(formatter, "{what}s {first} to {last}{of} are damaged"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub damage: Vec<Finding>,
    pub good_contents: u64,
    pub lost_contents: u64,
}

impl Findings {
    fn add(&mut self, finding: Finding) {
        match (self.damage.last_mut(), &finding) {
            (Some(Finding::LostLog(last)), Finding::LostLog(next))
            | (Some(Finding::LostContents(last)), Finding::LostContents(next))
                if last.end() + 1 == *next.start() =>
            {
                *last = *last.start()..=*next.end();
            }
            _ => self.damage.push(finding),
        }
    }

    fn note(&mut self, outcome: Result<()>) -> Result<()> {
        let Err(Error::Damaged(text)) = outcome else { return outcome };
        let finding = Finding::Structure(text);
        if !self.damage.contains(&finding) {
            self.add(finding);
        }
        Ok(())
    }

    /// Whether some of the log is gone, so that messages may have lost their queues.
    pub fn lost_log(&self) -> bool {
        self.damage.iter().any(|finding| matches!(finding, Finding::LostLog(_) | Finding::BadRecord(..)))
    }
}

/// One pass over a file: `read_log`, `read_contents`, perhaps `unplaced`, then `finish`.
pub struct Inspection {
    backend: Arc<dyn StorageBackend>,
    source: Source,
    memtable: Memtable,
    live: IdSet,
    copy: Option<Loader>,
    findings: Findings,
}

impl Inspection {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_backend(LockedFile::new(File::open(path)?)?)
    }

    pub fn open_backend(backend: impl StorageBackend) -> Result<Self> {
        let backend: Arc<dyn StorageBackend> = Arc::new(backend);
        let (source, mut findings) = (Source::open(&backend)?, Findings::default());
        findings.note(Store::open_backend(Overlay::new(backend.clone())?).map(drop))?;
        Ok(Self { backend, source, memtable: Memtable::default(), live: IdSet::default(), copy: None, findings })
    }

    /// All that is found good from now on goes into a new store, which appears at `path` on `finish`.
    pub fn copy_to(&mut self, path: &Path) -> Result<()> {
        self.copy = Some(Loader::create(path)?);
        Ok(())
    }

    /// Gives `apply` each piece of the log that can still be read. The copy gets the piece as `apply` leaves it.
    pub fn read_log(&mut self, mut apply: impl FnMut(&mut Vec<u8>) -> Result<(), BadRecord>) -> Result<()> {
        let Some(meta) = self.source.meta()? else {
            self.findings.add(Finding::BadRecord(0, BadRecord("its start cannot be found".into())));
            return Ok(());
        };
        let mut journal = Journal::new(source::untouched(&self.backend)?, meta.epoch);
        if !journal.recover(|entry| self.memtable.add_entry(entry))? {
            self.findings.note(Err(Error::damaged("the journal")))?;
        }
        let mut journalled = std::mem::take(&mut self.memtable.log).into_iter().peekable();
        for number in meta.log_start.. {
            let (stored, piece);
            let entry = if number < meta.log_end {
                stored = self.source.take(LOG_KEYS + number)?;
                stored.as_deref().and_then(entry::first)
            } else if journalled.peek().is_some_and(|piece| piece.number >= number) {
                piece = journalled.next_if(|piece| piece.number == number);
                piece.as_ref().map(|piece| piece.entry())
            } else {
                break;
            };
            let Some(entry) = entry else {
                self.findings.add(Finding::LostLog(number..=number));
                continue;
            };
            let mut records = entry.body.to_vec();
            if let Err(error) = apply(&mut records) {
                self.findings.add(Finding::BadRecord(number, error));
            }
            copy(&mut self.copy, StoreEntry { body: &records, ..entry })?;
        }
        Ok(())
    }

    /// Reads each content that `live` names to its argument. `progress` is told the bytes of each.
    pub fn read_contents(
        &mut self,
        live: impl FnOnce(&mut dyn FnMut(ContentId)),
        mut progress: impl FnMut(u64),
    ) -> Result<()> {
        self.live.fill(live);
        for id in self.live.range(ContentId(0)..ContentId(LOG_KEYS)) {
            let stored;
            let entry = match self.memtable.get(id) {
                Some(message) => Some(StoreEntry::content(id, message)),
                None => {
                    stored = self.source.take(id.0)?;
                    stored.as_deref().and_then(entry::first)
                }
            };
            if let Some(entry) = entry {
                self.findings.good_contents += 1;
                progress(entry.size() as u64);
                copy(&mut self.copy, entry)?;
            } else {
                self.findings.lost_contents += 1;
                self.findings.add(Finding::LostContents(id.0..=id.0));
            }
        }
        Ok(())
    }

    /// If some of the log is lost, visits the sound messages that no queue refers to. Among them are those whose
    /// place was recorded there, and perhaps some that had been consumed.
    pub fn unplaced(&mut self, mut visit: impl FnMut(Message) -> std::io::Result<()>) -> Result<()> {
        if !self.findings.lost_log() {
            return Ok(());
        }
        let mut seen = self.live.clone();
        let mut offer = |entry: StoreEntry<'_>| {
            let Some(message) = entry.message().filter(|_| !seen.contains(ContentId(entry.number))) else {
                return Ok(());
            };
            seen.fill(|add| add(ContentId(entry.number)));
            Ok(visit(message)?)
        };
        self.source.each_run(|run| entry::rescue(run).try_for_each(&mut offer))?;
        self.memtable.durable_from(ContentId(0)).try_for_each(offer)
    }

    pub fn finish(mut self) -> Result<Findings> {
        let pages = self.source.check_pages();
        if self.findings.damage.is_empty() {
            self.findings.note(pages)?;
        }
        self.copy.map_or(Ok(()), |copy| copy.finish(&[]))?;
        Ok(self.findings)
    }
}

fn copy(loader: &mut Option<Loader>, entry: StoreEntry<'_>) -> Result<()> {
    loader.as_mut().map_or(Ok(()), |loader| loader.add(entry))
}
