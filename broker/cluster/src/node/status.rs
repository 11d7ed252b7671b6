//! Readiness, and the cluster as operators see it.

use super::ClusterNode;
use crate::format::peer::GroupReport;
use crate::ids::{GroupId, NodeId, REGISTRY};
use crate::registry::MemberAddress;
use sluice_runtime::{ClusterStatus, GroupStatus, MemberStatus, ReplicaStatus};
use std::{collections::BTreeSet, sync::atomic::Ordering::Relaxed};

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

    /// As the replica here knows them, or else as the leader reports them.
    pub(super) fn voters_of(&self, group: GroupId) -> BTreeSet<NodeId> {
        let own = self.group(group).ok().map(|group| group.raft.voter_ids().collect());
        own.or_else(|| Some(self.serving_elsewhere(group)?.1.voters)).unwrap_or_default()
    }

    /// Whether the group's leader says that it has no need of the member.
    pub(super) fn does_without(&self, group: GroupId, node: NodeId) -> bool {
        self.serving(group).is_some_and(|(leader, GroupReport { voters, changing, matched, .. })| {
            leader != node && !voters.contains(&node) && !changing.contains(&node) && !matched.contains_key(&node)
        })
    }

    /// Whether the vhost is placed on this node, and has arrived.
    pub(super) fn has_replica(&self, group: GroupId) -> bool {
        self.registry().placed(group).contains(&self.id()) && self.voters_of(group).contains(&self.id())
    }

    pub(super) fn serves(&self, group: GroupId) -> Result<(), String> {
        if self.serving(group).is_some() {
            return Ok(());
        }
        let is_placed = self.registry().placed(group).contains(&self.id());
        let own = self.group(group).map_err(|why| if is_placed { why } else { "it has no leader".into() })?;
        Err(match own.leader().filter(|&leader| self.is_reachable(leader)) {
            Some(leader) => match self.cannot_lead(group, leader).filter(|_| group != REGISTRY) {
                Some(why) => format!("its leader {:?} cannot serve it: {why}", self.registry().name_of(leader)),
                None => "its leader does not serve it yet, or has lost its majority".into(),
            },
            None => "it has no leader".into(),
        })
    }

    pub(super) fn was_removed(&self) -> bool {
        let removed_by = |last_node, is_member: bool| self.id() <= last_node && !is_member;
        self.registry().has_removed(self.id())
            || self
                .reports()
                .iter()
                .any(|(_, report)| removed_by(report.last_node, report.members.contains(&self.id())))
    }

    pub(super) fn readiness(&self) -> Result<(), String> {
        self.disowned.borrow().clone().map_or(Ok(()), Err)?;
        if self.was_removed() {
            return Err("this node was removed from the cluster".into());
        }
        self.serves(REGISTRY).map_err(|_| {
            let (reached, members) = (self.reports().len() + 1, self.registry().members.len());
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
            cannot_lead: self.cannot_lead(REGISTRY, node).filter(|_| self.is_reachable(node)),
            leaving: registry.draining.contains(&node),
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
        let (own, placed) = (self.group(group).ok().map(|group| group.report()), registry.placed(group));
        let anothers = || self.reports().into_iter().find_map(|(_, report)| report.groups.get(&group).cloned());
        let view = serving.map(|(_, report)| report).or(own.clone()).or_else(anothers);
        // With all of its members down, nobody knows how far it had come.
        let is_known = view.is_some();
        let view = view.unwrap_or_default();
        let replica = |&node: &NodeId| {
            // A new leader knows nothing of a replica that has not answered it.
            let reported =
                || self.heard.lock().get(&node).and_then(|heard| Some(heard.report.groups.get(&group)?.committed));
            let matched = view.matched.get(&node).copied().filter(|&matched| matched > 0);
            let stored = matched.or(own.as_ref().filter(|_| node == self.id()).map(|own| own.stored)).or_else(reported);
            let stored = stored.or(self.is_reachable(node).then_some(0));
            let lag = stored.filter(|_| is_known).map(|stored| view.committed.saturating_sub(stored));
            let leaving = !placed.contains(&node);
            let voter = view.voters.contains(&node) && (leaving || !view.changing.contains(&node));
            ReplicaStatus { member: registry.name_of(node), voter, lag, leaving }
        };
        let has_one = |node: &&NodeId| [&placed, &view.voters, &view.changing].iter().any(|set| set.contains(node));
        // A majority must outweigh a removed member for as long as it votes.
        let removed = view.voters.iter().filter(|&&node| registry.has_removed(node));
        let mut replicas: Vec<_> = registry.members.keys().filter(has_one).chain(removed).map(replica).collect();
        replicas.sort_by(|one, other| one.member.cmp(&other.member));
        let (GroupReport { term, committed, .. }, wanted_replicas) = (view, registry.placement(group).replicas);
        GroupStatus { vhost: vhost.map(Into::into), leader, term, committed, replicas, wanted_replicas }
    }
}
