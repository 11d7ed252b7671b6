//! What a replicated vhost keeps for its clients between two engines, and when it gives up on them.
//!
//! All of it is in the engine's own notes. Sessions are not: a client's link remembers those, and `reopen` takes them.

use super::dispatcher::Dispatcher;
use super::router::Router;
use crate::api::{ClientId, During, ErrorKind, ExchangeSpec, MessageId, Millis, NamedBy, Peer, QueueSpec, SessionId};
use crate::collections::{Item, ShortBytes};
use crate::limits::{ABSENCE_MS, AWAIT_RETURNS_MS};
use crate::model::{DestinationId, Identity, MapId, NEVER};
use crate::op::{DeferredTask, OpResult};
use crate::queue::{ANSWERS_NOTES, CLIENT_NOTES, CONSUMED_NOTE, LIFETIME_NOTE, Lifetime, client_note};
use crate::session::Absent;
use bytes::Bytes;
use std::ops::Bound;

/// The first byte of a client's note. One that is late may have lost its deliveries to others.
const ON_TIME: u8 = 0;
const LATE: u8 = 1;

fn name_of(Identity { user, protocol, client_id, .. }: &Identity) -> Bytes {
    format!("{user}\0{protocol}\0{client_id}").into()
}

impl Router<'_> {
    fn set_own_note(&mut self, at: DestinationId, key: Bytes, value: Option<Bytes>, expires: Millis) {
        self.at(at).put_item(MapId::Notes, ShortBytes::new(&key), value.map(|value| Item::new(&value, expires)));
        self.conclude();
    }

    fn set_client_note(&mut self, prefix: &[u8], client: ClientId, value: Option<Bytes>) {
        self.set_own_note(self.topology.root(), client_note(prefix, client), value, NEVER);
    }

    fn client_note(&self, prefix: &[u8], client: ClientId) -> Option<Bytes> {
        let note = self.queues[self.topology.root()].notes().get(&client_note(prefix, client), self.op.now());
        note.map(|note| note.value.to_bytes())
    }

    fn note_punctuality(&mut self, client: ClientId, punctuality: u8) {
        if let Some([before, name @ ..]) = self.client_note(CLIENT_NOTES, client).as_deref()
            && *before != punctuality
        {
            self.set_client_note(CLIENT_NOTES, client, Some([&[punctuality], name].concat().into()));
        }
    }
}

