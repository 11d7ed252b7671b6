//! Notes who changed what, with the fields of RabbitMQ's events. None of this is part of an operation.

use super::router::Router;
use crate::api::{Activity, Actor, QueueKind};
use crate::model::{DestinationId, Identity};
use crate::topology::{DestinationKind, DestinationState, ResolvedBinding};
use sluice_message::Table;

impl Router<'_> {
    /// Notes a change that is worth keeping.
    pub fn note(&mut self, event: &'static str, by: &Identity, name: &str, details: Table) {
        self.op.activities.add(false, || activity(event, Some(by), name, details, false));
    }

    /// Notes work on the messages of a queue, or on those that an exchange holds.
    pub fn note_work(&mut self, event: &'static str, by: &Identity, id: DestinationId, details: Table) {
        let (destination, is_temporary) = (&self.topology[id], is_temporary(&self.topology[id]));
        let details = details.with("kind", destination.to_destination().kind());
        let describe = || activity(event, Some(by), destination.public_name(), details, is_temporary);
        self.op.activities.add(is_temporary, describe);
    }

    /// Notes that a queue or an exchange was made, or is about to go.
    pub fn note_destination(&mut self, by: Option<&Identity>, id: DestinationId, exists: bool) {
        let (destination, is_temporary) = (&self.topology[id], is_temporary(&self.topology[id]));
        let event = match (&destination.kind, exists) {
            (DestinationKind::Queue(_), true) => "queue.created",
            (DestinationKind::Queue(_), false) => "queue.deleted",
            (DestinationKind::Exchange(_), true) => "exchange.created",
            (DestinationKind::Exchange(_), false) => "exchange.deleted",
            (DestinationKind::User | DestinationKind::Vhost, _) => return,
        };
        let waiting = self.queues[id].index().waiting() as i64;
        self.op.activities.add(is_temporary, || {
            let details = match exists {
                true => declaration(destination).with("arguments", destination.arguments().clone()),
                false => declaration(destination).with("messages", waiting),
            };
            activity(event, by, &destination.name.text, details, is_temporary)
        });
    }

    /// With no `by`, the binding goes because one of its ends does.
    pub fn note_binding(&mut self, by: Option<&Identity>, resolved: &ResolvedBinding, exists: bool) {
        let ends = [resolved.source, resolved.target];
        let is_temporary = by.is_none() || ends.iter().any(|end| is_temporary(&self.topology[*end]));
        let (binding, event) = (&resolved.binding, if exists { "binding.created" } else { "binding.deleted" });
        self.op.activities.add(is_temporary, || {
            let details = Table::new()
                .with("source_name", &*binding.source)
                .with("source_kind", "exchange")
                .with("destination_name", binding.destination.name())
                .with("destination_kind", binding.destination.kind())
                .with("routing_key", &*binding.routing_key)
                .with("arguments", binding.arguments.clone());
            activity(event, by, binding.destination.name(), details, is_temporary)
        });
    }
}

fn activity(event: &'static str, by: Option<&Identity>, name: &str, details: Table, is_temporary: bool) -> Activity {
    Activity { event, actor: by.map(actor).unwrap_or_default(), name: name.into(), details, is_temporary }
}

fn actor(Identity { user, name, protocol, client_id }: &Identity) -> Actor {
    // A client of the broker's own gives the name of the user or the bridge for which it acts.
    let user = if user.is_empty() { client_id } else { user };
    Actor { user: user.clone(), protocol: protocol.clone(), connection: name.clone() }
}

fn is_temporary(destination: &DestinationState) -> bool {
    match &destination.kind {
        DestinationKind::Queue(queue) => {
            let spec = &queue.spec;
            !spec.durable || spec.exclusive || spec.auto_delete || spec.arguments.get("x-expires").is_some()
        }
        DestinationKind::Exchange(exchange) => !exchange.spec.durable || exchange.spec.auto_delete,
        DestinationKind::User | DestinationKind::Vhost => false,
    }
}

fn declaration(destination: &DestinationState) -> Table {
    let common = |kind: &str, durable: bool, auto_delete: bool| {
        Table::new().with("type", kind).with("durable", durable).with("auto_delete", auto_delete)
    };
    let Some(queue) = destination.as_queue() else {
        let spec = &destination.exchange().spec;
        return common(&spec.kind, spec.durable, spec.auto_delete).with("internal", spec.internal);
    };
    let kind = match queue.settings.kind {
        QueueKind::Quorum => "rabbit_quorum_queue",
        QueueKind::Stream => "rabbit_stream_queue",
        _ => "rabbit_classic_queue",
    };
    common(kind, queue.spec.durable, queue.spec.auto_delete).with("exclusive", queue.spec.exclusive)
}
