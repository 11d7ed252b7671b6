//! What RabbitMQ keeps as parameters: shovels, vhosts' limits and operator policies.

use super::{limits, operator_policies, policies, shovels};
use crate::call::{Call, ok};
use crate::fields::{Fields, missing};
use crate::problem::Result;
use serde_json::{Value, json};
use sluice_runtime::{Change, Directory, Limit, OperatorPolicy, Tenant};

pub const VHOST_LIMITS: &str = "vhost-limits";
pub const OPERATOR_POLICY: &str = "operator_policy";
/// A field for the limits that would make RabbitMQ refuse the whole file.
const OWN_LIMITS: &str = "sluice_value";

fn of_vhost(directory: &Directory, vhost: &str) -> Vec<Value> {
    let parameter = |component, name: &str, value: Value| json!({ "component": component, "vhost": vhost, "name": name, "value": value });
    let limits = directory.vhost(vhost).map(|vhost| &vhost.limits).filter(|limits| !limits.is_empty()).map(|limits| {
        let (own, shared): (Vec<_>, Vec<_>) = limits.iter().partition(|(limit, _)| **limit == Limit::DiskBytes);
        let mut parameter = parameter(VHOST_LIMITS, "limits", limits::to_json(shared));
        if !own.is_empty() {
            parameter[OWN_LIMITS] = limits::to_json(own);
        }
        parameter
    });
    let policies = directory.operator_policies(vhost).map(|policy| {
        let mut value = operator_policies::to_json(policy);
        value.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| key != "vhost" && key != "name"));
        parameter(OPERATOR_POLICY, &policy.name, value)
    });
    limits.into_iter().chain(policies).collect()
}

/// Of the path's vhost, or of all.
pub fn all(call: &Call) -> Vec<Value> {
    let bridges = call.api.bridges.definitions(call.parameters.get("vhost").map(String::as_str));
    let restrictions = call.vhosts().into_iter().flat_map(|vhost| of_vhost(&call.rights.directory, &vhost));
    restrictions.chain(bridges.iter().filter_map(shovels::to_json)).collect()
}

pub async fn list(call: Call) -> Result {
    ok(all(&call))
}

/// What the value of a parameter holds.
pub fn value(parameter: &Fields) -> Result<Fields> {
    Ok(Fields(parameter.object("value")?.ok_or_else(|| missing("value"))?.clone()))
}

/// What a parameter with a vhost's limits, or else an operator policy, asks for.
pub fn changes(parameter: &Fields) -> Result<Vec<Change>> {
    let vhost = parameter.text("vhost")?;
    if parameter.text("component")? == VHOST_LIMITS {
        let read = |field| limits::read(parameter, field, Limit::OF_VHOST);
        let set = |(limit, most)| Change::SetLimit { tenant: Tenant::Vhost(vhost.into()), limit, most };
        return Ok([read("value")?, read(OWN_LIMITS)?].concat().into_iter().map(set).collect());
    }
    let policy = policies::spec(parameter.name("name", None)?, &value(parameter)?)?;
    Ok(vec![Change::PutOperatorPolicy(OperatorPolicy::new(vhost, policies::honoured(policy)))])
}
