//! One destination's messages, ids and notes. A change that is part of an operation returns its way back.

use super::index::QueueIndex;
use crate::api::{BatchNumber, ContentId, MessageId, Millis, QueueCounters};
use crate::collections::{Item, ShortBytes, TtlMap};
use crate::model::{Block, Details, IdBounds, MapId, QueuedMessage, ScopeId, ScopedKey, Serial, State};
use crate::op::{Count, QueueUndo, Reoffer};
use crate::record::RecordWriter;
use std::collections::VecDeque;
use std::sync::Arc;

#[derive(Default)]
pub struct Queue {
    index: QueueIndex,
    ids: IdBounds,
    /// For each batch that is not yet on disk, the first message that must wait for it.
    unsynced: VecDeque<(MessageId, BatchNumber)>,
    /// The batch that holds the record that says that this queue delivers.
    exposed_in: BatchNumber,
    counters: QueueCounters,
    notes: TtlMap,
    groups: TtlMap,
    consumers: u32,
    last_used: Millis,
    /// Its consumers are to start again from the head.
    wants_reoffer: bool,
    /// A pause has ended since they last heard.
    has_resumed: bool,
}

/// Its messages.
impl Queue {
    #[inline]
    pub fn index(&self) -> &QueueIndex {
        &self.index
    }

    #[inline(always)]
    pub fn add(&mut self, id: MessageId, queued: &QueuedMessage) -> QueueUndo {
        self.index.add(id, queued);
        QueueUndo::Added(id)
    }

    pub fn put(&mut self, id: MessageId, queued: QueuedMessage) -> QueueUndo {
        QueueUndo::Message(id, self.index.put(id, Some(queued)))
    }

    #[inline]
    pub fn mark_unacked(&mut self, id: MessageId) -> Option<QueueUndo> {
        self.index.set_state(id, State::Unacked).map(|old| QueueUndo::State(id, old))
    }

    /// Hands the way back to `keep`, as a copy of so large a value would stall. Returns its content, and if it was stored.
    #[inline(always)]
    pub fn remove(&mut self, id: MessageId, mut keep: impl FnMut(QueueUndo)) -> Option<(ContentId, bool)> {
        let core = self.index.cores.remove(id.0)?;
        let old = self.index.remove_rest(id, core);
        if core.has_extra {
            keep(QueueUndo::Message(id, Some(old)))
        } else {
            keep(QueueUndo::Removed(id, core))
        }
        Some((old.content, old.stored))
    }

    /// Returns what they were.
    pub fn put_details(&mut self, id: MessageId, details: Option<Arc<Details>>) -> Option<Arc<Details>> {
        self.index.put_details(id, details)
    }

    /// Removes a message with its details, with no way back. Returns its content, if it was there.
    pub fn forget(&mut self, id: MessageId) -> Option<ContentId> {
        let content = self.index.remove(id).map(|queued| queued.content);
        if self.index.details(id).is_some() {
            self.index.put_details(id, None);
        }
        content
    }

    /// With no way back. It must be plain, and no message may be within its range.
    pub fn add_block(&mut self, block: Block) {
        self.skip_ids_below(MessageId(block.last().0).next());
        self.index.add_block(block);
    }

    pub fn undo(&mut self, undo: QueueUndo) {
        match undo {
            QueueUndo::Message(id, old) => _ = self.index.put(id, old),
            QueueUndo::Removed(id, core) => _ = self.index.put(id, Some(QueuedMessage::join(id, core, None))),
            QueueUndo::Added(id) => _ = self.index.put(id, None),
            QueueUndo::State(id, old) => _ = self.index.set_state(id, old),
            QueueUndo::Ids { next, reserved } => (self.ids.next, self.ids.reserved) = (next, reserved),
        }
    }

    pub fn was_delivered(&self, id: MessageId, queued: &QueuedMessage) -> bool {
        queued.redelivered || id < self.ids.suspect_below
    }

    /// Notes that this message, and all after it, may be delivered only once the open batch is on disk.
    #[inline]
    pub fn await_sync(&mut self, records: &RecordWriter, id: MessageId) {
        if let Some(last) = self.unsynced.back_mut().filter(|last| last.1 == records.open_batch()) {
            last.0 = last.0.min(id);
        } else {
            while self.unsynced.pop_front_if(|first| first.1 <= records.synced_batch()).is_some() {}
            self.unsynced.push_back((id, records.open_batch()));
        }
    }

    /// The batch that must be on disk before this message is delivered.
    #[inline]
    pub fn sync_barrier(&self, id: MessageId) -> BatchNumber {
        self.unsynced.iter().rfind(|(first, _)| *first <= id).map_or(BatchNumber(0), |found| found.1)
    }
}

/// Its ids. Where a method takes the log's name for the queue, it records the change.
impl Queue {
    #[inline]
    pub fn ids(&self) -> &IdBounds {
        &self.ids
    }

    #[inline]
    pub(super) fn take_id(&mut self) -> (MessageId, QueueUndo) {
        let IdBounds { next, reserved, .. } = self.ids;
        self.ids.next = next.next();
        (next, QueueUndo::Ids { next, reserved })
    }

