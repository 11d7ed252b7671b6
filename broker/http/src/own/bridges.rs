//! Bridges: how they are doing, and an administrator's changes to them.

use super::answer;
use crate::call::{Call, done};
use crate::problem::{Problem, Result};
use serde::Serialize;
use serde_json::{Map, Value, json};
use sluice_bridge::{Definition, End, Origin, Status};
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Bridge {
    name: String,
    vhost: String,
    /// `config`, `api` or `shovel`
    origin: &'static str,
    /// With the keys of the config. Secrets are `***`
    #[schema(value_type = Object)]
    from: End,
    #[schema(value_type = Object)]
    to: End,
    prefetch: Option<u16>,
    /// `starting`, `running`, `paused`, or `waiting` while an end is down or full
    state: &'static str,
    /// `exactly-once` or `at-least-once`, once both ends have been reached
    promise: Option<&'static str>,
    /// Messages that the target has taken, since the node began to run it
    moved: u64,
    /// Messages that were dead-lettered or parked, likewise
    refused: u64,
    in_flight: u64,
    /// Messages a second
    rate: f64,
    /// What waits at the source, with what is in flight. Null if the source does not tell
    backlog: Option<u64>,
    last_error: Option<BridgeError>,
    /// In a cluster, the member that runs it
    node: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct BridgeError {
    text: String,
    /// Milliseconds since 1970
    at: u64,
}

/// Only for the API's document: the bridge's own type reads it.
#[derive(ToSchema)]
#[expect(dead_code)]
pub struct BridgeDefinition {
    /// With the keys of the config. A URL or a header that is sent back as it was shown keeps its secret
    #[schema(value_type = Object)]
    from: End,
    #[schema(value_type = Object)]
    to: End,
    paused: Option<bool>,
    prefetch: Option<u16>,
}

impl Bridge {
    fn new((Definition { bridge, origin }, status): (Definition, Status)) -> Self {
        let Status { state, is_exactly_once, moved, refused, in_flight, rate, backlog, last_error, node, .. } = status;
        Self {
            name: bridge.name.clone(),
            vhost: bridge.vhost.clone(),
            origin: match origin {
                Origin::Config => "config",
                Origin::Api => "api",
                Origin::Shovel(_) => "shovel",
            },
            from: bridge.from.hidden(),
            to: bridge.to.hidden(),
            prefetch: bridge.prefetch,
            state: state.name(),
            promise: is_exactly_once.map(|is| if is { "exactly-once" } else { "at-least-once" }),
            moved,
            refused,
            in_flight,
            rate,
            backlog,
            last_error: last_error.map(|error| BridgeError { text: error.text, at: error.at }),
            node,
        }
    }
}

/// Those of the path's vhost, or else all.
pub fn definitions(call: &Call) -> Vec<Definition> {
    call.api.bridges.definitions(call.parameters.get("vhost").map(String::as_str))
}

pub async fn list(call: Call) -> Result {
    answer(call.api.bridges.statuses(definitions(&call)).await.into_iter().map(Bridge::new).collect::<Vec<_>>())
}

pub async fn get(call: Call) -> Result {
    let definition = call.api.bridges.definition(call.vhost(), call.path("bridge"))?;
    answer(call.api.bridges.statuses(vec![definition]).await.pop().map(Bridge::new))
}

/// A definition as files and requests have it, with its secrets hidden.
pub fn to_json(bridge: &sluice_bridge::Bridge) -> Value {
    json!(sluice_bridge::Bridge { from: bridge.from.hidden(), to: bridge.to.hidden(), ..bridge.clone() })
}

pub async fn store(call: &Call, vhost: &str, name: &str, mut fields: Map<String, Value>) -> Result<()> {
    // The parser's error would quote what is likely to be a URL, with its password.
    for side in ["from", "to"] {
        let end = fields.get(side).and_then(Value::as_object).ok_or_else(|| crate::fields::wrong(side, "an object"))?;
        if end.get("headers").is_some_and(|headers| !headers.is_object()) {
            return Err(crate::fields::wrong("headers", "an object"));
        }
    }
    fields.extend([("vhost".into(), vhost.into()), ("name".into(), name.into())]);
    call.api
        .bridges
        .put(serde_json::from_value(fields.into()).map_err(|error| Problem::bad(error.to_string()))?)
        .await?;
    log(call, vhost, name, "set");
    Ok(())
}

pub fn log(call: &Call, vhost: &str, bridge: &str, done: &str) {
    tracing::info!(user = call.rights.user(), vhost, bridge, "an administrator {done} a bridge");
}

pub async fn put(call: Call) -> Result {
    store(&call, call.vhost(), call.path("bridge"), call.fields().await?.0).await?;
    done()
}

pub async fn remove(call: Call) -> Result {
    call.api.bridges.remove(call.vhost(), call.path("bridge")).await?;
    log(&call, call.vhost(), call.path("bridge"), "removed");
    done()
}

pub async fn pause(call: Call) -> Result {
    set_paused(call, true).await
}

pub async fn resume(call: Call) -> Result {
    set_paused(call, false).await
}

async fn set_paused(call: Call, paused: bool) -> Result {
    call.api.bridges.pause(call.vhost(), call.path("bridge"), paused).await?;
    log(&call, call.vhost(), call.path("bridge"), if paused { "paused" } else { "resumed" });
    done()
}
