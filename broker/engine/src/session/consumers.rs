//! How consumers come and go, take turns, wait and wake.

use super::consumer::{Consumer, ConsumerState, ReadCursor};
use super::table::Sessions;
use crate::model::{ConsumerId, ConsumerNumber, DestinationId, SessionKey};
use crate::op::Op;
use crate::queue::Queue;

impl Sessions {
    pub fn next_consumer_number(&self) -> ConsumerNumber {
        ConsumerNumber(self.last_consumer.0 + 1)
    }

    pub fn add_consumer(&mut self, consumer: Consumer) -> ConsumerId {
        self.last_consumer = consumer.number;
        let (session, key, queue) = (consumer.session, consumer.key, consumer.queue);
        let exclusive = usize::from(consumer.wants_all());
        let id = self.consumers.insert(Box::new(consumer));
        self.sessions[session].consumers.insert(key, id);
        self.rings.entry(queue).into_iter().for_each(|ring| ring.or_default().all.push(id));
        self.rings[queue].exclusive += exclusive;
        id
    }

    /// It is kept until its deliveries are settled.
    pub fn end_consumer(&mut self, id: ConsumerId) {
        let consumer = &mut self.consumers[id];
        consumer.state = ConsumerState::Ended;
        self.sessions[consumer.session].consumers.remove(&consumer.key);
        let ring = &mut self.rings[consumer.queue];
        ring.leave(id);
        ring.exclusive -= usize::from(consumer.wants_all());
        if ring.all.is_empty() {
            self.rings.remove(consumer.queue);
        }
        if consumer.unacked == 0 {
            self.consumers.remove(id);
        }
    }

    pub fn all_consumers(&self) -> impl Iterator<Item = &Consumer> {
        self.consumers.values().map(Box::as_ref)
    }

    pub fn has_exclusive_consumer(&self, queue: DestinationId) -> bool {
        self.rings.get(queue).is_some_and(|ring| ring.exclusive > 0)
    }

    /// In the order in which they subscribed.
    pub fn consumers_of(&self, queue: DestinationId) -> &[ConsumerId] {
        self.rings.get(queue).map_or(&[], |ring| &ring.all)
    }

    #[inline]
    pub fn cursor_mut(&mut self, id: ConsumerId) -> &mut ReadCursor {
        &mut self.consumers[id].cursor
    }

    /// Counts bytes that a consumer took of those that were read ahead for it. True once more should be.
    pub fn spend_read_ahead(&mut self, id: ConsumerId, bytes: usize) -> bool {
        let left = &mut self.consumers[id].read_ahead_in;
        *left = left.saturating_sub(bytes);
        *left == 0
    }

    pub fn set_read_ahead(&mut self, id: ConsumerId, bytes: usize) {
        self.consumers[id].read_ahead_in = bytes;
    }

    /// The consumer whose turn it is.
    #[inline]
    pub fn next_ready(&self, queue: DestinationId) -> Option<ConsumerId> {
        self.rings.get(queue)?.next()
    }

    #[inline]
    pub fn pass_turn(&mut self, queue: DestinationId) {
        self.rings[queue].pass_turn();
    }

    /// Takes the consumer whose turn it is out of the ring, as `Idle` or `Blocked`.
    pub fn stand_aside(&mut self, id: ConsumerId, state: ConsumerState) {
        let consumer = &mut self.consumers[id];
        let ring = &mut self.rings[consumer.queue];
        (consumer.state, consumer.left_as) = (state, ring.step_aside());
        if state == ConsumerState::Idle {
            ring.idle.push(id);
        }
    }

    /// Puts a consumer that is out of the ring back in.
    #[inline]
    pub fn line_up(&mut self, id: ConsumerId) {
        let consumer = &mut self.consumers[id];
        consumer.state = ConsumerState::Ready;
        self.rings[consumer.queue].line_up(id, consumer.priority);
    }

    /// Takes its turns away, while another is the active one.
    pub fn put_on_standby(&mut self, id: ConsumerId) {
        let consumer = &mut self.consumers[id];
        if std::mem::replace(&mut consumer.state, ConsumerState::Standby) != ConsumerState::Standby {
            self.rings[consumer.queue].withdraw(id);
        }
    }

    /// Gives a consumer turns again, if it has been blocked.
    #[inline]
    pub fn wake_consumer(&mut self, op: &mut Op, id: ConsumerId) {
        if let Some(consumer) = self.consumers.get(id).filter(|it| it.state == ConsumerState::Blocked) {
            op.scheduler.mark_dirty(consumer.queue);
            self.line_up(id);
        }
    }

    pub(super) fn wake_session(&mut self, op: &mut Op, key: SessionKey) {
        let mut consumers: Vec<_> = self.sessions[key].consumers.values().copied().collect();
        consumers.sort_by_key(|id| self.consumers[*id].left_as);
        consumers.into_iter().for_each(|id| self.wake_consumer(op, id));
    }

    pub fn set_shared_prefetch(&mut self, op: &mut Op, key: SessionKey, limit: u32) {
        self.sessions[key].shared_prefetch = limit;
        self.wake_session(op, key);
    }

    /// Tells a queue's consumers what has become ready, or is to be offered again, and gives the idle ones turns.
    pub fn announce(&mut self, id: DestinationId, queue: &mut Queue, is_stream: bool) {
        queue.turn_gates();
        let Some(ring) = self.rings.get_mut(id) else { return queue.clear_news() };
        if queue.wants_reoffer() {
            for consumer in &ring.all {
                let cursor = &mut self.consumers[*consumer].cursor;
                if !cursor.copies() {
                    *cursor = ReadCursor::take();
                }
            }
        } else if !is_stream {
            for &message in queue.index().fresh() {
                let Some(place) = queue.index().place_if_offerable(message) else { continue };
                ring.all.iter().for_each(|id| self.consumers[*id].cursor.notice(message, place));
            }
        }
        queue.clear_news();
        for index in 0..ring.idle.len() {
            let consumer = &mut self.consumers[ring.idle[index]];
            consumer.state = ConsumerState::Ready;
            ring.line_up(ring.idle[index], consumer.priority);
        }
        ring.idle.clear();
    }

    /// Takes back the acks in streams of an operation that failed.
    pub fn undo(&mut self, op: &Op) {
        for &(consumer, id) in op.acknowledged() {
            self.consumers[consumer].cursor.unacked().into_iter().for_each(|unacked| _ = unacked.insert(id.0));
        }
    }
}
