//! Makes a queue or an exchange that exists what the operator's config now says. No client can do this: its second
//! declaration must repeat the first.

use crate::exchange::{Bound, Exchange, Routing};
use crate::node::{Kind, NodeId, QueueKind, Settings, known_queue_arguments};
use crate::{Engine, Error, ErrorKind, ExchangeSpec, QueueSpec, Request};
use sluice_message::Table;
use std::sync::Arc;

const QUEUE_TYPE: &str = "x-queue-type";

/// What [`Engine::amend`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amended {
    /// There is nothing to amend, so the request is for a session to make.
    Absent,
    Unchanged,
    Changed,
}

enum Plan {
    Absent,
    Unchanged,
    Queue(NodeId, QueueSpec),
    Exchange(NodeId, ExchangeSpec),
    /// A new exchange takes the name and the bindings.
    Successor(NodeId, ExchangeSpec, Routing),
}

/// The names of the arguments that only one table has, or that differ.
fn differences<'a>(old: &'a Table, new: &'a Table) -> impl Iterator<Item = &'a str> {
    let is_same = |name: &str| old.get(name).zip(new.get(name)).is_some_and(|(old, new)| old.is_equivalent(new));
    old.iter().chain(new.iter()).map(|(name, _)| name).filter(move |name| !is_same(name))
}

fn refusal(label: String, why: &str) -> Error {
    ErrorKind::PreconditionFailed.with(format!("{label} exists, and {why}"))
}

impl Engine {
    /// Checks that [`Engine::amend`] would succeed.
    pub fn check_amend(&self, declaration: &Request) -> Result<(), Error> {
        self.plan_amendment(declaration).map(drop)
    }

    /// Applies a declaration to the queue or exchange of its name, between two commands. Messages and bindings stay.
    /// The declaration must be one that an empty engine takes. After an error nothing has changed.
    pub fn amend(&mut self, declaration: &Request) -> Result<Amended, Error> {
        match self.plan_amendment(declaration)? {
            Plan::Absent => return Ok(Amended::Absent),
            Plan::Unchanged => return Ok(Amended::Unchanged),
            Plan::Queue(id, spec) => {
                let old = std::mem::replace(&mut self.nodes[id].queue_mut().spec, spec);
                self.journal.node(&self.nodes[id]);
                self.follow_arguments(id, &old.arguments);
            }
            Plan::Exchange(id, spec) => {
                let old = std::mem::replace(&mut self.nodes[id].exchange_mut().spec, spec);
                // Replay takes an exchange from its first record, which only a checkpoint replaces.
                self.request_checkpoint();
                self.follow_arguments(id, &old.arguments);
            }
            Plan::Successor(id, spec, routing) => self.replace_exchange(id, spec, routing),
        }
        self.agenda.wake();
        Ok(Amended::Changed)
    }

    fn plan_amendment(&self, declaration: &Request) -> Result<Plan, Error> {
        let own = |id: Option<&NodeId>| id.copied().filter(|id| !self.nodes[*id].is_built_in());
        let plan = match declaration {
            Request::DeclareQueue(spec) => own(self.queues.get(&*spec.name)).map(|id| self.plan_queue(id, spec)),
            Request::DeclareExchange(spec) => {
                own(self.exchanges.get(&*spec.name)).map(|id| self.plan_exchange(id, spec))
            }
            _ => None,
        };
        plan.unwrap_or(Ok(Plan::Absent))
    }

