//! A group's Raft log and state machine, both in one store.
//!
//! Appending an entry writes its message bodies as the store's contents, and the rest as a side value. Applying it
//! adds only its records to the engine's log and frees contents, and rides along with the next append. So a batch
//! costs each node one sync, and a body is written once. Until an apply is on disk its entry is, and a purge queues
//! behind it.

mod bodies;
mod codec;
mod log;
mod machine;
mod seed;
mod standby;
#[cfg(test)]
mod tests;
mod writer;

pub use log::Log;
pub use machine::{Image, Incoming, Machine, Raft, rebuild, remove_leftovers};
pub use seed::seed;

use crate::raft::{Applied, LogId, RaftEntry, Vote, size_of_entry};
use crate::registry::Registry;
use crate::simulation::{Fact, SIMULATION, witness};
use parking_lot::{Condvar, Mutex};
use sluice_store::{Reader, Store, Tuning};
use standby::{Feed, Following};
use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, sync::Arc, thread};
use tokio::sync::{Notify, oneshot, watch};
use writer::{Queue, Write, Writer};

/// Entries stay in memory up to this size, so that followers that keep up cost the leader no read.
const TAIL_BYTES: usize = 16 << 20;
/// How much of the log is kept for a follower that lags, not counting bodies. Beyond it, it gets a snapshot.
const KEPT_BYTES: usize = 32 << 20;
const KEPT_ENTRIES: usize = 20_000;
/// What may wait in memory for redb. A body that is consumed at once is freed some commits later than on a single node,
/// as its ack must be applied first. With less room, each would be written to redb, and read again to delete it.
const RECENT_BYTES: usize = 24 << 20;
/// After a snapshot is sent, its receiver has this long to ask for the entries that follow.
const CATCH_UP: Duration = Duration::from_secs(30);

pub struct Storage {
    path: PathBuf,
    state: Mutex<State>,
    queue: Mutex<Queue>,
    queued: Condvar,
    /// Locked before the others.
    standby: Mutex<Option<Following>>,
    /// Locked next.
    writer: Mutex<Writer>,
    feed: Mutex<Feed>,
    /// The standby has work.
    pub fed: Notify,
    /// What was found to be damaged, other than a body.
    pub damage: watch::Sender<Option<String>>,
    /// The index after the last entry on disk.
    pub flushed: watch::Sender<u64>,
    pub registry: watch::Sender<Arc<Registry>>,
    /// It changes when a snapshot replaces the store.
    pub reader: watch::Sender<Reader>,
    /// Each snapshot that is being sent holds a clone.
    sending: Arc<()>,
}

/// As Raft sees it, which may be ahead of the disk.
#[derive(Default)]
struct State {
    vote: Option<Vote>,
    purged: Option<LogId>,
    last: Option<LogId>,
    /// No later entry is a batch.
    last_batch: Option<LogId>,
    applied: Applied,
    /// The end of the log, with every entry that is not on disk yet.
    tail: BTreeMap<u64, RaftEntry>,
    tail_bytes: usize,
    /// Counts the times that entries were replaced, which spoils a read from the disk.
    rewrites: u64,
    /// The index and stored size of each entry that is on disk.
    sizes: VecDeque<(u64, usize)>,
    keep_until: Option<Instant>,
    /// Counts the votes and appends since the store was opened.
    promises: u64,
}

impl State {
    fn trim_tail(&mut self, flushed: u64, limit: usize) {
        while self.tail_bytes > limit
            && let Some(first) = self.tail.first_entry().filter(|first| *first.key() < flushed)
        {
            self.tail_bytes -= size_of_entry(&first.remove());
        }
    }

    fn retain(&mut self, keep: impl Fn(u64) -> bool) {
        self.tail.retain(|&index, _| keep(index));
        self.tail_bytes = self.tail.values().map(size_of_entry).sum();
        self.sizes.retain(|&(index, _)| keep(index));
    }

    fn purge(&mut self, upto: LogId) {
        self.purged = self.purged.max(Some(upto));
        self.last = self.last.max(Some(upto));
        self.retain(|index| index > upto.index);
    }
}

