//! Operator policies.

use super::policies;
use crate::call::{Call, created, done, ok};
use crate::listing;
use crate::problem::{Problem, Result};
use serde_json::Value;
use sluice_runtime::{Change, OperatorPolicy};

pub fn to_json(policy: &OperatorPolicy) -> Value {
    policies::to_json(&policy.vhost, &policy.to_policy())
}

pub async fn list(call: Call) -> Result {
    let vhosts = call.vhosts();
    let all = vhosts.iter().flat_map(|vhost| call.rights.directory.operator_policies(vhost));
    listing::list(&call, all.map(to_json).collect()).await
}

fn find(call: &Call) -> Result<&OperatorPolicy> {
    let policy = call.rights.directory.operator_policy(call.vhost(), call.path("policy"));
    policy.ok_or_else(|| Problem::missing("operator policy", call.path("policy")))
}

pub async fn get(call: Call) -> Result {
    ok(to_json(find(&call)?))
}

pub async fn put(call: Call) -> Result {
    let policy = OperatorPolicy::new(call.vhost(), policies::spec(call.path("policy").into(), &call.fields().await?)?);
    call.broker().change(vec![Change::PutOperatorPolicy(policy)]).await?;
    created(find(&call).is_err())
}

pub async fn delete(call: Call) -> Result {
    let OperatorPolicy { vhost, name, .. } = find(&call)?.clone();
    call.broker().change(vec![Change::DeleteOperatorPolicy { vhost, name }]).await?;
    done()
}
