//! The parts that serve clients.

use super::router::Router;
use crate::api::{BatchNumber, Event, Reply};
use crate::model::{Identity, SessionKey};
use crate::op::OpResult;
use crate::session::Sessions;

/// A [`Router`], and the sessions that it works for.
pub struct Dispatcher<'a> {
    pub router: Router<'a>,
    pub sessions: &'a mut Sessions,
}

impl Dispatcher<'_> {
    /// [`Router::atomically`], for an operation that also needs the sessions.
    #[inline(always)]
    pub fn atomically<T>(&mut self, operation: impl FnOnce(&mut Self) -> OpResult<T>) -> OpResult<T> {
        let start = self.router.op.begin();
        let outcome = operation(self).and_then(|value| self.router.run_follow_ups().map(|()| value));
        if let Err(interrupt) = &outcome {
            self.sessions.undo(self.router.op);
            self.router.abandon(start, interrupt);
        }
        self.router.conclude();
        outcome
    }

    /// Runs a step with the identity of a session's client.
    #[inline(always)]
    pub(super) fn as_client_of<T>(&mut self, key: SessionKey, step: impl FnOnce(&mut Self, &Identity) -> T) -> T {
        let identity = self.sessions.lend_identity(key);
        let outcome = step(self, &identity);
        self.sessions.return_identity(identity);
        outcome
    }

    /// Sends an event once this batch is on disk.
    #[inline(always)]
    pub(super) fn post(&mut self, key: SessionKey, barrier: BatchNumber, event: Event) {
        self.sessions.post(&self.router.op.records, key, barrier, event);
    }

    /// Replies once every destination and binding that the client may have seen is on disk.
    pub fn reply(&mut self, key: SessionKey, reply: Reply) {
        self.sessions.post_after_topology(&self.router.op.records, key, Event::Reply(reply));
    }

    /// Replies once all that has been recorded is on disk.
    pub fn reply_when_synced(&mut self, key: SessionKey, reply: Reply) {
        self.sessions.post_when_synced(&self.router.op.records, key, Event::Reply(reply));
    }
}
