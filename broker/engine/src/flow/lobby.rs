//! The lobby: where messages wait in front of a chain that is paused, or busy for long, so that their senders need not.
//!
//! They are messages of the vhost itself, each with a ticket that says how it came, and ranked by the number of their
//! lobby. A note of the destination has that number. They pass the chain in order, before any that come later.
//!
//! A message of a committed XA branch waits there as a waiter, which keeps its vote. Those are messages of the vhost
//! too, so the ids say which came first.

use super::origin::{Envelope, Origin};
use super::router::Router;
use super::xa::Arrival;
use crate::api::{Destination, MessageId};
use crate::collections::{Item, ShortBytes};
use crate::model::{
    Ballot, DestinationId, HookRefusal, Identity, Lineage, MapId, NEVER, Passage, QueuedMessage, SortKey, Vote,
};
use crate::op::{Hindrance, Interrupt, OpResult};
use crate::queue::{LOBBY_NOTE, Lobby};
use crate::snapshot;
use crate::xa::{Role, Turn};
use serde::{Deserialize, Serialize};
use sluice_abi::{Cause, Hook, Removal};
use sluice_message::Message;
use std::cmp::Reverse;

/// What a message from the lobby costs, in the steps by which work is sliced.
const LOBBY_STEPS: usize = 6;

/// Where a message goes that has come to a destination.
pub(super) enum Way {
    Chain,
    Lobby,
    /// An operator moves it, and it stays where it was.
    Back(Box<HookRefusal>),
}

/// What has waited longest for a chain.
enum Next {
    /// By its entry.
    Waiter(MessageId),
    FirstOf(Lobby),
}

/// A message's [`Origin`], as it is stored.
#[derive(Serialize, Deserialize)]
struct Ticket {
    to: Destination,
    /// The user, and the connection's name, protocol and client id.
    sender: Option<[String; 4]>,
    emits: u32,
    hops: u32,
    cause: u8,
    must_store: bool,
    /// Nobody has asked to have it discarded where it finds no queue, or no room.
    must_land: bool,
    barred: Vec<String>,
    /// The exchanges that it has been to.
    passed: Vec<Destination>,
    rekeyed: bool,
}

impl Ticket {
    /// A line of JSON, and then the message.
    fn wrap(&self, message: &Message) -> Message {
        let mut bytes = serde_json::to_vec(self).expect("it has only text and numbers");
        bytes.push(b'\n');
        snapshot::encode(message, &mut bytes);
        Message::new("", "", bytes).expect("the address is empty")
    }

    fn unwrap(wrapped: &Message) -> Option<(Self, Message)> {
        let (line, rest) = wrapped.body().split_at(wrapped.body().iter().position(|byte| *byte == b'\n')?);
        Some((serde_json::from_slice(line).ok()?, snapshot::decode(&rest[1..])?))
    }
}

/// The place before all the messages of this rank.
fn before(rank: i64) -> SortKey {
    SortKey { priority: Reverse(0), rank, second_rank: i64::MIN, order: MessageId::NONE }
}

