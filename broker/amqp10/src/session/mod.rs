//! A session: its links, and the deliveries that go both ways. It is one session of the engine, which is told to
//! outlive failed requests, so that a refusal costs one message, link or transaction and no more.

mod answers;
mod attach;
mod deliver;
mod link;
mod outcome;
mod pending;
mod publish;
mod settle;
mod transaction;

use crate::error::{Condition, Error};
use crate::limits::{HANDLE_MAX, MAX_WAITING};
use crate::shared::Shared;
use crate::wire::{Begin, Flow, Performative, Writer, code};
use hashbrown::HashMap;
use link::{Link, Role};
use pending::{Pending, Sending, Transaction, Unsettled, Waiting};
use sluice_engine::{Command, Request, SessionId};
use std::collections::{BTreeMap, VecDeque};

/// Both of the broker's windows. It is the socket that slows a client down.
const WINDOW: u32 = i32::MAX as u32;

enum Phase {
    Open,
    /// It waits for the engine to close its session.
    Ending {
        error: Option<Error>,
        has_client_ended: bool,
    },
    /// It waits for the client's `end`.
    Ended,
    Gone,
}

pub struct Session {
    /// The same number in both directions, as is each link's handle.
    channel: u16,
    phase: Phase,
    /// These two count frames.
    next_incoming_id: u32,
    next_outgoing_id: u32,
    /// How many more the client takes.
    remote_window: u32,
    links: HashMap<u32, Link>,
    /// What the engine has yet to answer, oldest first.
    pending: VecDeque<Pending>,
    /// The message that is confirmed next found no queue.
    was_returned: bool,
    /// What has yet to go to receivers, in order, each with its link's handle.
    waiting: VecDeque<(u32, Waiting)>,
    sending: Option<Box<Sending>>,
    /// The id of the next delivery, which wraps only on the wire.
    next_delivery: u64,
    unsettled: BTreeMap<u64, Unsettled>,
    transactions: HashMap<u32, Transaction>,
    /// It is on the connection's list of those that have something to send.
    pub is_in_line: bool,
}

impl Session {
    pub fn begin(channel: u16, begin: &Begin, shared: &mut Shared) -> Self {
        let session = Self {
            channel,
            phase: Phase::Open,
            next_incoming_id: begin.next_outgoing_id,
            next_outgoing_id: 0,
            remote_window: begin.incoming_window,
            links: HashMap::new(),
            pending: VecDeque::new(),
            was_returned: false,
            waiting: VecDeque::new(),
            sending: None,
            next_delivery: 0,
            unsettled: BTreeMap::new(),
            transactions: HashMap::new(),
            is_in_line: false,
        };
        session.request(shared, Request::Tolerate);
        shared.output.frame(channel, code::BEGIN, |begin| {
            _ = begin.ushort(channel).uint(0).uint(WINDOW).uint(WINDOW).uint(HANDLE_MAX)
        });
        session
    }

    pub fn channel_of(SessionId(id): SessionId) -> Option<u16> {
        id.checked_sub(1)?.try_into().ok()
    }

    #[inline]
    fn id(&self) -> SessionId {
        SessionId(u32::from(self.channel) + 1)
    }

