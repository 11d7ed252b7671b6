//! The messages of one destination, indexed by id, by place, by expiry and by the end of their hold.

use super::cores::Cores;
use super::order::DeliveryOrder;
use super::restraints::Restraints;
use crate::api::{Depth, MessageId, Millis};
use crate::collections::SortedMap;
use crate::model::{Block, Core, Details, Extra, NEVER, Pin, QueuedMessage, ScopeId, SortKey, State};
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Default)]
pub struct QueueIndex {
    pub(super) cores: Cores,
    extras: SortedMap<Extra>,
    /// The ready messages, but for those that `restraints` keeps back.
    pub(super) order: DeliveryOrder,
    /// Only a queue whose plugins need them has any.
    pub(super) restraints: Option<Box<Restraints>>,
    /// Of those that are ready or held.
    expiries: BTreeSet<(Millis, MessageId)>,
    holds: BTreeSet<(Millis, MessageId)>,
    depth: Depth,
    /// Some consumer does not simply take the head, so `fresh` is kept.
    watched: bool,
    /// What became ready since the consumers were last told.
    fresh: Vec<MessageId>,
}

impl QueueIndex {
    pub fn len(&self) -> usize {
        self.cores.len()
    }

    #[inline]
    pub fn depth(&self) -> &Depth {
        &self.depth
    }

    #[inline]
    pub fn is_watched(&self) -> bool {
        self.watched
    }

    #[inline]
    pub(super) fn set_watched(&mut self, watched: bool) {
        self.watched = watched;
        if !watched {
            self.fresh = Vec::new();
        }
    }

    #[inline]
    pub fn fresh(&self) -> &[MessageId] {
        &self.fresh
    }

    pub(super) fn clear_fresh(&mut self) {
        self.fresh.clear();
    }

    /// Those that are ready or held.
    pub fn waiting(&self) -> u64 {
        self.depth.ready + self.depth.held
    }

    #[inline(always)]
    pub fn get(&self, id: MessageId) -> Option<QueuedMessage> {
        self.cores.get(id.0).map(|core| self.queued(id, core))
    }

    /// The message, if it is ready or held.
    pub fn get_waiting(&self, id: MessageId) -> Option<QueuedMessage> {
        self.get(id).filter(|queued| queued.state != State::Unacked)
    }

    #[inline(always)]
    fn queued(&self, id: MessageId, core: Core) -> QueuedMessage {
        QueuedMessage::join(id, core, if core.has_extra { self.extras.get(id.0).copied() } else { None })
    }

    /// All of them from this id on, by id.
    pub fn starting_at(&self, id: MessageId) -> impl Iterator<Item = (MessageId, QueuedMessage)> {
        self.cores.starting_at(id.0).map(|(id, core)| (MessageId(id), self.queued(MessageId(id), core)))
    }

    #[inline]
    pub fn first_id_from(&self, id: MessageId) -> Option<MessageId> {
        self.cores.id_at_least(id.0).map(MessageId)
    }

    pub fn first_arrived_since(&self, time: Millis) -> Option<MessageId> {
        self.cores.seek(|(_, core)| core.arrival < time).map(MessageId)
    }

    /// Adds, changes or removes a message, and returns what it was.
    pub(super) fn put(&mut self, id: MessageId, new: Option<QueuedMessage>) -> Option<QueuedMessage> {
        let Some(new) = new else { return self.remove(id) };
        let (core, extra) = new.split(id);
        let old_core = self.cores.insert(id.0, core);
        let has_extra = extra.is_some() || old_core.is_some_and(|core| core.has_extra);
        let old_extra = if has_extra { self.extras.put(id.0, extra) } else { None };
        let old = old_core.map(|core| QueuedMessage::join(id, core, old_extra));
        if let Some(old) = &old {
            self.unindex(id, old);
        }
        self.index(id, &new);
        old
    }

    /// [`Self::put`], for an id that is not there.
    #[inline(always)]
    pub(super) fn add(&mut self, id: MessageId, queued: &QueuedMessage) {
        let (core, extra) = queued.split(id);
        let old = self.cores.insert(id.0, core);
        debug_assert!(old.is_none(), "the id is new");
        if let Some(extra) = extra {
            self.extras.insert(id.0, extra);
        }
        self.index(id, queued);
    }

    /// For recovery. It must be plain, and no message may be within its range.
    pub(super) fn add_block(&mut self, block: Block) {
        self.depth.ready += block.len() as u64;
        self.depth.waiting_bytes += block.body_bytes();
        self.order.insert_plain(block.priorities());
        self.cores.add_block(block);
    }

    /// The first packed block that begins at this id or later.
    pub fn block_from(&self, id: MessageId) -> Option<&Block> {
        self.cores.block_from(id.0)
    }

    /// Whether this id is within the range of a packed block.
    pub fn has_block_around(&self, id: MessageId) -> bool {
        self.cores.block_around(id.0).is_some()
    }

    /// How many messages are in plain blocks, and the size of those blocks.
    pub fn in_plain_blocks(&self) -> (usize, usize) {
        self.cores.in_plain_blocks()
    }

    pub(super) fn remove(&mut self, id: MessageId) -> Option<QueuedMessage> {
        self.cores.remove(id.0).map(|core| self.remove_rest(id, core))
    }

