//! The histories of a vhost's destinations: their bounds, and their way into the log and back.

use super::history::{History, Rank};
use super::kind::{Class, TraceKind};
use super::search::TraceSearch;
use super::step::{HistoryId, TraceStep};
use crate::api::{HistoryOptions, Millis, TraceQuery};
use crate::limits::HISTORY_DELAY_MS;
use crate::model::{DestinationId, DestinationName, Digest};
use crate::op::clock::Clock;
use crate::record::{HistoryPiece, Read, RecordWriter, bad};
use hashbrown::HashMap;
use slotmap::{SecondaryMap, SlotMap};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The histories of destinations that are gone have one part in this many of the vhost's bytes, at most.
const ENDED_SHARE: usize = 4;
/// Generously, what one message takes of its queue's history.
const MESSAGE_BYTES: usize = 256;

#[derive(Default)]
struct Group {
    order: BTreeSet<(Rank, HistoryId)>,
    bytes: usize,
}

#[derive(Default)]
pub struct Traces {
    options: HistoryOptions,
    histories: SlotMap<HistoryId, History>,
    by_destination: SecondaryMap<DestinationId, HistoryId>,
    /// For queues, exchanges and users.
    by_name: [HashMap<Arc<str>, HistoryId>; 3],
    /// Those that go on, and those that have ended.
    groups: [Group; 2],
    resized: Vec<HistoryId>,
    with_news: Vec<HistoryId>,
    /// When those are worth a batch of their own.
    due: Option<Millis>,
    /// Counts the checkpoints that have begun.
    checkpoint: u64,
    last_number: u64,
    last_recovered: u64,
    tapped_until: Millis,
}

/// Recording.
impl Traces {
    pub fn new(options: HistoryOptions) -> Self {
        Self { options, ..Self::default() }
    }

    #[inline(always)]
    pub fn wants(&self, kind: TraceKind, now: Millis) -> bool {
        match kind.class() {
            Class::Routine => self.options.enabled || self.is_tapped(now),
            Class::Tapped => self.is_tapped(now),
            _ => true,
        }
    }

    /// Whether a message with so many after it needs a label again, since its arrival may soon be forgotten. A search
    /// gives the other steps that of their arrival.
    #[inline(always)]
    pub fn wants_label(&self, later_messages: u64, now: Millis) -> bool {
        later_messages > (self.options.queue_bytes / MESSAGE_BYTES) as u64 || self.is_tapped(now)
    }

    #[inline(always)]
    pub fn is_tapped(&self, now: Millis) -> bool {
        now < self.tapped_until
    }

    /// Has passes recorded too.
    pub fn tap_until(&mut self, time: Millis) {
        self.tapped_until = self.tapped_until.max(time);
    }

    /// The id lasts until the operation ends.
    #[inline(always)]
    pub fn history_of(&mut self, destination: DestinationId, name: &DestinationName) -> HistoryId {
        match self.by_destination.get(destination) {
            Some(&id) if self.histories.contains_key(id) => id,
            _ => self.take_over(destination, name),
        }
    }

    /// A destination goes on with the history that its name has, from an earlier run or an earlier destination.
    #[cold]
    fn take_over(&mut self, destination: DestinationId, name: &DestinationName) -> HistoryId {
        let id = self.named_or_new(name);
        self.by_destination.insert(destination, id);
        self.histories[id].has_ended = false;
        self.histories[id].lanes_mut().1.for_each(|(_, lane)| lane.close_page());
        self.resized.push(id);
        id
    }

    fn named_or_new(&mut self, name: &DestinationName) -> HistoryId {
        let names = &mut self.by_name[name.attachment as usize];
        *names.entry(name.text.clone()).or_insert_with(|| self.histories.insert(History::new(name.clone())))
    }

    /// Takes the steps of an operation that has ended.
    pub fn keep(&mut self, steps: &[TraceStep], labels: &[u8], clock: &Clock) {
        let at = clock.wall();
        for step in steps {
            let Some(history) = self.histories.get_mut(step.history) else { continue };
            self.last_number += 1;
            if history.lane(step.kind.class()).push(step, (self.last_number, at), step.label.bytes(labels)) {
                self.resized.push(step.history);
            }
            if !history.has_news && self.options.enabled {
                history.has_news = true;
                self.with_news.push(step.history);
                self.due.get_or_insert(clock.now() + HISTORY_DELAY_MS);
            }
        }
        if !self.resized.is_empty() {
            self.trim();
        }
    }

    /// No destination has this name any more.
    pub fn end(&mut self, name: &DestinationName) {
        if let Some(&id) = self.by_name[name.attachment as usize].get(&name.text) {
            self.histories[id].has_ended = true;
            self.resized.push(id);
            self.trim();
        }
    }
}

