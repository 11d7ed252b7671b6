//! Destinations that are made and set up on first use, watches, and client ids.

use super::{bindings, destinations, queues};
use crate::activemq;
use crate::api::{Binding, ClientId, ConsumerKey, DEAD_LETTER_QUEUE, DeliveryTag, Destination, ErrorKind};
use crate::api::{JmsRequest, QueueSpec, Reply, SCHEDULED_EXCHANGE, Switch};
use crate::flow::{Dispatcher, Router};
use crate::limits::MAX_WATCHES;
use crate::model::{DestinationId, Routing, SessionKey};
use crate::op::{Interrupt, OpResult};
use crate::rabbitmq::{self, TOPIC_EXCHANGE};
use crate::session::Right;
use crate::topology::{DestinationKind, ResolvedBinding};
use sluice_abi::Level;
use sluice_message::Table;
use std::sync::Arc;

pub fn serve(flow: &mut Dispatcher<'_>, key: SessionKey, request: &JmsRequest) -> OpResult {
    let client = flow.sessions[key].client;
    match request {
        JmsRequest::ProvideQueue { name, answer: true } => provide_queue(flow, client, name)?,
        JmsRequest::Watch { key: watch, pattern } => begin_watch(flow, key, *watch, pattern.as_deref())?,
        JmsRequest::ClaimClientId { connection } => claim_client_id(flow, key, connection)?,
        JmsRequest::ProvideQueue { name, answer: false } => return quietly(provide_queue(flow, client, name)),
        JmsRequest::SwitchOn { queue, switch } => {
            let is_allowed = flow.sessions.allows(client, Right::Write, "");
            let queue = flow.router.topology.queue_named(queue).filter(|_| is_allowed);
            queue.into_iter().for_each(|queue| switch_on(&mut flow.router, queue, *switch));
            return Ok(());
        }
        JmsRequest::ProvideScheduler => return quietly(provide_scheduler(flow, client)),
        JmsRequest::Poison { tag, cause } => return poison(flow, key, *tag, cause),
        JmsRequest::CountAttempt { tag } => return flow.count_attempt(key, *tag),
        JmsRequest::Serial { queue } => {
            let queue = flow.sessions.queue_for(flow.router.topology, client, Right::Read, queue)?;
            flow.reply(key, Reply::Count(flow.router.topology[queue].serial.0));
            return Ok(());
        }
    }
    flow.reply(key, Reply::Done);
    Ok(())
}

/// For a step whose failure shows in what follows it.
fn quietly(outcome: OpResult) -> OpResult {
    if let Err(Interrupt::Failed(_)) = outcome { Ok(()) } else { outcome }
}

fn provide_queue(flow: &mut Dispatcher<'_>, client: ClientId, name: &str) -> OpResult {
    if flow.router.topology.queue_named(name).is_none() {
        queues::declare(flow, client, &activemq::queue_spec(name))?;
    }
    let topology = &*flow.router.topology;
    let (Some(topic), Some(queue)) = (activemq::virtual_topic_of(name), topology.queue_named(name)) else {
        return Ok(());
    };
    let routing_key = activemq::topic_pattern(topic);
    let is_bound =
        |it: &Arc<ResolvedBinding>| it.binding.source == TOPIC_EXCHANGE && it.binding.routing_key == routing_key;
    if !topology[queue].incoming.iter().any(is_bound) {
        let (source, destination) = (TOPIC_EXCHANGE.into(), Destination::Queue(name.into()));
        bindings::bind(flow, client, &Binding { source, destination, routing_key, arguments: Table::new() })?;
        // Those who send to the topic do not know this queue, so they cannot ask for that.
        switch_on(&mut flow.router, queue, Switch::Groups);
    }
    Ok(())
}

