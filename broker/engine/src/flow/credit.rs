//! What a receiver says about the deliveries that it wants: how many more, and which never again.

use super::dispatcher::Dispatcher;
use crate::api::{BatchNumber, DeliveryTag, Event};
use crate::model::{DestinationId, SessionKey, Unacked};
use crate::op::OpResult;

impl Dispatcher<'_> {
    /// Call it only when the queue's consumers have had all that they can get.
    #[inline(never)]
    pub(super) fn finish_drains(&mut self, queue: DestinationId) {
        for (id, count) in self.sessions.take_drained(queue) {
            let (session, key) = (self.sessions[id].session, self.sessions[id].key);
            self.post(session, BatchNumber(0), Event::Drained(key, count));
        }
    }

    pub fn pass_over(&mut self, key: SessionKey, tag: DeliveryTag) -> OpResult {
        let Unacked { queue, id, consumer, .. } = *self.sessions[key].unacked_with(tag)?;
        if let Some(consumer) = consumer.filter(|_| self.router.topology.get(queue).is_some()) {
            let index = self.router.queues[queue].index();
            self.sessions.add_unwanted(consumer, id, |message| index.get(message).is_some());
        }
        Ok(())
    }
}
