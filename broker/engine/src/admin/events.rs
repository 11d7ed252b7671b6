//! The exchange on which the broker announces changes: when it is made, and who may bind it.

use crate::api::{
    Binding, ClientId, Destination, EVENT_EXCHANGE, EVENT_VHOST, Error, ErrorKind, ExchangeSpec, Request,
};
use crate::flow::Router;
use crate::model::Routing;
use crate::session::Sessions;
use crate::topology::{DestinationKind, Topology};

/// Makes the exchange, if the request is the first to need it. A vhost in which nobody listens has none.
pub fn provide_for(router: &mut Router<'_>, request: &Request) {
    let name = match request {
        Request::Bind(binding) => &binding.source,
        Request::DeclareExchange(spec) => &spec.name,
        Request::CheckExchange(name) => name,
        _ => return,
    };
    if name == EVENT_EXCHANGE && router.topology.exchange_named(name).is_err() {
        let kind = Routing::Topic.name().into();
        let spec = ExchangeSpec { name: name.clone(), kind, durable: true, internal: true, ..ExchangeSpec::default() };
        router.create(name, DestinationKind::exchange(spec, Routing::Topic), true);
    }
}

pub(super) fn check_binding(
    topology: &Topology,
    sessions: &Sessions,
    client: ClientId,
    binding: &Binding,
) -> Result<(), Error> {
    let refusal = if matches!(&binding.destination, Destination::Exchange(name) if name == EVENT_EXCHANGE) {
        "takes messages only from the broker"
    } else if binding.source == EVENT_EXCHANGE && topology.vhost() == EVENT_VHOST && !sessions.is_administrator(client)
    {
        "has the events of every vhost, so only an administrator may bind it"
    } else {
        return Ok(());
    };
    Err(ErrorKind::AccessRefused.with(format!("{} {refusal}", topology.label("exchange", EVENT_EXCHANGE))))
}
