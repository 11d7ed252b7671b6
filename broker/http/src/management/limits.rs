//! Limits on users and vhosts.

use crate::call::{Call, done};
use crate::fields::{Fields, missing, wrong};
use crate::guard::Need;
use crate::listing;
use crate::problem::{Problem, Result};
use serde_json::{Map, Value, json};
use sluice_runtime::{Change, Limit, Limits, Tenant};

pub fn to_json<'a>(limits: impl IntoIterator<Item = (&'a Limit, &'a u64)>) -> Value {
    limits.into_iter().map(|(limit, most)| (limit.name(), *most)).collect()
}

fn named(known: &[Limit], name: &str) -> Result<Limit> {
    known.iter().copied().find(|limit| limit.name() == name).ok_or_else(|| {
        let names: Vec<_> = known.iter().map(|limit| limit.name()).collect();
        Problem::bad(format!("there is no limit '{name}'; expected one of {}", names.join(", ")))
    })
}

/// A negative limit is none.
fn most(fields: &Fields, name: &str) -> Result<Option<u64>> {
    Ok(fields.number::<i64>(name)?.and_then(|most| most.try_into().ok()))
}

/// Each limit that the field sets or lifts.
pub fn read(fields: &Fields, field: &str, known: &[Limit]) -> Result<Vec<(Limit, Option<u64>)>> {
    let given = Fields(match fields.get(field) {
        // Older releases of RabbitMQ write a vhost's limits as a list of objects.
        Some(Value::Array(items)) => {
            let objects: Option<Vec<_>> = items.iter().map(Value::as_object).collect();
            objects.ok_or_else(|| wrong(field, "an object"))?.into_iter().flat_map(Map::clone).collect()
        }
        _ => fields.object(field)?.cloned().unwrap_or_default(),
    });
    given.0.keys().map(|name| Ok((named(known, name)?, most(&given, name)?))).collect()
}

/// The limits of a user or a vhost. Those that `fields` leave out stay as they are.
pub fn spec(fields: &Fields, known: &[Limit], mut limits: Limits) -> Result<Limits> {
    for (limit, most) in read(fields, "limits", known)? {
        limits.remove(&limit);
        limits.extend(most.map(|most| (limit, most)));
    }
    Ok(limits)
}

pub async fn of_vhosts(call: Call) -> Result {
    let names = call.vhosts();
    let vhosts = names.iter().filter_map(|name| call.rights.directory.vhost(name)).filter(|it| !it.limits.is_empty());
    listing::list(&call, vhosts.map(|it| json!({ "vhost": it.name, "value": to_json(&it.limits) })).collect()).await
}

/// Users may see their own.
pub async fn of_users(call: Call) -> Result {
    let chosen = match call.parameters.get("user") {
        Some(name) if name != call.rights.user() => {
            call.rights.admit(Need::Monitor, None)?;
            vec![call.rights.directory.user(name).ok_or_else(|| Problem::missing("user", name))?]
        }
        Some(name) => Vec::from_iter(call.rights.directory.user(name)),
        None => call.rights.directory.users().collect(),
    };
    let limited = chosen.into_iter().filter(|user| !user.limits.is_empty());
    listing::list(&call, limited.map(|it| json!({ "user": it.name, "value": to_json(&it.limits) })).collect()).await
}

pub async fn put(call: Call) -> Result {
    let fields = call.fields().await?;
    fields.get("value").ok_or_else(|| missing("value"))?;
    set(&call, most(&fields, "value")?).await
}

pub async fn delete(call: Call) -> Result {
    set(&call, None).await
}

async fn set(call: &Call, most: Option<u64>) -> Result {
    let tenant = call.parameters.get("user").cloned().map_or_else(|| Tenant::Vhost(call.vhost().into()), Tenant::User);
    let limit = named(tenant.limits(), call.path("limit"))?;
    call.broker().change(vec![Change::SetLimit { tenant, limit, most }]).await?;
    done()
}
