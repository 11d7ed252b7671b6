//! Members, leaders and lag.

use super::answer;
use crate::call::Call;
use crate::problem::Result;
use serde::Serialize;
use sluice_runtime::{GroupStatus, MemberStatus, ReplicaStatus};
use utoipa::ToSchema;

/// A single node has no members and no groups.
#[derive(Serialize, ToSchema)]
pub struct Cluster {
    /// The member that answers
    node: String,
    members: Vec<Member>,
    groups: Vec<Group>,
}

#[derive(Serialize, ToSchema)]
struct Member {
    name: String,
    address: String,
    reachable: bool,
    version: String,
    /// Why not
    cannot_lead: Option<String>,
    /// It is removed as soon as its replicas have moved
    leaving: bool,
}

#[derive(Serialize, ToSchema)]
struct Group {
    /// Null for the group of users and vhosts
    vhost: Option<String>,
    leader: Option<String>,
    term: u64,
    committed: u64,
    /// The members that store it
    replicas: Vec<Replica>,
    /// How many are to store it. A smaller cluster has a replica on each member
    wanted_replicas: u32,
}

#[derive(Serialize, ToSchema)]
struct Replica {
    member: String,
    voter: bool,
    /// Null if nobody has heard from it
    lag: Option<u64>,
    /// It goes once the others have caught up
    leaving: bool,
}

pub async fn get(call: Call) -> Result {
    let status = call.broker().cluster_status().unwrap_or_default();
    let member = |MemberStatus { name, address, reachable, version, cannot_lead, leaving }| Member {
        name,
        address,
        reachable,
        version,
        cannot_lead,
        leaving,
    };
    let replica = |ReplicaStatus { member, voter, lag, leaving }| Replica { member, voter, lag, leaving };
    let group = |GroupStatus { vhost, leader, term, committed, replicas, wanted_replicas }| Group {
        vhost,
        leader,
        term,
        committed,
        replicas: replicas.into_iter().map(replica).collect(),
        wanted_replicas,
    };
    answer(Cluster {
        node: call.api.node.clone(),
        members: status.members.into_iter().map(member).collect(),
        groups: status.groups.into_iter().map(group).collect(),
    })
}
