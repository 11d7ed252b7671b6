//! Decides where the vhosts' replicas go. Each group's [upkeep](super::upkeep) then moves them.

use super::{ALL_UPGRADED, ClusterNode};
use crate::ids::{GroupId, NodeId, REGISTRY};
use crate::placement::{Placements, Plan, Roster};
use crate::registry::{Edit, Registry};
use sluice_runtime::{Alarm, Directory};
use std::collections::{BTreeMap, BTreeSet};

impl ClusterNode {
    /// The placements of the vhosts that `next` adds. Until all members are upgraded, each has every vhost.
    pub(super) fn place_new(&self, next: &Directory) -> Placements {
        let (registry, asked) = (self.registry(), asked_replicas(next));
        let mut roster = self.roster(&registry);
        // One that has joined but never started would hold up the first election.
        let voters = self.voters_of(REGISTRY);
        roster.staying.retain(|node| voters.contains(node));
        if registry.feature_level < ALL_UPGRADED || roster.staying.is_empty() {
            return Placements::new();
        }
        let mut plan = Plan::new(registry.all_placements(), &roster);
        let new = asked.into_iter().filter(|(group, _)| !registry.first_voters.contains_key(group));
        new.map(|(group, replicas)| (group, plan.add(replicas))).collect()
    }

    /// On the registry's leader: what must move, or else a member that has been emptied and can go.
    pub(super) fn revise_placements(&self, registry: &Registry) -> Option<Edit> {
        let directory = self.member().broker().directory();
        self.group(REGISTRY).ok()?.leadership()?;
        if registry.feature_level < ALL_UPGRADED || directory.version() != registry.directory_version {
            return None;
        }
        let (current, asked, roster) = (registry.all_placements(), asked_replicas(&directory), self.roster(registry));
        let mut changes = Plan::new(current.clone(), &roster).revise(|group| *asked.get(&group)?);
        for (group, implied) in current.into_iter().filter(|(group, _)| !registry.placements.contains_key(group)) {
            changes.entry(group).or_insert(implied);
        }
        if !changes.is_empty() {
            return Some(Edit::Place(changes));
        }
        let is_out = |node, group| !registry.placed(group).contains(&node) && self.does_without(group, node);
        let is_empty = |&node: &NodeId| asked.keys().all(|&group| is_out(node, group));
        registry.draining.iter().copied().find(is_empty).map(Edit::Remove)
    }

    fn roster(&self, registry: &Registry) -> Roster {
        let has_room = |&node: &NodeId| match node == self.id() {
            true => !self.member().alarms().contains(&Alarm::Disk),
            false => self.heard_from(node).is_some_and(|report| !report.low_on_disk),
        };
        let staying: BTreeSet<_> =
            registry.members.keys().copied().filter(|it| !registry.draining.contains(it)).collect();
        Roster { able: staying.iter().copied().filter(has_room).collect(), staying }
    }
}

fn asked_replicas(directory: &Directory) -> BTreeMap<GroupId, Option<u32>> {
    directory.vhost_ids().zip(directory.vhosts()).map(|((_, id), vhost)| (id.0, vhost.replicas)).collect()
}