impl Router<'_> {
    /// For a chain that is not [plain](crate::interceptor::Chain::is_plain).
    pub(super) fn way_into(&mut self, at: DestinationId, origin: &Origin<'_>) -> OpResult<Way> {
        let chain = &mut self.interceptors[at];
        if chain.set_admitting(false) {
            return Ok(Way::Chain);
        }
        let is_queue = self.topology[at].is_queue();
        let is_paused = match is_queue {
            // An enqueue hook may remove other messages.
            true => [Hook::Enqueue, Hook::Place, Hook::Remove]
                .into_iter()
                .any(|hook| chain.is_paused_at(hook) && (hook != Hook::Remove || chain.runs(Hook::Enqueue))),
            false => chain.is_paused_at(Hook::Publish),
        };
        let has_lobby = chain.may_have_lobby() && self.next_from_lobby(at).is_some();
        let must_wait = if origin.attended { !self.op.allows_lobby(is_queue) } else { self.would_lose_votes(at) };
        let mut here = self.at(at);
        let is_busy = here.is_too_busy();
        if !is_paused && !has_lobby {
            if !is_busy {
                return Ok(Way::Chain);
            }
            if !here.op.records.may_hold_back() || !here.has_outlasted_patience() {
                return Err(Interrupt::Wait);
            }
        }
        match (must_wait, is_paused) {
            (false, false) if origin.attended && !is_busy && !here.chain.pay_for_lobby() => Err(Interrupt::Wait),
            (false, _) => Ok(Way::Lobby),
            (true, false) => Err(Interrupt::Wait),
            (true, true) if origin.is_moved => {
                let text = format!("an interceptor of {} is paused", self.topology.label_of(at));
                Ok(Way::Back(HookRefusal::by_broker(Hook::Enqueue, text)))
            }
            (true, true) => Err(self.op.hinder(Hindrance::Paused)),
        }
    }

    /// Whether a prepared message that stopped here would give up keys or room further on, for itself or for what it
    /// causes. A waiter keeps only the vote of the destination at which it waits.
    fn would_lose_votes(&self, at: DestinationId) -> bool {
        let Some(Turn { role: Role::Bound(votes), is_own, .. }) = self.in_doubt.turn.as_deref() else { return false };
        let declared = &self.topology[at];
        let reserves = |vote: &Vote| !vote.keys.is_empty() || vote.room.is_some() || vote.ballot == Ballot::Dropped;
        votes.iter().any(|vote| match vote.ballot {
            Ballot::Caused => *is_own || vote.at == at || !declared.is_queue(),
            _ => *is_own && !declared.is_queue() && (vote.at != at || !declared.stored) && reserves(vote),
        })
    }

    /// A transient message is stored too, as it may be bound for a quorum queue.
    pub(super) fn enter_lobby(
        &mut self,
        at: DestinationId,
        envelope: &Envelope<'_>,
        origin: Origin<'_>,
        passed: &[DestinationId],
    ) {
        self.open_lobby(at);
        // A waiter does not know where it has been, and is stored only if its destination is.
        let may_be_waiter = self.topology[at].is_queue() || (self.topology[at].stored && origin.barred.is_empty());
        match self.in_doubt.turn.as_ref().and_then(|turn| turn.promise_at(at)).filter(|_| may_be_waiter).cloned() {
            Some(vote) => {
                let (message, must_store, before_chain) =
                    (&*envelope.message, envelope.must_store, self.op.savepoint());
                self.add_waiter(&Arrival { at, id: MessageId::NONE, message, origin, must_store, before_chain }, vote)
            }
            None => self.add_to_lobby(at, envelope, origin, passed),
        }
    }

    /// Has newcomers stay behind what waits for this chain, and has that sent on as soon as it can be.
    pub(super) fn open_lobby(&mut self, at: DestinationId) {
        if !self.interceptors[at].may_have_lobby() {
            self.interceptors[at].set_has_lobby(true);
            self.op.scheduler.schedule(at);
        }
    }

    fn add_to_lobby(
        &mut self,
        at: DestinationId,
        envelope: &Envelope<'_>,
        origin: Origin<'_>,
        passed: &[DestinationId],
    ) {
        let (declared, root, message) = (&self.topology[at], self.topology.root(), &*envelope.message);
        let sender = |it: &Identity| [&it.user, &it.name, &it.protocol, &it.client_id].map(String::clone);
        let ticket = Ticket {
            to: declared.to_destination(),
            sender: origin.sender.map(sender),
            emits: origin.lineage.emits,
            hops: origin.lineage.hops,
            cause: origin.passage.cause as u8,
            must_store: origin.passage.must_store || envelope.must_store,
            must_land: origin.must_land || origin.mandatory || (origin.attended && declared.is_queue()),
            barred: origin.barred.into(),
            passed: passed.iter().map(|at| self.topology[*at].to_destination()).collect(),
            rekeyed: origin.rekeyed,
        };
        let (wrapped, stored) = (ticket.wrap(message), declared.stored || !declared.is_queue());
        let id = self.queues.take_id(self.op, self.topology, root, stored);
        let lobby = self.queues[at].lobby().unwrap_or(Lobby { rank: -(id.0 as i64), messages: 0, bytes: 0 });
        let mut here = self.at(root);
        let content = here.contents.refer_to(here.op, &mut None, &wrapped, stored);
        if origin.passage.provenance.is_some() {
            here.edit_details(id, |details| details.provenance.clone_from(&origin.passage.provenance));
        }
        let queued = QueuedMessage::new(id, content, here.op.now(), wrapped.body().len());
        here.add(id, &QueuedMessage { stored, rank: lobby.rank, ..queued });
        let bytes = lobby.bytes + message.body().len() as u64;
        self.note_lobby(at, Lobby { messages: lobby.messages + 1, bytes, ..lobby });
    }

    fn note_lobby(&mut self, at: DestinationId, lobby: Lobby) {
        let item = (lobby.messages > 0).then(|| Item::new(&lobby.to_bytes(), NEVER));
        self.at(at).put_item(MapId::Notes, ShortBytes::new(LOBBY_NOTE), item);
    }

    fn first_in_lobby(&self, rank: i64) -> Option<(MessageId, QueuedMessage)> {
        let mut waiting = self.queues[self.topology.root()].index().offerable_in_order(Some(before(rank)));
        waiting.next().filter(|(_, queued)| queued.rank == rank)
    }

    fn next_from_lobby(&mut self, at: DestinationId) -> Option<Next> {
        let lobby = self.queues[at].lobby();
        let waiter = self.in_doubt.next_waiter_at(at);
        let is_first = |entry| lobby.and_then(|it| self.first_in_lobby(it.rank)).is_none_or(|(first, _)| entry < first);
        waiter.filter(|entry| is_first(*entry)).map(Next::Waiter).or(lobby.map(Next::FirstOf))
    }

    /// Sends what waits in a destination's lobby through its chain, as far as that can run.
    pub(super) fn empty_lobby(&mut self, at: DestinationId) -> OpResult {
        let (slice, mut admitted) = (self.op.budget.slice(), 0);
        while let Some(next) = self.next_from_lobby(at) {
            if let Err(interrupt) = self.op.budget.spend(slice).and_then(|()| self.admit_next(at, next)) {
                let is_hindered = self.op.take_hindrance().is_some();
                if self.interceptors[at].credit_lobby((!is_hindered).then_some(admitted)) {
                    self.op.scheduler.wake();
                }
                return Err(interrupt);
            }
            admitted += 1;
        }
        self.interceptors[at].set_has_lobby(false);
        // An operation that opened it and was then held back itself must not be tried again and again.
        if admitted > 0 || !self.interceptors[at].may_hold_back() {
            self.op.scheduler.wake();
        }
        Ok(())
    }

    fn admit_next(&mut self, at: DestinationId, next: Next) -> OpResult {
        self.op.budget.charge_steps(LOBBY_STEPS);
        self.interceptors[at].set_admitting(true);
        let outcome = match next {
            Next::Waiter(entry) => self.release_waiter(entry),
            Next::FirstOf(lobby) => self.atomically(|router| router.admit_first(at, lobby)),
        };
        self.interceptors[at].set_admitting(false);
        outcome
    }

    fn admit_first(&mut self, at: DestinationId, lobby: Lobby) -> OpResult {
        let Some((id, queued)) = self.first_in_lobby(lobby.rank) else {
            self.note_lobby(at, Lobby { messages: 0, ..lobby });
            return Ok(());
        };
        let start = self.op.savepoint();
        let taken = self.take_from_lobby(id, &queued)?;
        // Even a transient message is not delivered while a crash could put it in the lobby again.
        self.op.note_hook_writes(start);
        let bytes = lobby.bytes.saturating_sub(taken.as_ref().map_or(0, |it| it.1.body().len() as u64));
        self.note_lobby(at, Lobby { messages: lobby.messages - 1, bytes, ..lobby });
        let Some((ticket, message, passage)) = taken else { return Ok(()) };
        let sender =
            ticket.sender.map(|[user, name, protocol, client_id]| Identity { user, name, protocol, client_id });
        let origin = Origin {
            sender: sender.as_ref(),
            lineage: Lineage { emits: ticket.emits, hops: ticket.hops, cascade: 0 },
            passage: &passage,
            barred: &ticket.barred,
            rekeyed: ticket.rekeyed,
            must_land: ticket.must_land,
            ..Origin::default()
        };
        if self.topology[at].is_queue() {
            return self.enqueue(at, &mut Envelope::of(&message), origin).map(drop);
        }
        let passed: Vec<_> = ticket.passed.iter().filter_map(|exchange| self.topology.find(exchange)).collect();
        if self.route_on(at, &message, origin, &passed)?.is_unroutable() && ticket.must_land {
            let text = "it waited for an interceptor, and was then routed to no queue";
            self.park_from(at, &message, &passage, &HookRefusal::by_broker(Hook::Publish, text.into()))?;
        }
        Ok(())
    }

    /// `None` if it is damaged.
    fn take_from_lobby(
        &mut self,
        id: MessageId,
        queued: &QueuedMessage,
    ) -> OpResult<Option<(Ticket, Message, Passage)>> {
        let mut here = self.at(self.topology.root());
        let wrapped = here.contents.read(queued);
        if wrapped.is_err() && here.contents.should_read_ahead() {
            here.contents.read_ahead(here.queue.index().offerable_in_order(Some(before(queued.rank))));
        }
        let Some((ticket, message)) = wrapped?.as_ref().and_then(Ticket::unwrap) else {
            return here.remove_damaged(id).map(|()| None);
        };
        let provenance = here.index().details(id).and_then(|details| details.provenance.clone());
        let cause = Cause::from_code(ticket.cause.into()).unwrap_or(Cause::Published);
        let passage = Passage { cause, provenance, must_store: ticket.must_store };
        let savepoint = here.op.savepoint();
        here.remove(id, Removal::Moved, Lineage::default())?;
        // It has yet to arrive anywhere, so there is nothing to tell of its leaving.
        here.op.take_steps(savepoint);
        Ok(Some((ticket, message, passage)))
    }

    /// After a start: finds the lobbies, also those whose destinations have gone.
    pub fn recall_lobbies(&mut self) {
        let (root, mut owned) = (self.topology.root(), std::collections::BTreeSet::new());
        for id in self.topology.ids() {
            if self.next_from_lobby(id).is_some() {
                self.interceptors[id].set_has_lobby(true);
            }
            owned.extend(self.queues[id].lobby().map(|lobby| lobby.rank));
        }
        let next = |rank| Some(self.queues[root].index().offerable_in_order(Some(before(rank))).next()?.1.rank);
        let ranks = std::iter::successors(next(i64::MIN), |rank| next(rank.checked_add(1)?));
        let abandoned: Vec<_> = ranks.filter(|rank| !owned.contains(rank)).collect();
        abandoned.into_iter().for_each(|rank| self.abandon_lobby(rank));
    }

    pub(super) fn abandon_lobby(&mut self, rank: i64) {
        let root = self.topology.root();
        self.interceptors.abandoned_lobbies.push(rank);
        self.interceptors[root].set_has_lobby(true);
        self.op.scheduler.schedule(root);
    }

    /// What waited for a queue goes with that queue. What waited for an exchange had further to go, and is parked.
    pub(super) fn clear_abandoned_lobbies(&mut self) -> OpResult {
        let (slice, root) = (self.op.budget.slice(), self.topology.root());
        while let Some(&rank) = self.interceptors.abandoned_lobbies.last() {
            while let Some((id, queued)) = self.first_in_lobby(rank) {
                self.op.budget.spend(slice)?;
                self.op.budget.charge_steps(LOBBY_STEPS);
                self.atomically(|router| match router.take_from_lobby(id, &queued)? {
                    Some((Ticket { to: Destination::Queue(_), .. }, ..)) | None => Ok(()),
                    Some((ticket, message, passage)) => {
                        let text = "it waited for an interceptor of an exchange that has gone".into();
                        router.park(&ticket.to, &message, &passage, &HookRefusal::by_broker(Hook::Publish, text))
                    }
                })?;
            }
            self.interceptors.abandoned_lobbies.pop();
        }
        self.interceptors[root].set_has_lobby(false);
        Ok(())
    }
}
