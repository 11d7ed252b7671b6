//! A session: an ordered stream of requests and events, and the deliveries that it has yet to settle.

use super::transaction::Transaction;
use super::{ConsumerId, Identity};
use crate::flow::{Disposition, Errand};
use crate::limits::MAX_SESSIONS;
use crate::node::{NEVER, NodeId};
use crate::structures::{Id, SortedMap};
use crate::{BatchNumber, ClientId, ConsumerKey, During, Engine, Error, ErrorKind, Event, Failure, Millis, Reply};
use crate::{SessionId, Settle};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The least time between two looks at every unsettled delivery.
const ACK_CHECK_MS: Millis = 250;

pub type SessionKey = Id<Session>;

pub struct Session {
    pub client: ClientId,
    pub id: SessionId,
    pub identity: Arc<Identity>,
    /// The batch that its latest event waits for.
    gate: BatchNumber,
    pub failed: bool,
    pub last_tag: u64,
    pub unacked: SortedMap<Unacked>,
    pub consumers: BTreeMap<ConsumerKey, ConsumerId>,
    pub shared_prefetch: u32,
    /// Its consumers' unsettled deliveries.
    pub in_flight: u32,
    pub transactions: BTreeMap<u32, Transaction>,
    /// Of a request that takes more than one slice.
    pub progress: Option<Progress>,
    pub confirms: bool,
    pub published: u64,
    pub delivered: u64,
}

/// A delivery that awaits its settlement. Its queue may have gone since.
#[derive(Clone, Copy)]
pub struct Unacked {
    pub node: NodeId,
    pub id: u64,
    /// `None` for a get.
    pub consumer: Option<ConsumerId>,
    pub deadline: Millis,
}

/// How far a walk over a queue's messages has come.
pub struct Progress {
    pub node: NodeId,
    pub next: u64,
    /// Messages that came after it began are left alone.
    pub below: u64,
    pub outcome: crate::BulkOutcome,
}

impl Session {
    /// The lowest and the highest tag that a settlement covers.
    pub fn span_of(&self, settle: &Settle) -> Result<(u64, u64), Error> {
        match settle.tag.0 {
            0 if settle.multiple => Ok((0, self.unacked.last().map_or(0, |last| last.0))),
            tag => self.unacked_with(tag).map(|_| (if settle.multiple { 0 } else { tag }, tag)),
        }
    }

    #[inline]
    pub fn unacked_with(&self, tag: u64) -> Result<&Unacked, Error> {
        self.unacked.get(tag).ok_or_else(|| ErrorKind::PreconditionFailed.with(format!("unknown delivery tag {tag}")))
    }

    #[inline]
    pub fn first_in(&self, (from, to): (u64, u64)) -> Option<(u64, Unacked)> {
        self.unacked.at_least(from).copied().filter(|(tag, _)| *tag <= to)
    }
}

impl Engine {
    /// The session, which it opens if need be. `None` if there is no such client, or it has too many.
    #[inline]
    pub(super) fn session(&mut self, client: ClientId, id: SessionId) -> Option<SessionKey> {
        let owner = self.clients.get_mut(&client)?;
        if let Some(key) = owner.sessions.get(&id) {
            return Some(*key);
        }
        if owner.sessions.len() >= MAX_SESSIONS {
            return None;
        }
        let key = self.sessions.insert(Session {
            client,
            id,
            identity: owner.identity.clone(),
            gate: owner.floor,
            failed: false,
            last_tag: 0,
            unacked: SortedMap::default(),
            consumers: BTreeMap::new(),
            shared_prefetch: 0,
            in_flight: 0,
            transactions: BTreeMap::new(),
            progress: None,
            confirms: false,
            published: 0,
            delivered: 0,
        });
        owner.sessions.insert(id, key);
        Some(key)
    }

