//! The cluster's status as two tables.

use crate::remote::output::{say, table};
use sluice_runtime::{ClusterStatus, GroupStatus, MemberStatus, ReplicaStatus};

pub fn print(status: &ClusterStatus) -> anyhow::Result<()> {
    table(["MEMBER", "ADDRESS", "VERSION", "STATE"], status.members.iter().map(member))?;
    say("")?;
    table(["VHOST", "LEADER", "TERM", "COMMITTED", "REPLICAS", "LAG"], status.groups.iter().map(group))
}

fn member(member: &MemberStatus) -> [String; 4] {
    let state = match (&member.cannot_lead, member.reachable) {
        (_, false) => "unreachable".into(),
        _ if member.leaving => "up, and being removed".into(),
        (Some(why), true) => format!("up, but cannot lead: {why}"),
        (None, true) => "up".into(),
    };
    [member.name.clone(), member.address.clone(), member.version.clone(), state]
}

fn group(group: &GroupStatus) -> [String; 6] {
    let lag = |ReplicaStatus { member, voter, lag, leaving }: &ReplicaStatus| {
        // Of a replica that nobody has heard from, it is not known that it catches up.
        let is_plain = *voter || lag.is_none();
        let lag = lag.map_or("?".into(), |lag| lag.to_string());
        match (leaving, is_plain) {
            (true, _) => format!("{member} {lag} (leaving)"),
            (false, false) => format!("{member} {lag} (catching up)"),
            (false, true) => format!("{member} {lag}"),
        }
    };
    let voters = group.replicas.iter().filter(|replica| replica.voter).count();
    [
        group.vhost.clone().unwrap_or_else(|| "(users and vhosts)".into()),
        group.leader.clone().unwrap_or_else(|| "(none)".into()),
        group.term.to_string(),
        group.committed.to_string(),
        // A member of the first release does not say, and has every vhost.
        format!("{voters} of {}", Some(group.wanted_replicas as usize).filter(|&it| it > 0).unwrap_or(voters)),
        group.replicas.iter().map(lag).collect::<Vec<_>>().join(", "),
    ]
}
