//! Decides which consumer is offered which message.

use super::deliver::{Offer, Receiver};
use super::read::{AHEAD_BYTES, reach_of, read_ahead};
use crate::client::{ConsumerId, Reading, Right, SessionKey, Standing};
use crate::limits::DELIVERY_WINDOW_BYTES;
use crate::node::{Entry, NodeId, State};
use crate::staging::{Halt, Staged};
use crate::{BatchNumber, ContentId, Engine, ErrorKind, Event, Reply};

/// How much plugins may pass over before a get comes back empty. A message counts for at least 1 KiB.
const MAX_DECLINED_BYTES: usize = 2 << 20;
/// A queue that has a vhost's traffic to itself will soon deliver the content whose id is this much higher.
const PREFETCH_CONTENTS: u64 = 2;

impl Engine {
    /// Delivers until no consumer has both room and a message.
    #[inline(never)]
    pub(super) fn dispatch(&mut self, node: NodeId) -> Staged {
        let slice = self.agenda.slice();
        // Readers of a stream are each in another place, so one that waits for the disk holds up no other.
        let mut reading = Vec::new();
        let outcome = loop {
            let queue = &self.nodes[node];
            if !queue.messages.fresh.is_empty() {
                self.announce(node);
            } else if queue.messages.depth.ready == 0 && !queue.messages.watched {
                break Ok(());
            }
            let Some(id) = self.nodes[node].queue().audience.next() else { break Ok(()) };
            match self.agenda.spend(slice).and_then(|()| self.take_turn_of(node, id)) {
                Ok(()) => {}
                Err(Halt::Wait) if self.consumers[id].reading.copies() => {
                    self.stand_aside(node, id, Standing::Full);
                    reading.push(id);
                }
                Err(halt) => break Err(halt),
            }
        };
        for &id in &reading {
            let consumer = &mut self.consumers[id];
            consumer.standing = Standing::Hungry;
            self.nodes[node].queue_mut().audience.line_up(id, consumer.priority);
        }
        if outcome.is_ok() && !reading.is_empty() { Err(Halt::Wait) } else { outcome }
    }

    /// Tells the consumers what has become ready.
    fn announce(&mut self, id: NodeId) {
        let node = &mut self.nodes[id];
        let mut fresh = std::mem::take(&mut node.messages.fresh);
        if !node.is_stream() {
            for message in &fresh {
                let Some(entry) = node.messages.get(*message).filter(|entry| entry.state == State::Ready) else {
                    continue;
                };
                node.queue()
                    .audience
                    .all
                    .iter()
                    .for_each(|id| self.consumers[*id].reading.notice(*message, entry.place()));
            }
        }
        fresh.clear();
        node.messages.fresh = fresh;
        self.rouse_sated(id);
    }

    /// Takes the consumer whose turn it is out of the line.
    fn stand_aside(&mut self, node: NodeId, id: ConsumerId, standing: Standing) {
        self.consumers[id].standing = standing;
        let audience = &mut self.nodes[node].queue_mut().audience;
        self.consumers[id].left_as = audience.step_aside();
        if standing == Standing::Sated {
            audience.sated.push(id);
        }
    }

    #[inline]
    fn take_turn_of(&mut self, node: NodeId, id: ConsumerId) -> Staged {
        // Unless the queue is watched, it comes here only with a message for anyone, so there is no need to look.
        let takes_any = !self.nodes[node].messages.watched && !self.consumers[id].reading.copies();
        if takes_any && !self.has_room(id) {
            self.stand_aside(node, id, Standing::Full);
            return Ok(());
        }
        let messages = &self.nodes[node].messages;
        let next = self.consumers[id].reading.next(messages).and_then(|next| Some((next, messages.get(next)?)));
        let Some((message, entry)) = next else {
            match self.consumers[id].reading {
                Reading::Browse { .. } => self.dismiss(id),
                _ => self.stand_aside(node, id, Standing::Sated),
            }
            return Ok(());
        };
        if !takes_any && !self.has_room(id) {
            self.stand_aside(node, id, Standing::Full);
            return Ok(());
        }
        self.contents.prefetch(ContentId(entry.content.0 + PREFETCH_CONTENTS));
        let consumer = &self.consumers[id];
        let (key, copies) = (consumer.key, consumer.reading.copies());
        let receiver = Receiver { session: consumer.session, consumer: Some(id), auto_ack: consumer.auto_ack, copies };
        let offer = match consumer.reading {
            Reading::Browse { below, .. } if message >= below => Ok(Offer::Declined),
            _ => self.offer(receiver, node, message, entry),
        };
        if offer.is_err() && self.should_read_ahead() {
            self.read_ahead_for(id, &entry);
        }
        let offer = offer?;
        if self.contents.read_back.used(entry.content) {
            let consumer = &mut self.consumers[id];
            consumer.read_ahead_in = consumer.read_ahead_in.saturating_sub(reach_of(&entry));
            if consumer.read_ahead_in == 0 {
                self.read_ahead_for(id, &entry);
            }
        }
        if copies || matches!(offer, Offer::Declined) {
            self.consumers[id].reading.pass(message, entry.place());
            self.nodes[node].messages.watched = true;
        }
        if let Offer::Taken(delivery) = offer {
            let gate = self.gate_of(node, message);
            self.post(receiver.session, gate, Event::Delivered(key, delivery));
            self.nodes[node].queue_mut().audience.pass_turn();
        }
        Ok(())
    }

