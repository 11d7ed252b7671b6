//! All clients, sessions and consumers, and the events that go to them.

use super::absences::Absences;
use super::branch::Branches;
use super::consumer::Consumer;
use super::jms_tables::JmsTables;
use super::outbox::Outbox;
use super::rights::Rights;
use super::ring::ConsumerRing;
use super::state::{Client, Progress, Session};
use crate::api::{Access, BatchNumber, ClientId, Error, ErrorKind, Event, Millis, Options, Reply, SessionId, Totals};
use crate::collections::MemoMap;
use crate::limits::MAX_SESSIONS;
use crate::model::{ConsumerId, ConsumerNumber, DestinationId, Identity, NEVER, SessionKey};
use crate::record::RecordWriter;
use slotmap::{SecondaryMap, SlotMap};
use std::ops::Index;
use std::sync::Arc;

/// It is written when the engine starts, so it vouches for all that recovery read.
const FIRST_BATCH: BatchNumber = BatchNumber(1);

pub struct Sessions {
    vhost: String,
    pub(super) clients: MemoMap<ClientId, Client>,
    pub(super) sessions: SlotMap<SessionKey, Box<Session>>,
    pub(super) consumers: SlotMap<ConsumerId, Box<Consumer>>,
    /// Of the queues that have consumers.
    pub(super) rings: SecondaryMap<DestinationId, ConsumerRing>,
    pub(super) last_consumer: ConsumerNumber,
    /// Commands come in runs from one session.
    last_opened: SessionKey,
    pub(super) branches: Branches,
    pub(super) jms: JmsTables,
    pub absences: Absences,
    last_actor: Option<Arc<Identity>>,
    outbox: Outbox,
    /// Only the counts of publishes.
    totals: Totals,
    pub(super) ack_timeout_ms: Option<u64>,
    /// When a delivery may next have been held for too long.
    pub(super) ack_check_at: Millis,
    pub(super) max_transaction_bytes: usize,
    /// The broker is stopping, so the deliveries that it takes back are no fault of their messages.
    pub(super) stopping: bool,
}

impl Index<SessionKey> for Sessions {
    type Output = Session;

    #[inline]
    #[track_caller]
    fn index(&self, key: SessionKey) -> &Session {
        &self.sessions[key]
    }
}

impl Index<ConsumerId> for Sessions {
    type Output = Consumer;

    #[inline]
    #[track_caller]
    fn index(&self, id: ConsumerId) -> &Consumer {
        &self.consumers[id]
    }
}

/// Clients.
impl Sessions {
    pub fn new(options: &Options) -> Self {
        Self {
            vhost: options.vhost.clone(),
            clients: MemoMap::default(),
            sessions: SlotMap::with_key(),
            consumers: SlotMap::with_key(),
            rings: SecondaryMap::new(),
            last_consumer: ConsumerNumber(0),
            last_opened: SessionKey::default(),
            branches: Branches::default(),
            jms: JmsTables::default(),
            absences: Absences::default(),
            last_actor: None,
            outbox: Outbox::default(),
            totals: Totals::default(),
            ack_timeout_ms: options.ack_timeout_ms,
            ack_check_at: NEVER,
            max_transaction_bytes: options.max_transaction_bytes,
            stopping: false,
        }
    }

    pub fn begin_stop(&mut self) {
        self.stopping = true;
    }

    pub fn client(&self, id: ClientId) -> Option<&Client> {
        self.clients.get(&id)
    }

    pub fn identity_of(&self, client: ClientId) -> Result<Arc<Identity>, Error> {
        let client = self.client(client).ok_or_else(|| ErrorKind::NotAllowed.with("the client is not connected"))?;
        Ok(client.identity.clone())
    }

    /// By user.
    pub fn identities(&self) -> Vec<Arc<Identity>> {
        let mut identities: Vec<_> = self.clients.values().map(|client| client.identity.clone()).collect();
        identities.sort_by(|left, right| left.user.cmp(&right.user));
        identities
    }

    /// Admits a client, and tells it so.
    pub fn add_client(&mut self, id: ClientId, identity: Arc<Identity>, access: &Access) {
        let (sessions, starved, exclusive) = Default::default();
        let (rights, floor) = (Rights::new(access, &identity, &self.vhost), FIRST_BATCH);
        self.clients.insert(
            id,
            Client {
                identity,
                rights,
                sessions,
                unwritten: 0,
                starved,
                awaits_room: false,
                exclusive,
                staged_bytes: 0,
                floor,
                can_reconnect: false,
            },
        );
        self.outbox.post(id, SessionId(0), floor, Event::Reply(Reply::Done));
    }

    /// Its sessions stay until they are removed too.
    pub fn remove_client(&mut self, id: ClientId) -> Option<Client> {
        self.clients.remove(&id)
    }

    pub fn set_access(&mut self, id: ClientId, access: &Access) {
        if let Some(client) = self.clients.get_mut(&id) {
            client.rights = Rights::new(access, &client.identity, &self.vhost);
        }
    }

