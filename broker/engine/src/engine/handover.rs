//! What the driver of a replicated vhost does so that clients outlast the engine.

use super::state::Engine;
use crate::api::{BatchNumber, ClientId, MessageId};
use bytes::Bytes;

/// What the last engine had kept for a client.
pub struct KeptAnswers {
    pub bytes: Bytes,
    /// False if the client has left.
    pub can_reconnect: bool,
}

impl Engine {
    /// Says that another engine may follow this one while clients stay. Call it before the first command or work.
    pub fn replicate(&mut self) {
        self.sessions.absences.is_replicated = true;
    }

    /// Whether [`Self::work`] has something to do.
    pub fn has_work(&self) -> bool {
        self.op.scheduler.has_work()
    }

    pub fn open_batch(&self) -> BatchNumber {
        self.op.records.open_batch()
    }

    /// Lets a client that has just connected reconnect to the next engine. With `takes_over`, it takes the place of
    /// an absent one with its user, protocol and client id.
    pub fn enroll(&mut self, client: ClientId, takes_over: bool) {
        self.dispatcher().enroll(client, takes_over);
    }

    /// Puts what an enrolled client may not have heard into the open batch, in place of what was kept before.
    pub fn keep_answers(&mut self, client: ClientId, answers: impl FnOnce() -> Bytes) {
        self.dispatcher().keep_answers(client, answers);
    }

    /// Whether the client is connected to this engine, or has been suspended by it.
    pub fn has_had(&self, client: ClientId) -> bool {
        let absent = self.sessions.absences.absent.get(&client);
        self.sessions.client(client).is_some() || absent.is_some_and(|absent| absent.until.is_some())
    }

    /// `None` for a client that is connected, or has been given up.
    pub fn kept_answers(&mut self, client: ClientId) -> Option<KeptAnswers> {
        let bytes = self.dispatcher().kept_answers(client).filter(|_| self.sessions.client(client).is_none())?;
        Some(KeptAnswers { bytes, can_reconnect: self.sessions.absences.absent.contains_key(&client) })
    }

    /// The clients for whose sake nothing is delivered yet.
    pub fn awaited_clients(&self) -> Vec<ClientId> {
        self.sessions.absences.awaited.iter().copied().collect()
    }

    pub fn stop_awaiting(&mut self, client: ClientId) {
        self.dispatcher().stop_awaiting(client);
    }

    /// In place of a disconnect, for a stop or when the way to its node is lost. False for a client that cannot reconnect.
    pub fn suspend(&mut self, client: ClientId) -> bool {
        self.dispatcher().suspend(client)
    }

    /// Once the clients are gone, stores a slice of the transient messages for the next engine. False while more are
    /// left: drive the engine as usual, and call it again.
    pub fn store_transient(&mut self) -> bool {
        if !self.dispatcher().outlasts_engine() {
            return true;
        }
        let mut left = self.unstored.take().unwrap_or_else(|| {
            // Only a transient message has its id reserved.
            let ids = self.topology.ids().into_iter().filter(|id| *id != self.topology.root());
            let ids = ids.filter(|id| self.topology[*id].stored && self.queues[*id].ids().reserved > MessageId::FIRST);
            ids.map(|id| (id, MessageId::NONE)).collect()
        });
        if self.dispatcher().store_transient(&mut left).is_err() {
            self.op.scheduler.schedule(self.topology.root());
        }
        self.unstored.insert(left).is_empty()
    }
}