/// An argument that is there stays as it is, so an operator can forbid a switch by setting it to false.
fn switch_on(router: &mut Router<'_>, id: DestinationId, switch: Switch) {
    let queue = &router.topology[id];
    if queue.arguments().get(switch.argument()).is_some() || queue.is_built_in() || queue.is_stream() {
        return;
    }
    let old = queue.queue().spec.clone();
    let set = |router: &mut Router<'_>, is_on: bool| {
        let arguments = old.arguments.clone().with(switch.argument(), is_on);
        router.topology.set_queue_spec(id, QueueSpec { arguments, ..old.clone() });
        router.topology[id].record(&mut router.op.records);
        router.apply_policy(id);
        router.attach(id, false);
    };
    set(router, true);
    if let Err((interceptor, fault)) = router.interceptors.check_chain(router.op, router.topology, router.queues, id) {
        let text = format!("{} cannot be switched on: {interceptor}: {fault}", switch.argument());
        router.op.log(Level::Warn, &router.topology[id].name, None, text);
        set(router, false);
    }
    router.op.scheduler.wake();
}

fn provide_scheduler(flow: &mut Dispatcher<'_>, client: ClientId) -> OpResult {
    let Dispatcher { router, sessions } = flow;
    sessions.check_right(router.topology, client, Right::Write, "exchange", SCHEDULED_EXCHANGE)?;
    if router.topology.exchange_named(SCHEDULED_EXCHANGE).is_ok() {
        return Ok(());
    }
    let spec = activemq::scheduler();
    let routing = router.interceptors.routing_of(&spec).map_err(|text| ErrorKind::NotAllowed.with(text))?;
    let (actor, kind) = (sessions.identity_of(client)?, DestinationKind::exchange(spec, routing));
    let source = destinations::declare(router, &actor, SCHEDULED_EXCHANGE, kind, true)?;
    let binding = Binding {
        source: SCHEDULED_EXCHANGE.into(),
        destination: Destination::Exchange(TOPIC_EXCHANGE.into()),
        routing_key: String::new(),
        arguments: Table::new(),
    };
    let target = router.topology.exchange_named(TOPIC_EXCHANGE)?;
    let resolved = ResolvedBinding::new(binding, source, target, Routing::Fanout)?;
    router.topology.set_binding(&mut router.op.records, &Arc::new(resolved), true);
    Ok(())
}

fn begin_watch(flow: &mut Dispatcher<'_>, key: SessionKey, watch: ConsumerKey, pattern: Option<&str>) -> OpResult {
    if flow.sessions.count_watches(key) >= MAX_WATCHES {
        let text = format!("a connection may have at most {MAX_WATCHES} wildcard subscriptions to queues");
        return Err(ErrorKind::ResourceError.with(text).into());
    }
    flow.sessions.watch(&flow.router.op.records, flow.router.topology, (key, watch), pattern);
    Ok(())
}

fn claim_client_id(flow: &mut Dispatcher<'_>, key: SessionKey, connection: &str) -> OpResult {
    let (client, identity) = (flow.sessions[key].client, flow.sessions[key].identity.clone());
    if let Some((holder, its_connection)) = flow.sessions.holder_of(&identity.client_id).filter(|it| it.0 != client) {
        let is_same_user = flow.sessions.client(*holder).is_some_and(|it| it.identity.user == identity.user);
        if !is_same_user || its_connection != connection {
            let text = format!("the client id '{}' is in use by another connection", identity.client_id);
            return Err(ErrorKind::ResourceLocked.with(text).into());
        }
        flow.disconnect(*holder);
    }
    flow.evict_namesakes(&identity);
    flow.sessions.claim(&identity.client_id, client, connection);
    Ok(())
}

/// The queue is the broker's own, so the client needs no right to it. If it cannot be made, the message is parked.
fn poison(flow: &mut Dispatcher<'_>, key: SessionKey, tag: DeliveryTag, cause: &str) -> OpResult {
    let Ok(&unacked) = flow.sessions[key].unacked_with(tag) else { return Ok(()) };
    if flow.has_nowhere_to_die(&unacked) && flow.router.topology.queue_named(DEAD_LETTER_QUEUE).is_none() {
        let (spec, actor) = (activemq::queue_spec(DEAD_LETTER_QUEUE), flow.sessions[key].identity.clone());
        let spec = rabbitmq::with_default_type(&spec, flow.router.topology.default_queue_type(), None).into_owned();
        let kind = DestinationKind::queue(spec, None);
        let made = destinations::declare(&mut flow.router, &actor, DEAD_LETTER_QUEUE, kind, true);
        quietly(made.map(|id| flow.sessions.tell_watchers(&flow.router.op.records, flow.router.topology, id, true)))?;
    }
    quietly(flow.poison(key, tag, &unacked, cause))
}
