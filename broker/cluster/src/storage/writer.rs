//! The thread that commits a group's queued writes, in order and as many at once as there are.

use super::codec::{self, entry_key};
use super::{Storage, TAIL_BYTES};
use crate::format::stored::{StoredEntry, encode};
use crate::raft::{Applied, LogId, RaftEntry, Vote, changes_of};
use parking_lot::MutexGuard;
use sluice_engine::{Batch, ContentId};
use sluice_store::{Side, Store};
use std::{io, mem, time::Duration};

/// After this long with no urgent write, the others are committed by themselves. After twice as long, upkeep starts.
const LULL: Duration = Duration::from_millis(500);
/// More entries than this are quicker to delete as a range.
const MAX_TRIMMED: u64 = 1_024;

pub(super) struct Write {
    pub step: Step,
    /// Hears the outcome, and makes the write urgent.
    pub done: Option<Box<dyn FnOnce(io::Result<()>) + Send>>,
}

pub(super) enum Step {
    Vote(Vote),
    Append(Vec<RaftEntry>),
    Apply(Vec<RaftEntry>, Applied),
    /// From this index on, with the contents of those entries.
    Truncate(u64, Vec<ContentId>),
    Purge(LogId),
    /// Likewise, where no entry before this index is left. Unlike a purge, it can go to the store's journal.
    Trim(u64, LogId),
}

impl From<Step> for Write {
    fn from(step: Step) -> Self {
        Self { step, done: None }
    }
}

#[derive(Default)]
pub(super) struct Queue {
    pub writes: Vec<Write>,
    pub urgent: bool,
    /// The thread has nothing to do, and waits for any write.
    pub parked: bool,
    pub closed: bool,
    pub failure: Option<String>,
}

pub(super) struct Writer {
    /// `None` once it has failed or is closed.
    pub store: Option<Store>,
    /// The store knows which of its contents are wanted.
    pub swept: bool,
}

impl Writer {
    pub(super) fn new(store: Store) -> Self {
        Self { swept: store.sizes().contents == 0, store: Some(store) }
    }

    pub(super) fn store(&mut self) -> io::Result<&mut Store> {
        self.store.as_mut().ok_or_else(|| io::Error::other("the store is closed, or failed earlier"))
    }

    pub(super) fn close(&mut self) {
        self.store = None;
    }
}

/// Steps as one commit of the store.
#[derive(Default)]
pub(super) struct Commit {
    batches: Vec<Batch>,
    side: Vec<Change>,
    applied: Option<Applied>,
    sizes: Vec<(u64, usize)>,
    /// The index after the last entry, if that changes.
    end: Option<u64>,
}

enum Change {
    Put(Vec<u8>, Vec<u8>),
    Delete(Vec<u8>),
    DeleteRange(Vec<u8>, Vec<u8>),
}

impl Commit {
    pub(super) fn add(&mut self, step: Step) -> io::Result<()> {
        match step {
            Step::Vote(vote) => self.side.push(Change::Put(codec::VOTE.into(), encode(&vote)?)),
            Step::Append(entries) => entries.iter().try_for_each(|entry| self.append(entry))?,
            Step::Apply(entries, applied) => {
                self.batches.extend(entries.iter().filter_map(changes_of).map(|changes| changes.effects()));
                self.applied = Some(applied);
            }
            Step::Truncate(from, freed) => {
                self.batches.push(Batch { freed, ..Batch::default() });
                self.side.push(Change::DeleteRange(entry_key(from), entry_key(u64::MAX)));
                self.end = Some(from);
            }
            Step::Trim(first, upto) if upto.index.saturating_sub(first) < MAX_TRIMMED => {
                self.side.extend((first..=upto.index).map(entry_key).map(Change::Delete));
                self.side.push(Change::Put(codec::PURGED.into(), encode(&upto)?));
            }
            Step::Purge(upto) | Step::Trim(_, upto) => {
                self.side.push(Change::DeleteRange(entry_key(0), entry_key(upto.index + 1)));
                self.side.push(Change::Put(codec::PURGED.into(), encode(&upto)?));
            }
        }
        Ok(())
    }