    pub(super) fn reserve_ids(
        &mut self,
        records: &mut RecordWriter,
        serial: Option<Serial>,
        below: MessageId,
    ) -> QueueUndo {
        let IdBounds { next, reserved, .. } = self.ids;
        self.ids.reserved = below;
        records.id_bounds(serial, &self.ids);
        QueueUndo::Ids { next, reserved }
    }

    /// Gives out no id below this one.
    pub fn skip_ids_below(&mut self, id: MessageId) {
        self.ids.next = self.ids.next.max(id);
    }

    /// Records, once in each run, that this queue delivers. After a crash its messages are therefore flagged as
    /// redelivered, although no delivery has a record of its own. Returns the batch that holds the record.
    pub fn expose(&mut self, records: &mut RecordWriter, serial: Option<Serial>) -> BatchNumber {
        if serial.is_some() && !std::mem::replace(&mut self.ids.exposed, true) {
            records.id_bounds(serial, &self.ids);
            self.exposed_in = records.open_batch();
        }
        self.exposed_in
    }

    /// Ends a run in which it delivered. Unless that ended cleanly, any of its messages may have been delivered.
    pub fn end_exposure(&mut self, records: &mut RecordWriter, serial: Option<Serial>, is_clean: bool) {
        if std::mem::take(&mut self.ids.exposed) {
            self.ids.suspect_below = if is_clean { self.ids.suspect_below } else { self.ids.next };
            records.id_bounds(serial, &self.ids);
        }
    }

    pub fn recover_exposure(&mut self, suspect_below: MessageId, exposed: bool) {
        (self.ids.suspect_below, self.ids.exposed) = (suspect_below, exposed);
    }
}

/// Its notes, its counters, and what it must know of its consumers.
impl Queue {
    pub fn notes(&self) -> &TtlMap {
        &self.notes
    }

    pub fn groups(&self) -> &TtlMap {
        &self.groups
    }

    /// Sets or removes a note or a group's offset, and returns what it was.
    pub fn put_item(&mut self, map: MapId, key: ShortBytes, item: Option<Item>) -> Option<Item> {
        if map == MapId::Groups { &mut self.groups } else { &mut self.notes }.put(key, item)
    }

    pub fn counters(&self) -> QueueCounters {
        self.counters
    }

    #[inline]
    pub(super) fn count(&mut self, count: Count) {
        let counters = &mut self.counters;
        *match count {
            Count::Enqueued => &mut counters.enqueued,
            Count::Requeued => &mut counters.requeued,
            Count::Dropped => &mut counters.dropped,
            Count::Refused => &mut counters.refused,
            Count::Removed(reason) => &mut counters.removed[reason as usize],
        } += 1;
    }

    #[inline]
    pub fn count_delivery(&mut self, redelivered: bool) {
        self.counters.delivered += 1;
        self.counters.redelivered += u64::from(redelivered);
    }

    #[inline]
    pub fn consumers(&self) -> u32 {
        self.consumers
    }

    pub fn add_consumer(&mut self) {
        self.consumers += 1;
    }

    pub fn remove_consumer(&mut self, now: Millis) {
        (self.consumers, self.last_used) = (self.consumers - 1, now);
        if self.consumers == 0 {
            self.index.set_watched(false);
        }
    }

    /// Some consumer does not simply take the head, and must hear of each message that becomes ready.
    #[inline]
    pub fn watch(&mut self) {
        self.index.set_watched(true);
    }

    pub fn last_used(&self) -> Millis {
        self.last_used
    }

    pub fn mark_used(&mut self, now: Millis) {
        self.last_used = now;
    }
}

/// What it offers. None of this is part of an operation.
impl Queue {
    /// See [`Deferral`].
    pub fn defer(&mut self, id: MessageId, deferral: Deferral) {
        match deferral {
            Deferral::PassOver(key) => self.index.pass_over(id, key),
            Deferral::WaitOn(key, until) => self.index.wait_on(id, key, until),
            Deferral::Pause(scope, until) => self.index.pause(scope, until),
        }
    }

    pub fn reoffer(&mut self, which: Reoffer) {
        self.has_resumed |= self.index.reoffer(which);
        self.wants_reoffer |= self.index.is_watched() && !matches!(which, Reoffer::Key(_));
    }

    /// Makes one of the changes of [`QueueIndex::next_change`].
    pub fn advance(&mut self, now: Millis) {
        self.has_resumed |= self.index.advance(now);
    }

    /// Whether its consumers have something to hear.
    #[inline]
    pub fn has_news(&self) -> bool {
        self.wants_reoffer || self.has_resumed || !self.index.fresh().is_empty() || self.index.has_open_gates()
    }

    #[inline]
    pub fn turn_gates(&mut self) {
        self.index.turn_gates();
    }

    pub fn wants_reoffer(&self) -> bool {
        self.wants_reoffer
    }

    /// Its consumers have heard.
    pub fn clear_news(&mut self) {
        (self.wants_reoffer, self.has_resumed) = (false, false);
        self.index.clear_fresh();
    }
}

/// A deliver hook's "not yet", which leaves the message where it is.
#[derive(Clone, Copy)]
pub enum Deferral {
    /// For this consumer.
    PassOver(Option<ScopedKey>),
    /// For all that wait on the key.
    WaitOn(ScopedKey, Millis),
    /// For the whole queue.
    Pause(ScopeId, Millis),
}
