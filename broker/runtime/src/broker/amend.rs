//! Applies the settings to the listed queues and exchanges that exist already.

use super::view::View;
use crate::vhost::VhostExecutor;
use crate::{Error, Item, log::Escaped};
use sluice_engine::{Amended, Request};
use std::collections::HashSet;

/// Returns the declarations that are still to be made. What cannot change is logged, and stays as it is: a reload has
/// been refused before this, and a start goes on, since only a serving broker can drain and delete it.
pub(super) async fn amend_listed(
    executor: &VhostExecutor,
    declarations: Vec<(Item, Request)>,
    vhost: &str,
) -> Result<Vec<(Item, Request)>, Error> {
    let amending = executor.run(|engine| {
        declarations.into_iter().map(|(item, request)| (engine.amend(&request), item, request)).collect::<Vec<_>>()
    });
    let mut absent = Vec::new();
    for (outcome, item, request) in amending.await? {
        match (outcome, &request) {
            (Ok(Amended::Absent), _) => absent.push((item, request)),
            (Ok(Amended::Changed), Request::DeclareQueue(spec)) => {
                tracing::info!(vhost, queue = spec.name, "changed a queue to what the config lists");
            }
            (Ok(Amended::Changed), Request::DeclareExchange(spec)) => {
                tracing::info!(vhost, exchange = spec.name, "changed an exchange to what the config lists");
            }
            (Ok(_), _) => {}
            (Err(error), _) => tracing::error!(vhost, "not as the config lists it: {}", Escaped(&error.text)),
        }
    }
    Ok(absent)
}

/// For a vhost that another member leads. That member amends what exists, once its own config lists the change.
pub(super) async fn without_existing(
    view: View,
    mut declarations: Vec<(Item, Request)>,
) -> Result<Vec<(Item, Request)>, Error> {
    let queues: HashSet<_> = view.queue_stats().await?.into_iter().map(|(name, _)| name).collect();
    let exchanges: HashSet<_> = view.exchanges().await?.into_iter().map(|info| info.spec.name).collect();
    declarations.retain(|(_, request)| match request {
        Request::DeclareQueue(spec) => !queues.contains(spec.name.as_str()),
        Request::DeclareExchange(spec) => !exchanges.contains(&spec.name),
        _ => true,
    });
    Ok(declarations)
}
