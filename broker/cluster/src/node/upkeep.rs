//! A replica's upkeep: starts a new group, trims its log, and brings its membership in line with its placement.

use super::ClusterNode;
use crate::format::peer::GroupReport;
use crate::group::{Group, TICK};
use crate::ids::{NodeId, REGISTRY};
use crate::registry::Registry;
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
        let (mut bootstrapped, mut newcomer) = (false, None);
        loop {
            bootstrapped = bootstrapped || self.bootstrap(group, opened).await;
            if group.leadership().is_some() {
                newcomer = timeout(5 * group.lease, self.adjust_members(group)).await.ok().flatten().or(newcomer);
                // A new member takes its share of the leads.
                if let Some(home) = newcomer.take_if(|home| !self.is_cold(*home, group.id)) {
                    self.make_way(group, Some(home).filter(|&home| self.cannot_lead(group.id, home).is_none())).await;
                }
            } else if group.leader() != Some(self.id()) {
                newcomer = None;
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
        let first = self.registry().founder(group.id).filter(|&first| self.is_reachable(first)).unwrap_or(self.id());
        if first != self.id() {
            return opened.elapsed() > 2 * group.lease && group.raft.initialize(first_voters).await.is_ok();
        }
        // An election before the others have opened their replicas would have to time out.
        let has_it =
            |other: &NodeId| self.heard_from(*other).is_none_or(|report| report.groups.contains_key(&group.id));
        (first_voters.iter().all(has_it) || opened.elapsed() > group.lease)
            && group.raft.initialize(first_voters).await.is_ok()
    }

    /// Takes one step, and returns the vhost's home if that has become a voter by it. A step that fails is tried again
    /// at the next look.
    ///
    /// Voters change one at a time, and come before others go. So every majority has a member with the
    /// [directory](Self::agreed_directory) that an earlier one agreed on.
    async fn adjust_members(&self, group: &Group) -> Option<NodeId> {
        let (registry, report) = (self.registry(), group.report());
        let current = group.raft.server_metrics().borrow_watched().membership_config.clone();
        if let [_, target] = &current.get_joint_config()[..] {
            self.set_voters(group, target.clone()).await;
            return None;
        }
        let (placed, present) = (registry.placed(group.id), BTreeSet::from_iter(current.nodes().map(|(id, _)| *id)));
        let has_replica = |id: &&NodeId| self.heard_from(**id).is_some_and(|it| it.groups.contains_key(&group.id));
        if let Some(&new) = placed.difference(&present).find(|id| group.id == REGISTRY || has_replica(id)) {
            group.raft.add_learner(new, EmptyNode::default(), false).await.ok();
            return None;
        }
        if let Some(&new) = placed.difference(&report.voters).find(|&&id| self.has_caught_up(group, &report, id)) {
            let has_vote = self.set_voters(group, &report.voters | &[new].into()).await;
            return Some(new).filter(|_| has_vote && group.id != REGISTRY && registry.placement(group.id).home == new);
        }
        // A member that has joined since this node's registry is left alone.
        let spare = present.difference(&placed).copied().filter(|&id| id <= registry.last_node);
        let (voters, learners): (BTreeSet<_>, BTreeSet<_>) = spare.partition(|id| report.voters.contains(id));
        let may_go = voters.into_iter().filter(|&id| self.can_spare(group, &report, &registry, id));
        if let Some(old) = may_go.min_by_key(|&id| (self.is_reachable(id), id == self.id())) {
            self.set_voters(group, &report.voters - &[old].into()).await;
        } else if !learners.is_empty() {
            group.raft.change_membership(ChangeMembers::RemoveNodes(learners), false).await.ok();
        }
        None
    }

    fn has_caught_up(&self, group: &Group, report: &GroupReport, node: NodeId) -> bool {
        let has_log = report.matched.get(&node).is_some_and(|&has| has > 0 && has + CAUGHT_UP >= report.committed);
        let own = self.member().broker().directory().version();
        let has_directory = || self.heard_from(node).is_some_and(|theirs| theirs.directory_version >= own);
        node == self.id() || (has_log && (group.id == REGISTRY || has_directory()))
    }

    /// Whether a voter that is not placed may go now. A member that is being removed waits for no other that is down.
    fn can_spare(&self, group: &Group, report: &GroupReport, registry: &Registry, voter: NodeId) -> bool {
        let is_ready = |node: &NodeId| report.voters.contains(node) && self.has_caught_up(group, report, *node);
        let (ready, awaited): (Vec<_>, Vec<_>) = registry.placed(group.id).into_iter().partition(is_ready);
        match registry.has_removed(voter) || registry.draining.contains(&voter) {
            true if !self.is_reachable(voter) && registry.has_removed(voter) => true,
            true => !ready.is_empty() && !awaited.into_iter().any(|node| self.is_reachable(node)),
            false => !ready.is_empty() && awaited.is_empty(),
        }
    }

    /// False if they are not the voters yet.
    async fn set_voters(&self, group: &Group, voters: BTreeSet<NodeId>) -> bool {
        // Without a majority of the new voters, the change could never commit, and nothing after it.
        if 2 * voters.iter().filter(|&&voter| self.is_reachable(voter)).count() <= voters.len() {
            return false;
        }
        if !voters.contains(&self.id()) {
            let home = Some(self.registry().placement(group.id).home);
            let home = home.filter(|home| voters.contains(home) && self.cannot_lead(group.id, *home).is_none());
            if let Some(next) = home.or_else(|| self.successor(group)) {
                // Clients would wait while it read its log.
                self.make_way(group, Some(next).filter(|&next| !self.is_cold(next, group.id))).await;
                return false;
            }
        }
        if group.raft.change_membership(voters.clone(), false).await.is_err() {
            return false;
        }
        let names: Vec<_> = voters.iter().map(|&voter| self.registry().name_of(voter)).collect();
        tracing::info!("the voters of {} are now {names:?}", group.name);
        true
    }

    async fn make_way(&self, group: &Group, successor: Option<NodeId>) {
        if successor.is_some() {
            group.successor.send_replace(successor);
            group.wake().await;
        }
    }
}
