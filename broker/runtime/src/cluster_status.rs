//! Members, leaders and lag, as one node sees them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterStatus {
    /// The name of the node that answers.
    pub node: String,
    /// By name.
    pub members: Vec<MemberStatus>,
    /// The directory's group, then the vhosts' by name.
    pub groups: Vec<GroupStatus>,
    /// It rises once every member runs a Sluice that has the next.
    pub feature_level: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberStatus {
    pub name: String,
    /// Where other members reach it.
    pub address: String,
    pub reachable: bool,
    /// Its version of Sluice; empty if it was never reached.
    pub version: String,
    /// Why it cannot lead a vhost, if it cannot.
    pub cannot_lead: Option<String>,
    /// It is removed as soon as its replicas have moved.
    pub leaving: bool,
}

/// One Raft group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupStatus {
    /// `None` for the group that holds users, vhosts and permissions.
    pub vhost: Option<String>,
    /// A member's name.
    pub leader: Option<String>,
    pub term: u64,
    /// The index of the last entry that a majority has synced.
    pub committed: u64,
    /// Only the members that have one, or are getting one.
    pub replicas: Vec<ReplicaStatus>,
    /// How many it is to have. A smaller cluster has one on each member.
    pub wanted_replicas: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaStatus {
    pub member: String,
    /// False while it is still catching up on this member.
    pub voter: bool,
    /// How many committed entries it lacks. An entry is one commit's batch. `None` if nobody has heard from it.
    pub lag: Option<u64>,
    /// It goes once the others have caught up.
    pub leaving: bool,
}
