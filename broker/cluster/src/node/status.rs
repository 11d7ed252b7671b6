//! Readiness, and the cluster as operators see it.

use super::ClusterNode;
use crate::format::peer::GroupReport;
use crate::ids::{GroupId, NodeId, REGISTRY};
use crate::registry::MemberAddress;
use sluice_runtime::{ClusterStatus, GroupStatus, MemberStatus, ReplicaStatus};
use std::sync::atomic::Ordering::Relaxed;

impl ClusterNode {
    /// The other member that says it serves the group. Of several, the one with the latest term is right.
    pub(super) fn serving_elsewhere(&self, group: GroupId) -> Option<(NodeId, GroupReport)> {
        let claims =
            self.reports().into_iter().filter_map(|(node, report)| Some((node, report.groups.get(&group)?.clone())));
        claims.filter(|(_, claim)| claim.serving).max_by_key(|(_, claim)| claim.term)
    }

    pub(super) fn serving(&self, group: GroupId) -> Option<(NodeId, GroupReport)> {
        let own = self.group(group).ok().map(|group| group.report()).filter(|own| own.serving);
        own.map(|own| (self.id(), own)).or_else(|| self.serving_elsewhere(group))
    }

    pub(super) fn serves(&self, group: GroupId) -> Result<(), String> {
        if self.serving(group).is_some() {
            return Ok(());
        }
        Err(match self.group(group)?.leader().filter(|&leader| self.is_reachable(leader)) {
            Some(leader) => match self.cannot_lead(leader).filter(|_| group != REGISTRY) {
                Some(why) => format!("its leader {:?} cannot serve it: {why}", self.registry().name_of(leader)),
                None => "its leader does not serve it yet, or has lost its majority".into(),
            },
            None => "it has no leader".into(),
        })
    }

    pub(super) fn readiness(&self) -> Result<(), String> {
        self.disowned.borrow().clone().map_or(Ok(()), Err)?;
        let removed_by = |last_node, is_member: bool| self.id() <= last_node && !is_member;
        let (registry, reports) = (self.registry(), self.reports());
        if registry.has_removed(self.id())
            || reports.iter().any(|(_, report)| removed_by(report.last_node, report.members.contains(&self.id())))
        {
            return Err("this node was removed from the cluster".into());
        }
        self.serves(REGISTRY).map_err(|_| {
            let (reached, members) = (reports.len() + 1, registry.members.len());
            format!("this node has no majority with a leader: it reaches {reached} of the cluster's {members} members")
        })?;
        self.has_caught_up.load(Relaxed).then_some(()).ok_or("this node is catching up with the cluster".into())
    }

    pub fn status(&self) -> ClusterStatus {
        let (registry, directory) = (self.registry(), self.member().broker().directory());
        let member = |(&node, own): (&NodeId, &MemberAddress)| MemberStatus {
            name: own.name.clone(),
            address: own.address.clone(),
            reachable: self.is_reachable(node),
            version: match node == self.id() {
                true => env!("CARGO_PKG_VERSION").into(),
                false => self.heard.lock().get(&node).map(|heard| heard.report.version.clone()).unwrap_or_default(),
            },
            cannot_lead: self.cannot_lead(node).filter(|_| self.is_reachable(node)),
        };
        let mut members: Vec<_> = registry.members.iter().map(member).collect();
        members.sort_by(|one, other| one.name.cmp(&other.name));
        let vhosts = directory.vhost_ids().map(|(name, id)| self.group_status(id.0, Some(name)));
        let groups = [self.group_status(REGISTRY, None)].into_iter().chain(vhosts).collect();
        ClusterStatus { node: self.settings.name.clone(), members, groups, feature_level: registry.feature_level.0 }
    }

    fn group_status(&self, group: GroupId, vhost: Option<&str>) -> GroupStatus {
        let (registry, serving) = (self.registry(), self.serving(group));
        let leader = serving.as_ref().map(|(node, _)| registry.name_of(*node));
        let own = self.group(group).map(|group| group.report()).unwrap_or_default();
        let view = serving.map_or(own.clone(), |(_, report)| report);
        let replica = |&node: &NodeId| {
            // A new leader knows nothing of a replica that has not answered it.
            let reported =
                || self.heard.lock().get(&node).and_then(|heard| Some(heard.report.groups.get(&group)?.committed));
            let matched = view.matched.get(&node).copied().filter(|&matched| matched > 0);
            let stored = matched.or((node == self.id()).then_some(own.stored)).or_else(reported);
            let stored = stored.or(self.is_reachable(node).then_some(0));
            let lag = stored.map(|stored| view.committed.saturating_sub(stored));
            ReplicaStatus { member: registry.name_of(node), voter: view.voters.contains(&node), lag }
        };
        let mut replicas: Vec<_> = registry.members.keys().map(replica).collect();
        replicas.sort_by(|one, other| one.member.cmp(&other.member));
        GroupStatus { vhost: vhost.map(Into::into), leader, term: view.term, committed: view.committed, replicas }
    }
}
