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
}

#[derive(Serialize, ToSchema)]
struct Group {
    /// Null for the group of users and vhosts
    vhost: Option<String>,
    leader: Option<String>,
    term: u64,
    committed: u64,
    replicas: Vec<Replica>,
}

#[derive(Serialize, ToSchema)]
struct Replica {
    member: String,
    voter: bool,
    /// Null if nobody has heard from it
    lag: Option<u64>,
}

pub async fn get(call: Call) -> Result {
    let status = call.broker().cluster_status().unwrap_or_default();
    let member = |MemberStatus { name, address, reachable, version, cannot_lead, .. }| Member {
        name,
        address,
        reachable,
        version,
        cannot_lead,
    };
    let replica = |ReplicaStatus { member, voter, lag }| Replica { member, voter, lag };
    let group = |GroupStatus { vhost, leader, term, committed, replicas }| Group {
        vhost,
        leader,
        term,
        committed,
        replicas: replicas.into_iter().map(replica).collect(),
    };
    answer(Cluster {
        node: call.api.node.clone(),
        members: status.members.into_iter().map(member).collect(),
        groups: status.groups.into_iter().map(group).collect(),
    })
}
