//! How queues, exchanges and users come and go.

use crate::client::Identity;
use crate::flow::Errand;
use crate::limits::MAX_DESTINATIONS;
use crate::node::{Kind, NEVER, Node, NodeId};
use crate::plugin::{About, Occasion};
use crate::staging::Staged;
use crate::{ClientId, Engine, Error, ErrorKind};
use hashbrown::HashMap;
use sluice_abi::{Attachment, Hook};
use sluice_message::{Table, Value};
use std::fmt::Display;
use std::sync::Arc;

/// As the declare and delete hooks see it.
fn describe(node: &Node) -> Table {
    let (durable, temporary) = match &node.kind {
        Kind::Queue(queue) => (queue.spec.durable, queue.spec.exclusive || queue.spec.auto_delete),
        Kind::Exchange(exchange) => (exchange.spec.durable, exchange.spec.auto_delete),
        Kind::User | Kind::Vhost => (true, false),
    };
    let subject = Table::new().with("kind", node.destination().kind()).with("name", &*node.name);
    subject.with("durable", durable).with("temporary", temporary).with("arguments", node.arguments().clone())
}

impl Engine {
    fn names(&mut self, attachment: Attachment) -> &mut HashMap<Arc<str>, NodeId> {
        match attachment {
            Attachment::Queue => &mut self.queues,
            Attachment::Exchange => &mut self.exchanges,
            Attachment::User => &mut self.users,
        }
    }

    pub(crate) fn named(&self, attachment: Attachment, name: &str) -> Option<NodeId> {
        [&self.queues, &self.exchanges, &self.users][attachment as usize].get(name).copied()
    }

    pub(crate) fn at(&self, destination: &crate::Destination) -> Option<NodeId> {
        let attachment = match destination {
            crate::Destination::Queue(_) => Attachment::Queue,
            crate::Destination::Exchange(_) => Attachment::Exchange,
            crate::Destination::User(_) => Attachment::User,
        };
        self.named(attachment, destination.name())
    }

    pub(crate) fn identity_of(&self, client: ClientId) -> Result<Arc<Identity>, Error> {
        let client =
            self.clients.get(&client).ok_or_else(|| ErrorKind::NotAllowed.with("the client is not connected"))?;
        Ok(client.identity.clone())
    }

    /// Adds a node under its name.
    pub(crate) fn list(&mut self, node: Node) -> NodeId {
        self.next_serial = self.next_serial.max(node.serial + 1);
        let (attachment, name) = (node.attachment(), node.name.clone());
        let id = self.nodes.insert(node);
        self.names(attachment).insert(name, id);
        id
    }

    /// Takes a node's name and bindings away. Returns those that it had.
    pub(crate) fn unlist(&mut self, id: NodeId) -> Vec<Arc<crate::exchange::Bound>> {
        self.nodes[self.root].marks.next_id = self.nodes[self.root].marks.next_id.max(self.nodes[id].first_unused_id());
        let node = &mut self.nodes[id];
        self.journal.node_deleted(node);
        (node.stored, node.closing) = (false, true);
        let outgoing = node.as_exchange().into_iter().flat_map(|exchange| &exchange.bindings);
        let bindings: Vec<_> =
            node.incoming.iter().chain(outgoing.filter(|bound| bound.target != id)).cloned().collect();
        let (attachment, name) = (node.attachment(), node.name.clone());
        self.names(attachment).remove(&name);
        bindings.iter().for_each(|bound| self.set_binding(bound, false));
        bindings
    }

    /// Makes a node, with its policy and its chain.
    pub(crate) fn create(&mut self, name: &str, kind: Kind, stored: bool) -> NodeId {
        let id = self.list(Node::new(self.next_serial, name, kind, stored));
        self.journal.node(&self.nodes[id]);
        // The vhost's own next id is above all that queues which are gone have given out.
        let first = self.nodes[self.root].marks.next_id;
        if first > 1 && self.nodes[id].as_queue().is_some() && !self.nodes[id].is_stream() {
            self.nodes[id].marks.next_id = first;
            self.journal.marks(&self.nodes[id]);
        }
        self.apply_policy(id);
        self.attach(id, false);
        id
    }

    /// Makes a queue or an exchange for a client, unless a plugin does not take its arguments or refuses it.
    pub(super) fn declare(&mut self, client: ClientId, name: &str, kind: Kind, stored: bool) -> Staged<NodeId> {
        if self.queues.len().max(self.exchanges.len()) >= MAX_DESTINATIONS {
            let text = format!("a vhost may have at most {MAX_DESTINATIONS} queues, and as many exchanges");
            return Err(ErrorKind::PreconditionFailed.with(text).into());
        }
        let (actor, id) = (self.identity_of(client)?, self.create(name, kind, stored));
        let outcome = self.check_chain(id).map_err(Into::into).and_then(|()| {
            let subject = describe(&self.nodes[id]);
            self.ask(Occasion { about: About::Table(&subject), ..Occasion::new(Hook::Declare, id) }, &actor, &[id])
        });
        if outcome.is_err() {
            self.unlist(id);
            self.destroy(id);
        }
        outcome.map(|()| id)
    }

