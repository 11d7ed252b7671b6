//! A replica's upkeep: starts a new group, trims its log, and brings its membership in line with the registry's.

use super::ClusterNode;
use crate::group::{Group, TICK};
use crate::ids::{NodeId, REGISTRY};
use crate::registry::home;
use openraft::async_runtime::watch::WatchReceiver;
use openraft::{ChangeMembers, EmptyNode};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use tokio::time::timeout;

/// A learner becomes a voter once it lacks no more entries than this.
const CAUGHT_UP: u64 = 64;
const TRIM_INTERVAL: Duration = Duration::from_secs(1);

impl ClusterNode {
    /// Runs for as long as the replica does.
    pub(super) async fn maintain(&self, group: &Group) {
        let (opened, mut trimmed) = (Instant::now(), Instant::now());
        let mut bootstrapped = false;
        loop {
            bootstrapped = bootstrapped || self.bootstrap(group, opened).await;
            if group.leadership().is_some() {
                timeout(5 * group.lease, self.adjust_members(group)).await.ok();
            }
            if trimmed.elapsed() >= TRIM_INTERVAL {
                group.trim_log().await;
                trimmed = Instant::now();
            }
            group.pause(if bootstrapped { 4 * TICK } else { TICK }).await;
        }
    }

    /// Each first voter gives Raft the same list of them. The one that should lead goes first. False until it is done.
    async fn bootstrap(&self, group: &Group, opened: Instant) -> bool {
        if group.id == REGISTRY || group.raft.is_initialized().await.unwrap_or(true) {
            return true;
        }
        let Some(first_voters) = self.registry().first_voters.get(&group.id).cloned() else { return false };
        if !first_voters.contains(&self.id()) {
            return true;
        }
        let first = home(group.id, &first_voters).filter(|&first| self.is_reachable(first)).unwrap_or(self.id());
        if first != self.id() {
            return opened.elapsed() > 2 * group.lease && group.raft.initialize(first_voters).await.is_ok();
        }
        // An election before the others have opened their replicas would have to time out.
        let has_it =
            |other: &NodeId| self.heard_from(*other).is_none_or(|report| report.groups.contains_key(&group.id));
        (first_voters.iter().all(has_it) || opened.elapsed() > group.lease)
            && group.raft.initialize(first_voters).await.is_ok()
    }

    /// Takes one step. A step that fails is tried again at the next look.
    async fn adjust_members(&self, group: &Group) {
        let (registry, report) = (self.registry(), group.report());
        let current = group.raft.server_metrics().borrow_watched().membership_config.clone();
        let present: BTreeSet<_> = current.nodes().map(|(id, _)| *id).collect();
        if let Some(&new) = registry.members.keys().find(|id| !present.contains(id)) {
            return drop(group.raft.add_learner(new, EmptyNode::default(), false).await);
        }
        let has_caught_up =
            |id: &NodeId| report.matched.get(id).is_some_and(|&has| has > 0 && has + CAUGHT_UP >= report.committed);
        let staying = present.iter().copied().filter(|&id| !registry.has_removed(id));
        let voters: BTreeSet<_> = staying.filter(|id| report.voters.contains(id) || has_caught_up(id)).collect();
        if voters != report.voters || current.get_joint_config().len() > 1 {
            return self.set_voters(group, &report.voters, voters).await;
        }
        let removed: BTreeSet<_> = present.into_iter().filter(|&id| registry.has_removed(id)).collect();
        if !removed.is_empty() {
            group.raft.change_membership(ChangeMembers::RemoveNodes(removed), false).await.ok();
        }
    }

    async fn set_voters(&self, group: &Group, before: &BTreeSet<NodeId>, voters: BTreeSet<NodeId>) {
        // Without a majority of the new voters, the change could never commit, and nothing after it.
        if 2 * voters.iter().filter(|&&voter| self.is_reachable(voter)).count() <= voters.len() {
            return;
        }
        if !voters.contains(&self.id())
            && let Some(successor) = self.successor(group)
        {
            group.successor.send_replace(Some(successor));
            return;
        }
        if group.raft.change_membership(voters.clone(), false).await.is_err() {
            return;
        }
        let names: Vec<_> = voters.iter().map(|&voter| self.registry().name_of(voter)).collect();
        tracing::info!("the voters of {} are now {names:?}", group.name);
        // A new member takes its share of the vhosts.
        let newcomer =
            home(group.id, &voters).filter(|home| !before.contains(home) && self.cannot_lead(*home).is_none());
        if group.id != REGISTRY && newcomer.is_some() {
            group.successor.send_replace(newcomer);
        }
    }
}
