//! A node's trail. Recording only queues an entry; all else blocks.

use super::copies::{self, Answer, Copies};
use super::entry::{AuditClass, AuditEntry};
use super::search::{AuditPage, AuditQuery};
use super::series::{self, Segment, Series, ignoring_absence};
use parking_lot::Mutex;
use sluice_engine::{Activity, Actor};
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::UNIX_EPOCH;
use std::{io, mem, sync::Arc};
use tokio::sync::Notify;

/// Entries of one class that wait to be written, and likewise all that wait to be announced. More are only counted.
const MAX_WAITING: usize = 100_000;
/// The same for a class that can flood, which also bounds what a flood costs.
const MAX_WAITING_IN_FLOOD: usize = 5_000;
/// The event that counts the entries for which there was no room.
const OMISSION: &str = "audit.omitted";
const FOLDER: &str = "audit";
/// The file that says which origin is this node.
const OWN_ORIGIN: &str = "origin";

pub(crate) struct Trail {
    folder: PathBuf,
    origin: String,
    has_origin_file: AtomicBool,
    node: String,
    room: AtomicU64,
    last_id: AtomicU64,
    shelves: [Shelf; 4],
    copies: Mutex<Copies>,
    unannounced: Mutex<Vec<Arc<AuditEntry>>>,
    /// Each has a permit once something waits.
    pub to_write: Notify,
    pub to_announce: Notify,
}

/// This node's entries of one class. The locks are taken from the last to the first.
struct Shelf {
    waiting: Mutex<Waiting>,
    series: Mutex<Series>,
    syncing: Mutex<()>,
}

#[derive(Default)]
struct Waiting {
    entries: Vec<Arc<AuditEntry>>,
    omitted: u64,
}

/// An engine's activities, on their way to the trail with the batch that makes them stand.
pub(crate) struct Noted {
    pub trail: Arc<Trail>,
    pub vhost: String,
    pub activities: Vec<Activity>,
    pub omitted: u64,
}

impl Noted {
    pub(crate) fn record(self) {
        self.trail.shelf(AuditClass::Temporary).waiting.lock().omitted += self.omitted;
        self.activities.into_iter().for_each(|it| self.trail.record(AuditEntry::of_activity(&self.vhost, it)));
    }

    /// Also hands the lasting ones to the system, so that a client which then hears of its change can rely on the entry.
    pub(crate) fn write(self) {
        let (trail, is_lasting) = (self.trail.clone(), self.activities.iter().any(|it| !it.is_temporary));
        self.record();
        for class in AuditClass::ALL.into_iter().filter(|class| is_lasting && !class.can_flood()) {
            // The writer's next round tries again, and reports it.
            trail.write(class).ok();
        }
    }
}

impl AuditEntry {
    /// Whether there is room for it behind so many others.
    pub(crate) fn may_wait_behind(&self, count: usize) -> bool {
        count < if self.class.can_flood() { MAX_WAITING_IN_FLOOD } else { MAX_WAITING }
    }
}

impl Trail {
    /// It writes nothing, so a full disk does not keep a node from starting.
    pub(crate) fn open(data_dir: &Path, node: String, room: u64) -> Self {
        let folder = data_dir.join(FOLDER);
        let known = fs::read_to_string(folder.join(OWN_ORIGIN)).ok().filter(|name| copies::is_origin(name));
        let (has_origin_file, origin) = (known.is_some().into(), known.unwrap_or_else(copies::new_origin));
        let own = copies::open_origin(&folder, &origin);
        Self {
            last_id: own.iter().map(Series::last_id).max().unwrap_or(0).into(),
            shelves: own.map(|it| Shelf { waiting: Mutex::default(), series: it.into(), syncing: Mutex::default() }),
            copies: Copies::open(&folder, &origin).into(),
            folder,
            origin,
            has_origin_file,
            node,
            room: room.into(),
            unannounced: Mutex::default(),
            to_write: Notify::new(),
            to_announce: Notify::new(),
        }
    }

    pub(crate) fn set_room(&self, bytes: u64) {
        self.room.store(bytes, Relaxed);
    }

    fn shelf(&self, class: AuditClass) -> &Shelf {
        &self.shelves[class as usize]
    }

    pub(crate) fn record(&self, entry: AuditEntry) {
        let mut waiting = self.shelf(entry.class).waiting.lock();
        let entry = self.stamp(entry);
        match entry.may_wait_behind(waiting.entries.len()) {
            true => waiting.entries.push(entry.clone()),
            false => waiting.omitted += 1,
        }
        let mut unannounced = self.unannounced.lock();
        if entry.may_wait_behind(unannounced.len()) {
            unannounced.push(entry);
        }
        drop((waiting, unannounced));
        self.to_write.notify_one();
        self.to_announce.notify_one();
    }

