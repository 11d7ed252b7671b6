//! Exclusive consumers: while a queue has any, one of them gets all its messages.

use super::dispatcher::Dispatcher;
use crate::model::{ConsumerId, DestinationId};
use std::cmp::Reverse;

impl Dispatcher<'_> {
    fn takers_of(&self, queue: DestinationId) -> Vec<ConsumerId> {
        self.sessions.consumers_of(queue).iter().copied().filter(|id| !self.sessions[*id].cursor.copies()).collect()
    }

    /// Of those with the highest priority, the oldest is the active one.
    pub(super) fn elect_exclusive(&mut self, queue: DestinationId) {
        let takers = self.takers_of(queue);
        let exclusive = takers.iter().filter(|id| self.sessions[**id].wants_all());
        let best = exclusive.min_by_key(|id| Reverse(self.sessions[**id].priority)).copied();
        for id in takers {
            if Some(id) == best { self.activate(id) } else { self.sessions.put_on_standby(id) }
        }
    }

    /// The last exclusive consumer has gone.
    pub(super) fn share_again(&mut self, queue: DestinationId) {
        self.takers_of(queue).into_iter().for_each(|id| self.activate(id));
    }
}
