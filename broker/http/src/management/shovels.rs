//! RabbitMQ's dynamic shovels, which are bridges here.

use crate::call::{Call, created, done, ok};
use crate::fields::{Fields, missing};
use crate::problem::{Problem, Result};
use serde_json::{Value, json};
use sluice_bridge::{Bridge, Definition, Origin, State};

/// As a parameter, if it is a shovel.
pub fn to_json(Definition { bridge, origin }: &Definition) -> Option<Value> {
    let Origin::Shovel(value) = origin else { return None };
    Some(json!({ "component": "shovel", "vhost": bridge.vhost, "name": bridge.name, "value": value }))
}

fn chosen(call: &Call) -> Vec<Definition> {
    let mut all = call.api.bridges.definitions(call.parameters.get("vhost").map(String::as_str));
    all.retain(|definition| matches!(definition.origin, Origin::Shovel(_)));
    all
}

fn find(call: &Call) -> Result<Value> {
    let definition = call.api.bridges.definition(call.vhost(), call.path("shovel"))?;
    to_json(&definition).ok_or_else(|| Problem::missing("shovel", call.path("shovel")))
}

pub async fn list(call: Call) -> Result {
    ok(chosen(&call).iter().filter_map(to_json).collect::<Value>())
}

pub async fn get(call: Call) -> Result {
    ok(find(&call)?)
}

/// Of an entry in a definitions file.
pub fn check(fields: &Fields) -> Result<()> {
    let value = fields.0.get("value").ok_or_else(|| missing("value"))?;
    let bridge = Bridge::of_shovel(fields.text("vhost")?, fields.text("name")?, value).map_err(Problem::bad)?;
    bridge.check().map_err(|mistake| Problem::bad(mistake.to_string()))
}

/// True if it is new.
pub async fn store(call: &Call, vhost: &str, name: &str, fields: &Fields) -> Result<bool> {
    let is_new =
        call.api.bridges.put_shovel(vhost, name, fields.0.get("value").ok_or_else(|| missing("value"))?).await?;
    tracing::info!(user = call.rights.user(), vhost, bridge = name, "an administrator set a shovel");
    Ok(is_new)
}

pub async fn put(call: Call) -> Result {
    created(store(&call, call.vhost(), call.path("shovel"), &call.fields().await?).await?)
}

pub async fn delete(call: Call) -> Result {
    find(&call)?;
    call.api.bridges.remove(call.vhost(), call.path("shovel")).await?;
    tracing::info!(
        user = call.rights.user(),
        vhost = call.vhost(),
        bridge = call.path("shovel"),
        "an administrator removed a shovel"
    );
    done()
}

pub async fn statuses(call: Call) -> Result {
    let all = call.api.bridges.statuses(chosen(&call)).await.into_iter().map(|(Definition { bridge, .. }, status)| {
        let state = match status.state {
            State::Starting => "starting",
            State::Running => "running",
            State::Waiting | State::Paused => "terminated",
        };
        json!({
            "name": bridge.name, "vhost": bridge.vhost, "type": "dynamic", "state": state,
            "node": status.node.as_ref().unwrap_or(&call.api.node), "forwarded": status.moved, "pending": status.in_flight,
            "reason": status.last_error.filter(|_| status.state == State::Waiting).map(|error| error.text),
        })
    });
    ok(all.collect::<Value>())
}
