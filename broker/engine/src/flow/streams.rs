//! How the groups that read a stream move on.

use super::dispatcher::Dispatcher;
use crate::api::MessageId;
use crate::collections::ShortBytes;
use crate::model::{ConsumerId, MapId, Unacked};
use crate::op::{FollowUp, Reoffer};
use crate::queue::Queue;
use crate::session::{ConsumerState, ReadCursor};
use sluice_abi::Settlement;

impl Dispatcher<'_> {
    /// Puts a member that becomes active where its group left off. The first member says where a new group starts.
    pub(super) fn resume_group(&mut self, id: ConsumerId) {
        let queue = &self.router.queues[self.sessions[id].queue];
        let ReadCursor::Stream { next, group: Some(group), .. } = self.sessions.cursor_mut(id) else { return };
        if let Some(stored) = queue.next_of_group(group) {
            *next = stored;
        } else {
            self.store_offset(id, MessageId::NONE);
            self.router.conclude();
        }
    }

    pub(super) fn note_stream_delivery(&mut self, id: ConsumerId, message: MessageId) {
        let auto_ack = self.sessions[id].auto_ack;
        let ReadCursor::Stream { group: Some(_), unacked, .. } = self.sessions.cursor_mut(id) else { return };
        if auto_ack {
            self.store_offset(id, message.next());
            self.router.conclude();
        } else {
            unacked.insert(message.0);
        }
    }

    /// An ack or a reject moves a group on. After a requeue it reads again from that message.
    pub(super) fn settle_in_stream(&mut self, delivery: &Unacked, settlement: Settlement) {
        let Some(id) = delivery.consumer else { return };
        let has_ended = self.sessions[id].state == ConsumerState::Ended;
        let ReadCursor::Stream { next, group: Some(_), unacked } = self.sessions.cursor_mut(id) else { return };
        match settlement {
            Settlement::Ack | Settlement::Reject => {
                unacked.remove(delivery.id.0);
                self.router.op.push_acknowledged(id, delivery.id);
                self.store_offset(id, MessageId::NONE);
            }
            Settlement::Requeue if !has_ended => {
                *next = delivery.id.min(*next);
                self.router.op.push_follow_up(FollowUp::Reoffer(delivery.queue, Reoffer::PassedOver));
            }
            Settlement::Requeue | Settlement::Lost => {}
        }
    }

    /// Moves a group's offset up to the first message that this member has not acknowledged.
    fn store_offset(&mut self, id: ConsumerId, at_least: MessageId) {
        let consumer = &self.sessions[id];
        let ReadCursor::Stream { next, group: Some(group), unacked } = &consumer.cursor else { return };
        let (next, mut here) =
            (unacked.first().map_or(*next, MessageId).min(*next).max(at_least), self.router.at(consumer.queue));
        if here.queue.next_of_group(group).is_none_or(|stored| stored < next) {
            here.put_item(MapId::Groups, ShortBytes::new(group.as_bytes()), Some(Queue::group_item(next)));
        }
    }
}
