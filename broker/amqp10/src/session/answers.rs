//! The engine's events, as frames.

use super::link::{self, Inbound, Role};
use super::outcome::{Verdict, put_rejected};
use super::pending::{Pending, Waiting};
use super::{Phase, Session};
use crate::address::Address;
use crate::error::{Condition, Error};
use crate::shared::Shared;
use crate::terminus::Node;
use crate::wire::code;
use sluice_engine::{ConsumerKey, Event, Reply};
use std::mem;

impl Session {
    /// Takes the session's next event, but for [`Event::Closed`].
    #[inline]
    pub fn event(&mut self, event: Event, shared: &mut Shared) {
        match event {
            Event::Delivered(ConsumerKey(handle), delivery) if !self.is_receiving(handle) => {
                self.give_back(handle, &delivery, shared)
            }
            Event::Delivered(ConsumerKey(handle), delivery) => {
                self.waiting.push_back((handle, Waiting::Delivery(delivery)))
            }
            Event::Drained(ConsumerKey(handle), count) => self.line_up(handle, Waiting::Drained(count)),
            Event::ConsumerEnded(ConsumerKey(handle)) => self.line_up(handle, Waiting::Ended),
            Event::Confirmed(count) => self.confirm(count, shared),
            Event::Returned(_) => self.was_returned = true,
            Event::Nacked(reason) => {
                self.was_returned = false;
                if let Some(Pending::Publish(arrival)) = self.pending.pop_front() {
                    let (error, frame_bytes) = (Condition::PreconditionFailed.with(reason), shared.output.frame_bytes);
                    self.settle_arrival(arrival, |state| put_rejected(state, &error, frame_bytes), shared);
                }
            }
            Event::Reply(Reply::Refused(error)) => self.answer(Err((*error).into()), shared),
            Event::Reply(_) => self.answer(Ok(()), shared),
            Event::Failed(failure) => self.end(Some(failure.error.into()), shared),
            _ => {}
        }
    }

    #[inline]
    fn is_receiving(&mut self, handle: u32) -> bool {
        self.is_open() && link::outbound(&mut self.links, handle).is_some()
    }

    fn has_exchange(&self, handle: u32) -> bool {
        let role = self.links.get(&handle).map(|link| &link.role);
        matches!(role, Some(Role::Inbound(Inbound { node: Node::At(Address::Exchange { .. }), .. })))
    }

    fn line_up(&mut self, handle: u32, waiting: Waiting) {
        if self.is_receiving(handle) {
            self.waiting.push_back((handle, waiting));
        }
    }

    /// A run of ids becomes one `disposition`.
    #[inline]
    fn confirm(&mut self, count: u32, shared: &mut Shared) {
        let mut run: Option<(u32, u32)> = None;
        for _ in 0..count {
            let Some(Pending::Publish(arrival)) = self.pending.pop_front() else { break };
            match &mut run {
                _ if mem::take(&mut self.was_returned) => self.release_arrival(arrival, shared),
                _ if arrival.is_settled => {}
                Some((_, last)) if last.checked_add(1) == Some(arrival.id) => *last = arrival.id,
                _ => self.accept(run.replace((arrival.id, arrival.id)), shared),
            }
        }
        self.accept(run, shared);
        if self.pending.is_empty() {
            self.pending.shrink_to(64);
        }
    }

    #[inline]
    fn accept(&self, run: Option<(u32, u32)>, shared: &mut Shared) {
        run.into_iter().for_each(|ids| self.put_disposition(shared, true, ids, |state| Verdict::Accepted.write(state)));
    }

    fn answer(&mut self, outcome: Result<(), Error>, shared: &mut Shared) {
        let rolled_back = |error: Error| Condition::TransactionRollback.with(error.text);
        let (arrival, outcome) = match self.pending.pop_front() {
            None | Some(Pending::Nothing) => return,
            Some(Pending::Subscribe(attachment)) => return self.answer_attach(&attachment, outcome, shared),
            Some(Pending::Detach { handle, is_closed }) => return self.remove_link(handle, is_closed, outcome, shared),
            Some(Pending::Echo(handle)) => return self.line_up(handle, Waiting::Echo),
            Some(Pending::Settle { ids, verdict }) => {
                return self.put_disposition(shared, false, ids, |state| verdict.write(state));
            }
            Some(Pending::Publish(arrival)) => match outcome {
                // As in RabbitMQ, a link to an exchange ends with that exchange.
                Err(error) if error.condition == Condition::NotFound && self.has_exchange(arrival.handle) => {
                    return self.fail_link(arrival.handle, error, shared);
                }
                outcome => (arrival, outcome),
            },
            Some(Pending::Rollback(arrival, failure)) => {
                (arrival, failure.map_or(Ok(()), |error| Err(rolled_back(*error))))
            }
            Some(Pending::Commit(arrival, enlisted)) => {
                if outcome.is_ok() {
                    self.retire(enlisted, shared)
                } else {
                    self.restore(enlisted, shared)
                }
                (arrival, outcome.map_err(rolled_back))
            }
        };
        match outcome {
            Ok(()) => self.settle_arrival(arrival, |state| Verdict::Accepted.write(state), shared),
            Err(error) => self.reject(arrival, error, shared),
        }
    }

    /// The engine has closed its session.
    pub fn closed(&mut self, shared: &mut Shared) {
        let Phase::Ending { error, has_client_ended } = mem::replace(&mut self.phase, Phase::Ended) else { return };
        if let Some(error) = &error {
            tracing::info!(connection = shared.name, channel = self.channel, "session ended: {:?}", error.to_string());
        }
        let frame_bytes = shared.output.frame_bytes;
        shared
            .output
            .frame(self.channel, code::END, |end| error.iter().for_each(|error| error.write(end, frame_bytes)));
        self.links.clear();
        if has_client_ended {
            self.phase = Phase::Gone;
        }
    }
}