    /// Finishes the removal of a message whose core has gone.
    #[inline(always)]
    pub(super) fn remove_rest(&mut self, id: MessageId, core: Core) -> QueuedMessage {
        let old = QueuedMessage::join(id, core, if core.has_extra { self.extras.remove(id.0) } else { None });
        self.unindex(id, &old);
        old
    }

    /// Moves a message to another state, changes nothing else, and returns the state that it had.
    #[inline(always)]
    pub(super) fn set_state(&mut self, id: MessageId, state: State) -> Option<State> {
        let core = self.cores.get_mut(id.0)?;
        let before = *core;
        core.state = state;
        let old = self.queued(id, before);
        self.unindex(id, &old);
        self.index(id, &QueuedMessage { state, ..old });
        Some(old.state)
    }

    #[inline(always)]
    fn index(&mut self, id: MessageId, queued: &QueuedMessage) {
        let bytes = u64::from(queued.body_bytes);
        match queued.state {
            State::Unacked => {
                self.depth.unacked += 1;
                self.depth.unacked_bytes += bytes;
                return;
            }
            State::Held => {
                self.depth.held += 1;
                self.holds.insert((queued.held_until, id));
            }
            State::Ready => {
                self.depth.ready += 1;
                if self.restraints.is_none() {
                    self.make_offerable(id, queued, queued.sort_key(None));
                }
            }
        }
        if self.restraints.is_some() {
            self.index_restrained(id, queued);
        }
        self.depth.waiting_bytes += bytes;
        if queued.expires != NEVER {
            self.expiries.insert((queued.expires, id));
        }
    }

    #[inline(always)]
    fn unindex(&mut self, id: MessageId, queued: &QueuedMessage) {
        let bytes = u64::from(queued.body_bytes);
        match queued.state {
            State::Unacked => {
                self.depth.unacked -= 1;
                self.depth.unacked_bytes -= bytes;
                return;
            }
            State::Held => {
                self.depth.held -= 1;
                self.holds.remove(&(queued.held_until, id));
            }
            State::Ready => {
                self.depth.ready -= 1;
                if self.restraints.is_none() {
                    self.order.remove(id, queued, queued.sort_key(None));
                }
            }
        }
        if self.restraints.is_some() {
            self.unindex_restrained(id, queued);
        }
        self.depth.waiting_bytes -= bytes;
        if queued.expires != NEVER {
            self.expiries.remove(&(queued.expires, id));
        }
    }

    #[inline]
    pub fn details(&self, id: MessageId) -> Option<&Details> {
        self.restraints.as_ref()?.details.get(id.0).map(Arc::as_ref)
    }

    pub fn has_details(&self) -> bool {
        self.restraints.as_ref().is_some_and(|restraints| !restraints.details.is_empty())
    }

    /// A little more than they take in the log.
    pub fn details_bytes(&self) -> usize {
        self.restraints.as_ref().map_or(0, |restraints| 48 * restraints.details.len() + 24 * restraints.lane_members)
    }

    /// Sets or removes the details of a message, which need not be there yet or any more, and returns what they were.
    pub(super) fn put_details(&mut self, id: MessageId, new: Option<Arc<Details>>) -> Option<Arc<Details>> {
        let queued = self.get(id);
        queued.iter().for_each(|queued| self.unindex(id, queued));
        let restraints = self.restraints.get_or_insert_default();
        let old = restraints.details.put(id.0, new.clone());
        old.iter().flat_map(|old| &old.pins).for_each(|pin| _ = restraints.heirs.remove(pin));
        restraints.heirs.extend(new.iter().flat_map(|new| &new.pins).map(|pin| (*pin, id)));
        queued.iter().for_each(|queued| self.index(id, queued));
        old
    }

    /// The message that an interceptor means by an id: that one, or the one that it was merged into.
    pub fn meant_by(&self, scope: ScopeId, id: MessageId) -> MessageId {
        self.restraints.as_ref().and_then(|it| it.heirs.get(&Pin(scope, id))).copied().unwrap_or(id)
    }

    #[inline]
    pub fn sort_key(&self, id: MessageId, queued: &QueuedMessage) -> SortKey {
        queued.sort_key(self.details(id))
    }

    #[inline(always)]
    pub(super) fn make_offerable(&mut self, id: MessageId, queued: &QueuedMessage, key: SortKey) {
        self.order.insert(id, queued, key);
        self.announce(id);
    }

    /// Has the consumers that passed this message by hear of it.
    #[inline(always)]
    pub(super) fn announce(&mut self, id: MessageId) {
        if self.watched {
            self.fresh.push(id);
        }
    }

    /// The time and the id of the message that expires next.
    #[inline]
    pub fn next_expiry(&self) -> Option<(Millis, MessageId)> {
        self.expiries.first().copied()
    }

    /// The time and the id of the hold that ends next.
    #[inline]
    pub fn next_release(&self) -> Option<(Millis, MessageId)> {
        self.holds.first().copied()
    }

    pub fn in_order_of_expiry(&self) -> impl Iterator<Item = (MessageId, QueuedMessage)> {
        self.expiries.iter().filter_map(|&(_, id)| Some((id, self.get(id)?)))
    }

    pub fn in_order_of_release(&self) -> impl Iterator<Item = (MessageId, QueuedMessage)> {
        self.holds.iter().filter_map(|&(_, id)| Some((id, self.get(id)?)))
    }

    /// Whether they need more in the log than an id and a content.
    pub fn extras(&self) -> usize {
        self.extras.len()
    }
}
