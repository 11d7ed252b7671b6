//! Two interceptors that both claim what only one of a chain can do. No rule could let both keep their promises.

use crate::api::{Attach, InterceptorSpec};
use crate::wildcard::overlap;

/// What is wrong with having both in one chain.
pub fn rivalry(first: &InterceptorSpec, second: &InterceptorSpec) -> Option<String> {
    let role = first.module.manifest().sole.iter().find(|role| second.module.manifest().sole.contains(role))?;
    (!first.observe && !second.observe).then(|| {
        format!(
            "\"{}\" and \"{}\" cannot be in one chain, because each {role}, and only one can",
            first.name, second.name
        )
    })
}

/// Checks that the operator attaches no two rivals to one destination.
pub fn check_rivals(first: &InterceptorSpec, second: &InterceptorSpec) -> Result<(), String> {
    let ((Attach::Queues(left), Attach::Queues(right))
    | (Attach::Exchanges(left), Attach::Exchanges(right))
    | (Attach::Users(left), Attach::Users(right))) = (&first.attach, &second.attach)
    else {
        return Ok(());
    };
    let shared = || left.iter().find_map(|left| Some((left, right.iter().find(|right| overlap(left, right))?)));
    match rivalry(first, second).and_then(|text| Some((text, shared()?))) {
        Some((text, (left, right))) => Err(format!(
            "{text}; \"{left}\" and \"{right}\" can match the same name: change a pattern, remove one of the two, or set its `mode` to \"observe\""
        )),
        None => Ok(()),
    }
}
