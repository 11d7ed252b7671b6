//! What each action does to the model.

use super::{Awaited, Consumer, Exit, Fate, Known, Model, Place, Session, Tick, Violation, promise};
use crate::action::{Action, BulkAction, ModelMessage, Part};
use crate::layout::{MAX_LENGTH, Queue};
use sluice_engine::{ClientId, MessageId, Outcome, Settle};

const DONE: Awaited = Awaited::Success(Vec::new(), Vec::new());

fn fate_of(emptying: &Action) -> Fate {
    if matches!(emptying, Action::Purge(_)) { Fate::Purged } else { Fate::Deleted }
}

impl Model {
    fn session(&mut self, client: ClientId) -> &mut Session {
        self.sessions.entry(client).or_default()
    }

    /// The engine handed the action back, perhaps partly done.
    pub fn stalled(&mut self, client: ClientId, action: &Action) {
        match *action {
            Action::Purge(queue) | Action::Delete(queue) => {
                self.session(client).purging = matches!(action, Action::Purge(_));
                self.doubt(queue, fate_of(action));
            }
            Action::Bulk { from, ref ids, action: BulkAction::Delete } => self.delete(from, ids.as_deref()),
            Action::Get(queue @ Queue::Casual) => self.doubt(queue, Fate::Acked),
            Action::Alone(Part::Settle(settle)) if settle.multiple => {
                for place in Vec::from_iter(self.session(client).held.range(..=settle.tag).map(|(_, place)| *place)) {
                    if let Some(copy) = self.copies.get_mut(&place).filter(|_| place.0 != Queue::Stream) {
                        copy.doubt = Some(Fate::Acked);
                    }
                }
            }
            Action::Disconnect => self.end(client),
            _ => {}
        }
    }

    /// The engine ran the action. Whether the bounded queue had room is its choice, within limits, and is `refused`.
    pub fn ran(&mut self, client: ClientId, action: &Action, refused: bool) -> Result<(), Violation> {
        self.tick += 1;
        let tick = self.tick;
        self.session(client).unsynced.push(tick);
        let reply = match action {
            Action::Stage(_) => None,
            Action::Alone(part) => {
                let answer = self.apply_all(client, &[*part], refused)?;
                self.session(client).confirms.extend(matches!(part, Part::Publish(_)).then_some(answer));
                None
            }
            Action::Commit(parts) => Some(self.apply_all(client, parts, refused)?),
            Action::Rollback | Action::Unsubscribe(_) => Some(DONE),
            Action::Sync => Some(Awaited::Success(std::mem::take(&mut self.session(client).unsynced), Vec::new())),
            Action::Subscribe { queue, key, in_group, .. } => {
                let consumer = Consumer { queue: *queue, in_group: *in_group, last: Default::default() };
                self.session(client).consumers.insert(*key, consumer);
                Some(DONE)
            }
            Action::Get(queue) => Some(Awaited::Got(*queue)),
            Action::Purge(queue) | Action::Delete(queue) => {
                if std::mem::take(&mut self.session(client).purging) {
                    self.doubt(*queue, fate_of(action))
                } else {
                    self.purge(*queue, fate_of(action))
                }
                self.deleted.extend(matches!(action, Action::Delete(_)).then_some(queue));
                Some(Awaited::Success(vec![tick], Vec::new()))
            }
            Action::Bulk { from, ids, action: BulkAction::Delete } => {
                self.delete(*from, ids.as_deref());
                Some(DONE)
            }
            Action::Bulk { .. } => None,
            Action::Declare(queue) => {
                self.deleted.remove(queue);
                Some(DONE)
            }
            Action::Disconnect => {
                self.end(client);
                None
            }
        };
        self.session(client).replies.extend(reply);
        if refused && matches!(action, Action::Commit(_)) {
            self.end(client);
        }
        self.note_unacked_reads();
        Ok(())
    }

    /// The engine ran the action, and the model has seen its traces.
    pub fn finished(&mut self, client: ClientId, action: &Action) {
        if let Action::Bulk { ids, action: BulkAction::Move(_) | BulkAction::Replay, .. } = action {
            let session = self.session(client);
            let moved = std::mem::take(&mut session.moved);
            session.replies.push_back(Awaited::Moved { chosen: ids.as_ref().map(Vec::len), moved });
        }
    }

    /// A delivery that needs no ack takes its message, whether or not it arrives.
    pub(super) fn note_unacked_reads(&mut self) {
        if self.is_being_read(Queue::Casual) {
            self.doubt(Queue::Casual, Fate::Acked);
        }
    }

