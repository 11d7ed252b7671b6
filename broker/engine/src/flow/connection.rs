//! How clients and their sessions begin and end.

use super::dispatcher::Dispatcher;
use crate::api::{ClientId, During, Error, ErrorKind, Event, Failure, Peer, SessionId};
use crate::interceptor::HookContext;
use crate::model::{Disposition, Identity, SessionKey};
use crate::op::{Interrupt, OpResult};
use sluice_abi::Hook;
use sluice_message::Table;
use std::sync::Arc;

impl Dispatcher<'_> {
    #[cold]
    pub fn connect(&mut self, client: ClientId, peer: &Peer) -> OpResult {
        if self.sessions.client(client).is_some() {
            return Ok(());
        }
        let Peer { user, name, protocol, client_id, access } = peer.clone();
        let identity = Arc::new(Identity { user, name, protocol, client_id });
        self.router.attach_user(&identity.user);
        match self.router.authorize(HookContext::new(Hook::Connect, self.router.topology.root()), &identity, &[]) {
            Ok(()) => self.sessions.add_client(client, identity, &access),
            Err(Interrupt::Failed(error)) => self.fail_alone(client, SessionId(0), *error, During::Request),
            Err(interrupt) => return Err(interrupt),
        }
        Ok(())
    }

    #[cold]
    pub fn disconnect(&mut self, id: ClientId) {
        let could_reconnect = self.sessions.can_reconnect(id);
        if self.sessions.client(id).is_some() {
            self.remove_client(id, true);
            self.catch_up();
        }
        if could_reconnect {
            self.forget_client(id);
        }
        self.post_alone(id, SessionId(0), Event::Disconnected);
    }

    pub(super) fn remove_client(&mut self, id: ClientId, with_queues: bool) {
        let Some(client) = self.sessions.remove_client(id) else { return };
        self.leave_branches(id);
        self.sessions.drop_claim(&client.identity.client_id, id);
        client.sessions.values().for_each(|key| self.release_session(*key, Disposition::Lost));
        if with_queues {
            client.exclusive.into_iter().for_each(|queue| self.delete_unasked(queue, Some(&client.identity)));
        }
        client.sessions.values().for_each(|key| self.sessions.remove(*key));
        self.router.notify_hooks(Hook::Disconnect, Some(&client.identity), &[], Table::new(), None);
    }

    /// Answers for a session that the engine does not keep.
    pub fn post_alone(&mut self, client: ClientId, session: SessionId, event: Event) {
        self.sessions.post_alone(&self.router.op.records, client, session, event);
    }

    pub fn fail_alone(&mut self, client: ClientId, session: SessionId, error: Error, during: During) {
        self.post_alone(client, session, Event::Failed(Box::new(Failure { error, during })));
    }

    pub fn fail(&mut self, key: SessionKey, error: Error, during: During) {
        self.sessions.mark_failed(key);
        self.release_session(key, Disposition::Lost);
        self.sessions.post_after_topology(
            &self.router.op.records,
            key,
            Event::Failed(Box::new(Failure { error, during })),
        );
    }

    pub fn close(&mut self, key: SessionKey) {
        self.release_session(key, Disposition::Closed);
        self.catch_up();
        self.sessions.post_when_synced(&self.router.op.records, key, Event::Closed);
        self.sessions.remove(key);
    }

    /// Rolls a session's transactions back, ends its consumers and requeues its deliveries.
    fn release_session(&mut self, key: SessionKey, how: Disposition) {
        while let Some(&number) = self.sessions[key].transactions.keys().next() {
            self.roll_back_transaction(key, number);
        }
        self.sessions.requeue_unacked(self.router.op, key, how);
        while let Some(&consumer) = self.sessions[key].consumers.values().next() {
            self.end_consumer(consumer);
        }
        self.sessions.unwatch_all(key);
        self.sessions.swap_progress(key, None);
    }

    pub(super) fn fail_overdue_sessions(&mut self) {
        for (key, tag) in self.sessions.overdue(self.router.op.now()) {
            let timeout_of = |queue| self.router.topology.get(queue).and_then(|it| it.settings().ack_timeout_ms);
            if self.sessions.renew_prefetched(key, tag, self.router.op.now(), timeout_of) {
                continue;
            }
            let text = format!("delivery acknowledgement of tag {} timed out", tag.0);
            self.fail(key, ErrorKind::PreconditionFailed.with(text), During::Waiting);
        }
    }
}
