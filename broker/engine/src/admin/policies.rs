//! Setting and deleting policies.

use crate::api::{Error, ErrorKind, Policy};
use crate::flow::Router;
use crate::limits::MAX_POLICIES;
use crate::rabbitmq;
use sluice_message::MAX_NAME_BYTES;

pub fn set(router: &mut Router<'_>, policy: &Policy) -> Result<(), Error> {
    let invalid = |text| ErrorKind::PreconditionFailed.with(format!("invalid policy '{}': {text}", policy.name));
    let current = router.topology.policy(&policy.name);
    if current == Some(policy) {
        return Ok(());
    }
    if current.is_none() && router.topology.policies().len() >= MAX_POLICIES {
        return Err(invalid(format!("a vhost may have at most {MAX_POLICIES} policies")));
    }
    if !(1..=MAX_NAME_BYTES).contains(&policy.name.len()) {
        return Err(invalid(format!("a name takes 1 to {MAX_NAME_BYTES} bytes")));
    }
    rabbitmq::check_policy(policy).and_then(|()| router.topology.insert_policy(policy.clone())).map_err(invalid)?;
    router.op.records.policy(policy);
    apply_all(router);
    Ok(())
}

/// False if there was none.
pub fn delete(router: &mut Router<'_>, name: &str) -> bool {
    let existed = router.topology.remove_policy(name);
    if existed {
        router.op.records.policy_deleted(name);
        apply_all(router);
    }
    existed
}

pub fn set_operator_policies(router: &mut Router<'_>, policies: Vec<Policy>) {
    if router.topology.set_operator_policies(policies) {
        apply_all(router);
    }
}

fn apply_all(router: &mut Router<'_>) {
    for id in router.topology.ids() {
        router.apply_policy(id);
        router.op.scheduler.mark_retimed(id);
    }
}
