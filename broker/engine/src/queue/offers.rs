//! Which of a queue's ready messages can be offered now, and in which order all of them stand.

use super::index::QueueIndex;
use super::restraints::Restraints;
use crate::api::{MessageId, Millis};
use crate::model::{Details, NEVER, QueuedMessage, ScopeId, ScopedKey, SortKey, State};
use crate::op::Reoffer;
use std::ops::Bound;
use std::sync::Arc;

/// What consumers can be offered.
impl QueueIndex {
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.restraints.as_ref().is_some_and(|restraints| restraints.pause.is_some())
    }

    #[inline]
    pub fn has_offerable(&self) -> bool {
        let kept_back = |it: &Restraints| if it.pause.is_some() { u64::MAX } else { it.kept_back.len() as u64 };
        self.depth().ready > self.restraints.as_deref().map_or(0, kept_back)
    }

    pub fn keeps_any_back(&self) -> bool {
        self.restraints.as_ref().is_some_and(|restraints| !restraints.kept_back.is_empty())
    }

    /// Its place, if the message can be offered once the queue is not paused.
    pub fn place_if_offerable(&self, id: MessageId) -> Option<SortKey> {
        let key = self.sort_key(id, &self.get(id).filter(|queued| queued.state == State::Ready)?);
        self.restraints.as_ref().is_none_or(|it| !it.kept_back.contains_key(&key)).then_some(key)
    }

    /// The first after this place, or with `None` the head, whether or not the queue is paused.
    #[inline]
    pub fn offerable_after(&self, after: Option<SortKey>) -> Option<MessageId> {
        self.order.after(&self.cores, after)
    }

    pub fn offerable_in_order(&self, after: Option<SortKey>) -> impl Iterator<Item = (MessageId, QueuedMessage)> {
        self.in_order(after, Self::offerable_after)
    }
}

/// All that are ready, as limits and operators see them.
impl QueueIndex {
    /// The first after this place, or with `None` the head.
    pub fn ready_after(&self, after: Option<SortKey>) -> Option<MessageId> {
        let from = after.map_or(Bound::Unbounded, Bound::Excluded);
        let kept_back = self.restraints.as_ref().and_then(|it| it.kept_back.range((from, Bound::Unbounded)).next());
        let offerable = self.offerable_after(after);
        let Some((key, id)) = kept_back else { return offerable };
        offerable.filter(|other| self.place_of(*other) < Some(*key)).or(Some(*id))
    }

    pub fn ready_in_order(&self, after: Option<SortKey>) -> impl Iterator<Item = (MessageId, QueuedMessage)> {
        self.in_order(after, Self::ready_after)
    }

    /// The first of the lowest priority.
    pub fn lowest_ready(&self) -> Option<MessageId> {
        let offerable = self.order.lowest(&self.cores);
        let Some((last, _)) = self.restraints.as_ref().and_then(|it| it.kept_back.last_key_value()) else {
            return offerable;
        };
        let priority =
            offerable.and_then(|id| self.place_of(id)).map_or(last.priority, |key| key.priority.max(last.priority));
        self.ready_after(Some(SortKey { priority, rank: i64::MIN, second_rank: i64::MIN, order: MessageId::NONE }))
    }

    fn place_of(&self, id: MessageId) -> Option<SortKey> {
        self.get(id).map(|queued| self.sort_key(id, &queued))
    }

    fn in_order(
        &self,
        mut after: Option<SortKey>,
        next: impl Fn(&Self, Option<SortKey>) -> Option<MessageId>,
    ) -> impl Iterator<Item = (MessageId, QueuedMessage)> {
        std::iter::from_fn(move || {
            let id = next(self, after)?;
            let queued = self.get(id)?;
            after = Some(self.sort_key(id, &queued));
            Some((id, queued))
        })
    }
}

/// Keeping the restraints up to date with a message that comes to wait, or stops.
impl QueueIndex {
    fn restraints(&mut self) -> &mut Restraints {
        self.restraints.get_or_insert_default()
    }

    #[inline(never)]
    pub(super) fn index_restrained(&mut self, id: MessageId, queued: &QueuedMessage) {
        let (details, member) = (self.restraints().details.get(id.0).cloned(), (queued.order, id));
        let gain = details.as_ref().and_then(|details| details.ageing?.next_gain(queued.priority));
        self.restraints().gains.extend(gain.map(|time| (time, id)));
        let mut is_behind = false;
        for &lane in details.iter().flat_map(|details| &details.lanes) {
            let restraints = self.restraints();
            let members = restraints.lanes.entry(lane).or_default();
            let first = members.first().copied();
            restraints.lane_members += usize::from(members.insert(member));
            match first {
                Some(first) if first < member => is_behind = true,
                Some((_, overtaken)) => self.keep_back(overtaken),
                None => {}
            }
        }
        match (queued.state, queued.sort_key(details.as_deref())) {
            (State::Ready, key) if is_behind => _ = self.restraints().kept_back.insert(key, id),
            (State::Ready, key) => self.make_offerable(id, queued, key),
            _ => {}
        }
    }