    #[inline]
    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.phase, Phase::Gone)
    }

    /// Whether this would use a channel or a handle again whose end the engine has yet to confirm.
    #[inline]
    pub fn must_defer(&self, performative: &Performative) -> bool {
        match performative {
            Performative::Begin(_) => matches!(self.phase, Phase::Ending { has_client_ended: true, .. }),
            Performative::Attach(attach) => {
                self.is_open() && self.links.get(&attach.handle).is_some_and(|link| link.is_leaving)
            }
            _ => false,
        }
    }

    /// An error ends the connection.
    #[inline]
    pub fn receive(&mut self, performative: &Performative, shared: &mut Shared) -> Result<(), Error> {
        let outcome = match performative {
            Performative::End(_) => {
                self.end(None, shared);
                match &mut self.phase {
                    Phase::Ending { has_client_ended, .. } => *has_client_ended = true,
                    phase => *phase = Phase::Gone,
                }
                Ok(())
            }
            Performative::Open(_) | Performative::Close(_) | Performative::Begin(_) => {
                Err(Condition::IllegalState.with(format!("channel {} is in use", self.channel)))
            }
            _ if !self.is_open() => Ok(()),
            Performative::Transfer(transfer) => self.transfer(transfer, shared),
            Performative::Disposition(disposition) => self.disposition(disposition, shared),
            Performative::Flow(flow) => self.flow(flow, shared),
            Performative::Attach(attach) => self.attach(attach, shared),
            Performative::Detach(detach) => self.detach(detach, shared),
        };
        match outcome {
            Err(error)
                if matches!(
                    error.condition,
                    Condition::HandleInUse | Condition::UnattachedHandle | Condition::UnknownTransaction
                ) =>
            {
                self.end(Some(error), shared);
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// What its receivers have not settled goes back untried.
    pub fn end(&mut self, error: Option<Error>, shared: &mut Shared) {
        if self.is_open() {
            self.request(shared, Request::Close);
            self.stop(error, shared);
            let owned = self.links.values_mut().filter_map(|link| link.owned.take());
            for name in owned.filter(|owned| !owned.is_durable).map(|owned| owned.queue) {
                shared.ask(Request::DeleteQueue { name, if_unused: false, if_empty: false });
            }
        }
    }

    /// From now on it makes no request, and only passes on the answers that are due.
    pub fn stop(&mut self, error: Option<Error>, shared: &mut Shared) {
        if self.is_open() {
            self.phase = Phase::Ending { error, has_client_ended: false };
            self.drop_deliveries(|_| true, shared);
        }
    }

    #[inline]
    fn request(&self, shared: &mut Shared, request: Request) {
        if self.is_open() {
            shared.commands.push(Command::Session(self.id(), request));
        }
    }

    /// A request that has an answer, and what to do with that.
    #[inline]
    fn ask(&mut self, shared: &mut Shared, request: Request, pending: Pending) {
        if self.is_open() {
            self.request(shared, request);
            self.pending.push_back(pending);
        }
    }

    fn flow(&mut self, flow: &Flow, shared: &mut Shared) -> Result<(), Error> {
        self.remote_window =
            flow.incoming_window.saturating_sub(self.next_outgoing_id.wrapping_sub(flow.next_incoming_id));
        let Some(handle) = flow.handle else {
            if flow.echo {
                self.put_flow(shared, |_| {});
            }
            return Ok(());
        };
        let link = link::find(&mut self.links, handle)?;
        match &mut link.role {
            _ if link.is_detached => {}
            Role::Inbound(inbound) => {
                inbound.count = flow.delivery_count.unwrap_or(inbound.count);
                if flow.echo || inbound.needs_credit() {
                    self.grant_credit(handle, shared);
                }
            }
            Role::Outbound(_) => self.take_credit(handle, flow, shared),
            Role::Refused => {}
        }
        if self.waiting.len() > MAX_WAITING {
            return Err(
                Condition::ResourceLimitExceeded.with(format!("{MAX_WAITING} frames wait for the session's window"))
            );
        }
        Ok(())
    }

    /// A `flow` with the session's state, and then with a link's.
    fn put_flow(&self, shared: &mut Shared, link: impl FnOnce(&mut Writer)) {
        shared.output.frame(self.channel, code::FLOW, |flow| {
            link(flow.uint(self.next_incoming_id).uint(WINDOW).uint(self.next_outgoing_id).uint(WINDOW));
        });
    }

    /// Settles these deliveries: the client's if the broker `is_receiver`, and otherwise its own.
    #[inline]
    fn put_disposition(
        &self,
        shared: &mut Shared,
        is_receiver: bool,
        (first, last): (u32, u32),
        state: impl FnOnce(&mut Writer),
    ) {
        shared.output.frame(self.channel, code::DISPOSITION, |fields| {
            state(fields.bool(is_receiver).uint(first).uint(last).bool(true))
        });
    }
}
