//! Messages that go from one queue to another: dead letters, parked messages, and an operator's moves and replays.
//!
//! Clients cannot see just when that happens, so the engine's traces say when. A trace is only a claim. It must have a
//! cause in what clients did, the model works out where the message must then be, and the next audit looks there.

use super::{Copy, Exit, Known, Model, Violation, promise};
use crate::action::{Action, BulkAction};
use crate::layout::{Keys, Queue};
use sluice_engine::{ClientId, MessageId, Trace};

/// The ways in which a message goes on to another queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Transfer {
    DeadLettered,
    Parked,
    Moved,
    Replayed,
}

/// Where a replay takes a message.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct History {
    /// Since it was last dead-lettered.
    parked_from: Option<Queue>,
    dead_lettered_from: Option<Queue>,
}

impl Model {
    /// `running` is the action that the engine was given, if that is what led to the trace.
    pub fn traced(&mut self, trace: &Trace, running: Option<(ClientId, &Action)>) -> Result<(), Violation> {
        let Some(queue) = Queue::named(trace.destination.name()) else { return Ok(()) };
        match trace.verdict.as_str() {
            "moved" => {
                let Some((client, Action::Bulk { from, ids, action })) = running else {
                    return Err(format!("nobody asked for this: {trace:?}"));
                };
                let (id, copy) = self.take_out(queue, trace)?;
                let is_chosen = *from == queue && ids.as_ref().is_none_or(|ids| ids.contains(&id));
                promise!(is_chosen, "{copy:?} is moved from {queue:?}, though it was not chosen");
                self.sessions.entry(client).or_default().moved.push((id, self.tick));
                self.transfer(copy, *action)
            }
            "dead-lettered" | "delivery-limit" if !queue.discards_after_returns() => {
                let (_, copy) = self.take_out(queue, trace)?;
                let is_spent = queue.most_returns().is_some_and(|most| copy.most_returns > most);
                promise!(is_spent, "{queue:?} gives up on {copy:?}, which has not failed that often");
                self.park(queue, &copy);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// The message that the trace names leaves its queue, in an operation of its own.
    fn take_out(&mut self, queue: Queue, trace: &Trace) -> Result<(MessageId, Copy), Violation> {
        let serial = trace.message_id.as_ref().and_then(|text| text.parse().ok());
        let copy = serial.and_then(|serial| self.copies.get_mut(&(queue, serial)));
        let (copy, id) = copy.zip(trace.message).ok_or_else(|| format!("no message accounts for {trace:?}"))?;
        let waits = copy.left_at.is_none() && copy.holder.is_none() && *copy.id.get_or_insert(id) == id;
        promise!(waits, "{copy:?} does not wait in {queue:?}, against {trace:?}");
        self.tick += 1;
        (copy.entered, copy.doubt) = (Known::Yes, None);
        copy.leave(self.tick, Exit::Onward);
        Ok((id, copy.clone()))
    }

    pub(super) fn park(&mut self, from: Queue, copy: &Copy) {
        let history = History { parked_from: Some(from), ..copy.history };
        let parked = self.next_copy(Queue::Failed, copy, history);
        self.arrive(Queue::Failed, parked, Transfer::Parked);
    }

    pub(super) fn dead_letter(&mut self, from: Queue, to: Queue, copy: &Copy) {
        let history = History { parked_from: None, dead_lettered_from: Some(from) };
        let letter = self.next_copy(to, copy, history);
        self.arrive(to, letter, Transfer::DeadLettered);
    }

    /// The broker says that the target took the message, so it must have, and at no newer message's cost.
    fn transfer(&mut self, copy: Copy, action: BulkAction) -> Result<(), Violation> {
        let mut history = copy.history;
        let (target, how) = match action {
            BulkAction::Move(target) => (Some(target), Transfer::Moved),
            BulkAction::Replay => (history.parked_from.take().or(history.dead_lettered_from), Transfer::Replayed),
            BulkAction::Delete => (None, Transfer::Moved),
        };
        let target = target.ok_or_else(|| format!("{copy:?} is moved, and has nowhere to go"))?;
        let is_newer = |rival: &&mut Copy| {
            let is_there = rival.left_at.is_none() && rival.doubt.is_none();
            is_there && rival.message.key == copy.message.key && rival.born > copy.born
        };
        let newer = self.in_queue(target).find(is_newer).filter(|_| target.keys() == Keys::Replace);
        promise!(newer.is_none(), "{copy:?} is moved to {target:?}, where it replaces the newer {newer:?}");
        let mut newcomer = self.next_copy(target, &copy, history);
        self.meet_rivals(target, &mut newcomer);
        let is_taken = newcomer.entered != Known::No && !target.condemns(copy.message.key);
        promise!(is_taken, "{copy:?} is reported as moved to {target:?}, which does not take it");
        self.arrive(target, Copy { entered: Known::Yes, ..newcomer }, how);
        // What a closed session held may come back later, and find the queue full.
        if self.sessions.values().any(|session| session.ended) {
            self.crowd(target);
        }
        Ok(())
    }

    /// What a message becomes in another queue. One that was stored stays so.
    fn next_copy(&mut self, to: Queue, copy: &Copy, history: History) -> Copy {
        let new = self.new_copy(to, copy.message);
        let carried = if to == Queue::Passing { Known::No } else { copy.lasting };
        Copy { history, born: copy.born, lasting: new.lasting.max(carried), ..new }
    }

    fn arrive(&mut self, queue: Queue, copy: Copy, how: Transfer) {
        self.insert(queue, copy);
        *self.transfers.entry(how).or_default() += 1;
        self.note_unacked_reads();
    }
}
