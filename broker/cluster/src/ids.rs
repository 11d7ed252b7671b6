//! What names a member, a group and a cluster.

/// A member. One that loses its disk comes back under a new id, so Raft never meets a node that forgot its vote.
pub type NodeId = u64;
/// The number of a [`VhostId`](sluice_runtime::VhostId), or [`REGISTRY`].
pub type GroupId = u64;
pub const REGISTRY: GroupId = 0;

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
