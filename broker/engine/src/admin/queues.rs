//! Declaring and deleting queues, by RabbitMQ's rules.

use crate::client::Right;
use crate::node::{Kind, NodeId, QueueKind, Settings, known_queue_arguments};
use crate::staging::Staged;
use crate::{ClientId, Engine, Error, ErrorKind, NamedBy, QueueSpec, Reply};
use sluice_message::MAX_NAME_BYTES;
use std::borrow::Cow;

pub(super) fn check_name(kind: &str, name: &str, reserved: bool) -> Result<(), Error> {
    if reserved && name.starts_with("amq.") {
        return Err(ErrorKind::AccessRefused.with(format!("{kind} name '{name}' contains reserved prefix 'amq.*'")));
    }
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Err(
            ErrorKind::PreconditionFailed.with(format!("the name of a {kind} takes 1 to {MAX_NAME_BYTES} bytes"))
        );
    }
    Ok(())
}

impl Engine {
    pub(crate) fn declare_queue(&mut self, client: ClientId, spec: &QueueSpec) -> Staged<Reply> {
        check_name("queue", &spec.name, spec.named_by == NamedBy::Client)?;
        let is_private = spec.named_by == NamedBy::Protocol && spec.exclusive && !self.queues.contains_key(&*spec.name);
        let existing = if is_private { None } else { self.find_queue(client, Right::Configure, &spec.name)? };
        let spec = &*self.with_default_type(spec, existing);
        let id = match existing {
            Some(id) => self.check_same_queue(id, spec).map(|()| id)?,
            None => self.new_queue(client, spec)?,
        };
        Ok(self.renew(id))
    }

