//! The storage as openraft's state machine. A snapshot is the store itself, as of its last commit.

use super::writer::{Commit, Step, Writer};
use super::{Storage, blocking, codec, open_store};
use crate::format::stored;
use crate::raft::{Applied, LogId, Members, Types, Vote, changes_of};
use crate::simulation::{Fact, witness};
use futures_util::{Stream, TryStreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf};
use sluice_engine::ContentId;
use sluice_runtime::member::random;
use sluice_store::Store;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Marks the files of snapshots that are still being received.
const INCOMING: &str = ".incoming-";
/// How much of the log is moved at once into a store that a snapshot brought.
const CARRY_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Machine(pub Arc<Storage>);

pub type Raft = openraft::Raft<Types, Machine>;
pub type Snapshot = SnapshotOf<Types, Image>;

pub struct Image {
    pub applied: Applied,
    source: Source,
}

enum Source {
    /// What building a snapshot gives, as openraft then needs only to hear how far the log may be purged.
    Unopened,
    Live {
        bytes: Box<sluice_store::Snapshot>,
        _sending: Arc<()>,
    },
    Received(Incoming),
}

/// A file that goes unless it is installed.
pub struct Incoming(PathBuf);

impl Incoming {
    /// Writes a snapshot's bytes to a file beside the store. It blocks.
    pub fn receive(store: &Path, bytes: impl Read) -> io::Result<Self> {
        let file = Self(format!("{}{}", incoming_prefix(store), u64::from_le_bytes(random())).into());
        sluice_store::restore(bytes, &file.0, &[]).map_err(io::Error::other)?;
        Ok(file)
    }

    fn replace(self, store: &Path) -> io::Result<()> {
        fs::rename(&self.0, store)?;
        File::open(folder_of(store))?.sync_all()
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}

impl Image {
    fn snapshot(applied: Applied, source: Source) -> Snapshot {
        let meta = SnapshotMetaOf::<Types> { last_log_id: applied.last, last_membership: applied.members.clone() };
        Snapshot { meta, snapshot: Self { applied, source } }
    }

    /// The bodies that could not be read, so far.
    pub fn left_out(&self) -> &[ContentId] {
        if let Source::Live { bytes, .. } = &self.source { bytes.left_out() } else { &[] }
    }
}

impl Read for Image {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match &mut self.source {
            Source::Live { bytes, .. } => bytes.read(out),
            Source::Unopened | Source::Received(_) => Err(io::Error::other("this snapshot is not one to send")),
        }
    }
}

impl Storage {
    /// It blocks.
    pub fn receive(&self, applied: Applied, bytes: impl Read) -> io::Result<Snapshot> {
        Ok(Image::snapshot(applied, Source::Received(Incoming::receive(&self.path, bytes)?)))
    }

    /// The next bytes of a snapshot of this store. It blocks.
    pub fn read_chunk(&self, image: &mut Image, size: usize) -> io::Result<Vec<u8>> {
        let mut chunk = Vec::with_capacity(size);
        image.take(size as u64).read_to_end(&mut chunk).inspect_err(|error| self.note_damage(error))?;
        Ok(chunk)
    }

    pub fn open_snapshot(&self) -> io::Result<Option<Snapshot>> {
        let bytes = self.drained().store()?.reader().snapshot().map_err(|error| self.noting_damage(error))?;
        let Some(applied) = bytes.side(codec::APPLIED).map_err(|error| self.noting_damage(error))? else {
            return Ok(None);
        };
        let source = Source::Live { bytes: Box::new(bytes), _sending: self.sending.clone() };
        Ok(Some(Image::snapshot(stored::decode(&applied)?, source)))
    }