    fn plan_queue(&self, id: NodeId, wanted: &QueueSpec) -> Result<Plan, Error> {
        let (queue, mut spec) = (self.nodes[id].queue(), wanted.clone());
        let refuse = |why: &str| refusal(self.label("queue", &wanted.name), why);
        // A queue becomes a weaker kind only by name.
        if let (None, Some(kind)) = (spec.arguments.get(QUEUE_TYPE), queue.spec.arguments.get(QUEUE_TYPE)) {
            spec.arguments.insert(QUEUE_TYPE, kind.clone());
        }
        let settings = Settings::parse(&spec.arguments).map_err(|(name, text)| refuse(&format!("'{name}': {text}")))?;
        let obstacles = [
            (queue.spec.exclusive, "is a client's exclusive queue"),
            (spec.durable != queue.spec.durable, "'durable' cannot change: delete it, or use another name"),
            (
                (settings.kind == QueueKind::Stream) != self.nodes[id].is_stream(),
                "'x-queue-type' cannot change to or from a stream: delete it, or use another name",
            ),
            (spec.auto_delete && settings.kind != QueueKind::Classic, "only a classic queue takes 'auto_delete'"),
            (
                settings.single_active != queue.settings.single_active && !queue.audience.all.is_empty(),
                "'x-single-active-consumer' cannot change while it has consumers",
            ),
        ];
        if let Some((_, why)) = obstacles.into_iter().find(|(holds, _)| *holds) {
            return Err(refuse(why));
        }
        let is_same = spec.auto_delete == queue.spec.auto_delete
            && differences(&queue.spec.arguments, &spec.arguments).next().is_none();
        Ok(if is_same { Plan::Unchanged } else { Plan::Queue(id, spec) })
    }

    fn plan_exchange(&self, id: NodeId, spec: &ExchangeSpec) -> Result<Plan, Error> {
        let (node, refuse) = (&self.nodes[id], |why: &str| refusal(self.label("exchange", &spec.name), why));
        let (exchange, old) = (node.exchange(), &node.exchange().spec);
        let is_same_kind = spec.kind == old.kind && spec.durable == old.durable;
        if is_same_kind
            && (spec.auto_delete, spec.internal) == (old.auto_delete, old.internal)
            && differences(&old.arguments, &spec.arguments).next().is_none()
        {
            return Ok(Plan::Unchanged);
        }
        let routing = self.routing_of(spec).map_err(|text| refuse(&format!("cannot change: {text}")))?;
        if is_same_kind && routing == exchange.routing {
            return Ok(Plan::Exchange(id, spec.clone()));
        }
        if node.messages.len() > 0 {
            return Err(refuse("its type and 'durable' cannot change while it holds messages"));
        }
        for bound in &exchange.bindings {
            Bound::new(bound.binding.clone(), id, bound.target, routing)
                .map_err(|error| refuse(&format!("one of its bindings does not suit the new type: {}", error.text)))?;
        }
        Ok(Plan::Successor(id, spec.clone(), routing))
    }

    /// Gives a node the settings and the chain that its new arguments call for.
    fn follow_arguments(&mut self, id: NodeId, old: &Table) {
        let node = &mut self.nodes[id];
        let is_brokers = |name: &str| name == QUEUE_TYPE || known_queue_arguments().any(|known| known == name);
        // A plugin may make its keys by any other argument, so those are restored as after a change of its config.
        let keys_are_stale = !differences(old, node.arguments()).all(is_brokers);
        for position in 0..node.chain.len() {
            let stage = &node.chain[position];
            self.interceptors[stage.interceptor].free_slot(stage.slot, id);
            if keys_are_stale {
                node.scope_mut(node.chain[position].scope).fingerprint = 0;
            }
        }
        self.apply_policy(id);
        self.attach(id, false);
        self.touch(id);
    }

    fn replace_exchange(&mut self, old: NodeId, spec: ExchangeSpec, routing: Routing) {
        let (bindings, name, stored) = (self.unlist(old), spec.name.clone(), spec.durable);
        self.touch(old);
        let new = self.create(&name, Kind::Exchange(Box::new(Exchange::new(spec, routing))), stored);
        for bound in bindings {
            let [source, target] = [bound.source, bound.target].map(|end| if end == old { new } else { end });
            let routing = self.nodes[source].exchange().routing;
            let bound = Bound::new(bound.binding.clone(), source, target, routing).expect("the plan tried it");
            self.set_binding(&Arc::new(bound), true);
        }
    }
}
