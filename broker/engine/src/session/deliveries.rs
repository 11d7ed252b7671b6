//! The deliveries that sessions have yet to write and to settle, and the room that those take.

use super::consumer::ConsumerState;
use super::table::Sessions;
use crate::api::{ClientId, DeliveryTag, Millis};
use crate::limits::DELIVERY_WINDOW_BYTES;
use crate::model::{ConsumerId, DestinationId, Disposition, NEVER, SessionKey, Unacked};
use crate::op::{DeferredTask, Op};

/// The least time between two looks at every unsettled delivery.
const ACK_CHECK_MS: Millis = 250;

impl Sessions {
    /// Whether a consumer may be given one more. If its socket is what it waits for, it is woken once that has room.
    #[inline]
    pub fn has_room(&mut self, id: ConsumerId) -> bool {
        let consumer = &mut self.consumers[id];
        let session = &self.sessions[consumer.session];
        let is_at = |count, limit| limit != 0 && count >= limit;
        // A full session also holds back its consumers that do not acknowledge.
        if is_at(consumer.unacked, consumer.prefetch) || is_at(session.in_flight, session.shared_prefetch) {
            return false;
        }
        if consumer.credit.is_some_and(|credit| credit.left == 0) {
            return false;
        }
        let Some(client) = self.clients.get_mut(&session.client) else { return false };
        if client.unwritten >= DELIVERY_WINDOW_BYTES && !std::mem::replace(&mut consumer.starved, true) {
            client.starved.push(id);
        }
        client.unwritten < DELIVERY_WINDOW_BYTES
    }

    /// Likewise for a get.
    pub fn has_room_for_get(&mut self, client: ClientId) -> bool {
        self.clients.get_mut(&client).is_none_or(|client| {
            client.awaits_room = client.unwritten >= DELIVERY_WINDOW_BYTES;
            !client.awaits_room
        })
    }

    #[inline]
    pub fn next_tag(&mut self, key: SessionKey) -> DeliveryTag {
        let session = &mut self.sessions[key];
        session.last_tag.0 += 1;
        session.delivered += 1;
        session.last_tag
    }

    #[inline]
    pub fn add_unwritten(&mut self, key: SessionKey, weight: usize) {
        self.clients.get_mut(&self.sessions[key].client).into_iter().for_each(|client| client.unwritten += weight);
    }

    /// Deliveries of this weight have left the process.
    pub fn written(&mut self, op: &mut Op, client: ClientId, weight: usize) {
        let Some(client) = self.clients.get_mut(&client) else { return };
        client.unwritten = client.unwritten.saturating_sub(weight);
        if client.unwritten < DELIVERY_WINDOW_BYTES {
            if std::mem::take(&mut client.awaits_room) {
                op.scheduler.wake();
            }
            for id in std::mem::take(&mut client.starved) {
                self.consumers.get_mut(id).into_iter().for_each(|consumer| consumer.starved = false);
                self.wake_consumer(op, id);
            }
        }
    }

    /// When a delivery that is made now is overdue. A queue's own timeout comes before the vhost's.
    #[inline]
    pub fn ack_deadline(&self, now: Millis, timeout_ms: Option<u64>) -> Millis {
        timeout_ms.or(self.ack_timeout_ms).map_or(NEVER, |timeout| now.saturating_add(timeout))
    }

    #[inline]
    pub fn add_unacked(&mut self, key: SessionKey, tag: DeliveryTag, unacked: Unacked) {
        let session = &mut self.sessions[key];
        session.unacked.insert(tag.0, unacked);
        if let Some(consumer) = unacked.consumer {
            session.in_flight += 1;
            self.consumers[consumer].unacked += 1;
        }
        self.ack_check_at = self.ack_check_at.min(unacked.deadline);
    }

    #[inline]
    pub fn remove_unacked(&mut self, key: SessionKey, tag: DeliveryTag) {
        self.sessions[key].unacked.remove(tag.0);
    }

    /// Gives a consumer back the room that a delivery took. Returns its queue, if another consumer may now take over.
    #[inline]
    pub fn credit(&mut self, op: &mut Op, id: ConsumerId) -> Option<DestinationId> {
        let consumer = &mut self.consumers[id];
        consumer.unacked -= 1;
        let (key, is_done) = (consumer.session, consumer.unacked == 0);
        let vacated = (is_done && consumer.state == ConsumerState::Standby).then_some(consumer.queue);
        if is_done && consumer.state == ConsumerState::Ended {
            self.consumers.remove(id);
        }
        if let Some(session) = self.sessions.get_mut(key) {
            session.in_flight -= 1;
            if session.in_flight + 1 == session.shared_prefetch {
                self.wake_session(op, key)
            } else {
                self.wake_consumer(op, id)
            }
        }
        vacated
    }

    /// Has all of a session's unsettled deliveries put back.
    pub fn requeue_unacked(&mut self, op: &mut Op, key: SessionKey, how: Disposition) {
        let (session, how) = (&mut self.sessions[key], if self.stopping { Disposition::Stopped } else { how });
        for &(_, unacked) in std::mem::take(&mut session.unacked).iter() {
            op.scheduler.defer(DeferredTask::Settle(unacked, how, session.identity.clone()));
        }
    }

    pub fn next_ack_check(&self) -> Option<Millis> {
        Some(self.ack_check_at).filter(|time| *time != NEVER)
    }

    /// A client that goes by credit may prefetch far more than it can work on in time. So long as the overdue delivery
    /// is another each time, it makes headway, and all that it has prefetched are given their time again.
    pub fn renew_prefetched(
        &mut self,
        key: SessionKey,
        overdue: DeliveryTag,
        now: Millis,
        timeout_of: impl Fn(DestinationId) -> Option<u64>,
    ) -> bool {
        let is_credited = |it: &Unacked| it.consumer.is_some_and(|id| self.consumers[id].credit.is_some());
        let session = &self.sessions[key];
        if session.oldest_seen == overdue || !session.unacked.get(overdue.0).is_some_and(is_credited) {
            return false;
        }
        let renew = |it: &Unacked| Unacked { deadline: self.ack_deadline(now, timeout_of(it.queue)), ..*it };
        let renewed: Vec<_> =
            session.unacked.iter().filter(|(_, it)| is_credited(it)).map(|(tag, it)| (*tag, renew(it))).collect();
        let session = &mut self.sessions[key];
        session.oldest_seen = overdue;
        for (tag, unacked) in renewed {
            session.unacked.remove(tag);
            session.unacked.insert(tag, unacked);
        }
        // The session's other deliveries may be overdue too.
        self.ack_check_at = self.ack_check_at.min(now + ACK_CHECK_MS);
        true
    }

    /// The sessions that have held a delivery for too long, each with its tag.
    pub fn overdue(&mut self, now: Millis) -> Vec<(SessionKey, DeliveryTag)> {
        let (mut overdue, mut next) = (Vec::new(), NEVER);
        if now < self.ack_check_at {
            return overdue;
        }
        for (key, session) in &self.sessions {
            match session.unacked.iter().map(|(tag, unacked)| (unacked.deadline, *tag)).min() {
                Some((deadline, tag)) if deadline <= now => overdue.push((key, DeliveryTag(tag))),
                Some((deadline, _)) => next = next.min(deadline),
                None => {}
            }
        }
        self.ack_check_at = next.max(now + ACK_CHECK_MS);
        overdue
    }
}
