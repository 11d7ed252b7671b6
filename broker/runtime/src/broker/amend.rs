//! Applies the settings to the listed queues and exchanges that exist already.

use crate::vhost::VhostExecutor;
use crate::{Error, Item, Settings, log::Escaped};
use sluice_engine::{Amended, Request};

/// Returns the declarations that are still to be made. What cannot change is logged, and stays as it is: a reload has
/// been refused before this, and a start goes on, since only a serving broker can drain and delete it.
///
/// There is no `executor` where another member leads. That member's settings then decide.
pub(super) async fn amend_listed(
    executor: Option<&VhostExecutor>,
    settings: &Settings,
    vhost: &str,
) -> Result<Vec<(Item, Request)>, Error> {
    let declarations = settings.declarations(vhost);
    let Some(executor) = executor else { return Ok(declarations) };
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
