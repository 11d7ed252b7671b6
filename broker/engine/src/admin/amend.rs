//! Makes a queue or an exchange that exists what the operator's config now says. No client can do this: its second
//! declaration must repeat the first.

use crate::api::{Error, ErrorKind, ExchangeSpec, QueueKind, QueueSpec, Request};
use crate::flow::Router;
use crate::interceptor::Interceptors;
use crate::model::{DestinationId, Routing};
use crate::queue::Queues;
use crate::rabbitmq;
use crate::topology::{DestinationKind, ResolvedBinding, Topology};
use sluice_abi::Attachment;
use sluice_message::Table;
use std::sync::Arc;

/// What [`Engine::amend`](crate::Engine::amend) found.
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
    Queue(DestinationId, QueueSpec),
    Exchange(DestinationId, ExchangeSpec),
    /// A new exchange takes the name and the bindings.
    Successor(DestinationId, ExchangeSpec, Routing),
}

/// The names of the arguments that only one table has, or that differ.
fn differences<'a>(old: &'a Table, new: &'a Table) -> impl Iterator<Item = &'a str> {
    let is_same = |name: &str| old.get(name).zip(new.get(name)).is_some_and(|(old, new)| old.is_equivalent(new));
    old.iter().chain(new.iter()).map(|(name, _)| name).filter(move |name| !is_same(name))
}

fn refusal(label: String, why: &str) -> Error {
    ErrorKind::PreconditionFailed.with(format!("{label} exists, and {why}"))
}

pub fn check_amend(
    topology: &Topology,
    queues: &Queues,
    interceptors: &Interceptors,
    declaration: &Request,
) -> Result<(), Error> {
    plan(topology, queues, interceptors, declaration).map(drop)
}

/// Replay takes an exchange from its first record, so the caller must follow a change of one with a checkpoint.
pub fn amend(router: &mut Router<'_>, declaration: &Request) -> Result<Amended, Error> {
    match plan(router.topology, router.queues, router.interceptors, declaration)? {
        Plan::Absent => return Ok(Amended::Absent),
        Plan::Unchanged => return Ok(Amended::Unchanged),
        Plan::Queue(id, spec) => {
            let old = router.topology[id].arguments().clone();
            router.topology.set_queue_spec(id, spec);
            router.topology[id].record(&mut router.op.records);
            follow_arguments(router, id, &old);
        }
        Plan::Exchange(id, spec) => {
            let old = router.topology[id].arguments().clone();
            router.topology.set_exchange_spec(id, spec);
            follow_arguments(router, id, &old);
        }
        Plan::Successor(id, spec, routing) => replace_exchange(router, id, spec, routing),
    }
    router.op.scheduler.wake();
    Ok(Amended::Changed)
}

fn plan(
    topology: &Topology,
    queues: &Queues,
    interceptors: &Interceptors,
    declaration: &Request,
) -> Result<Plan, Error> {
    let own = |attachment, name: &str| topology.named(attachment, name).filter(|id| !topology[*id].is_built_in());
    let plan = match declaration {
        Request::DeclareQueue(spec) => {
            own(Attachment::Queue, &spec.name).map(|id| plan_queue(topology, queues, id, spec))
        }
        Request::DeclareExchange(spec) => {
            own(Attachment::Exchange, &spec.name).map(|id| plan_exchange(topology, queues, interceptors, id, spec))
        }
        _ => None,
    };
    plan.unwrap_or(Ok(Plan::Absent))
}

fn plan_queue(topology: &Topology, queues: &Queues, id: DestinationId, wanted: &QueueSpec) -> Result<Plan, Error> {
    let (queue, refuse) = (topology[id].queue(), |why: &str| refusal(topology.label_of(id), why));
    let (mut spec, settings) = rabbitmq::with_type_of(wanted, &queue.spec).map_err(|text| refuse(&text))?;
    crate::activemq::keep_own_arguments(&queue.spec.arguments, &mut spec.arguments);
    let obstacles = [
        (queue.spec.exclusive, "is a client's exclusive queue"),
        (spec.durable != queue.spec.durable, "'durable' cannot change: delete it, or use another name"),
        (
            (settings.kind == QueueKind::Stream) != topology[id].is_stream(),
            "'x-queue-type' cannot change to or from a stream: delete it, or use another name",
        ),
        (spec.auto_delete && settings.kind != QueueKind::Classic, "only a classic queue takes 'auto_delete'"),
        (
            settings.single_active != queue.settings.single_active && queues[id].consumers() > 0,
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

fn plan_exchange(
    topology: &Topology,
    queues: &Queues,
    interceptors: &Interceptors,
    id: DestinationId,
    spec: &ExchangeSpec,
) -> Result<Plan, Error> {
    let (exchange, refuse) = (topology[id].exchange(), |why: &str| refusal(topology.label_of(id), why));
    let old = &exchange.spec;
    let is_same_kind = spec.kind == old.kind && spec.durable == old.durable;
    if is_same_kind
        && (spec.auto_delete, spec.internal) == (old.auto_delete, old.internal)
        && differences(&old.arguments, &spec.arguments).next().is_none()
    {
        return Ok(Plan::Unchanged);
    }
    let routing = interceptors.routing_of(spec).map_err(|text| refuse(&format!("cannot change: {text}")))?;
    if is_same_kind && routing == exchange.routing {
        return Ok(Plan::Exchange(id, spec.clone()));
    }
    if queues[id].index().len() > 0 || queues[id].lobby().is_some() {
        return Err(refuse("its type and 'durable' cannot change while it holds messages"));
    }
    for resolved in &exchange.bindings {
        ResolvedBinding::new(resolved.binding.clone(), id, resolved.target, routing)
            .map_err(|error| refuse(&format!("one of its bindings does not suit the new type: {}", error.text)))?;
    }
    Ok(Plan::Successor(id, spec.clone(), routing))
}

/// Gives a destination the settings and the chain that its new arguments call for.
fn follow_arguments(router: &mut Router<'_>, id: DestinationId, old: &Table) {
    // A plugin may make its keys by any other argument, so those are restored as after a change of its config.
    let keys_are_stale = !differences(old, router.topology[id].arguments()).all(rabbitmq::is_queue_argument);
    router.interceptors.forget_values(id, keys_are_stale);
    router.apply_policy(id);
    router.attach(id, false);
    router.op.scheduler.mark_retimed(id);
}

fn replace_exchange(router: &mut Router<'_>, old: DestinationId, spec: ExchangeSpec, routing: Routing) {
    let (bindings, name, stored) = (router.unregister(old), spec.name.clone(), spec.durable);
    router.op.scheduler.mark_retimed(old);
    let new = router.create(&name, DestinationKind::exchange(spec, routing), stored);
    for resolved in bindings {
        let [source, target] = [resolved.source, resolved.target].map(|end| if end == old { new } else { end });
        let routing = router.topology[source].exchange().routing;
        let resolved =
            ResolvedBinding::new(resolved.binding.clone(), source, target, routing).expect("the plan tried it");
        router.topology.set_binding(&mut router.op.records, &Arc::new(resolved), true);
    }
}
