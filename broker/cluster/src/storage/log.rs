//! The storage as openraft's log.

use super::writer::{Step, Write};
use super::{Storage, blocking, codec};
use crate::raft::{LeaderId, LogId, RaftEntry, Types, Vote, changes_of, size_of_entry};
use crate::simulation::{Bug, Fact, is_planted, witness};
use futures_util::{Stream, StreamExt, stream};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};
use std::ops::{Bound, Range, RangeBounds};
use std::{fmt::Debug, io, sync::Arc};

/// A follower is sent this much at once, or one entry if that is more.
const SEND_BYTES: usize = 4 << 20;
/// About as much, without the bodies.
const BARE_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Log(pub Arc<Storage>);

#[derive(Clone, Copy)]
enum Wanted {
    Whole,
    /// As many as a follower is sent at once. Those that are only on disk come without their bodies.
    ToSend,
    /// To apply them, their bodies are not needed.
    Effects,
}

impl Storage {
    /// Reads the bodies of entries that this leader is about to send, and may keep only the first few. It blocks.
    pub fn add_bodies(&self, leader: LeaderId, entries: Vec<RaftEntry>) -> io::Result<Vec<RaftEntry>> {
        let reader = self.reader.borrow().clone();
        let entries = codec::add_bodies(&reader, entries, SEND_BYTES)?;
        // Another leader may have given their ids to other messages.
        let leads = self.state.lock().vote.is_some_and(|vote| vote.leader_id == leader);
        leads.then_some(entries).ok_or_else(|| io::Error::other("this node no longer leads"))
    }
}

impl Log {
    async fn read(&self, range: Range<u64>, wanted: Wanted) -> io::Result<Vec<RaftEntry>> {
        let limit = if let Wanted::ToSend = wanted { SEND_BYTES } else { usize::MAX };
        loop {
            let (on_disk, in_memory, rewrites) = self.split(range.clone(), limit);
            if on_disk.is_empty() {
                return Ok(in_memory);
            }
            let reader = self.0.reader.borrow().clone();
            let read = move || match wanted {
                Wanted::Whole => codec::read_whole_entries(&reader, on_disk, limit),
                Wanted::ToSend => codec::read_bare_entries(&reader, on_disk, BARE_BYTES),
                Wanted::Effects => codec::read_bare_entries(&reader, on_disk, limit),
            };
            let entries = blocking(read).await;
            if self.0.state.lock().rewrites == rewrites {
                let mut entries = entries.inspect_err(|error| self.0.note_damage(error))?;
                if limit == usize::MAX || entries.is_empty() {
                    entries.extend(in_memory);
                }
                return Ok(entries);
            }
        }
    }

    /// The start of the range, which is only on disk, and the entries after it.
    fn split(&self, range: Range<u64>, limit: usize) -> (Range<u64>, Vec<RaftEntry>, u64) {
        let state = self.0.state.lock();
        let start = range.start.max(state.purged.map_or(0, |purged| purged.index + 1));
        let end = range.end.min(state.last.map_or(0, |last| last.index + 1)).max(start);
        let mut bytes = 0;
        let in_memory = state.tail.range(start..end).map(|(_, entry)| entry).take_while(|entry| {
            let has_room = bytes <= limit;
            bytes += if limit == usize::MAX { 0 } else { size_of_entry(entry) };
            has_room
        });
        let first_in_memory = state.tail.first_key_value().map_or(end, |(&index, _)| index.min(end));
        (start..first_in_memory, in_memory.cloned().collect(), state.rewrites)
    }
}

fn indices(range: impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(&index) => index,
        Bound::Excluded(&index) => index.saturating_add(1),
        Bound::Unbounded => 0,
    };
    start..match range.end_bound() {
        Bound::Included(&index) => index.saturating_add(1),
        Bound::Excluded(&index) => index,
        Bound::Unbounded => u64::MAX,
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<RaftEntry>> {
        self.read(indices(range), Wanted::Whole).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<RaftEntry>> {
        self.read(start..end, Wanted::ToSend).await
    }

    /// openraft calls this only for the entries that it applies.
    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<RaftEntry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        match self.read(indices(range), Wanted::Effects).await {
            Ok(entries) => stream::iter(entries).map(Ok).left_stream(),
            Err(error) => stream::iter([Err(error)]).right_stream(),
        }
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.state.lock().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let state = self.0.state.lock();
        Ok(LogState { last_purged_log_id: state.purged, last_log_id: state.last })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        {
            let mut state = self.0.state.lock();
            state.vote = Some(*vote);
            state.promises += 1;
        }
        match is_planted(Bug::VoteNotSynced) {
            true => self.0.submit(Step::Vote(*vote).into()),
            false => self.0.write(Step::Vote(*vote).into()).await?,
        }
        witness(&self.0.path, || Fact::Voted((vote.leader_id.term, vote.leader_id.node_id)));
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = RaftEntry, IntoIter: Send> + Send,
    {
        let entries: Vec<_> = entries.into_iter().collect();
        let mut state = self.0.state.lock();
        state.promises += 1;
        for entry in &entries {
            state.tail_bytes += size_of_entry(entry);
            state.tail.insert(entry.log_id.index, entry.clone());
            state.last = Some(entry.log_id);
            state.last_batch = changes_of(entry).and(state.last).or(state.last_batch);
        }
        if is_planted(Bug::AppendNotSynced) {
            self.0.submit(Step::Append(entries).into());
            callback.io_completed(Ok(()));
            return Ok(());
        }
        let done = Box::new(move |outcome| callback.io_completed(outcome));
        self.0.submit(Write { step: Step::Append(entries), done: Some(done) });
        Ok(())
    }

    async fn truncate_after(&mut self, last_kept: Option<LogId>) -> io::Result<()> {
        let (storage, from) = (self.0.clone(), last_kept.map_or(0, |kept| kept.index + 1));
        blocking(move || {
            let mut writer = storage.drained();
            let dropped = codec::read_entries(&writer.store()?.reader(), from..u64::MAX, usize::MAX);
            let dropped = dropped.inspect_err(|error| storage.note_damage(error))?;
            let mut state = storage.state.lock();
            state.retain(|index| index < from);
            state.last = state.last.min(last_kept).max(state.purged);
            state.last_batch = state.last_batch.min(state.last);
            state.rewrites += 1;
            drop(state);
            storage
                .submit(Step::Truncate(from, dropped.into_iter().flat_map(|stored| stored.contents).collect()).into());
            storage.flush(&mut writer);
            writer.store().map(drop)
        })
        .await
    }

    async fn purge(&mut self, upto: LogId) -> io::Result<()> {
        let mut state = self.0.state.lock();
        let first = state.purged.map_or(0, |purged| purged.index + 1);
        state.purge(upto);
        self.0.submit(Step::Trim(first, upto).into());
        Ok(())
    }
}
