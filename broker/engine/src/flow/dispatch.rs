//! Decides which consumer is offered which message.

use super::deliver::{Offer, Receiver};
use super::dispatcher::Dispatcher;
use crate::api::{BatchNumber, ContentId, ErrorKind, Event, MessageId, Reply};
use crate::model::{ConsumerId, DestinationId, QueuedMessage, SessionKey, SortKey};
use crate::op::{Hindrance, Interrupt, OpResult};
use crate::queue::{AHEAD_BYTES, reach_of};
use crate::session::{ConsumerState, ReadCursor, Right};

/// How much plugins may pass over before a get comes back empty. A message counts for at least 1 KiB.
const MAX_DECLINED_BYTES: usize = 2 << 20;
/// A queue that has a vhost's traffic to itself will soon deliver the content whose id is this much higher.
const PREFETCH_CONTENTS: u64 = 2;

impl Dispatcher<'_> {
    /// Delivers until no consumer has both room and a message.
    #[inline(never)]
    pub(super) fn dispatch(&mut self, queue: DestinationId) -> OpResult {
        self.sessions.await_returns()?;
        let slice = self.router.op.budget.slice();
        // Readers of a stream are each in another place, so one that waits for the disk holds up no other. Nor does a
        // consumer whose user's interceptor is paused.
        let mut reading = Vec::new();
        let outcome = loop {
            let state = &mut self.router.queues[queue];
            if state.has_news() {
                self.sessions.announce(queue, state, self.router.topology[queue].is_stream());
            }
            if !state.index().has_offerable() && !state.index().is_watched() {
                break Ok(());
            }
            let Some(id) = self.sessions.next_ready(queue) else { break Ok(()) };
            match self.router.op.budget.spend(slice).and_then(|()| self.take_turn(queue, id)) {
                Ok(()) => {}
                Err(Interrupt::Wait)
                    if self.router.op.take_hindrance().is_some() || self.sessions[id].cursor.copies() =>
                {
                    self.sessions.stand_aside(id, ConsumerState::Blocked);
                    reading.push(id);
                }
                Err(interrupt) => break Err(interrupt),
            }
        };
        reading.iter().for_each(|id| self.sessions.line_up(*id));
        if outcome.is_ok() && !reading.is_empty() { Err(Interrupt::Wait) } else { outcome }
    }

    #[inline]
    fn take_turn(&mut self, queue: DestinationId, id: ConsumerId) -> OpResult {
        let (index, sessions) = (self.router.queues[queue].index(), &mut *self.sessions);
        // Unless the queue is watched, it comes here only with a message for anyone, so there is no need to look.
        let takes_any = !index.is_watched() && !sessions[id].cursor.copies();
        if takes_any && !sessions.has_room(id) {
            sessions.stand_aside(id, ConsumerState::Blocked);
            return Ok(());
        }
        let Some((message, queued)) =
            sessions.cursor_mut(id).next(index).and_then(|next| Some((next, index.get(next)?)))
        else {
            match sessions[id].cursor {
                ReadCursor::Browse { .. } => self.cancel_consumer(id),
                _ => sessions.stand_aside(id, ConsumerState::Idle),
            }
            return Ok(());
        };
        if !takes_any && !sessions.has_room(id) {
            sessions.stand_aside(id, ConsumerState::Blocked);
            return Ok(());
        }
        let place = index.sort_key(message, &queued);
        self.router.queues.contents().prefetch(ContentId(queued.content.0 + PREFETCH_CONTENTS));
        let consumer = &sessions[id];
        let (key, copies) = (consumer.key, consumer.cursor.copies());
        let receiver = Receiver { session: consumer.session, consumer: Some(id), auto_ack: consumer.auto_ack, copies };
        let offer = match consumer.cursor {
            ReadCursor::Browse { below, .. } if message >= below => Ok(Offer::PassedOver),
            _ if consumer.unwanted.contains(&message) => Ok(Offer::PassedOver),
            _ => self.offer(receiver, queue, message, &queued, |this, delivery| {
                let barrier = this.router.queues[queue].sync_barrier(message);
                this.post(receiver.session, barrier, Event::Delivered(key, delivery));
            }),
        };
        let contents = self.router.queues.contents_mut();
        let needs_more = match offer {
            Ok(_) => contents.used(queued.content) && self.sessions.spend_read_ahead(id, reach_of(&queued)),
            Err(_) => contents.should_read_ahead(),
        };
        if needs_more {
            self.read_ahead_for(id, place);
        }
        let offer = offer?;
        if copies || offer == Offer::PassedOver {
            self.sessions.cursor_mut(id).pass(message, place);
            self.router.queues[queue].watch();
        }
        if offer == Offer::Taken {
            self.sessions.spend_credit(id);
            self.sessions.pass_turn(queue);
        }
        Ok(())
    }

    /// Asks for the contents that this consumer will want after this one.
    fn read_ahead_for(&mut self, id: ConsumerId, place: SortKey) {
        self.sessions.set_read_ahead(id, AHEAD_BYTES / 2);
        let (queue, contents) = self.router.queues.with_contents(self.sessions[id].queue);
        match self.sessions[id].cursor {
            ReadCursor::Stream { next, .. } => contents.read_ahead(queue.index().starting_at(next)),
            ReadCursor::Browse { .. } => contents.read_ahead(queue.index().ready_in_order(Some(place))),
            ReadCursor::Take { .. } => contents.read_ahead_of_delivery(queue.index(), place),
        }
    }

    pub fn get(&mut self, session: SessionKey, name: &str, auto_ack: bool) -> OpResult {
        let (client, topology) = (self.sessions[session].client, &*self.router.topology);
        let queue = self.sessions.queue_for(topology, client, Right::Read, name)?;
        if topology[queue].is_stream() {
            let text = format!("basic.get not supported by stream queues {}", topology.label_of(queue));
            return Err(ErrorKind::NotImplemented.with(text).into());
        }
        self.sessions.await_returns()?;
        self.router.at(queue).await_restore()?;
        if !self.sessions.has_room_for_get(client) {
            return Err(Interrupt::Wait);
        }
        self.router.queues[queue].mark_used(self.router.op.now());
        let (receiver, slice) =
            (Receiver { session, consumer: None, auto_ack, copies: false }, self.router.op.budget.slice());
        if !self.router.op.scheduler.is_quiet(queue, self.router.op.now()) {
            self.router.advance_queue(queue)?;
        }
        let (mut passed, mut declined, mut got, mut barrier) = (None, 0, None, BatchNumber(0));
        while got.is_none()
            && declined < MAX_DECLINED_BYTES
            && let Some((id, queued)) = self.next_for_get(queue, passed)
        {
            let place = self.router.queues[queue].index().sort_key(id, &queued);
            barrier = self.expose(queue).max(self.router.queues[queue].sync_barrier(id));
            let offer = self.offer(receiver, queue, id, &queued, |_, delivery| got = Some(Box::new(delivery)));
            if offer.is_err() && self.router.op.take_hindrance() == Some(Hindrance::Paused) {
                break;
            }
            let (state, contents) = self.router.queues.with_contents(queue);
            if offer.is_err() && contents.should_read_ahead() {
                contents.read_ahead_of_delivery(state.index(), place);
            }
            let offer = offer?;
            // After a wait the get starts again from the head, so what was declined must stay in memory.
            if offer != Offer::PassedOver {
                contents.used(queued.content);
            }
            match offer {
                Offer::Taken => {}
                Offer::PassedOver => (passed, declined) = (Some(place), declined + reach_of(&queued)),
                Offer::KeptBack | Offer::Gone => self.router.op.budget.spend(slice)?,
            }
        }
        // What it took or passed over may have kept others from the consumers.
        self.router.op.scheduler.mark_dirty(queue);
        let left = self.router.queues[queue].index().depth().ready;
        self.post(session, barrier, Event::Reply(Reply::Got(got, left)));
        Ok(())
    }

    fn next_for_get(&mut self, queue: DestinationId, passed: Option<SortKey>) -> Option<(MessageId, QueuedMessage)> {
        let queue = &mut self.router.queues[queue];
        queue.turn_gates();
        queue.index().offerable_in_order(passed).next().filter(|_| !queue.index().is_paused())
    }

    /// See [`Queue::expose`](crate::queue::Queue::expose).
    pub(super) fn expose(&mut self, queue: DestinationId) -> BatchNumber {
        self.router.queues[queue].expose(&mut self.router.op.records, self.router.topology[queue].in_log())
    }
}
