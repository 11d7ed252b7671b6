//! Declaring and deleting exchanges.

use super::destinations;
use crate::api::{ClientId, ErrorKind, ExchangeSpec};
use crate::flow::Dispatcher;
use crate::op::OpResult;
use crate::rabbitmq;
use crate::session::Right;
use crate::topology::DestinationKind;
use sluice_abi::Attachment;

pub fn declare(flow: &mut Dispatcher<'_>, client: ClientId, spec: &ExchangeSpec) -> OpResult {
    let stored = spec.durable || flow.outlasts_engine();
    let (Dispatcher { router, sessions }, name) = (&mut *flow, &spec.name);
    let (topology, label) = (&*router.topology, router.topology.label("exchange", name));
    let existing = topology.named(Attachment::Exchange, name).map(|id| topology[id].exchange());
    let routing = match existing {
        Some(exchange) if exchange.spec.kind == spec.kind => exchange.routing,
        _ => router.interceptors.routing_of(spec).map_err(|text| ErrorKind::PreconditionFailed.with(text))?,
    };
    rabbitmq::check_not_default(name)?;
    sessions.check_right(topology, client, Right::Configure, "exchange", name)?;
    if let Some(exchange) = existing {
        return Ok(rabbitmq::check_same_exchange(&label, spec, &exchange.spec)?);
    }
    rabbitmq::check_name("exchange", name, true)?;
    if let Some(alternate) = rabbitmq::check_exchange(&label, spec)? {
        sessions.check_right(topology, client, Right::Read, "exchange", name)?;
        sessions.check_right(topology, client, Right::Write, "exchange", alternate)?;
        sessions.check_topic(topology, client, Right::Write, alternate, None)?;
    }
    let (actor, kind) = (sessions.identity_of(client)?, DestinationKind::exchange(spec.clone(), routing));
    destinations::declare(router, &actor, name, kind, stored).map(|id| flow.note_lifetime(id))
}

pub fn delete(flow: &mut Dispatcher<'_>, client: ClientId, name: &str, if_unused: bool) -> OpResult {
    let (topology, label) = (&*flow.router.topology, flow.router.topology.label("exchange", name));
    rabbitmq::check_deletable(&label, name)?;
    flow.sessions.check_right(topology, client, Right::Configure, "exchange", name)?;
    let Some(id) = topology.named(Attachment::Exchange, name) else { return Ok(()) };
    if if_unused && flow.router.is_used(id) {
        return Err(ErrorKind::PreconditionFailed.with(format!("{label} in use")).into());
    }
    destinations::delete(flow, client, id)
}