/// While the client is here.
impl Dispatcher<'_> {
    /// Whether what is not durable goes into the log too, for the next engine.
    pub fn outlasts_engine(&self) -> bool {
        self.sessions.absences.is_replicated && self.router.op.records.may_keep_clients()
    }

    /// Says of a new destination what its record cannot.
    pub fn note_lifetime(&mut self, id: DestinationId) {
        let declared = &self.router.topology[id];
        let lifetime = match (declared.as_queue(), declared.as_exchange()) {
            (Some(queue), _) if !queue.spec.durable || queue.spec.exclusive => Lifetime {
                durable: queue.spec.durable,
                is_protocols: queue.spec.named_by == NamedBy::Protocol,
                owner: queue.owner,
            },
            (_, Some(exchange)) if !exchange.spec.durable => Lifetime::default(),
            _ => return,
        };
        if declared.stored {
            self.router.set_own_note(id, LIFETIME_NOTE.into(), Some(lifetime.to_bytes()), NEVER);
        }
    }

    /// So that an auto-delete queue goes if none of its consumers comes back.
    pub(super) fn note_consumed(&mut self, queue: DestinationId) {
        let is_news = || !self.router.queues[queue].notes().contains(CONSUMED_NOTE);
        if self.outlasts_engine() && self.router.topology[queue].queue().spec.auto_delete && is_news() {
            self.router.set_own_note(queue, CONSUMED_NOTE.into(), Some(Bytes::new()), NEVER);
        }
    }

    pub fn enroll(&mut self, client: ClientId, takes_over: bool) {
        let Some(identity) = self.sessions.identity_of(client).ok().filter(|_| self.outlasts_engine()) else { return };
        if takes_over {
            self.evict_namesakes(&identity);
        }
        self.sessions.let_reconnect(client);
        self.router.set_client_note(CLIENT_NOTES, client, Some([&[ON_TIME], &*name_of(&identity)].concat().into()));
        self.router.set_client_note(ANSWERS_NOTES, client, Some(Bytes::new()));
    }

    /// Those of a client that has left are kept for a while, as its link may have missed them.
    pub fn keep_answers(&mut self, client: ClientId, answers: impl FnOnce() -> Bytes) {
        if self.router.client_note(ANSWERS_NOTES, client).is_some() {
            let stays = self.sessions.can_reconnect(client) || self.sessions.absences.absent.contains_key(&client);
            let expires = if stays { NEVER } else { self.router.op.now() + ABSENCE_MS };
            let (root, key) = (self.router.topology.root(), client_note(ANSWERS_NOTES, client));
            self.router.set_own_note(root, key, Some(answers()), expires);
        }
    }

    pub fn kept_answers(&self, client: ClientId) -> Option<Bytes> {
        self.router.client_note(ANSWERS_NOTES, client)
    }

    /// The client has disconnected.
    pub(super) fn forget_client(&mut self, client: ClientId) {
        self.router.set_client_note(CLIENT_NOTES, client, None);
        self.cease_awaiting(client);
        let answers = self.kept_answers(client).unwrap_or_default();
        self.keep_answers(client, || answers);
    }

    /// Ends a client's sessions, and keeps its queues. False if it cannot reconnect.
    pub fn suspend(&mut self, id: ClientId) -> bool {
        let Some(client) = self.sessions.client(id).filter(|client| client.can_reconnect) else {
            return self.sessions.absences.absent.contains_key(&id);
        };
        let consumers = client.sessions.values().flat_map(|key| self.sessions[*key].consumers.values());
        let consumed = consumers.map(|consumer| self.sessions[*consumer].queue);
        let consumed = consumed.filter(|id| self.router.queues[*id].notes().contains(CONSUMED_NOTE)).collect();
        let (name, exclusive) = (name_of(&client.identity), client.exclusive.clone());
        let until = self.router.op.now() + ABSENCE_MS;
        self.sessions.absences.absent.insert(id, Absent { name, exclusive, until: Some(until), consumed });
        self.sessions.absences.lapses.push_back((until, id));
        self.sessions.absences.is_suspending = true;
        self.remove_client(id, false);
        self.sessions.absences.is_suspending = false;
        if !self.sessions.is_stopping() {
            self.cease_awaiting(id);
            self.router.note_punctuality(id, LATE);
        }
        true
    }

    /// Stores the transient messages of these destinations, each from an id on. It may come back partly done.
    pub fn store_transient(&mut self, left: &mut Vec<(DestinationId, MessageId)>) -> OpResult {
        let (slice, router) = (self.router.op.budget.slice(), &mut self.router);
        while let Some((at, next)) = left.last_mut() {
            let index = router.topology.get(*at).map(|_| router.queues[*at].index());
            let Some((id, queued)) = index.and_then(|index| index.starting_at(*next).find(|it| !it.1.stored)) else {
                left.pop();
                continue;
            };
            *next = id;
            router.op.budget.spend(slice)?;
            router.atomically(|router| router.at(*at).store(id))?;
            router.queues.contents_mut().used(queued.content);
            *next = id.next();
        }
        Ok(())
    }
}

