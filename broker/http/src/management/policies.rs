//! Policies.

use crate::call::{Call, count, created, done, ok};
use crate::fields::{Fields, missing};
use crate::listing;
use crate::problem::{Problem, Result};
use serde_json::{Value, json};
use sluice_engine::{AdminRequest, POLICY_KEYS, Policy};

pub fn to_json(vhost: &str, policy: &Policy) -> Value {
    json!({
        "vhost": vhost, "name": policy.name, "pattern": policy.pattern, "apply-to": policy.apply_to,
        "definition": policy.definition.to_json(), "priority": policy.priority,
    })
}

pub async fn list(call: Call) -> Result {
    let all = call.gather(async |view| view.policies().await).await?;
    let items = all.iter().flat_map(|(vhost, found)| found.iter().map(|policy| to_json(vhost, policy))).collect();
    listing::list(&call, items).await
}

async fn find(call: &Call) -> Result<Option<Policy>> {
    Ok(call.view().policies().await?.into_iter().find(|policy| policy.name == call.path("policy")))
}

pub async fn get(call: Call) -> Result {
    let policy = find(&call).await?.ok_or_else(|| Problem::missing("policy", call.path("policy")))?;
    ok(to_json(call.vhost(), &policy))
}

pub fn spec(name: String, fields: &Fields) -> Result<Policy> {
    fields.get("definition").ok_or_else(|| missing("definition"))?;
    Ok(Policy {
        name,
        pattern: fields.text("pattern")?.into(),
        apply_to: fields.name("apply-to", Some("all"))?,
        priority: fields.number("priority")?.unwrap_or(0),
        definition: fields.table("definition")?,
    })
}

/// Refuses a change to a policy that the config lists.
pub async fn check_not_listed(call: &Call, vhost: &str, policy: &Policy) -> Result<()> {
    let Err(refusal) = call.rights.directory.check_policy_not_listed(vhost, &policy.name) else { return Ok(()) };
    let is_same = |old: &Policy| to_json(vhost, old) == to_json(vhost, policy);
    if call.broker().view(vhost).policies().await?.iter().any(is_same) { Ok(()) } else { Err(refusal.into()) }
}

pub async fn put(call: Call) -> Result {
    let policy = spec(call.path("policy").into(), &call.fields().await?)?;
    check_not_listed(&call, call.vhost(), &policy).await?;
    let is_new = find(&call).await?.is_none();
    call.admin_as_broker(AdminRequest::SetPolicy(policy)).await?;
    created(is_new)
}

pub async fn delete(call: Call) -> Result {
    call.rights.directory.check_policy_not_listed(call.vhost(), call.path("policy"))?;
    match count(&call.admin_as_broker(AdminRequest::DeletePolicy(call.path("policy").into())).await?) {
        0 => Err(Problem::missing("policy", call.path("policy"))),
        _ => done(),
    }
}

/// A key such as `ha-mode` must not cost a queue the limits that stand beside it.
pub fn honoured(policy: Policy) -> Policy {
    let kept = policy.definition.iter().filter(|(key, _)| POLICY_KEYS.contains(key));
    Policy { definition: kept.map(|(key, value)| (key.to_owned(), value.clone())).collect(), ..policy }
}
