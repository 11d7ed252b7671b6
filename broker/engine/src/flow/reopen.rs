//! A client that has reconnected gets its sessions back, with their consumers and the deliveries that it holds.

use super::deliver::Receiver;
use super::dispatcher::Dispatcher;
use crate::api::{AdminRequest, BatchNumber, ClientId, Event, Mark, MessageId, Request, Step};
use crate::api::{OpenConsumer, OpenDelivery, OpenSession};
use crate::model::{DestinationId, SessionKey, State, Unacked};
use crate::op::{Interrupt, OpResult};
use crate::session::{ReadCursor, Right};

impl Dispatcher<'_> {
    /// It may come back partly done.
    #[cold]
    pub fn reopen(&mut self, client: ClientId, sessions: &mut Vec<OpenSession>) -> OpResult {
        let (slice, is_on_time) = (self.router.op.budget.slice(), self.sessions.absences.awaited.contains(&client));
        while let Some(session) = sessions.last_mut() {
            if let Some(key) = self.sessions.open(client, session.id) {
                // Only the first time: what has been reopened may have had deliveries since.
                if self.sessions[key].inherited_tags < session.last_tag {
                    self.sessions.inherit_tags(key, session.last_tag);
                }
                self.sessions.set_shared_prefetch(self.router.op, key, session.shared_prefetch);
                while let Some(consumer) = session.consumers.last() {
                    self.router.op.budget.spend(slice)?;
                    self.reopen_consumer(key, consumer, is_on_time)?;
                    session.consumers.pop();
                }
                while let Some(delivery) = session.deliveries.last() {
                    self.router.op.budget.spend(slice)?;
                    self.reopen_delivery(key, delivery, is_on_time)?;
                    session.deliveries.pop();
                }
                self.reopen_rest(key, session);
            }
            sessions.pop();
        }
        self.welcome_back(client);
        Ok(())
    }

    fn reopen_rest(&mut self, key: SessionKey, session: &OpenSession) {
        for (watch, pattern) in &session.watches {
            self.sessions.watch(&self.router.op.records, self.router.topology, (key, *watch), pattern.as_deref());
        }
        let (client, identity) = (self.sessions[key].client, self.sessions[key].identity.clone());
        if let Some(claim) = session.claim.as_ref().filter(|_| self.sessions.holder_of(&identity.client_id).is_none()) {
            self.sessions.claim(&identity.client_id, client, claim);
        }
        session.branches.iter().for_each(|xid| self.lose_branch(key, xid));
        if session.is_tolerant {
            self.sessions.tolerate(key);
        }
        if session.has_failed {
            self.sessions.mark_failed(key);
        }
    }

    /// One that is refused now ends as if its queue had been deleted.
    fn reopen_consumer(&mut self, key: SessionKey, open: &OpenConsumer, is_on_time: bool) -> OpResult {
        let (consumer, position) = (open.subscribe.key, open.position);
        let (id, barrier) = match self.add_consumer(key, &open.subscribe) {
            Err(Interrupt::Failed(_)) => {
                self.sessions.post_after_topology(&self.router.op.records, key, Event::ConsumerEnded(consumer));
                return Ok(());
            }
            outcome => outcome?,
        };
        // Its deliveries wait for what this does.
        self.post(key, barrier, Event::Mark(Mark::Position(consumer, position)));
        let queue = self.sessions[id].queue;
        let index = self.router.queues[queue].index();
        match self.sessions.cursor_mut(id) {
            ReadCursor::Stream { next, .. } => *next = position.next(),
            ReadCursor::Browse { passed, .. } => *passed = index.get(position).map(|it| index.sort_key(position, &it)),
            // Where only one consumer is active, it was the one that had messages.
            ReadCursor::Take { .. } => {
                if is_on_time && position != MessageId::NONE && self.takes_turns(id) {
                    self.sessions.put_first(id);
                    let mut others = self.sessions.consumers_of(queue).to_vec();
                    others.retain(|other| !self.sessions[*other].cursor.copies());
                    others.into_iter().for_each(|other| self.sessions.put_on_standby(other));
                }
            }
        }
        self.start_consumer(id);
        self.sessions.inherit_count(id, open.count);
        open.credit.into_iter().for_each(|credit| self.sessions.set_credit(self.router.op, key, credit));
        Ok(())
    }

    fn reopen_delivery(&mut self, key: SessionKey, open: &OpenDelivery, is_on_time: bool) -> OpResult {
        let queue = self.sessions.queue_for(self.router.topology, self.sessions[key].client, Right::Read, &open.queue);
        let unacked = match queue {
            Ok(queue) if open.id != MessageId::NONE => self.claim_message(key, queue, open, is_on_time)?,
            _ => Unacked::of_nothing(open.id.if_any().filter(|_| is_on_time)),
        };
        if unacked.is_forfeited() {
            self.post(key, BatchNumber(0), Event::Mark(Mark::Forfeited(open.tag)));
        }
        self.sessions.add_unacked(key, open.tag, unacked);
        Ok(())
    }

    fn claim_message(
        &mut self,
        session: SessionKey,
        queue: DestinationId,
        open: &OpenDelivery,
        is_on_time: bool,
    ) -> OpResult<Unacked> {
        let (id, consumer) = (open.id, open.consumer.and_then(|it| self.sessions.consumer_of(session, it, queue)));
        if self.router.topology[queue].is_stream() {
            // A group reads again from the offset that it has stored.
            let is_read_again = consumer.is_some_and(|consumer| self.sessions[consumer].cursor.group().is_some());
            return Ok(Unacked::of_nothing((!is_read_again).then_some(id)));
        }
        self.router.at(queue).await_restore()?;
        let Some(queued) = self.router.queues[queue].index().get(id) else {
            // If nobody else can have had it, it was transient or superseded.
            let was_only_its_own = is_on_time && !self.sessions.absences.reclaimed.contains(&(queue, id));
            return Ok(Unacked::of_nothing(was_only_its_own.then_some(id)));
        };
        let receiver = Receiver { session, consumer, auto_ack: false, copies: false };
        if queued.state != State::Ready || !self.take_again(receiver, queue, id, &queued)? {
            return Ok(Unacked::of_nothing(None));
        }
        if !self.sessions.absences.awaited.is_empty() {
            self.sessions.absences.reclaimed.insert((queue, id));
        }
        // A clean stop ended the exposure, and the next engine must take the message for delivered too.
        self.expose(queue);
        let timeout_ms = self.router.topology[queue].settings().ack_timeout_ms;
        Ok(Unacked { queue, id, consumer, deadline: self.sessions.ack_deadline(self.router.op.now(), timeout_ms) })
    }

    /// If a request has failed on the tag of an earlier engine's delivery, makes that known, as forfeited.
    #[cold]
    pub fn forgive_late_tag(&mut self, key: SessionKey, request: &Request) -> bool {
        let settled = |step: &Step| if let Step::Settle(settle) = step { Some(settle.tag) } else { None };
        let tag = match request {
            Request::Settle(settle) => Some(settle.tag),
            Request::AckEach(tags) => Some(tags.first),
            Request::PassOver(tag) => Some(*tag),
            Request::AddStep(_, step) => settled(step),
            Request::Admin(admin) => match **admin {
                AdminRequest::Refuse { tag, .. } => Some(tag),
                _ => None,
            },
            _ => None,
        };
        let session = &self.sessions[key];
        let is_late = |tag: &_| (1..=session.inherited_tags.0).contains(tag) && session.unacked.get(*tag).is_none();
        let Some(tag) = tag.filter(|tag| is_late(&tag.0)) else { return false };
        self.sessions.add_unacked(key, tag, Unacked::of_nothing(None));
        true
    }
}