    fn check_chain(&mut self, id: NodeId) -> Result<(), Error> {
        for position in 0..self.nodes[id].chain.len() {
            let (outcome, node) = (self.configure(id, position), &self.nodes[id]);
            let spec = &self.interceptors[node.chain[position].interceptor].spec;
            if let Some(fault) = outcome.err().filter(|_| !spec.observe) {
                let label = self.label(node.destination().kind(), &node.name);
                return Err(
                    ErrorKind::PreconditionFailed.with(format!("invalid arg for {label}: {}: {fault}", spec.name))
                );
            }
        }
        Ok(())
    }

    /// Checks that a second declaration gives what the first did.
    pub(super) fn check_same<T: PartialEq + Display>(
        &self,
        id: NodeId,
        name: &str,
        received: T,
        current: T,
    ) -> Result<(), Error> {
        if received == current {
            Ok(())
        } else {
            Err(self.inequivalent(id, name, format!("'{received}'"), format!("'{current}'")))
        }
    }

    /// [`Self::check_same`] for these arguments, and for those that switch plugins on.
    pub(super) fn check_same_arguments(
        &self,
        id: NodeId,
        names: impl Iterator<Item = &'static str>,
        arguments: &Table,
    ) -> Result<(), Error> {
        let node = &self.nodes[id];
        let switches =
            self.interceptors.iter().flat_map(|interceptor| &interceptor.spec.module.manifest().queue_arguments);
        let mut all: Vec<&str> = names.collect();
        all.extend(switches.map(String::as_str).filter(|_| node.as_queue().is_some()));
        for name in all {
            match (arguments.get(name), node.arguments().get(name)) {
                (None, None) => {}
                (Some(received), Some(current)) if received.is_equivalent(current) => {}
                (received, current) => {
                    let show = |value: Option<&Value>| value.map_or("none".into(), |value| format!("'{value}'"));
                    return Err(self.inequivalent(id, name, show(received), show(current)));
                }
            }
        }
        Ok(())
    }

    fn inequivalent(&self, id: NodeId, name: &str, received: String, current: String) -> Error {
        let label = self.label(self.nodes[id].destination().kind(), &self.nodes[id].name);
        let text = format!("inequivalent arg '{name}' for {label}: received {received} but current is {current}");
        ErrorKind::PreconditionFailed.with(text)
    }

    /// Deletes a node at a client's request, unless a plugin refuses.
    pub(super) fn delete(&mut self, client: ClientId, id: NodeId) -> Staged {
        let (actor, subject) = (self.identity_of(client)?, describe(&self.nodes[id]));
        self.ask(Occasion { about: About::Table(&subject), ..Occasion::new(Hook::Delete, id) }, &actor, &[id])?;
        self.close_node(id, Some(&actor));
        Ok(())
    }

    /// Deletes a node whose time has come.
    pub(crate) fn delete_unasked(&mut self, id: NodeId, actor: Option<&Arc<Identity>>) {
        if !self.nodes[id].closing {
            self.tell(Hook::Delete, actor, &[id], describe(&self.nodes[id]), None);
            self.close_node(id, actor);
        }
    }

    /// The deletion takes effect, and is recorded, at once. The messages then leave in the background.
    fn close_node(&mut self, id: NodeId, actor: Option<&Arc<Identity>>) {
        for bound in self.unlist(id) {
            let other = if bound.source == id { bound.target } else { bound.source };
            self.tell(Hook::Unbind, actor, &[other], bound.describe(), None);
            self.consider_auto_delete(bound.source);
        }
        if let Some(queue) = self.nodes[id].as_queue() {
            if let Some(owner) = queue.owner.and_then(|owner| self.clients.get_mut(&owner)) {
                owner.exclusive.remove(&id);
            }
            queue.audience.all.clone().into_iter().for_each(|consumer| self.dismiss(consumer));
        }
        self.touch(id);
    }

    pub(super) fn consider_auto_delete(&mut self, exchange: NodeId) {
        let node = &self.nodes[exchange];
        if node.exchange().spec.auto_delete && !node.is_used() {
            self.agenda.errands.push_back(Errand::DeleteIfUnused(exchange));
        }
    }

    /// Forgets a node that is unlisted and empty.
    pub(crate) fn destroy(&mut self, id: NodeId) {
        self.set_alarm(id, NEVER);
        let Some(node) = self.nodes.remove(id) else { return };
        node.chain.iter().for_each(|stage| self.interceptors[stage.interceptor].free_slot(stage.slot, id));
        if node.as_queue().is_some() {
            self.totals.flow += node.flow;
        }
    }
}