/// In the next engine.
impl Dispatcher<'_> {
    /// Reads the notes, once the log has been replayed.
    pub fn recall_clients(&mut self) {
        let Self { router, sessions } = self;
        let notes = router.queues[router.topology.root()].notes().scan(CLIENT_NOTES, Bound::Unbounded, 0);
        for (key, note) in notes.filter(|(_, note)| !note.value.is_empty()) {
            let Some(client) = key.last_chunk().map(|id| ClientId(u64::from_be_bytes(*id))) else { continue };
            sessions
                .absences
                .absent
                .insert(client, Absent { name: note.value.to_bytes().slice(1..), ..Absent::default() });
            sessions.absences.awaited.extend((note.value[0] == ON_TIME).then_some(client));
        }
        router.op.scheduler.awaits_returns = !sessions.absences.awaited.is_empty();
        let mut has_leftovers = !sessions.absences.absent.is_empty();
        for id in router.topology.ids() {
            has_leftovers |= router.queues[id].notes().contains(CONSUMED_NOTE);
            let Some(Lifetime { durable, is_protocols, owner }) = router.queues[id].lifetime() else { continue };
            has_leftovers = true;
            if let Some(exchange) = router.topology[id].as_exchange() {
                router.topology.set_exchange_spec(id, ExchangeSpec { durable, ..exchange.spec.clone() });
            } else if let Some(QueueSpec { named_by, .. }) = router.topology[id].as_queue().map(|it| &it.spec) {
                let named_by = if is_protocols { NamedBy::Protocol } else { *named_by };
                let spec = router.topology[id].queue().spec.clone();
                router.topology.set_queue_spec(id, QueueSpec { durable, exclusive: owner.is_some(), named_by, ..spec });
                router.topology.set_owner(id, owner);
                sessions.tell_watchers(&router.op.records, router.topology, id, true);
                owner
                    .into_iter()
                    .for_each(|it| _ = sessions.absences.absent.entry(it).or_default().exclusive.insert(id));
            }
        }
        sessions.absences.last_arrival = has_leftovers.then(|| router.op.now());
    }

    /// [`Self::connect`], for a client that is absent.
    pub fn reconnect(&mut self, client: ClientId, peer: &Peer) -> OpResult {
        if !self.sessions.absences.absent.contains_key(&client) {
            let error = ErrorKind::NotFound.with("the vhost's new leader has given this connection up");
            self.fail_alone(client, SessionId(0), error, During::Request);
            return Ok(());
        }
        self.connect(client, peer)?;
        if self.sessions.client(client).is_none() {
            self.evict(client);
        } else if let Some(absent) = self.sessions.absences.absent.remove(&client) {
            let remaining = absent.exclusive.into_iter().filter(|id| self.router.topology.get(*id).is_some());
            remaining.for_each(|queue| self.sessions.set_owner(client, queue, true));
            self.sessions.let_reconnect(client);
            self.sessions.absences.last_arrival.iter_mut().for_each(|time| *time = self.router.op.now());
        }
        Ok(())
    }

    /// The client has all its sessions again.
    pub(super) fn welcome_back(&mut self, client: ClientId) {
        self.router.note_punctuality(client, ON_TIME);
        self.cease_awaiting(client);
    }

    /// Lets others have the client's deliveries. It may still come back.
    pub fn stop_awaiting(&mut self, client: ClientId) {
        if self.cease_awaiting(client) {
            self.router.note_punctuality(client, LATE);
        }
    }

    fn cease_awaiting(&mut self, client: ClientId) -> bool {
        let was_awaited = self.sessions.absences.awaited.remove(&client);
        if was_awaited && self.sessions.absences.awaited.is_empty() {
            self.sessions.absences.reclaimed.clear();
            self.router.op.scheduler.awaits_returns = false;
            self.router.op.scheduler.wake();
        }
        was_awaited
    }

    /// A client that has connected anew does not wait for its earlier self.
    pub fn evict_namesakes(&mut self, identity: &Identity) {
        let name = name_of(identity);
        self.evict_each(|absent| absent.name == name);
    }

    fn evict_each(&mut self, is_due: impl Fn(&Absent) -> bool) {
        let due: Vec<_> = self.sessions.absences.absent.iter().filter(|it| is_due(it.1)).map(|it| *it.0).collect();
        due.into_iter().for_each(|id| self.evict(id));
    }

    /// Frees a queue's name, if its owner is absent and has had its chance.
    pub fn evict_owner_of(&mut self, name: &str) -> OpResult {
        let owner = self.router.topology.queue_named(name).and_then(|id| self.router.topology[id].queue().owner);
        if let Some(owner) = owner.filter(|owner| self.sessions.absences.absent.contains_key(owner)) {
            self.sessions.await_returns()?;
            self.evict(owner);
        }
        Ok(())
    }

    fn evict(&mut self, client: ClientId) {
        let Some(absent) = self.sessions.absences.absent.remove(&client) else { return };
        for queue in absent.exclusive {
            if self.router.topology.get(queue).is_some() {
                self.delete_unasked(queue, None);
            }
        }
        absent.consumed.into_iter().for_each(|id| self.router.op.scheduler.defer(DeferredTask::DeleteIfUnused(id)));
        [CLIENT_NOTES, ANSWERS_NOTES].into_iter().for_each(|prefix| self.router.set_client_note(prefix, client, None));
        self.cease_awaiting(client);
    }

    /// Gives up on those that have not come in time.
    #[cold]
    pub(super) fn end_absences(&mut self) {
        let (is_replicated, now) = (self.sessions.absences.is_replicated, self.router.op.now());
        if self.sessions.is_stopping() {
            (self.sessions.absences.last_arrival, self.sessions.absences.lapses) = Default::default();
            if std::mem::take(&mut self.router.op.scheduler.awaits_returns) {
                self.router.op.scheduler.wake();
            }
        }
        while let Some((until, client)) = self.sessions.absences.lapses.pop_front_if(|(until, _)| *until <= now) {
            if self.sessions.absences.absent.get(&client).is_some_and(|absent| absent.until == Some(until)) {
                self.evict(client);
            }
        }
        let absences = &self.sessions.absences;
        let Some(waited) = absences.last_arrival.map(|since| now.saturating_sub(since)) else { return };
        if waited >= AWAIT_RETURNS_MS {
            absences.awaited.clone().into_iter().for_each(|client| self.stop_awaiting(client));
        }
        // A single node has such notes only from a member's backup.
        if is_replicated && waited < ABSENCE_MS {
            return;
        }
        self.sessions.absences.last_arrival = None;
        self.evict_each(|absent| absent.until.is_none());
        for id in self.router.topology.ids() {
            if !is_replicated && self.router.queues[id].lifetime().is_some() {
                self.delete_unasked(id, None);
            } else if is_replicated && self.router.queues[id].notes().contains(CONSUMED_NOTE) {
                self.router.op.scheduler.defer(DeferredTask::DeleteIfUnused(id));
            }
        }
    }
}
