//! How destinations come and go, in all the parts at once.

use super::dispatcher::Dispatcher;
use super::router::Router;
use crate::api::{InterceptorSpec, MessageId};
use crate::model::{DestinationId, Identity};
use crate::op::DeferredTask;
use crate::topology::{DestinationKind, DestinationState, ResolvedBinding};
use sluice_abi::{Attachment, Hook};
use std::sync::Arc;

impl Router<'_> {
    /// Gives a destination of the topology its place in the other parts.
    pub fn add_tables(&mut self, id: DestinationId) {
        self.queues.add(id);
        self.interceptors.add_destination(id);
        self.op.scheduler.add(id);
    }

    /// Makes a destination, with its policy and its chain.
    pub fn create(&mut self, name: &str, kind: DestinationKind, stored: bool) -> DestinationId {
        let id = self.topology.register(DestinationState::new(self.topology.next_serial(), name, kind, stored));
        self.add_tables(id);
        let declared = &self.topology[id];
        declared.record(&mut self.op.records);
        // The vhost's own next id is above all that queues which are gone have given out.
        let first = self.queues[self.topology.root()].ids().next;
        if first > MessageId::FIRST && declared.is_queue() && !declared.is_stream() {
            self.queues[id].skip_ids_below(first);
            self.op.records.id_bounds(declared.in_log(), self.queues[id].ids());
        }
        self.apply_policy(id);
        self.attach(id, false);
        id
    }

    pub fn apply_policy(&mut self, id: DestinationId) {
        if self.topology.apply_policy(id) {
            self.queues[id].mark_used(self.op.now());
        }
    }

    pub fn attach(&mut self, id: DestinationId, recovering: bool) {
        self.interceptors.attach(self.op, self.topology, self.queues, id, recovering);
    }

    /// Makes a user a destination, if some interceptor is attached to them.
    pub(super) fn attach_user(&mut self, user: &str) {
        if !user.is_empty()
            && self.topology.named(Attachment::User, user).is_none()
            && self.interceptors.is_attached_to_user(user)
        {
            self.create(user, DestinationKind::User, true);
        }
    }

    /// Takes a destination's name and bindings away. Returns the bindings.
    pub fn unregister(&mut self, id: DestinationId) -> Vec<Arc<ResolvedBinding>> {
        if self.topology[id].is_queue() {
            let unused = self.queues[id].ids().next;
            self.queues[self.topology.root()].skip_ids_below(unused);
        }
        self.topology.unregister(&mut self.op.records, id)
    }

    /// Forgets a destination that is unregistered.
    pub fn destroy(&mut self, id: DestinationId) {
        self.op.scheduler.remove(id);
        self.interceptors.remove_destination(id);
        self.queues.remove(id, self.topology[id].is_queue());
        let name = &self.topology[id].name;
        if self.topology.named(name.attachment, &name.text).is_none() {
            self.op.traces.end(name);
        }
        self.topology.remove(id);
    }

    /// Whether it has a consumer, or a binding from it.
    pub fn is_used(&self, id: DestinationId) -> bool {
        self.queues[id].consumers() > 0 || self.topology[id].as_exchange().is_some_and(|it| !it.bindings.is_empty())
    }

    pub fn consider_auto_delete(&mut self, exchange: DestinationId) {
        if self.topology[exchange].exchange().spec.auto_delete && !self.is_used(exchange) {
            self.op.scheduler.defer(DeferredTask::DeleteIfUnused(exchange));
        }
    }
}

impl Dispatcher<'_> {
    /// Swaps all chains. With `recovering`, recover hooks are due.
    pub fn swap_chains(&mut self, specs: Vec<InterceptorSpec>, recovering: bool) {
        self.router.interceptors.swap(specs);
        self.router.topology.ids().into_iter().for_each(|id| self.router.attach(id, recovering));
        self.sessions.identities().iter().for_each(|identity| self.router.attach_user(&identity.user));
        self.router.follow_renames();
        self.router.op.scheduler.release_held();
    }

    /// Deletes a destination whose time has come.
    pub(super) fn delete_unasked(&mut self, id: DestinationId, actor: Option<&Arc<Identity>>) {
        if !self.router.topology[id].closing {
            self.router.notify_hooks(Hook::Delete, actor, &[id], self.router.topology[id].describe(), None);
            self.delete(id, actor);
        }
    }

    /// The deletion takes effect, and is recorded, at once. The messages then leave in the background.
    pub fn delete(&mut self, id: DestinationId, actor: Option<&Arc<Identity>>) {
        self.router.note_destination(actor.map(Arc::as_ref), id, false);
        for binding in self.router.unregister(id) {
            self.router.note_binding(None, &binding, false);
            let other = if binding.source == id { binding.target } else { binding.source };
            self.router.notify_hooks(Hook::Unbind, actor, &[other], binding.describe(), None);
            self.router.consider_auto_delete(binding.source);
        }
        if let Some(owner) = self.router.topology[id].as_queue().and_then(|queue| queue.owner) {
            self.sessions.set_owner(owner, id, false);
        }
        while let Some(&consumer) = self.sessions.consumers_of(id).first() {
            self.cancel_consumer(consumer);
        }
        if self.router.topology[id].is_queue() {
            self.sessions.tell_watchers(&self.router.op.records, self.router.topology, id, false);
        }
        self.router.op.scheduler.mark_retimed(id);
    }
}