    fn apply_all(&mut self, client: ClientId, parts: &[Part], refused: bool) -> Result<Awaited, Violation> {
        if refused {
            let offered =
                parts.iter().filter(|part| matches!(part, Part::Publish(message) if message.to == Queue::Bounded));
            let now = self.clock.now;
            let there = self.in_queue(Queue::Bounded).filter(|copy| copy.is_present(Queue::Bounded, now) != Known::No);
            promise!(there.count() + offered.count() > MAX_LENGTH, "a queue that has room refused {parts:?}");
            return Ok(Awaited::Refusal);
        }
        let (mut vouches, mut serials) = (Vec::new(), Vec::new());
        let goes_first =
            |part: &&Part| matches!(part, Part::Settle(Settle { outcome: Outcome::Ack | Outcome::Reject, .. }));
        for &part in parts.iter().filter(goes_first).chain(parts.iter().filter(|part| !goes_first(part))) {
            match part {
                Part::Publish(message) => {
                    serials.push(message.serial);
                    message.queues().into_iter().for_each(|queue| vouches.extend(self.offer(queue, message)))
                }
                Part::Settle(settle) => {
                    self.settle(client, settle);
                    vouches.push(self.tick);
                }
                Part::Note(key, value) => {
                    let values = self.notes.entry(key).or_insert_with(|| vec![(0, None)]);
                    values.pop_if(|last| last.0 == self.tick);
                    values.push((self.tick, value));
                    vouches.push(self.tick);
                }
            }
        }
        Ok(Awaited::Success(vouches, serials))
    }

    /// Returns the ticks that must be on disk before the message is confirmed.
    fn offer(&mut self, queue: Queue, message: ModelMessage) -> Vec<Tick> {
        if self.deleted.contains(&queue) {
            self.ledger.explain(message.serial, Fate::Unrouted);
            return Vec::new();
        }
        let mut copy = self.new_copy(queue, message);
        if queue.condemns(message.key) {
            self.park(queue, &copy);
            return Vec::from_iter(queue.stores(message.persistent).then_some(self.tick));
        }
        let mut vouches = self.meet_rivals(queue, &mut copy);
        if copy.entered == Known::No {
            self.ledger.explain(message.serial, Fate::Dropped);
        } else {
            vouches.extend((copy.lasting == Known::Yes).then_some(self.tick));
            self.insert(queue, copy);
            self.crowd(queue);
        }
        vouches
    }

    /// A queue that drops its oldest may drop any message that has a queue's worth of others behind it.
    pub(super) fn crowd(&mut self, queue: Queue) {
        if queue == Queue::Capped {
            let mut copies = Vec::from_iter(self.in_queue(queue));
            copies.sort_by_key(|copy| std::cmp::Reverse(copy.order));
            copies.into_iter().skip(MAX_LENGTH).for_each(|copy| copy.doubt = Some(Fate::Overflowed));
        }
    }

    fn settle(&mut self, client: ClientId, settle: Settle) {
        let chosen = |tag: &_, _: &mut Place| *tag == settle.tag || settle.multiple;
        let places: Vec<_> = self.session(client).held.extract_if(..=settle.tag, chosen).collect();
        for (_, (queue, serial)) in places.into_iter().filter(|(_, place)| place.0 != Queue::Stream) {
            let Some(copy) = self.copies.get_mut(&(queue, serial)) else { continue };
            copy.holder = None;
            match (settle.outcome, queue.rejects_to()) {
                (Outcome::Ack, _) => copy.leave(self.tick, Exit::Gone(Fate::Acked)),
                (Outcome::Reject, None) => copy.leave(self.tick, Exit::Gone(Fate::Rejected)),
                (Outcome::Reject, Some(next)) => {
                    copy.leave(self.tick, Exit::Onward);
                    let copy = copy.clone();
                    if next == Queue::Failed { self.park(queue, &copy) } else { self.dead_letter(queue, next, &copy) }
                }
                // A message that was replaced while a consumer had it does not come back.
                _ if copy.lingers => copy.leave(self.tick, Exit::Gone(Fate::Replaced)),
                (outcome, _) => {
                    if outcome == Outcome::Requeue {
                        copy.count_return(queue);
                    }
                    self.crowd(queue);
                }
            }
        }
    }

    fn purge(&mut self, queue: Queue, fate: Fate) {
        let (tick, unclear) = (self.tick, self.is_being_read(queue) || queue.holds() || queue.most_returns().is_some());
        for copy in self.in_queue(queue).filter(|copy| copy.holder.is_none() && copy.left_at.is_none()) {
            if unclear || copy.is_returning { copy.doubt = Some(fate) } else { copy.leave(tick, Exit::Gone(fate)) }
        }
    }

    fn delete(&mut self, queue: Queue, ids: Option<&[MessageId]>) {
        let is_chosen = |id| ids.is_none_or(|ids| ids.iter().any(|chosen| Some(*chosen) == id));
        let chosen = self.in_queue(queue).filter(|copy| copy.holder.is_none() && is_chosen(copy.id));
        chosen.for_each(|copy| copy.doubt = Some(Fate::Deleted));
    }

    fn doubt(&mut self, queue: Queue, fate: Fate) {
        self.in_queue(queue).filter(|copy| copy.holder.is_none()).for_each(|copy| copy.doubt = Some(fate));
    }

    fn end(&mut self, client: ClientId) {
        let session = self.sessions.entry(client).or_default();
        if std::mem::replace(&mut session.ended, true) {
            return;
        }
        for (&(queue, _), copy) in &mut self.copies {
            // What was on its way to the client comes back too.
            if copy.holder.take_if(|holder| *holder == client).is_some()
                || copy.holder.is_none() && session.reads(queue)
            {
                copy.count_return(queue);
                copy.is_returning = true;
            }
        }
        self.crowd(Queue::Capped);
    }
}