/// The bounds.
impl Traces {
    pub fn bytes(&self) -> usize {
        self.groups[0].bytes + self.groups[1].bytes
    }

    #[inline(never)]
    fn trim(&mut self) {
        while let Some(id) = self.resized.pop() {
            if let Some(history) = self.histories.get_mut(id) {
                while history.bytes() > self.options.queue_bytes && history.drop_oldest_page() {}
                self.count(id);
            }
        }
        loop {
            let [going, ended] = &self.groups;
            let group = match self.options.vhost_bytes {
                most if ended.bytes > most / ENDED_SHARE => ended,
                most if self.bytes() > most => going,
                _ => return,
            };
            let Some(&(_, id)) = group.order.last() else { return };
            self.histories[id].drop_oldest_page();
            self.count(id);
        }
    }

    /// Counts a history as it now is, or forgets it if it is empty.
    fn count(&mut self, id: HistoryId) {
        let history = &mut self.histories[id];
        if let Some((has_ended, rank, bytes)) = history.counted {
            let group = &mut self.groups[usize::from(has_ended)];
            group.order.remove(&(rank, id));
            group.bytes -= bytes;
        }
        history.counted = history.rank().map(|rank| (history.has_ended, rank, history.bytes()));
        if let Some((has_ended, rank, bytes)) = history.counted {
            let group = &mut self.groups[usize::from(has_ended)];
            group.order.insert((rank, id));
            group.bytes += bytes;
        } else if let Some(History { name, .. }) = self.histories.remove(id) {
            self.by_name[name.attachment as usize].remove(&name.text);
        }
    }
}

/// The log.
impl Traces {
    /// When the steps that the log lacks are worth a batch, if nothing else has closed one by then.
    pub fn due(&self) -> Option<Millis> {
        self.due
    }

    /// What a checkpoint would take.
    pub fn weight(&self) -> usize {
        if self.options.enabled { self.bytes() } else { 0 }
    }

    /// Writes the steps that the log lacks. No operation may be under way.
    pub fn write_news(&mut self, records: &mut RecordWriter) {
        self.due = None;
        for id in self.with_news.drain(..) {
            let Some(history) = self.histories.get_mut(id) else { continue };
            history.has_news = false;
            let (name, lanes) = history.lanes_mut();
            for (class, lane) in lanes {
                lane.write_news(self.checkpoint, |piece| records.history(name, class as u8, piece));
            }
        }
    }

    /// Returns the histories that the checkpoint has to [`restate`](Self::restate).
    pub fn begin_checkpoint(&mut self) -> Vec<HistoryId> {
        self.checkpoint += 1;
        self.histories.keys().filter(|_| self.options.enabled).collect()
    }

    /// Writes pages until the records are `full`. True if that has stopped it.
    pub fn restate(&mut self, left: &mut Vec<HistoryId>, records: &mut RecordWriter, full: usize) -> bool {
        while let Some(&id) = left.last() {
            // Recovery adds only to a lane's latest page, so none may be written before the end of an older one.
            self.write_news(records);
            if let Some((name, lanes)) = self.histories.get_mut(id).map(History::lanes_mut) {
                for (class, lane) in lanes {
                    for piece in lane.restate(self.checkpoint) {
                        records.history(name, class as u8, piece);
                        if records.len() >= full {
                            return true;
                        }
                    }
                }
            }
            left.pop();
        }
        false
    }

    /// Applies a record. `exists` is whether a destination has its name.
    pub fn recover(&mut self, piece: &HistoryPiece, exists: bool) -> Read<()> {
        let class = *Class::ALL.get(usize::from(piece.class)).ok_or_else(|| bad("an unknown class of history"))?;
        self.last_number = self.last_number.max(piece.page.last);
        self.last_recovered = self.last_number;
        if self.options.enabled {
            let id = self.named_or_new(&piece.name);
            let history = &mut self.histories[id];
            history.lane(class).recover(piece.page.borrowed());
            history.has_ended = !exists;
            if history.counted.is_none_or(|(had_ended, _, bytes)| had_ended == exists || bytes != history.bytes()) {
                self.resized.push(id);
                self.trim();
            }
        }
        Ok(())
    }

    pub fn last_recovered(&self) -> u64 {
        self.last_recovered
    }
}

/// Looking back.
impl Traces {
    /// `keys` are the digests that the query's key may have.
    pub fn search(&self, query: &TraceQuery, keys: Vec<Digest>) -> TraceSearch {
        let mut search = TraceSearch::new(query.clone(), keys, self.last_recovered);
        match &query.destination {
            Some(wanted) => {
                let id = self.by_name[wanted.attachment() as usize].get(wanted.name());
                id.into_iter().for_each(|id| search.add(&self.histories[*id]))
            }
            None => self.histories.values().for_each(|history| search.add(history)),
        }
        search
    }
}