    fn append(&mut self, entry: &RaftEntry) -> io::Result<()> {
        let (index, stored) = (entry.log_id.index, encode(&StoredEntry::from(entry))?);
        self.batches.extend(changes_of(entry).map(|changes| changes.bodies()));
        self.sizes.push((index, stored.len()));
        self.side.push(Change::Put(entry_key(index), stored));
        self.end = Some(index + 1);
        Ok(())
    }

    pub(super) fn write(&mut self, store: &mut Store) -> io::Result<()> {
        if let Some(applied) = &self.applied {
            self.side.push(Change::Put(codec::APPLIED.into(), encode(applied)?));
        }
        let side = self.side.iter().map(|change| match change {
            Change::Put(key, value) => Side::Put(key, value),
            Change::Delete(key) => Side::Delete(key),
            Change::DeleteRange(from, to) => Side::DeleteRange(from, to),
        });
        store.commit_all(&self.batches, &side.collect::<Vec<_>>()).map_err(io::Error::other)
    }
}

impl Storage {
    pub(super) fn write_until_closed(&self) {
        let mut upkeep_due = true;
        loop {
            let mut queue = self.queue.lock();
            if !upkeep_due && queue.writes.is_empty() && !queue.closed {
                queue.parked = true;
                self.queued.wait(&mut queue);
                upkeep_due = true;
            }
            if !queue.urgent && !queue.closed {
                self.queued.wait_for(&mut queue, LULL);
            }
            if queue.closed {
                return;
            }
            let idle = queue.writes.is_empty();
            drop(queue);
            match idle {
                false => drop(self.drained()),
                true if upkeep_due => self.keep_up(),
                true => {}
            }
            upkeep_due = !idle;
        }
    }

    /// The writer, with all that was queued on disk.
    pub(super) fn drained(&self) -> MutexGuard<'_, Writer> {
        let mut writer = self.writer.lock();
        self.flush(&mut writer);
        writer
    }

    pub(super) fn flush(&self, writer: &mut Writer) {
        let writes = {
            let mut queue = self.queue.lock();
            queue.urgent = false;
            mem::take(&mut queue.writes)
        };
        if writes.is_empty() {
            return;
        }
        let (steps, waiting): (Vec<_>, Vec<_>) = writes.into_iter().map(|write| (write.step, write.done)).unzip();
        let mut commit = Commit::default();
        let outcome =
            steps.into_iter().try_for_each(|step| commit.add(step)).and_then(|()| commit.write(writer.store()?));
        match &outcome {
            Ok(()) => {
                self.note_written(&commit);
                self.feed(commit.batches);
            }
            Err(error) => self.fail(writer, error),
        }
        for done in waiting.into_iter().flatten() {
            done(outcome.as_ref().copied().map_err(|error| io::Error::other(error.to_string())));
        }
    }

    fn note_written(&self, commit: &Commit) {
        let Some(end) = commit.end else { return };
        self.flushed.send_replace(end);
        let mut state = self.state.lock();
        state.sizes.extend(&commit.sizes);
        state.trim_tail(end, TAIL_BYTES);
    }

    pub(super) fn fail(&self, writer: &mut Writer, error: &io::Error) {
        self.note_damage(error);
        self.queue.lock().failure.get_or_insert_with(|| error.to_string());
        writer.close();
    }

    fn keep_up(&self) {
        let flushed = *self.flushed.borrow();
        self.state.lock().trim_tail(flushed, 0);
        while Some(self.queue.lock()).is_some_and(|queue| queue.writes.is_empty() && !queue.closed) {
            let mut writer = self.writer.lock();
            match writer.store().and_then(|store| store.maintain().map_err(io::Error::other)) {
                Ok(true) => MutexGuard::unlock_fair(writer),
                Ok(false) => return,
                Err(error) => return self.fail(&mut writer, &error),
            }
        }
    }
}
