//! Each interceptor has a hold of its own on a message, which is offered once none is left.

use super::destination::DestinationMut;
use crate::api::MessageId;
use crate::model::{Hold, Holds, NEVER, Pin, QueuedMessage, ScopeId, State};

impl DestinationMut<'_> {
    /// Those that have not ended.
    pub fn holds_of(&self, id: MessageId, queued: &QueuedMessage) -> Holds {
        let last = (queued.state == State::Held).then_some(Hold { until: queued.held_until, by: queued.held_by });
        let others = self.index().details(id).into_iter().flat_map(|details| details.other_holds.iter().copied());
        last.into_iter().chain(others).filter(|hold| hold.until > self.op.now()).collect()
    }

    /// Whether an interceptor other than this one holds it until a release.
    pub fn is_pinned(&self, id: MessageId, queued: &QueuedMessage, scope: ScopeId) -> bool {
        self.holds_of(id, queued).iter().any(|hold| hold.by != scope && hold.until == NEVER)
    }

    /// Gives a message these holds and no others, and returns it as it is then to be added or saved.
    pub fn with_holds(&mut self, id: MessageId, queued: QueuedMessage, mut holds: Holds) -> QueuedMessage {
        holds.sort_unstable();
        let lasts = |pin: &Pin| holds.iter().any(|hold| hold.by == pin.0);
        if self.index().details(id).is_some_and(|details| !details.pins.iter().all(lasts)) {
            self.edit_details(id, |details| details.pins.retain(lasts));
        }
        let last = holds.pop();
        if self.index().details(id).map_or(&[][..], |details| &details.other_holds) != &holds[..] {
            self.edit_details(id, |details| details.other_holds = holds.into_vec());
        }
        match last {
            Some(hold) => queued.held(hold.until, hold.by),
            None if self.declared.is_queue() && !queued.superseded => queued.ready(),
            // An exchange or a user sends the message on, when its due work is next run.
            None => queued.held(0, queued.held_by),
        }
    }

    pub fn save_held(&mut self, id: MessageId, queued: QueuedMessage, holds: Holds) {
        let queued = self.with_holds(id, queued, holds);
        self.save(id, queued);
    }

    pub fn end_holds(&mut self, id: MessageId, queued: QueuedMessage) {
        self.save_held(id, queued, Holds::new());
    }

    pub fn is_held_by(&self, id: MessageId, scope: ScopeId) -> bool {
        self.index().get(id).is_some_and(|queued| self.holds_of(id, &queued).iter().any(|hold| hold.by == scope))
    }

    /// What other interceptors hold it for, until a release.
    pub fn pins_of(&self, id: MessageId, queued: &QueuedMessage, merger: ScopeId) -> Vec<Pin> {
        let earlier = self.index().details(id).map_or(&[][..], |details| &details.pins);
        let holders = self.holds_of(id, queued).into_iter().filter(|hold| hold.until == NEVER).map(|hold| hold.by);
        let own = holders.filter(|by| earlier.iter().all(|pin| pin.0 != *by)).map(|by| Pin(by, id));
        earlier.iter().copied().chain(own).filter(|pin| pin.0 != merger).collect()
    }

    /// Ends one interceptor's hold, unless the id is that of one pin among several.
    pub fn release(&mut self, named: MessageId, scope: ScopeId) {
        let id = self.index().meant_by(scope, named);
        let Some(queued) = self.index().get(id).filter(|queued| queued.state == State::Held) else { return };
        let mut is_wanted = false;
        if id != named {
            self.edit_details(id, |details| {
                details.pins.retain(|pin| *pin != Pin(scope, named));
                is_wanted = details.pins.iter().any(|pin| pin.0 == scope);
            });
        }
        let mut holds = self.holds_of(id, &queued);
        holds.retain(|hold| hold.by != scope || is_wanted);
        self.save_held(id, queued, holds);
    }
}