    /// A declaration that names no type means the vhost's default, if the queue could be of that type. It still fits a
    /// classic queue that was made before that became the default.
    fn with_default_type<'a>(&self, spec: &'a QueueSpec, existing: Option<NodeId>) -> Cow<'a, QueueSpec> {
        let (kind, mut spec) = (self.options.default_queue_type, Cow::Borrowed(spec));
        let is_classic = existing.is_some_and(|id| self.nodes[id].queue().settings.kind == QueueKind::Classic);
        let could_be = spec.durable && !spec.exclusive && !spec.auto_delete && spec.named_by == NamedBy::Client;
        if kind != QueueKind::Classic && could_be && !is_classic && spec.arguments.get("x-queue-type").is_none() {
            spec.to_mut().arguments.insert("x-queue-type", kind.name());
        }
        spec
    }

    fn new_queue(&mut self, client: ClientId, spec: &QueueSpec) -> Staged<NodeId> {
        let settings = self.check_queue_spec(spec)?;
        if let Some(exchange) = &settings.dead_letter_exchange {
            self.check_right(client, Right::Read, "queue", &spec.name)?;
            self.check_right(client, Right::Write, "exchange", exchange)?;
        }
        let kind = Kind::queue(spec.clone(), spec.exclusive.then_some(client));
        let id = self.declare(client, &spec.name, kind, spec.durable && !spec.exclusive)?;
        if let Some(owner) = self.clients.get_mut(&client).filter(|_| spec.exclusive) {
            owner.exclusive.insert(id);
        }
        Ok(id)
    }

    fn check_queue_spec(&self, spec: &QueueSpec) -> Result<Settings, Error> {
        let (invalid, label) = (|text| ErrorKind::PreconditionFailed.with(text), self.label("queue", &spec.name));
        let settings = Settings::parse(&spec.arguments);
        let settings = settings.map_err(|(name, text)| invalid(format!("invalid arg '{name}' for {label}: {text}")))?;
        let properties = [
            (spec.auto_delete, "auto-delete"),
            (spec.exclusive, "exclusive-owner"),
            (!spec.durable, "non-durable"),
            (spec.named_by == NamedBy::Broker, "server-named"),
        ];
        match properties.iter().find(|(set, _)| *set && settings.kind != QueueKind::Classic) {
            Some((_, name)) => Err(invalid(format!("invalid property '{name}' for {label}"))),
            None => Ok(settings),
        }
    }

    fn check_same_queue(&self, id: NodeId, spec: &QueueSpec) -> Result<(), Error> {
        let queue = self.nodes[id].queue();
        if spec.exclusive != queue.spec.exclusive {
            return Err(self.locked(&spec.name));
        }
        if !spec.exclusive {
            self.check_same(id, "durable", spec.durable, queue.spec.durable)?;
        }
        self.check_same(id, "auto_delete", spec.auto_delete, queue.spec.auto_delete)?;
        self.check_same(id, "x-queue-type", self.check_queue_spec(spec)?.kind.name(), queue.settings.kind.name())?;
        self.check_same_arguments(id, known_queue_arguments(), &spec.arguments)
    }

    /// As in RabbitMQ it needs no right, unless to the failed messages. A protocol's own queue is a reply address, which anyone may ask after.
    pub(crate) fn check_queue(&mut self, client: ClientId, name: &str) -> Result<Reply, Error> {
        if let Some(&id) =
            self.queues.get(name).filter(|id| self.nodes[**id].queue().spec.named_by == NamedBy::Protocol)
        {
            return Ok(self.renew(id));
        }
        let id = *self.queues.get(name).ok_or_else(|| self.not_found("queue", name))?;
        if id == self.failed {
            self.queue_for(client, Right::Read, name)?;
        }
        self.check_not_locked(client, id)?;
        Ok(self.renew(id))
    }

    /// Notes that the queue was declared, which puts off its expiry.
    fn renew(&mut self, id: NodeId) -> Reply {
        self.touch(id);
        let node = &mut self.nodes[id];
        node.queue_mut().last_used = self.now;
        Reply::Queue { ready: node.messages.depth.ready, consumers: node.queue().audience.all.len() as u32 }
    }

    pub(crate) fn set_expiry(&mut self, client: ClientId, name: &str, after_ms: Option<u64>) -> Result<(), Error> {
        let id = self.queue_for(client, Right::Configure, name)?;
        self.check_not_built_in(id)?;
        let mut spec = self.nodes[id].queue().spec.clone();
        match after_ms {
            Some(span) => spec.arguments.insert("x-expires", i64::try_from(span).unwrap_or(i64::MAX)),
            None => drop(spec.arguments.remove("x-expires")),
        }
        self.check_queue_spec(&spec)?;
        if spec != self.nodes[id].queue().spec {
            self.nodes[id].queue_mut().spec = spec;
            self.journal.node(&self.nodes[id]);
            self.apply_policy(id);
        }
        self.renew(id);
        Ok(())
    }

    pub(super) fn check_not_built_in(&self, id: NodeId) -> Result<(), Error> {
        let node = &self.nodes[id];
        let refusal = || format!("operation not permitted on {}", self.label(node.destination().kind(), &node.name));
        if node.is_built_in() { Err(ErrorKind::AccessRefused.with(refusal())) } else { Ok(()) }
    }

    /// Returns how many messages were waiting.
    pub(crate) fn delete_queue(
        &mut self,
        client: ClientId,
        name: &str,
        if_unused: bool,
        if_empty: bool,
    ) -> Staged<u64> {
        let Some(id) = self.find_queue(client, Right::Configure, name)? else { return Ok(0) };
        let node = &self.nodes[id];
        let objections =
            [(if_empty && node.messages.waiting() > 0, "not empty"), (if_unused && node.is_used(), "in use")];
        if let Some((_, text)) = objections.iter().find(|(holds, _)| *holds) {
            return Err(ErrorKind::PreconditionFailed.with(format!("{} {text}", self.label("queue", name))).into());
        }
        self.delete_found_queue(client, id)
    }

    pub(super) fn delete_found_queue(&mut self, client: ClientId, id: NodeId) -> Staged<u64> {
        self.check_not_built_in(id)?;
        let waiting = self.nodes[id].messages.waiting();
        self.delete(client, id).map(|()| waiting)
    }
}
