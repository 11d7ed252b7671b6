//! Health checks. Each answers 200 with `"status": "ok"`, or 503 with `"failed"` and the reason.

use super::merge;
use crate::call::Call;
use crate::fields::wrong;
use crate::problem::Result;
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Serialize;
use serde_json::{Value, json};
use sluice_engine::Request;
use std::collections::BTreeSet;
use utoipa::ToSchema;

/// A check that fails has the status 503.
#[derive(Serialize, ToSchema)]
pub struct Health {
    /// `ok` or `failed`
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

fn verdict(reason: Option<String>, details: Value) -> Result {
    let (code, status) =
        if reason.is_none() { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, "failed") };
    Ok((code, Json(merge(json!(Health { status, reason }), details))).into_response())
}

pub fn alive() -> Result {
    verdict(None, json!({}))
}

pub async fn live(_: Call) -> Result {
    alive()
}

pub async fn ready(call: Call) -> Result {
    super::overview::check_node(&call)?;
    // The reason may name a vhost that is not the caller's.
    let tell = |reason| if call.rights.is_monitor() { reason } else { "the broker is not ready".into() };
    verdict(call.broker().readiness().err().map(tell), json!({}))
}

/// A round trip through the vhost's engine.
pub async fn aliveness(call: Call) -> Result {
    call.request(Request::Sync).await?;
    verdict(None, json!({}))
}

pub async fn alarms(call: Call) -> Result {
    judge(super::overview::all_alarms(&call).await)
}

pub async fn local_alarms(call: Call) -> Result {
    judge(call.broker().status().alarms.iter().map(ToString::to_string).collect())
}

fn judge(alarms: Vec<String>) -> Result {
    verdict((!alarms.is_empty()).then(|| format!("publishers are blocked: {}", alarms.join(", "))), json!({}))
}

pub async fn vhosts(call: Call) -> Result {
    let (statuses, visible) = (call.broker().vhost_statuses(), call.vhosts());
    let down: Vec<_> = statuses.iter().filter(|status| status.down.is_some()).map(|status| &status.name).collect();
    if down.is_empty() {
        return verdict(None, json!({}));
    }
    let named: Vec<_> = down.into_iter().filter(|name| visible.contains(name)).collect();
    verdict(Some("some vhosts are down".into()), json!({ "virtual-hosts": named }))
}

pub async fn port(call: Call) -> Result {
    let wanted: u16 = call.path("port").parse().map_err(|_| wrong("port", "a number up to 65535"))?;
    let ports: BTreeSet<_> = call.api.ports.iter().map(|port| port.address.port()).collect();
    match ports.contains(&wanted) {
        true => verdict(None, json!({ "port": wanted })),
        false => verdict(Some("No active listener".into()), json!({ "missing": wanted, "ports": ports })),
    }
}

pub async fn protocol(call: Call) -> Result {
    let protocols: BTreeSet<_> = call.api.ports.iter().map(|port| port.protocol.as_str()).collect();
    let wanted = call.path("protocols").to_lowercase();
    let missing: Vec<_> = wanted.split(',').filter(|name| !protocols.contains(listener_name(name))).collect();
    match missing.is_empty() {
        true => verdict(None, json!({ "protocols": protocols })),
        false => verdict(Some("No active listener".into()), json!({ "missing": missing, "protocols": protocols })),
    }
}

fn listener_name(protocol: &str) -> &str {
    match protocol {
        "amqp091" | "amqp0-9-1" => "amqp",
        "amqps" => "amqp/ssl",
        "mqtts" => "mqtt/ssl",
        "stomps" => "stomp/ssl",
        "web-mqtt" => "http/web-mqtt",
        "web-stomp" => "http/web-stomp",
        other => other,
    }
}
