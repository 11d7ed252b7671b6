//! A message that claims a reserved key is stored and confirmed, and meets the chain again once that key is free.

use super::votes::Arrival;
use crate::api::MessageId;
use crate::flow::origin::{Envelope, Origin, PublishOutcome};
use crate::flow::router::Router;
use crate::model::{HookRefusal, LinePlace, Passage, Vote, Waiter};
use crate::op::{Interrupt, OpResult, Undo};
use crate::xa::Turn;
use sluice_abi::Hook;
use std::sync::Arc;

impl Router<'_> {
    pub(in crate::flow) fn add_waiter(&mut self, arrival: &Arrival<'_>, vote: Vote) {
        let Origin { sender, passage, must_land, mandatory, .. } = arrival.origin;
        let stored = self.topology[arrival.at].stored;
        let entry = self.add_entry(arrival.message, passage.provenance.as_ref(), stored);
        let held = self.in_doubt.turn.as_ref().map(|turn| turn.place).filter(|place| *place != LinePlace::LAST);
        let waiter = Waiter {
            place: LinePlace(held.map_or_else(|| self.in_doubt.take_ticket(), |place| place.0), entry),
            vote,
            sender: sender.cloned().map(Arc::new),
            cause: passage.cause,
            must_store: arrival.must_store || passage.must_store,
            must_land: must_land || mandatory,
        };
        if stored {
            self.op.records.waiter(&waiter, &|id| self.topology.get(id)?.in_log());
        }
        self.in_doubt.add_waiter(waiter);
        self.op.push_undo(Undo::Waiter(entry));
        self.op.rely_on_log();
    }

    /// Sends on the waiters whose turn has come, each in an operation of its own.
    pub fn release_waiters(&mut self) -> OpResult {
        let (slice, mut passed, mut outcome) = (self.op.budget.slice(), None, Ok(()));
        loop {
            self.op.budget.spend(slice)?;
            let Some((at, entry)) = self.in_doubt.next_waiter(passed) else { return outcome };
            if self.topology.get(at).is_some_and(|it| !it.closing) && self.interceptors[at].may_hold_back() {
                // They go in with the messages of its lobby.
                self.open_lobby(at);
                passed = Some(at);
            } else if self.release_waiter(entry).is_err() {
                // The other destinations need not wait with this one.
                (passed, outcome) = (Some(at), Err(Interrupt::Wait));
            }
        }
    }

    pub(in crate::flow) fn release_waiter(&mut self, entry: MessageId) -> OpResult {
        let Some(waiter) = self.in_doubt.remove_waiter(entry) else { return Ok(()) };
        self.in_doubt.turn = Some(Box::new(Turn::bound(waiter.place, std::slice::from_ref(&waiter.vote))));
        let outcome = self.atomically(|router| router.send_on(&waiter));
        self.in_doubt.turn = None;
        outcome.inspect_err(|_| self.in_doubt.add_waiter(waiter))
    }

    fn send_on(&mut self, waiter: &Waiter) -> OpResult {
        let (at, entry, start) = (waiter.vote.at, waiter.place.1, self.op.savepoint());
        if self.topology.get(at).is_none_or(|declared| declared.closing && declared.is_queue()) {
            self.remove_entry(entry);
            return Ok(());
        }
        let Some((message, provenance)) = self.take_entry(entry)? else { return Ok(()) };
        // Even a transient message is not delivered while a crash could make it wait again.
        self.op.note_hook_writes(start);
        let passage = &Passage { cause: waiter.cause, provenance, must_store: waiter.must_store };
        let origin =
            Origin { sender: waiter.sender.as_deref(), passage, must_land: waiter.must_land, ..Origin::default() };
        if self.topology[at].is_queue() {
            self.enqueue(at, &mut Envelope::of(&message), origin)?;
        } else if self.topology[at].closing {
            let text = "it waited at an exchange that has gone";
            self.park_from(at, &message, passage, &HookRefusal::by_broker(Hook::Publish, text.into()))?;
        } else {
            let mut outcome = PublishOutcome::default();
            self.route(at, &message, origin, &mut outcome)?;
            if waiter.must_land && outcome.is_unroutable() {
                let text = "it waited for an XA transaction, and was then routed to no queue";
                self.park_from(at, &message, passage, &HookRefusal::by_broker(Hook::Publish, text.into()))?;
            }
        }
        self.end_own_message();
        Ok(())
    }

    /// What follows in this step is what its message has caused.
    pub(super) fn end_own_message(&mut self) {
        self.in_doubt.turn.iter_mut().for_each(|turn| turn.is_own = false);
    }
}
