//! One destination, lent for changes within an operation. Each change leaves its record and its way back.
//!
//! This is all of the vhost that a plugin's call can change.

use super::chain::Chain;
use crate::api::MessageId;
use crate::collections::{Item, ShortBytes, TtlMap};
use crate::model::{DestinationId, Details, MapId, NEVER, QueuedMessage, State};
use crate::op::{Op, OpResult, Reoffer, Savepoint, Undo};
use crate::queue::{Contents, Queue, QueueIndex, Queues};
use crate::topology::{DestinationState, Topology};
use sluice_message::Message;
use std::sync::Arc;

pub struct DestinationMut<'a> {
    pub id: DestinationId,
    pub op: &'a mut Op,
    pub declared: &'a DestinationState,
    pub queue: &'a mut Queue,
    pub contents: &'a mut Contents,
    pub chain: &'a mut Chain,
}

impl<'a> DestinationMut<'a> {
    #[inline(always)]
    pub fn new(
        id: DestinationId,
        op: &'a mut Op,
        topology: &'a Topology,
        queues: &'a mut Queues,
        chain: &'a mut Chain,
    ) -> Self {
        let (queue, contents) = queues.with_contents(id);
        Self { id, op, declared: &topology[id], queue, contents, chain }
    }

    #[inline]
    pub fn index(&self) -> &QueueIndex {
        self.queue.index()
    }

    /// The message, or `None` if it is damaged. It is for work that is likely to go on with the next messages.
    #[inline]
    pub fn read(&mut self, id: MessageId, queued: &QueuedMessage) -> OpResult<Option<Message>> {
        let outcome = self.contents.read(queued);
        if !self.contents.is_recent(queued.content) {
            self.op.budget.charge_read(queued.content, queued.body_bytes);
        }
        if outcome.is_err() && self.contents.should_read_ahead() {
            self.contents.read_ahead_of_work(self.queue.index(), id, queued, self.op.now());
        }
        outcome
    }

    /// Adds a message, and records it with the keys that it has.
    #[inline(always)]
    pub fn add(&mut self, id: MessageId, queued: &QueuedMessage) {
        self.op.push_undo(Undo::Queue(self.id, self.queue.add(id, queued)));
        self.record(id, queued);
        if queued.state == State::Held {
            self.op.scheduler.mark_retimed(self.id)
        } else {
            self.op.scheduler.mark_dirty(self.id)
        }
    }

    /// Changes a message, and records it with the keys that it now has.
    pub fn save(&mut self, id: MessageId, queued: QueuedMessage) {
        self.op.push_undo(Undo::Queue(self.id, self.queue.put(id, queued)));
        if queued.state != State::Unacked {
            self.op.scheduler.mark_retimed(self.id);
        }
        self.record(id, &queued);
    }

    #[inline(always)]
    fn record(&mut self, id: MessageId, queued: &QueuedMessage) {
        self.chain.record_message(
            &mut self.op.records,
            self.declared.in_log(),
            id,
            (queued, self.queue.index().details(id)),
        );
    }

    /// Changes the details of a message, which need not be there yet. The caller then records the message.
    pub fn edit_details(&mut self, id: MessageId, edit: impl FnOnce(&mut Details)) {
        let mut details = self.index().details(id).cloned().unwrap_or_default();
        edit(&mut details);
        if details.ageing.is_some() {
            self.op.scheduler.mark_retimed(self.id);
        }
        self.put_details(id, Some(details).filter(|details| *details != Details::default()).map(Arc::new));
    }

    /// Returns what they were.
    pub(super) fn put_details(&mut self, id: MessageId, details: Option<Arc<Details>>) -> Option<Arc<Details>> {
        if details.is_none() && self.index().details(id).is_none() {
            return None;
        }
        let old = self.queue.put_details(id, details);
        self.op.push_old_details(self.id, id, old.clone());
        old
    }

    /// Makes a transient message last as a persistent one would.
    pub fn store(&mut self, id: MessageId) -> OpResult {
        if let Some(queued) = self.index().get(id).filter(|queued| !queued.stored && self.declared.stored)
            && let Some(message) = self.read(id, &queued)?
        {
            self.op.release_content(queued.content);
            let content = self.contents.refer_to(self.op, &mut None, &message, true);
            self.save(id, QueuedMessage { content, stored: true, ..queued });
        }
        Ok(())
    }

    /// Records a message again, after its keys have changed.
    pub fn record_keys(&mut self, id: MessageId) {
        if let Some(queued) = self.index().get(id) {
            self.record(id, &queued);
        }
    }

    /// Notes that a receiver has a message. That is in memory alone.
    #[inline]
    pub fn mark_unacked(&mut self, id: MessageId) {
        if let Some(undo) = self.queue.mark_unacked(id) {
            self.op.push_undo(Undo::Queue(self.id, undo));
        }
    }

    /// Has messages offered again. No rollback takes that back.
    pub fn reoffer(&mut self, which: Reoffer) {
        self.queue.reoffer(which);
        self.op.scheduler.mark_dirty(self.id);
    }

    pub fn map(&self, map: MapId) -> &TtlMap {
        self.chain.map(self.queue, map)
    }

    pub fn put_item(&mut self, map: MapId, key: ShortBytes, new: Option<Item>) {
        let old = self.set_item(map, key.clone(), new.clone());
        if old.is_none() && new.is_none() {
            return;
        }
        let is_logged = !matches!(map, MapId::State(scope) | MapId::Timers(scope) if self.chain.scope(scope).unlogged);
        self.op.records.item(self.declared.in_log().filter(|_| is_logged), map, &key, new.as_ref());
        if new.as_ref().is_some_and(|item| item.expires != NEVER) {
            self.op.scheduler.mark_retimed(self.id);
        }
        self.op.push_old_item(self.id, map, key, old);
    }

    /// With no record and no way back. Returns what the item was.
    pub fn set_item(&mut self, map: MapId, key: ShortBytes, item: Option<Item>) -> Option<Item> {
        match map {
            MapId::Notes | MapId::Groups => self.queue.put_item(map, key, item),
            MapId::State(_) | MapId::Timers(_) => self.chain.put_item(map, key, item),
        }
    }

    /// Applies an entry of the undo log that is about this destination, or about none.
    pub fn undo(&mut self, undo: Undo) {
        debug_assert!(undo.destination().is_none_or(|id| id == self.id));
        match undo {
            Undo::Queue(_, undo) => self.queue.undo(undo),
            Undo::Key(_, scope, undo) => self.chain.undo(scope, undo),
            Undo::Item(_, map) => {
                self.op.pop_old_item().into_iter().for_each(|(key, old)| _ = self.set_item(map, key, old))
            }
            Undo::Details(_, id) => _ = self.queue.put_details(id, self.op.pop_old_details()),
            Undo::Reference(content) => self.contents.release(content),
            Undo::Waiter(_) => debug_assert!(false, "no hook makes a waiter"),
        }
    }

    /// Takes back changes that were all made here.
    pub fn roll_back(&mut self, savepoint: Savepoint) {
        while let Some(undo) = self.op.unwind(savepoint) {
            self.undo(undo);
        }
    }
}
