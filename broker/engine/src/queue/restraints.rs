//! What keeps ready messages from being offered, without moving them: lanes, and the keys that they wait on.
//!
//! Only the messages' details are stored. A restart forgets who waits on what, and the hooks are simply asked again.

use crate::api::{MessageId, Millis};
use crate::collections::SortedMap;
use crate::model::{Details, NEVER, Pin, ScopeId, ScopedKey, SortKey};
use hashbrown::HashMap;
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Default)]
pub struct Restraints {
    pub details: SortedMap<Arc<Details>>,
    /// The message that has each pin.
    pub heirs: HashMap<Pin, MessageId>,
    /// The ready messages that are not offered.
    pub kept_back: BTreeMap<SortKey, MessageId>,
    /// The waiting and held messages of each lane, by their order and id. Only the first can be offered.
    pub lanes: HashMap<ScopedKey, BTreeSet<(MessageId, MessageId)>>,
    pub lane_members: usize,
    /// When each message that ages next gains a priority.
    pub gains: BTreeSet<(Millis, MessageId)>,
    /// An interceptor has said "not yet" for the whole queue.
    pub pause: Option<(Millis, ScopeId)>,

    gates: BTreeMap<ScopedKey, Gate>,
    gate_of: HashMap<MessageId, ScopedKey>,
    reopenings: BTreeSet<(Millis, ScopedKey)>,
    /// Open gates that have let this message out, and wait to see what becomes of it.
    probes: HashMap<MessageId, SmallVec<[ScopedKey; 1]>>,
    /// Open gates that are to let the next one out.
    turning: Vec<ScopedKey>,

    /// Those that were passed over with a key, both ways.
    passed: BTreeSet<(ScopedKey, MessageId)>,
    passed_with: HashMap<MessageId, SmallVec<[ScopedKey; 1]>>,
}

/// The messages that wait on one key. Once it opens they are let out one at a time, so that a hook which can take only
/// one more is asked about two, however many wait.
#[derive(Default)]
struct Gate {
    waiting: BTreeMap<SortKey, MessageId>,
    closed_until: Option<Millis>,
}

impl Restraints {
    /// Whether a ready message with this order must not be offered.
    pub fn keeps_back(&self, id: MessageId, order: MessageId) -> bool {
        let is_behind = |lane| self.lanes.get(lane).and_then(BTreeSet::first).is_some_and(|first| *first < (order, id));
        self.details.get(id.0).is_some_and(|details| details.lanes.iter().any(is_behind))
            || self.gate_of.contains_key(&id)
    }

    /// Has a message wait on a key, until this time at the latest.
    pub fn close_gate(&mut self, key: ScopedKey, until: Millis, id: MessageId, place: SortKey) {
        let gate = self.gates.entry(key).or_default();
        gate.waiting.insert(place, id);
        self.gate_of.insert(id, key);
        if gate.closed_until.is_none_or(|other| until < other) {
            gate.closed_until.replace(until).into_iter().for_each(|other| _ = self.reopenings.remove(&(other, key)));
            self.reopenings.extend((until != NEVER).then_some((until, key)));
        }
    }

    pub fn open_gate(&mut self, key: ScopedKey) {
        if let Some(until) = self.gates.get_mut(&key).and_then(|gate| gate.closed_until.take()) {
            self.reopenings.remove(&(until, key));
            self.turning.push(key);
        }
    }

    /// Those of one interceptor, or all.
    pub fn open_gates(&mut self, scope: Option<ScopeId>) {
        let keys: Vec<_> = self.gates.keys().copied().filter(|key| scope.is_none_or(|scope| scope == key.0)).collect();
        keys.into_iter().for_each(|key| self.open_gate(key));
    }

    pub fn next_reopening(&self) -> Option<(Millis, ScopedKey)> {
        self.reopenings.first().copied()
    }

    pub fn is_turning(&self) -> bool {
        !self.turning.is_empty()
    }

    /// The next message that an open gate lets out. Its gate lets out another after [`Self::end_probe`].
    pub fn let_out(&mut self) -> Option<MessageId> {
        loop {
            let key = self.turning.pop()?;
            let open = self.gates.get(&key).filter(|gate| gate.closed_until.is_none());
            if let Some((&place, &id)) = open.and_then(|gate| gate.waiting.first_key_value()) {
                self.leave_gate(id, place);
                self.probes.entry(id).or_default().push(key);
                return Some(id);
            }
        }
    }

    pub fn leave_gate(&mut self, id: MessageId, place: SortKey) {
        let Some(key) = self.gate_of.remove(&id) else { return };
        let Some(gate) = self.gates.get_mut(&key) else { return };
        gate.waiting.remove(&place);
        if gate.waiting.is_empty() {
            gate.closed_until.into_iter().for_each(|until| _ = self.reopenings.remove(&(until, key)));
            self.gates.remove(&key);
        }
    }

    /// A message has been asked about, or can no longer be.
    pub fn end_probe(&mut self, id: MessageId) {
        self.turning.extend(self.probes.remove(&id).into_iter().flatten());
    }

    pub fn note_passed(&mut self, id: MessageId, key: ScopedKey) {
        if self.passed.insert((key, id)) {
            self.passed_with.entry(id).or_default().push(key);
        }
    }

    pub fn forget_passed(&mut self, id: MessageId) {
        self.passed_with.remove(&id).into_iter().flatten().for_each(|key| _ = self.passed.remove(&(key, id)));
    }

    /// One of the messages that were passed over with this key, which is then forgotten.
    pub fn take_passed(&mut self, key: ScopedKey) -> Option<MessageId> {
        let &(_, id) = self.passed.range((key, MessageId::NONE)..).next().filter(|first| first.0 == key)?;
        self.forget_passed(id);
        Some(id)
    }
}