    /// Runs a step with the identity of a session's client. One reference serves a whole run of that client's
    /// commands, as counting it up and down for each would stall the processor.
    #[inline(always)]
    pub(crate) fn as_client_of<T>(&mut self, key: SessionKey, step: impl FnOnce(&mut Self, &Identity) -> T) -> T {
        let own = &self.sessions[key].identity;
        let identity = self.last_actor.take().filter(|last| Arc::ptr_eq(last, own)).unwrap_or_else(|| own.clone());
        let outcome = step(self, &identity);
        self.last_actor = Some(identity);
        outcome
    }

    /// Sends an event once this batch, and those that the session's earlier events wait for, are on disk.
    #[inline(always)]
    pub(crate) fn post(&mut self, key: SessionKey, gate: BatchNumber, event: Event) {
        let session = &mut self.sessions[key];
        // A gate may have been noted by an operation that was then taken back, with the batch's only records.
        session.gate = session.gate.max(gate.min(self.journal.barrier()));
        self.outbox.post(session.client, session.id, session.gate, event);
    }

    /// Replies once all that has been recorded is on disk.
    pub(crate) fn reply_when_synced(&mut self, key: SessionKey, reply: Reply) {
        self.post(key, self.journal.barrier(), Event::Reply(reply));
    }

    /// Replies once every destination and binding that the client may have seen is on disk.
    pub(crate) fn reply(&mut self, key: SessionKey, reply: Reply) {
        self.post(key, self.journal.topology, Event::Reply(reply));
    }

    pub(super) fn fail(&mut self, key: SessionKey, error: Error, during: During) {
        self.sessions[key].failed = true;
        self.wind_down(key, Disposition::Lost);
        self.post(key, self.journal.topology, Event::Failed(Box::new(Failure { error, during })));
    }

    pub(super) fn close(&mut self, key: SessionKey) {
        self.wind_down(key, Disposition::Closed);
        self.catch_up();
        self.post(key, self.journal.barrier(), Event::Closed);
        if let Some(session) = self.sessions.remove(key)
            && let Some(client) = self.clients.get_mut(&session.client)
        {
            client.sessions.remove(&session.id);
            client.floor = client.floor.max(session.gate);
        }
    }

    /// Rolls a session's transactions back, ends its consumers and gives back its deliveries.
    pub(super) fn wind_down(&mut self, key: SessionKey, how: Disposition) {
        while let Some(&number) = self.sessions[key].transactions.keys().next() {
            self.roll_back_transaction(key, number);
        }
        self.give_back(key, if self.stopping { Disposition::Stopped } else { how });
        while let Some(&consumer) = self.sessions[key].consumers.values().next() {
            self.end_consumer(consumer);
        }
        self.sessions[key].progress = None;
    }

    pub(super) fn give_back(&mut self, key: SessionKey, how: Disposition) {
        let session = &mut self.sessions[key];
        for &(_, unacked) in std::mem::take(&mut session.unacked).iter() {
            self.agenda.errands.push_back(Errand::Settle(unacked, how, session.identity.clone()));
        }
    }

    pub(crate) fn fail_overdue_sessions(&mut self) {
        let mut next = NEVER;
        for key in self.sessions.ids() {
            let unacked = self.sessions[key].unacked.iter();
            let Some((deadline, tag)) = unacked.map(|(tag, unacked)| (unacked.deadline, *tag)).min() else { continue };
            if deadline <= self.now {
                let text = format!("delivery acknowledgement of tag {tag} timed out");
                self.fail(key, ErrorKind::PreconditionFailed.with(text), During::Waiting);
            } else {
                next = next.min(deadline);
            }
        }
        self.check_acks_at(next.max(self.now + ACK_CHECK_MS));
    }

    #[inline]
    pub(crate) fn check_acks_at(&mut self, time: Millis) {
        if time < self.agenda.ack_check_at.unwrap_or(NEVER) {
            self.agenda.ack_check_at = Some(time);
        }
    }
}