    /// Notes that an exclusive queue is this client's, or is no longer.
    pub fn set_owner(&mut self, id: ClientId, queue: DestinationId, owns: bool) {
        if let Some(client) = self.clients.get_mut(&id) {
            _ = if owns { client.exclusive.insert(queue) } else { client.exclusive.remove(&queue) };
        }
    }

    /// With the counts of clients, sessions and publishes.
    pub fn totals(&self) -> Totals {
        Totals { clients: self.clients.len() as u64, sessions: self.sessions.len() as u64, ..self.totals.clone() }
    }
}

/// Sessions.
impl Sessions {
    /// The session, which it opens if need be. `None` if there is no such client, or it has too many.
    #[inline]
    pub fn open(&mut self, client: ClientId, id: SessionId) -> Option<SessionKey> {
        if self.sessions.get(self.last_opened).is_none_or(|last| (last.client, last.id) != (client, id)) {
            self.last_opened = self.find_or_open(client, id)?;
        }
        Some(self.last_opened)
    }

    fn find_or_open(&mut self, client: ClientId, id: SessionId) -> Option<SessionKey> {
        let owner = self.clients.get_mut(&client)?;
        if let Some(key) = owner.sessions.get(&id) {
            return Some(*key);
        }
        if owner.sessions.len() >= MAX_SESSIONS {
            return None;
        }
        let key = self.sessions.insert(Box::new(Session::new(client, id, owner)));
        owner.sessions.insert(id, key);
        Some(key)
    }

    pub fn remove(&mut self, key: SessionKey) {
        if let Some(session) = self.sessions.remove(key)
            && let Some(client) = self.clients.get_mut(&session.client)
        {
            client.sessions.remove(&session.id);
            client.floor = client.floor.max(session.barrier);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Session> {
        self.sessions.values().map(Box::as_ref)
    }

    pub fn mark_failed(&mut self, key: SessionKey) {
        self.sessions[key].failed = true;
    }

    /// Keeps how far a request has come until it is offered again, and returns what was kept before.
    pub fn swap_progress(&mut self, key: SessionKey, progress: Option<Progress>) -> Option<Progress> {
        std::mem::replace(&mut self.sessions[key].progress, progress)
    }

    /// The identity of a session's client, to be given back with [`Self::return_identity`]. One reference serves a whole
    /// run of that client's commands, as counting it up and down for each would stall the processor.
    #[inline(always)]
    pub fn lend_identity(&mut self, key: SessionKey) -> Arc<Identity> {
        let own = &self.sessions[key].identity;
        self.last_actor.take().filter(|last| Arc::ptr_eq(last, own)).unwrap_or_else(|| own.clone())
    }

    #[inline(always)]
    pub fn return_identity(&mut self, identity: Arc<Identity>) {
        self.last_actor = Some(identity);
    }

    #[inline]
    pub fn count_publish(&mut self, key: SessionKey, is_unroutable: bool) {
        self.sessions[key].published += 1;
        self.totals.published += 1;
        self.totals.unroutable += u64::from(is_unroutable);
    }

    pub fn count_return(&mut self) {
        self.totals.returned += 1;
    }

    #[inline]
    pub fn count_auto_ack(&mut self) {
        self.totals.auto_acked += 1;
    }

    #[inline]
    pub fn count_confirm(&mut self, key: SessionKey, is_nack: bool) {
        self.sessions[key].confirms = true;
        *if is_nack { &mut self.totals.nacked } else { &mut self.totals.confirmed } += 1;
    }
}

/// Events.
impl Sessions {
    /// Sends an event once this batch, and those that the session's earlier events wait for, are on disk.
    #[inline(always)]
    pub fn post(&mut self, records: &RecordWriter, key: SessionKey, barrier: BatchNumber, event: Event) {
        let session = &mut self.sessions[key];
        // A barrier may have been noted by an operation that was then taken back, with the batch's only records.
        session.barrier = session.barrier.max(barrier.min(records.barrier()));
        self.outbox.post(session.client, session.id, session.barrier, event);
    }

    /// Sends an event once all that has been recorded is on disk.
    pub fn post_when_synced(&mut self, records: &RecordWriter, key: SessionKey, event: Event) {
        self.post(records, key, records.barrier(), event);
    }

    /// Sends an event once every destination and binding that the client may have seen is on disk.
    pub fn post_after_topology(&mut self, records: &RecordWriter, key: SessionKey, event: Event) {
        self.post(records, key, records.topology_barrier(), event);
    }

    /// Answers for a session that is not kept.
    pub fn post_alone(&mut self, records: &RecordWriter, client: ClientId, session: SessionId, event: Event) {
        self.outbox.post(client, session, records.barrier(), event);
    }

    pub fn release_events(&mut self, synced: BatchNumber) {
        self.outbox.release(synced);
    }

    pub fn take_events_of(&mut self, batch: BatchNumber) -> Vec<(ClientId, Vec<(SessionId, Event)>)> {
        self.outbox.gather(batch);
        self.outbox.take()
    }

    pub fn take_events(&mut self) -> Vec<(ClientId, Vec<(SessionId, Event)>)> {
        self.outbox.take()
    }
}
