//! What operators set for a vhost, above what its clients ask for.

use super::{Policy, QueueKind};

/// None of it is in the log: each engine is told.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VhostRules {
    pub default_queue_type: QueueKind,
    /// It does not hold for the broker's own declarations, nor for the queues behind direct reply-to.
    pub max_queues: Option<u64>,
    /// For [`Engine::stored_bytes`](crate::Engine::stored_bytes). The driver holds publishes back.
    pub max_disk_bytes: Option<u64>,
    /// Of those that match a queue, the one of highest priority caps what its arguments and its policy say.
    pub operator_policies: Vec<Policy>,
}
