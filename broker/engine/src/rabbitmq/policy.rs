//! What a policy may say, and what it applies to.

use super::arguments::check_definition;
use crate::api::{Policy, QueueKind};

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

pub fn check_policy(policy: &Policy) -> Result<(), String> {
    if !APPLY_TO.contains(&policy.apply_to.as_str()) {
        return Err(format!("it applies to one of {}", APPLY_TO.join(", ")));
    }
    let keys = [&POLICY_KEYS[..], &IDLE_POLICY_KEYS].concat();
    if let Some((key, _)) = policy.definition.iter().find(|(key, _)| !keys.contains(key)) {
        return Err(format!("'{key}': not a policy setting; expected one of {}", keys.join(", ")));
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
