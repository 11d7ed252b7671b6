//! What a policy may say, and what it applies to.

use super::arguments::check_definition;
use crate::api::{Policy, QueueKind};
use sluice_message::{Table, Value};

const APPLY_TO: [&str; 6] = ["all", "queues", "exchanges", "classic_queues", "quorum_queues", "streams"];

/// The keys of a policy that take effect.
pub const POLICY_KEYS: [&str; 12] = [
    "alternate-exchange",
    "consumer-timeout",
    "dead-letter-exchange",
    "dead-letter-routing-key",
    "dead-letter-strategy",
    "delivery-limit",
    "expires",
    "max-age",
    "max-length",
    "max-length-bytes",
    "message-ttl",
    "overflow",
];

/// These only tune RabbitMQ's storage. They are taken, and mean nothing here.
const IDLE_POLICY_KEYS: [&str; 4] =
    ["queue-leader-locator", "queue-mode", "queue-version", "stream-max-segment-size-bytes"];

/// What RabbitMQ takes in an operator policy. Those that are not among [`POLICY_KEYS`] mean nothing here.
const OPERATOR_POLICY_KEYS: [&str; 11] = [
    "delivery-limit",
    "expires",
    "max-in-memory-bytes",
    "max-in-memory-length",
    "max-length",
    "max-length-bytes",
    "message-ttl",
    "overflow",
    "queue-master-locator",
    "queue-version",
    "target-group-size",
];

pub fn check_policy(policy: &Policy) -> Result<(), String> {
    check(policy, "a policy", &[&POLICY_KEYS[..], &IDLE_POLICY_KEYS].concat())
}

/// Checks all but its name and its pattern.
pub fn check_operator_policy(policy: &Policy) -> Result<(), String> {
    check(policy, "an operator policy", &OPERATOR_POLICY_KEYS)
}

/// A policy's definition under an operator policy's. Of two numbers the lower wins, where a negative one is no limit.
/// Otherwise the operator's value does.
pub fn capped_definition(policy: Option<&Table>, operator: &Table) -> Table {
    let limit = |value: &Value| value.as_i64().map(i64::cast_unsigned);
    operator.iter().fold(policy.cloned().unwrap_or_default(), |merged, (key, cap)| {
        let is_lower = merged.get(key).and_then(limit).zip(limit(cap)).is_some_and(|(own, cap)| own < cap);
        if is_lower { merged } else { merged.with(key, cap.clone()) }
    })
}

fn check(policy: &Policy, kind: &str, keys: &[&str]) -> Result<(), String> {
    if !APPLY_TO.contains(&policy.apply_to.as_str()) {
        return Err(format!("it applies to one of {}", APPLY_TO.join(", ")));
    }
    if let Some((key, _)) = policy.definition.iter().find(|(key, _)| !keys.contains(key)) {
        return Err(format!("'{key}': not {kind} setting; expected one of {}", keys.join(", ")));
    }
    check_definition(&policy.definition).map_err(|(name, text)| format!("'{name}': {text}"))
}

/// Whether it is for queues of this kind, or with `None` for exchanges.
pub fn policy_applies(policy: &Policy, queue: Option<QueueKind>) -> bool {
    let kinds: &[&str] = match queue {
        None => &["all", "exchanges"],
        Some(QueueKind::Classic) => &["all", "queues", "classic_queues"],
        Some(QueueKind::Quorum) => &["all", "queues", "quorum_queues"],
        Some(QueueKind::Stream) => &["all", "queues", "streams"],
    };
    kinds.contains(&policy.apply_to.as_str())
}
