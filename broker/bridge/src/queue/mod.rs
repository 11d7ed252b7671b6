//! The ends that are a queue or an exchange, here or on another AMQP broker.

mod confirms;
mod ledger;
mod route;
mod source;
mod transactions;

pub use source::{QueueSource, Reading};

use crate::{fault::Fault, session::Session, spec::End, target::Target};
use sluice_engine::{Binding, Destination, ErrorKind, QueueSpec, Request};
use sluice_message::Table;

pub async fn open_target(mut session: Session, end: &End) -> Result<Box<dyn Target>, Fault> {
    provide(&mut session, end).await?;
    if let Some(exchange) = end.exchange.clone().filter(|name| !name.is_empty()) {
        session.call(Request::CheckExchange(exchange)).await??;
    }
    let route = route::Route::of(end);
    Ok(match session.is_sluice() {
        true => Box::new(transactions::Transactions::open(session, route).await?),
        false => Box::new(confirms::Confirms::new(session, route)),
    })
}

/// Sees that the end's queue is there, and bound if it is to be. One that exists is left as it is.
pub async fn provide(session: &mut Session, end: &End) -> Result<(), Fault> {
    let Some(name) = &end.queue else { return Ok(()) };
    match session.call(Request::CheckQueue(name.clone())).await? {
        Err(error) if error.kind == ErrorKind::NotFound && end.declare.unwrap_or(session.is_local()) => {
            let arguments = Table::from_json(&end.arguments)?;
            let spec = QueueSpec { name: name.clone(), durable: true, arguments, ..QueueSpec::default() };
            session.call(Request::DeclareQueue(Box::new(spec))).await??
        }
        outcome => outcome?,
    };
    if let Some(source) = end.exchange.clone() {
        let (destination, routing_key) =
            (Destination::Queue(name.clone()), end.routing_key.clone().unwrap_or_default());
        let binding = Binding { source, destination, routing_key, arguments: Table::new() };
        session.call(Request::Bind(Box::new(binding))).await??;
    }
    Ok(())
}