    /// The new file gets the vote, and the entries after the snapshot, before it takes the old one's place.
    fn install(&self, mut image: Image) -> io::Result<()> {
        let file = match image.source {
            Source::Received(file) => file,
            _ => Incoming::receive(&self.path, &mut image)?,
        };
        let (applied, mut writer) = (image.applied, self.drained());
        let last = last_of(&applied)?;
        let mut store = Store::open(&file.0).map_err(io::Error::other)?;
        carry_entries(writer.store()?, &mut store, last.index + 1)?;
        let vote = self.state.lock().vote;
        seal(store, vote, &applied)?;
        {
            let mut state = self.state.lock();
            state.purge(last);
            state.applied = applied.clone();
            state.rewrites += 1;
        }
        writer.close();
        self.cut_feed();
        let store = file.replace(&self.path).and_then(|()| open_store(&self.path));
        let store = store.inspect_err(|error| self.fail(&mut writer, error))?;
        self.damage.send_replace(None);
        self.reader.send_replace(store.reader());
        *writer = Writer::new(store);
        self.flushed.send_modify(|flushed| *flushed = (*flushed).max(last.index + 1));
        self.registry.send_replace(applied.registry);
        Ok(())
    }
}

/// Puts a leader's snapshot, with its vote, in the place of a store that is closed. It blocks.
pub fn rebuild(path: &Path, vote: Vote, applied: Applied, file: Incoming) -> io::Result<()> {
    seal(Store::open(&file.0).map_err(io::Error::other)?, Some(vote), &applied)?;
    witness(path, || Fact::Rebuilt);
    file.replace(path)
}

fn last_of(applied: &Applied) -> io::Result<LogId> {
    applied.last.ok_or_else(|| io::Error::other("the snapshot is empty"))
}

/// Gives a store that a snapshot brought its Raft state, and closes it.
fn seal(mut store: Store, vote: Option<Vote>, applied: &Applied) -> io::Result<()> {
    let mut commit = Commit::default();
    let steps = [Step::Purge(last_of(applied)?), Step::Apply(Vec::new(), applied.clone())];
    steps.into_iter().chain(vote.map(Step::Vote)).try_for_each(|step| commit.add(step))?;
    commit.write(&mut store)?;
    store.close().map_err(io::Error::other)
}

fn carry_entries(old: &Store, new: &mut Store, mut from: u64) -> io::Result<()> {
    loop {
        let entries = codec::read_whole_entries(&old.reader(), from..u64::MAX, CARRY_BYTES)?;
        let Some(last) = entries.last() else { return Ok(()) };
        from = last.log_id.index + 1;
        let mut commit = Commit::default();
        commit.add(Step::Append(entries))?;
        commit.write(new)?;
    }
}

fn folder_of(store: &Path) -> &Path {
    store.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

fn incoming_prefix(store: &Path) -> String {
    format!("{}{INCOMING}", store.display())
}

pub fn remove_leftovers(store: &Path) {
    let prefix = incoming_prefix(Path::new(store.file_name().unwrap_or_default()));
    for file in fs::read_dir(folder_of(store)).into_iter().flatten().flatten() {
        if file.file_name().to_string_lossy().starts_with(&prefix) {
            fs::remove_file(file.path()).ok();
        }
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        Ok(Image::snapshot(self.0.applied(), Source::Unopened))
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Image;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Members)> {
        let Applied { last, members, .. } = self.0.applied();
        Ok((last, members))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (entries, responders): (Vec<_>, Vec<_>) = entries.try_collect::<Vec<_>>().await?.into_iter().unzip();
        for entry in &entries {
            witness(&self.0.path, || {
                let (LogId { leader_id, index }, changes) = (entry.log_id, changes_of(entry));
                let records = changes.map_or(&[][..], |changes| &changes.records);
                Fact::Applied { index, leader: (leader_id.term, leader_id.node_id), records }
            });
        }
        let mut state = self.0.state.lock();
        let before = state.applied.registry.clone();
        let results: Vec<_> = entries.iter().map(|entry| state.applied.apply(entry)).collect();
        let registry = state.applied.registry.clone();
        // Under the lock, so that whoever sees the entries applied finds them queued.
        self.0.submit(Step::Apply(entries, state.applied.clone()).into());
        drop(state);
        if !Arc::ptr_eq(&before, &registry) {
            self.0.registry.send_replace(registry);
        }
        for (responder, result) in responders.into_iter().zip(results) {
            responder.into_iter().for_each(|responder| responder.send(result.clone()));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMetaOf<Types>, image: Image) -> io::Result<()> {
        let storage = self.0.clone();
        blocking(move || storage.install(image)).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let storage = self.0.clone();
        blocking(move || storage.open_snapshot()).await
    }
}