    #[inline(never)]
    pub(super) fn unindex_restrained(&mut self, id: MessageId, queued: &QueuedMessage) {
        let restraints = self.restraints();
        let (details, member) = (restraints.details.get(id.0).cloned(), (queued.order, id));
        let gain = details.as_ref().and_then(|details| details.ageing?.next_gain(queued.priority));
        gain.into_iter().for_each(|time| _ = restraints.gains.remove(&(time, id)));
        if queued.state == State::Ready {
            let key = queued.sort_key(details.as_deref());
            if restraints.kept_back.remove(&key).is_some() {
                restraints.leave_gate(id, key);
            } else {
                self.withdraw(id, queued, key);
            }
        }
        for lane in details.iter().flat_map(|details| &details.lanes) {
            let restraints = self.restraints();
            let Some(members) = restraints.lanes.get_mut(lane) else { continue };
            restraints.lane_members -= usize::from(members.remove(&member));
            match members.first() {
                Some(&next) if member < next => _ = self.let_through(next.1),
                Some(_) => {}
                None => _ = restraints.lanes.remove(lane),
            }
        }
    }

    fn withdraw(&mut self, id: MessageId, queued: &QueuedMessage, key: SortKey) {
        self.order.remove(id, queued, key);
        self.restraints().end_probe(id);
        self.restraints().forget_passed(id);
    }

    /// Stops offering a message, if it is ready.
    fn keep_back(&mut self, id: MessageId) {
        let Some(queued) = self.get(id).filter(|queued| queued.state == State::Ready) else { return };
        let key = self.sort_key(id, &queued);
        if self.restraints().kept_back.insert(key, id).is_none() {
            self.withdraw(id, &queued, key);
        }
    }

    /// Offers a message again, unless something still keeps it back. False if it does not.
    fn let_through(&mut self, id: MessageId) -> bool {
        let Some(queued) = self.get(id).filter(|queued| queued.state == State::Ready) else { return false };
        let (key, restraints) = (self.sort_key(id, &queued), self.restraints());
        let is_free = !restraints.keeps_back(id, queued.order) && restraints.kept_back.remove(&key).is_some();
        if is_free {
            self.make_offerable(id, &queued, key);
        }
        is_free
    }
}

/// What deliver hooks ask for, and what time brings. No rollback takes any of it back.
impl QueueIndex {
    pub(super) fn wait_on(&mut self, id: MessageId, key: ScopedKey, until: Millis) {
        let Some(place) = self.place_if_offerable(id) else { return };
        self.restraints().close_gate(key, until, id, place);
        self.keep_back(id);
    }

    pub(super) fn pause(&mut self, scope: ScopeId, until: Millis) {
        self.restraints().pause = Some((until, scope));
    }

    /// One consumer does not take this message, perhaps on account of a key.
    #[inline]
    pub(super) fn pass_over(&mut self, id: MessageId, key: Option<ScopedKey>) {
        if key.is_some() || self.restraints.is_some() {
            let key = key.filter(|_| self.place_if_offerable(id).is_some());
            let restraints = self.restraints();
            restraints.end_probe(id);
            key.into_iter().for_each(|key| restraints.note_passed(id, key));
        }
    }

    /// True if that ends a pause.
    pub(super) fn reoffer(&mut self, which: Reoffer) -> bool {
        let Some(restraints) = &mut self.restraints else { return false };
        let scope = match which {
            Reoffer::PassedOver => return false,
            Reoffer::Scope(scope) => Some(scope),
            Reoffer::All => None,
            Reoffer::Key(key) => {
                restraints.open_gate(key);
                while let Some(id) = self.restraints().take_passed(key) {
                    self.announce(id);
                }
                return false;
            }
        };
        restraints.open_gates(scope);
        restraints.pause.take_if(|pause| scope.is_none_or(|scope| scope == pause.1)).is_some()
    }

    /// Whether [`Self::turn_gates`] has something to do.
    #[inline]
    pub fn has_open_gates(&self) -> bool {
        self.restraints.as_ref().is_some_and(|restraints| restraints.is_turning())
    }

    /// Has each open gate let one message out.
    pub(super) fn turn_gates(&mut self) {
        while let Some(id) = self.restraints.as_mut().and_then(|restraints| restraints.let_out()) {
            if !self.let_through(id) {
                self.restraints().end_probe(id);
            }
        }
    }

    /// When a pause ends, a gate opens or a message gains a priority.
    #[inline]
    pub fn next_change(&self) -> Millis {
        let Some(restraints) = &self.restraints else { return NEVER };
        let times = [
            restraints.pause.map(|it| it.0),
            restraints.next_reopening().map(|it| it.0),
            restraints.gains.first().map(|it| it.0),
        ];
        times.into_iter().flatten().min().unwrap_or(NEVER)
    }

    /// Makes one of the changes that are due. True if that ends a pause.
    pub(super) fn advance(&mut self, now: Millis) -> bool {
        let restraints = self.restraints();
        if let Some(&(_, id)) = restraints.gains.first().filter(|first| first.0 <= now) {
            let aged = |it: &Details| Details { ageing: it.ageing.map(|ageing| ageing.at(now)), ..it.clone() };
            self.put_details(id, self.details(id).map(aged).map(Arc::new));
        } else if let Some((_, key)) = restraints.next_reopening().filter(|first| first.0 <= now) {
            restraints.open_gate(key);
        } else {
            return restraints.pause.take_if(|pause| pause.0 <= now).is_some();
        }
        false
    }
}
