//! What changes in the tables when a client of an earlier engine comes back.

use super::table::Sessions;
use crate::api::{ClientId, ConsumerKey, DeliveryTag};
use crate::model::{ConsumerId, DestinationId, SessionKey};
use crate::op::{Interrupt, OpResult};

impl Sessions {
    /// Holds back what could take something from a client that is on its way here.
    #[inline]
    pub fn await_returns(&self) -> OpResult {
        if self.absences.awaited.is_empty() { Ok(()) } else { Err(Interrupt::Wait) }
    }

    /// Whether a queue that loses its last consumer now may get it back.
    pub fn expects_consumers(&self) -> bool {
        self.absences.is_suspending || self.is_handing_over()
    }

    /// Whether the deliveries that come back now may go on being their receivers' in the next engine.
    pub fn is_handing_over(&self) -> bool {
        self.stopping && !self.absences.absent.is_empty()
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    pub fn let_reconnect(&mut self, id: ClientId) {
        self.clients.get_mut(&id).into_iter().for_each(|client| client.can_reconnect = true);
    }

    pub fn can_reconnect(&self, id: ClientId) -> bool {
        self.client(id).is_some_and(|client| client.can_reconnect)
    }

    /// Tags go on from this one.
    pub fn inherit_tags(&mut self, key: SessionKey, last: DeliveryTag) {
        (self.sessions[key].last_tag, self.sessions[key].inherited_tags) = (last, last);
    }

    pub fn inherit_count(&mut self, id: ConsumerId, count: u32) {
        self.consumers[id].credit.iter_mut().for_each(|credit| credit.count = count);
    }

    /// As if it had been the first to subscribe to its queue.
    pub fn put_first(&mut self, id: ConsumerId) {
        let all = &mut self.rings[self.consumers[id].queue].all;
        all.retain(|other| *other != id);
        all.insert(0, id);
    }

    pub fn consumer_of(&self, key: SessionKey, consumer: ConsumerKey, queue: DestinationId) -> Option<ConsumerId> {
        self.sessions[key].consumers.get(&consumer).copied().filter(|id| self.consumers[*id].queue == queue)
    }
}
