//! Applies the settings to the listed queues and exchanges that exist already.

use super::view::View;
use crate::vhost::VhostExecutor;
use crate::{AuditClass, AuditEntry, Broker, Error, Item, log::Escaped};
use sluice_engine::{Amended, Request};
use sluice_message::Table;
use std::collections::HashSet;

impl Broker {
    /// Returns the declarations that are still to be made. What cannot change is logged, and stays as it is: a reload has
    /// been refused before this, and a start goes on, since only a serving broker can drain and delete it.
    pub(super) async fn amend_listed(
        &self,
        executor: &VhostExecutor,
        declarations: Vec<(Item, Request)>,
        vhost: &str,
    ) -> Result<Vec<(Item, Request)>, Error> {
        let amending = executor.run(|engine| {
            declarations.into_iter().map(|(item, request)| (engine.amend(&request), item, request)).collect::<Vec<_>>()
        });
        let changed = |event, name: &str, arguments: &Table| {
            AuditEntry::new(event, name)
                .of_class(AuditClass::Topology)
                .in_vhost(vhost)
                .with("arguments", arguments.to_json())
        };
        let mut absent = Vec::new();
        for (outcome, item, request) in amending.await? {
            match (outcome, &request) {
                (Ok(Amended::Absent), _) => absent.push((item, request)),
                (Ok(Amended::Changed), Request::DeclareQueue(spec)) => {
                    tracing::info!(vhost, queue = spec.name, "changed a queue to what the config lists");
                    self.audit(changed("queue.updated", &spec.name, &spec.arguments));
                }
                (Ok(Amended::Changed), Request::DeclareExchange(spec)) => {
                    tracing::info!(vhost, exchange = spec.name, "changed an exchange to what the config lists");
                    self.audit(changed("exchange.updated", &spec.name, &spec.arguments));
                }
                (Ok(_), _) => {}
                (Err(error), _) => tracing::error!(vhost, "not as the config lists it: {}", Escaped(&error.text)),
            }
        }
        Ok(absent)
    }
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
