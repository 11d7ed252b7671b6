//! Declaring and deleting queues.

use super::destinations;
use crate::api::{ClientId, Error, ErrorKind, NamedBy, QueueSpec, Reply};
use crate::flow::{Dispatcher, Router};
use crate::model::DestinationId;
use crate::op::OpResult;
use crate::rabbitmq;
use crate::session::{Right, check_not_locked, locked};
use crate::topology::DestinationKind;

pub fn declare(flow: &mut Dispatcher<'_>, client: ClientId, spec: &QueueSpec) -> OpResult<Reply> {
    if !flow.sessions.absences.absent.is_empty() && flow.sessions.allows(client, Right::Configure, &spec.name) {
        flow.evict_owner_of(&spec.name)?;
    }
    let (topology, name) = (&*flow.router.topology, &spec.name);
    rabbitmq::check_name("queue", name, spec.named_by == NamedBy::Client)?;
    let is_private = spec.named_by == NamedBy::Protocol && spec.exclusive && topology.queue_named(name).is_none();
    let existing =
        if is_private { None } else { flow.sessions.find_queue(topology, client, Right::Configure, name)? };
    let spec = rabbitmq::with_default_type(
        spec,
        topology.default_queue_type(),
        existing.map(|id| topology[id].settings().kind),
    );
    let id = match existing {
        Some(id) => check_same(&flow.router, id, &spec).map(|()| id)?,
        None => create(flow, client, &spec)?,
    };
    Ok(renew(&mut flow.router, id))
}

fn create(flow: &mut Dispatcher<'_>, client: ClientId, spec: &QueueSpec) -> OpResult<DestinationId> {
    let stored = (spec.durable && !spec.exclusive) || flow.outlasts_engine();
    let Dispatcher { router, sessions } = flow;
    let settings = rabbitmq::check_queue(&router.topology.label("queue", &spec.name), spec)?;
    if let Some(exchange) = &settings.dead_letter_exchange {
        sessions.check_right(router.topology, client, Right::Read, "queue", &spec.name)?;
        sessions.check_right(router.topology, client, Right::Write, "exchange", exchange)?;
        sessions.check_topic(router.topology, client, Right::Write, exchange, settings.dead_letter_key.as_deref())?;
    }
    let (actor, kind) =
        (sessions.identity_of(client)?, DestinationKind::queue(spec.clone(), spec.exclusive.then_some(client)));
    let id = destinations::declare(router, &actor, &spec.name, kind, stored)?;
    sessions.set_owner(client, id, spec.exclusive);
    sessions.tell_watchers(&router.op.records, router.topology, id, true);
    flow.note_lifetime(id);
    Ok(id)
}

fn check_same(router: &Router<'_>, id: DestinationId, spec: &QueueSpec) -> Result<(), Error> {
    let queue = router.topology[id].queue();
    if spec.exclusive != queue.spec.exclusive {
        return Err(locked(router.topology, id));
    }
    let switches = router.interceptors.all().iter().flat_map(|it| &it.spec.module.manifest().queue_arguments);
    rabbitmq::check_same_queue(
        &router.topology.label_of(id),
        spec,
        (&queue.spec, queue.settings.kind),
        switches.map(String::as_str).filter(|name| !crate::activemq::is_own_argument(name)),
    )
}

/// A passive declare needs no right, unless to the parked messages. A protocol's own queue is a reply address, which
/// anyone may ask after.
pub fn check(flow: &mut Dispatcher<'_>, client: ClientId, name: &str) -> Result<Reply, Error> {
    let topology = &*flow.router.topology;
    let id = topology.queue_named(name).ok_or_else(|| topology.not_found("queue", name))?;
    if id == topology.failed() {
        flow.sessions.queue_for(topology, client, Right::Read, name)?;
    } else if topology[id].queue().spec.named_by != NamedBy::Protocol {
        check_not_locked(topology, client, id)?;
    }
    Ok(renew(&mut flow.router, id))
}

/// Notes that the queue was declared, which puts off its expiry.
fn renew(router: &mut Router<'_>, id: DestinationId) -> Reply {
    router.op.scheduler.mark_retimed(id);
    let queue = &mut router.queues[id];
    queue.mark_used(router.op.now());
    Reply::Queue { ready: queue.index().depth().ready, consumers: queue.consumers() }
}

pub fn set_expiry(flow: &mut Dispatcher<'_>, client: ClientId, name: &str, after_ms: Option<u64>) -> Result<(), Error> {
    let Dispatcher { router, sessions } = flow;
    let id = sessions.queue_for(router.topology, client, Right::Configure, name)?;
    router.topology.check_not_built_in(id)?;
    let spec = rabbitmq::with_expiry(&router.topology[id].queue().spec, after_ms);
    rabbitmq::check_queue(&router.topology.label_of(id), &spec)?;
    if spec != router.topology[id].queue().spec {
        router.topology.set_queue_spec(id, spec);
        router.topology[id].record(&mut router.op.records);
        router.apply_policy(id);
    }
    renew(router, id);
    Ok(())
}

/// Returns how many messages were waiting.
pub fn delete(
    flow: &mut Dispatcher<'_>,
    client: ClientId,
    name: &str,
    if_unused: bool,
    if_empty: bool,
) -> OpResult<u64> {
    let Dispatcher { router, sessions } = flow;
    let Some(id) = sessions.find_queue(router.topology, client, Right::Configure, name)? else { return Ok(0) };
    let has_lobby = router.queues[id].lobby().is_some() || router.in_doubt.count_called(id) > 0;
    let objections = [
        (if_empty && (router.queues[id].index().waiting() > 0 || has_lobby), "not empty"),
        (if_unused && router.is_used(id), "in use"),
    ];
    if let Some((_, text)) = objections.iter().find(|(holds, _)| *holds) {
        return Err(ErrorKind::PreconditionFailed.with(format!("{} {text}", router.topology.label_of(id))).into());
    }
    delete_found(flow, client, id)
}

/// [`delete`], even of another client's exclusive queue.
pub(super) fn force_delete(flow: &mut Dispatcher<'_>, client: ClientId, name: &str) -> OpResult<u64> {
    flow.sessions.check_right(flow.router.topology, client, Right::Configure, "queue", name)?;
    flow.router.topology.queue_named(name).map_or(Ok(0), |id| delete_found(flow, client, id))
}

fn delete_found(flow: &mut Dispatcher<'_>, client: ClientId, id: DestinationId) -> OpResult<u64> {
    flow.router.topology.check_not_built_in(id)?;
    let waiting = flow.router.queues[id].index().waiting();
    destinations::delete(flow, client, id).map(|()| waiting)
}
