//! The messages of one destination, indexed by id, by place, by expiry and by the end of their hold.

use crate::api::{Depth, MessageId, Millis};
use crate::collections::{IdSet, SortedMap};
use crate::model::{Core, Extra, NEVER, QueuedMessage, SortKey, State};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct QueueIndex {
    cores: SortedMap<Core>,
    extras: SortedMap<Extra>,
    /// By descending priority.
    levels: Vec<Level>,
    /// Of those that are ready or held.
    expiries: BTreeSet<(Millis, MessageId)>,
    holds: BTreeSet<(Millis, MessageId)>,
    depth: Depth,
    /// Some consumer does not simply take the head, so `fresh` is kept.
    watched: bool,
    /// What became ready since the consumers were last told.
    fresh: Vec<MessageId>,
}

/// The ready messages of one priority.
struct Level {
    priority: u8,
    /// Those in the place of their arrival, for which the order of ids is the order of places.
    plain: IdSet,
    ranked: BTreeMap<(i64, MessageId), MessageId>,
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
        self.cores.get(id.0).map(|core| self.queued(id, *core))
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
        self.cores.starting_at(id.0).map(|&(id, core)| (MessageId(id), self.queued(MessageId(id), core)))
    }

    #[inline]
    pub fn first_id_from(&self, id: MessageId) -> Option<MessageId> {
        self.cores.at_least(id.0).map(|found| MessageId(found.0))
    }

    pub fn first_arrived_since(&self, time: Millis) -> Option<MessageId> {
        self.cores.seek(|(_, core)| core.arrival < time).map(|found| MessageId(found.0))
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

    #[inline(always)]
    pub(super) fn remove(&mut self, id: MessageId) -> Option<QueuedMessage> {
        let core = self.cores.remove(id.0)?;
        let old = QueuedMessage::join(id, core, if core.has_extra { self.extras.remove(id.0) } else { None });
        self.unindex(id, &old);
        Some(old)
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
                let level = self.level(queued.priority);
                if queued.is_ranked(id) {
                    level.ranked.insert((queued.rank, queued.order), id);
                } else {
                    level.plain.insert(id.0);
                }
                if self.watched {
                    self.fresh.push(id);
                }
            }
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
                let level = self.level(queued.priority);
                if queued.is_ranked(id) {
                    level.ranked.remove(&(queued.rank, queued.order));
                } else {
                    level.plain.remove(id.0);
                }
            }
        }
        self.depth.waiting_bytes -= bytes;
        if queued.expires != NEVER {
            self.expiries.remove(&(queued.expires, id));
        }
    }

    #[inline]
    fn level(&mut self, priority: u8) -> &mut Level {
        // Where priorities have no gaps, the place follows from the highest.
        let guess = self.levels.first().map_or(0, |top| top.priority.wrapping_sub(priority)).into();
        let is_there = self.levels.get(guess).is_some_and(|level: &Level| level.priority == priority);
        let index = if is_there { guess } else { self.find_level(priority) };
        &mut self.levels[index]
    }

    #[inline(never)]
    fn find_level(&mut self, priority: u8) -> usize {
        let index = self.levels.partition_point(|level| level.priority > priority);
        if self.levels.get(index).is_none_or(|level| level.priority != priority) {
            self.levels.reserve_exact(1);
            self.levels.insert(index, Level { priority, plain: IdSet::default(), ranked: BTreeMap::new() });
        }
        index
    }

    /// The first ready message after this place, or with `None` the head.
    #[inline]
    pub fn ready_after(&self, after: Option<SortKey>) -> Option<MessageId> {
        self.levels.iter().find_map(|level| match after {
            Some(place) if level.priority > place.priority.0 => None,
            Some(place) if level.priority == place.priority.0 => self.next_in(level, (place.rank, place.order)),
            _ => self.head_of(level),
        })
    }

    /// The ready messages after this place, in the order of delivery.
    pub fn ready_in_order(&self, mut after: Option<SortKey>) -> impl Iterator<Item = (MessageId, QueuedMessage)> {
        std::iter::from_fn(move || {
            let id = self.ready_after(after)?;
            let queued = self.get(id)?;
            after = Some(queued.sort_key());
            Some((id, queued))
        })
    }

    /// The first ready message of the lowest priority.
    pub fn lowest_ready(&self) -> Option<MessageId> {
        self.levels.iter().rev().find_map(|level| self.head_of(level))
    }

    #[inline]
    fn head_of(&self, level: &Level) -> Option<MessageId> {
        self.earlier(level.plain.first().map(MessageId), level.ranked.first_key_value())
    }

    fn next_in(&self, level: &Level, after: (i64, MessageId)) -> Option<MessageId> {
        let from = match self.cores.get(after.1.0) {
            // The place is that of a message which is where its arrival put it.
            Some(core) if core.arrival as i64 == after.0 => Some(after.1.0 + 1),
            _ => self.cores.seek(|(id, core)| (core.arrival as i64, MessageId(*id)) <= after).map(|next| next.0),
        };
        let ranked =
            if level.ranked.is_empty() { None } else { level.ranked.range((after.0, after.1.next())..).next() };
        self.earlier(from.and_then(|id| level.plain.starting_at(id)).map(MessageId), ranked)
    }

    #[inline]
    fn earlier(&self, plain: Option<MessageId>, ranked: Option<(&(i64, MessageId), &MessageId)>) -> Option<MessageId> {
        let Some((&place, &ranked)) = ranked else { return plain };
        plain.filter(|&id| self.cores.get(id.0).is_some_and(|core| (core.arrival as i64, id) < place)).or(Some(ranked))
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

    /// Whether they need more in the log than an id and a content.
    pub fn extras(&self) -> usize {
        self.extras.len()
    }
}
