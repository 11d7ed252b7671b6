//! The metrics of a cluster, as this member sees it. The group of users and vhosts has an empty `vhost`.

use super::exposition::Exposition;
use sluice_runtime::ClusterStatus;

pub fn write(out: &mut Exposition, cluster: &ClusterStatus) {
    out.family("cluster_member_up", "1 while this member reaches that one.");
    for member in &cluster.members {
        out.sample(&[("member", &member.name)], u8::from(member.reachable));
    }
    let replicas = || {
        cluster.groups.iter().flat_map(|group| {
            let vhost = group.vhost.as_deref().unwrap_or_default();
            group.replicas.iter().map(move |replica| ([("vhost", vhost), ("member", &*replica.member)], group, replica))
        })
    };
    out.family("cluster_leader", "1 for the member that leads the vhost.");
    for (labels, group, replica) in replicas() {
        out.sample(&labels, u8::from(group.leader.as_ref() == Some(&replica.member)));
    }
    out.family("cluster_lag_entries", "Committed entries that the member lacks.");
    replicas().for_each(|(labels, _, replica)| replica.lag.into_iter().for_each(|lag| out.sample(&labels, lag)));
}
