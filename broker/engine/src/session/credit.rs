//! Consumers that get only as many deliveries as their receivers ask for.

use super::consumer::{Allowance, ConsumerState};
use super::table::Sessions;
use crate::api::{Credit, MessageId};
use crate::model::{ConsumerId, DestinationId, SessionKey};
use crate::op::Op;

impl Sessions {
    pub fn set_credit(&mut self, op: &mut Op, key: SessionKey, Credit { consumer, limit, drain }: Credit) {
        let Some(&id) = self.sessions[key].consumers.get(&consumer) else { return };
        let consumer = &mut self.consumers[id];
        let Some(credit) = &mut consumer.credit else { return };
        credit.left = limit.wrapping_sub(credit.count).cast_signed().max(0).cast_unsigned();
        let draining = &mut self.rings[consumer.queue].draining;
        draining.retain(|other| *other != id);
        if drain {
            draining.push(id);
            op.scheduler.mark_dirty(consumer.queue);
        }
        self.wake_consumer(op, id);
    }

    #[inline]
    pub fn spend_credit(&mut self, id: ConsumerId) {
        if let Some(credit) = &mut self.consumers[id].credit {
            *credit = Allowance { count: credit.count.wrapping_add(1), left: credit.left.saturating_sub(1) };
        }
    }

    #[inline]
    pub fn has_drains(&self, queue: DestinationId) -> bool {
        self.rings.get(queue).is_some_and(|ring| !ring.draining.is_empty())
    }

    /// After a dispatch, uses up the credit of those that drain, and returns their counts. One that only waits for room
    /// has more to come.
    pub fn take_drained(&mut self, queue: DestinationId) -> Vec<(ConsumerId, u32)> {
        let mut drained = Vec::new();
        self.rings[queue].draining.retain(|id| {
            let consumer = &mut self.consumers[*id];
            let Some(credit) = &mut consumer.credit else { return false };
            let has_more = consumer.state == ConsumerState::Blocked && credit.left > 0;
            if !has_more {
                *credit = Allowance { count: credit.count.wrapping_add(credit.left), left: 0 };
                drained.push((*id, credit.count));
            }
            has_more
        });
        drained
    }

    /// Each time that the list has doubled, it loses the messages that have left the queue.
    pub fn add_unwanted(&mut self, id: ConsumerId, message: MessageId, is_there: impl Fn(MessageId) -> bool) {
        let unwanted = &mut self.consumers[id].unwanted;
        if unwanted.insert(message) && unwanted.len().is_power_of_two() {
            unwanted.retain(|message| is_there(*message));
        }
    }
}