impl Storage {
    /// Opens or creates the store, and starts the thread that writes to it. It blocks.
    pub fn open(path: &Path, registry: watch::Sender<Arc<Registry>>) -> io::Result<Arc<Self>> {
        remove_leftovers(path);
        let store = open_store(path)?;
        let state = codec::read_state(&store.reader())?;
        witness(path, || Fact::Opened { vote: state.vote.map(|vote| (vote.leader_id.term, vote.leader_id.node_id)) });
        registry.send_replace(state.applied.registry.clone());
        let storage = Arc::new(Self {
            path: path.into(),
            flushed: watch::Sender::new(state.last.map_or(0, |last| last.index + 1)),
            state: Mutex::new(state),
            queue: Mutex::default(),
            queued: Condvar::new(),
            reader: watch::Sender::new(store.reader()),
            writer: Mutex::new(Writer::new(store)),
            standby: Mutex::default(),
            feed: Mutex::default(),
            fed: Notify::new(),
            damage: watch::Sender::new(None),
            registry,
            sending: Arc::default(),
        });
        let own = storage.clone();
        thread::Builder::new().name("replica".into()).spawn(move || own.write_until_closed())?;
        Ok(storage)
    }

    /// Writes what is queued and closes the file. It blocks.
    pub fn close(&self) {
        self.queue.lock().closed = true;
        self.queued.notify_one();
        let mut writer = self.drained();
        writer.close();
        self.cut_feed();
        drop(writer);
        // A standby that is reading the log keeps the file open.
        *self.standby.lock() = None;
    }

    pub fn applied(&self) -> Applied {
        self.state.lock().applied.clone()
    }

    /// The vote, and the index after the last entry.
    pub fn position(&self) -> (Option<Vote>, u64) {
        let state = self.state.lock();
        (state.vote, state.last.map_or(0, |last| last.index + 1))
    }

    /// Rises with each write that other members rely on.
    pub fn promises(&self) -> u64 {
        self.state.lock().promises
    }

    /// A reader that sees all that has been applied. It blocks.
    pub fn flushed_reader(&self) -> io::Result<Reader> {
        Ok(self.drained().store()?.reader())
    }

    pub fn failure(&self) -> Option<String> {
        self.queue.lock().failure.clone()
    }

    /// Waits until a snapshot has replaced the store.
    pub async fn replaced(&self) {
        self.reader.subscribe().changed().await.ok();
    }

    fn note_damage(&self, error: &io::Error) {
        if is_damage(error) {
            self.damage.send_replace(Some(error.to_string()));
        }
    }

    fn noting_damage(&self, error: sluice_store::Error) -> io::Error {
        let error = io::Error::other(error);
        self.note_damage(&error);
        error
    }

    /// The index up to which the log should be purged, once that is worth doing.
    pub fn surplus(&self) -> Option<u64> {
        let mut state = self.state.lock();
        if Arc::strong_count(&self.sending) > 1 {
            state.keep_until = Some(Instant::now() + CATCH_UP);
        }
        if state.keep_until.is_some_and(|until| Instant::now() < until) {
            return None;
        }
        let (mut bytes, applied) = (0, state.applied.last?.index);
        let kept_entries = SIMULATION.get().map_or(KEPT_ENTRIES, |simulation| simulation.kept_entries());
        let mut newest_first = state.sizes.iter().rev().enumerate();
        let (_, &(index, _)) = newest_first.find(|&(count, &(_, size))| {
            bytes += size;
            count >= kept_entries || bytes > KEPT_BYTES
        })?;
        Some(index.min(applied))
    }

    /// Queues a write. An urgent one is committed at once, with all before it.
    fn submit(&self, write: Write) {
        let urgent = write.done.is_some();
        let mut queue = self.queue.lock();
        if queue.closed {
            return write.done.into_iter().for_each(|done| done(Err(io::Error::other("the store is closed"))));
        }
        queue.writes.push(write);
        queue.urgent |= urgent;
        let wakes = urgent | std::mem::take(&mut queue.parked);
        drop(queue);
        if wakes {
            self.queued.notify_one();
        }
    }

    async fn write(&self, write: Write) -> io::Result<()> {
        let (done, written) = oneshot::channel();
        self.submit(Write { done: Some(Box::new(move |outcome| drop(done.send(outcome)))), ..write });
        written.await.map_err(io::Error::other)?
    }
}

fn open_store(path: &Path) -> io::Result<Store> {
    Store::open_with(path, Tuning { recent_bytes: RECENT_BYTES, ..Tuning::default() }).map_err(io::Error::other)
}

/// Whether the store's file is to blame, so that opening it again will not help.
pub fn is_damage(error: &io::Error) -> bool {
    matches!(error.get_ref().and_then(|inner| inner.downcast_ref()), Some(sluice_store::Error::Damaged(_)))
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
