//! Vhosts.

use super::{limits, merge, overview::vhost_stats, permissions, queues};
use crate::call::{Call, created, done, ok};
use crate::fields::Fields;
use crate::listing;
use crate::problem::{Problem, Result};
use axum::http::StatusCode;
use serde_json::{Value, json};
use sluice_runtime::{Change, Limit, Vhost};

/// What a definitions file says of a vhost.
pub fn definition(vhost: &Vhost) -> Value {
    let mut metadata = json!({
        "description": vhost.description, "tags": vhost.tags, "default_queue_type": vhost.default_queue_type.name(),
    });
    if vhost.protected_from_deletion {
        metadata["protected_from_deletion"] = true.into();
    }
    if let Some(replicas) = vhost.replicas {
        metadata["replicas"] = replicas.into();
    }
    merge(json!({ "name": vhost.name, "metadata": metadata }), metadata)
}

async fn to_json(call: &Call, vhost: &Vhost) -> Value {
    let totals = call.broker().view(&vhost.name).totals().await;
    let state = if totals.is_ok() { "running" } else { "stopped" };
    let body = merge(
        definition(vhost),
        json!({
            "protected_from_deletion": vhost.protected_from_deletion,
            "tracing": false, "cluster_state": { &call.api.node: state },
        }),
    );
    let Ok(totals) = totals else { return body };
    let stats = vhost_stats(call, &vhost.name, &totals);
    let counts = json!({
        "message_stats": stats.flows(),
        "queues": totals.queues, "exchanges": totals.exchanges, "consumers": totals.consumers,
        "stored_bytes": totals.stored_bytes,
    });
    merge(merge(body, stats.depths()), counts)
}

pub async fn list(call: Call) -> Result {
    let mut items = Vec::new();
    for name in call.vhosts() {
        if let Some(vhost) = call.rights.directory.vhost(&name) {
            items.push(to_json(&call, vhost).await);
        }
    }
    listing::list(&call, items).await
}

fn find(call: &Call) -> Result<&Vhost> {
    call.rights.directory.vhost(call.vhost()).ok_or_else(|| Problem::missing("vhost", call.vhost()))
}

pub async fn get(call: Call) -> Result {
    ok(to_json(&call, find(&call)?).await)
}

/// RabbitMQ has kept a vhost's settings at the top, and under `metadata`.
fn settings(fields: &Fields) -> Result<Fields> {
    let mut settings = fields.object("metadata")?.cloned().unwrap_or_default();
    settings.extend(fields.0.clone().into_iter().filter(|(_, value)| !value.is_null()));
    Ok(Fields(settings))
}

/// What `fields` leave out stays as it is in `old`.
pub fn spec(name: String, fields: &Fields, old: Option<&Vhost>) -> Result<Vhost> {
    let (settings, old) = (settings(fields)?, old.cloned().unwrap_or_default());
    let description = settings.optional_text("description")?.map_or(old.description, String::from);
    let metadata = Fields(fields.object("metadata")?.cloned().unwrap_or_default());
    let mut kind = queues::kind(fields, "default_queue_type")?;
    // RabbitMQ 3.11 had the second name.
    kind = kind.or(queues::kind(fields, "defaultqueuetype")?).or(queues::kind(&metadata, "default_queue_type")?);
    Ok(Vhost {
        name,
        description,
        tags: settings.words("tags")?.unwrap_or(old.tags),
        default_queue_type: kind.unwrap_or(old.default_queue_type),
        protected_from_deletion: settings.flag("protected_from_deletion", old.protected_from_deletion)?,
        limits: limits::spec(fields, Limit::OF_VHOST, old.limits)?,
        replicas: settings.number("replicas")?.or(old.replicas),
    })
}

/// As in RabbitMQ, whoever creates a vhost gets every right in it.
pub async fn put(call: Call) -> Result {
    let (name, old) = (call.vhost(), find(&call).ok());
    let fields = call.fields().await?;
    let mut changes = vec![Change::PutVhost(spec(name.into(), &fields, old)?)];
    if old.is_none() {
        changes.push(Change::PutPermission(permissions::full(call.rights.user(), name)));
    }
    call.broker().change(changes).await?;
    created(old.is_none())
}

pub async fn delete(call: Call) -> Result {
    let Vhost { name, protected_from_deletion, .. } = find(&call)?;
    if *protected_from_deletion {
        let reason = format!("vhost '{name}' is protected from deletion");
        return Err(Problem::new(StatusCode::PRECONDITION_FAILED, "precondition_failed", reason));
    }
    call.broker().change(vec![Change::DeleteVhost(name.clone())]).await?;
    done()
}

pub async fn protect(call: Call) -> Result {
    set_protection(&call, true).await
}

pub async fn unprotect(call: Call) -> Result {
    set_protection(&call, false).await
}

async fn set_protection(call: &Call, protected_from_deletion: bool) -> Result {
    call.broker().change(vec![Change::PutVhost(Vhost { protected_from_deletion, ..find(call)?.clone() })]).await?;
    done()
}