    /// Under the lock of its class, whose ids must rise.
    fn stamp(&self, entry: AuditEntry) -> Arc<AuditEntry> {
        let now = UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64);
        self.last_id.fetch_max(now, Relaxed);
        let id = self.last_id.fetch_add(1, Relaxed) + 1;
        Arc::new(AuditEntry { id, at: now / 1000, node: self.node.clone(), ..entry })
    }

    pub(crate) fn take_unannounced(&self) -> Vec<Arc<AuditEntry>> {
        mem::take(&mut self.unannounced.lock())
    }

    /// After an error, the entries still wait.
    fn write(&self, class: AuditClass) -> io::Result<()> {
        let shelf = self.shelf(class);
        let mut series = shelf.series.lock();
        let entries = {
            let mut waiting = shelf.waiting.lock();
            if waiting.omitted > 0 && waiting.entries.last().is_none_or(|last| last.event != OMISSION) {
                let entry = AuditEntry::new(OMISSION, class.name()).by(Actor::default()).of_class(class);
                let entry = self.stamp(entry.with("count", mem::take(&mut waiting.omitted)));
                waiting.entries.push(entry);
            }
            waiting.entries.clone()
        };
        if entries.is_empty() {
            return Ok(());
        }
        if !self.has_origin_file.load(Relaxed) {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            fs::write(self.folder.join(OWN_ORIGIN), &self.origin)?;
            self.has_origin_file.store(true, Relaxed);
        }
        let lines = entries.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        series.append(lines.iter().map(String::as_str), self.room.load(Relaxed))?;
        shelf.waiting.lock().entries.drain(..entries.len());
        Ok(())
    }

    /// Writes and syncs what has been recorded in these classes.
    pub(crate) fn flush(&self, classes: &[AuditClass]) -> io::Result<()> {
        let flush = |class: AuditClass| {
            let _syncing = self.shelf(class).syncing.lock();
            self.write(class)?;
            let unsynced = self.shelf(class).series.lock().take_unsynced();
            series::sync(unsynced)
        };
        classes.iter().map(|class| flush(*class)).fold(Ok(()), Result::and)
    }

    /// Of every origin, with all that has been recorded here, as far as the disk takes it.
    fn segments(&self) -> Vec<(String, [Vec<Segment>; 4])> {
        let own = AuditClass::ALL.map(|class| {
            self.write(class).ok();
            self.shelf(class).series.lock().segments()
        });
        self.copies.lock().segments().chain([(self.origin.clone(), own)]).collect()
    }

    pub(crate) fn search(&self, query: AuditQuery) -> io::Result<AuditPage> {
        let series = self.segments().into_iter().flat_map(|(_, all)| AuditClass::ALL.into_iter().zip(all));
        let segments = series.filter(|(class, _)| query.wants(*class)).flat_map(|(_, segments)| segments).collect();
        query.run(segments)
    }

    /// What to ask other members with.
    pub(crate) fn question(&self) -> io::Result<Vec<u8>> {
        let mut cursors = self.copies.lock().cursors();
        cursors.insert(self.origin.clone(), [u64::MAX; 4]);
        Ok(serde_json::to_vec(&cursors)?)
    }

    pub(crate) fn answer(&self, question: &[u8]) -> io::Result<Vec<u8>> {
        Ok(serde_json::to_vec(&copies::answer(self.segments(), &serde_json::from_slice(question)?)?)?)
    }

    /// Stores another member's answer. True if that member has more.
    pub(crate) fn learn(&self, answer: &[u8]) -> io::Result<bool> {
        let answer: Answer = serde_json::from_slice(answer)?;
        let has_more = answer.has_more;
        self.copies.lock().store(answer, &self.origin, self.room.load(Relaxed)).map(|()| has_more)
    }

    /// A node that starts from the copy is a new origin, so its entries never clash with this one's.
    pub(crate) fn copy_to(&self, data_dir: &Path) -> io::Result<()> {
        for (origin, all) in self.segments() {
            let folder = data_dir.join(FOLDER).join(origin);
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            for Segment { path, .. } in all.iter().flatten() {
                let copy = folder.join(path.file_name().unwrap_or_default());
                ignoring_absence(fs::copy(path, &copy))?;
                series::sync([copy, folder.clone()].into())?;
            }
        }
        Ok(())
    }
}