    #[inline]
    fn has_room(&mut self, id: ConsumerId) -> bool {
        let consumer = &mut self.consumers[id];
        let session = &self.sessions[consumer.session];
        let is_at = |count, limit| limit != 0 && count >= limit;
        // As in RabbitMQ, a full channel also holds back its consumers that do not acknowledge.
        if is_at(consumer.unacked, consumer.prefetch) || is_at(session.in_flight, session.shared_prefetch) {
            return false;
        }
        let Some(client) = self.clients.get_mut(&session.client) else { return false };
        if client.unwritten >= DELIVERY_WINDOW_BYTES && !std::mem::replace(&mut consumer.starved, true) {
            client.starved.push(id);
        }
        client.unwritten < DELIVERY_WINDOW_BYTES
    }

    /// Asks for the contents that this consumer will want after this one.
    fn read_ahead_for(&mut self, id: ConsumerId, entry: &Entry) {
        let consumer = &mut self.consumers[id];
        consumer.read_ahead_in = AHEAD_BYTES / 2;
        let messages = &self.nodes[consumer.node].messages;
        match consumer.reading {
            Reading::Stream { next, .. } => read_ahead(&mut self.contents, messages.starting_at(next)),
            _ => read_ahead(&mut self.contents, messages.ready_in_order(Some(entry.place()))),
        }
    }

    pub(crate) fn get(&mut self, session: SessionKey, name: &str, auto_ack: bool) -> Staged {
        let node = self.queue_for(self.sessions[session].client, Right::Read, name)?;
        if self.nodes[node].is_stream() {
            let text = format!("basic.get not supported by stream queues {}", self.label("queue", name));
            return Err(ErrorKind::NotImplemented.with(text).into());
        }
        self.enter(node)?;
        if let Some(client) = self.clients.get_mut(&self.sessions[session].client)
            && client.unwritten >= DELIVERY_WINDOW_BYTES
        {
            client.awaits_room = true;
            return Err(Halt::Wait);
        }
        self.nodes[node].queue_mut().last_used = self.now;
        let (receiver, slice) = (Receiver { session, consumer: None, auto_ack, copies: false }, self.agenda.slice());
        let (mut passed, mut declined, mut got, mut gate) = (None, 0, None, BatchNumber(0));
        while got.is_none()
            && declined < MAX_DECLINED_BYTES
            && let Some((id, entry)) = { self.nodes[node].messages.ready_in_order(passed).next() }
        {
            gate = self.expose(node).max(self.gate_of(node, id));
            let offer = self.offer(receiver, node, id, entry);
            if offer.is_err() && self.should_read_ahead() {
                read_ahead(&mut self.contents, self.nodes[node].messages.ready_in_order(Some(entry.place())));
            }
            let offer = offer?;
            // After a wait the get starts again from the head, so what was declined must stay in memory.
            if !matches!(offer, Offer::Declined) {
                self.contents.read_back.used(entry.content);
            }
            match offer {
                Offer::Taken(delivery) => got = Some(Box::new(delivery)),
                Offer::Declined => (passed, declined) = (Some(entry.place()), declined + reach_of(&entry)),
                Offer::Gone => self.agenda.spend(slice)?,
            }
        }
        let left = self.nodes[node].messages.depth.ready;
        self.post(session, gate, Event::Reply(Reply::Got(got, left)));
        Ok(())
    }

    /// Records, once in each run, that this queue delivers. After a crash its messages are therefore flagged as
    /// redelivered, although no delivery has a record of its own. Returns the batch that holds the record.
    pub(crate) fn expose(&mut self, id: NodeId) -> BatchNumber {
        let node = &mut self.nodes[id];
        if node.stored && !std::mem::replace(&mut node.marks.exposed, true) {
            self.journal.marks(node);
            node.queue_mut().audience.exposed_in = self.journal.open;
        }
        node.queue().audience.exposed_in
    }
}
