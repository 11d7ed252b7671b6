//! Keeps a replica open, and runs the vhost's engine whenever this node leads.

use super::ClusterNode;
use crate::group::{Group, Replicated, TICK};
use crate::ids::{GroupId, REGISTRY};
use crate::storage::is_damage;
use crate::{chains::Chains, raft::LeaderId};
use openraft::async_runtime::watch::WatchReceiver;
use sluice_engine::FeatureLevel;
use sluice_runtime::member::{Replica, Term, random};
use std::path::Path;
use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

/// Between attempts to open a replica that failed, or to start an engine that did.
const RETRY: Duration = Duration::from_secs(1);

/// Runs a vhost's replica until it is `retired`, which it also is when it moves to another member.
pub async fn host(node: &ClusterNode, replica: &Replica, retired: &CancellationToken) {
    let name = format!("vhost {:?}", replica.name());
    keep(node, replica.id().0, &name, replica.path(), retired, Some(replica)).await;
}

/// Runs the registry's replica until the node stops.
pub async fn keep_registry(node: Arc<ClusterNode>) {
    keep(&node, REGISTRY, "the registry", &node.registry_file, &node.stopping, None).await;
}

async fn keep(
    node: &ClusterNode,
    id: GroupId,
    name: &str,
    path: &Path,
    retired: &CancellationToken,
    replica: Option<&Replica>,
) {
    let mut reported = String::new();
    while !retired.is_cancelled() {
        let opened = Group::open(id, name.into(), path, &node.peers, &node.registry, node.settings.election_timeout);
        let (failure, is_damaged) = match opened.await {
            Ok(group) => node.run(&group, retired, replica).await,
            Err(error) => (Some(error.to_string()), is_damage(&error)),
        };
        let Some(mut failure) = failure else { break };
        replica.inspect(|replica| replica.count_failure());
        node.set_group(id, Err(failure.clone()));
        if is_damaged {
            match retired.run_until_cancelled(node.restore(id, path)).await {
                Some(Ok(())) => {
                    tracing::warn!("repaired the damaged replica of {name} with its leader's copy: check this disk");
                    continue;
                }
                Some(Err(error)) => failure = format!("{failure} (no copy was to be had: {error})"),
                None => break,
            }
        }
        if reported != failure {
            tracing::error!("the replica of {name} failed, and will be opened again: {failure}");
            reported = failure;
        }
        // Two damaged replicas must not always be closed together, as each needs the other for a majority.
        retired.run_until_cancelled(sleep(RETRY + RETRY * u32::from(random::<1>()[0]) / 512)).await;
    }
    node.forget_group(id);
}

impl ClusterNode {
    /// Runs a replica and closes it. Returns why it must be opened again, and whether its store is damaged.
    async fn run(
        &self,
        group: &Arc<Group>,
        retired: &CancellationToken,
        replica: Option<&Replica>,
    ) -> (Option<String>, bool) {
        self.set_group(group.id, Ok(group.clone()));
        let standing_by = async {
            if let Some(replica) = replica {
                group.stand_by(|| replica.options()).await;
            }
        };
        tokio::select! {
            () = self.take_turns(group, retired, replica) => {}
            _ = async { tokio::join!(self.maintain(group), standing_by, self.yield_when_damaged(group)) } => {}
        }
        let damage = group.storage.damage.borrow().clone();
        let failure = group.failure().or(damage.clone());
        self.set_group(group.id, Err(failure.clone().unwrap_or_else(|| "it is closed".into())));
        group.close().await;
        (failure, damage.is_some())
    }

    /// Follows and leads in turn, until the replica fails, is to be restored or is retired.
    async fn take_turns(&self, group: &Arc<Group>, retired: &CancellationToken, replica: Option<&Replica>) {
        let (mut changes, mut reported) = (group.raft.server_metrics(), String::new());
        let mut elected: Option<Instant> = None;
        while !retired.is_cancelled() && group.failure().is_none() && !self.should_restore(group) {
            if let Some(leader) = group.leadership() {
                if let Some(replica) = replica.filter(|_| group.successor.borrow().is_none()) {
                    match self.lead(group, replica, leader).await {
                        Ok(()) => reported.clear(),
                        Err(why) => self.give_up(group, why, &mut reported).await,
                    }
                }
                if let Some(successor) = group.successor.send_replace(None) {
                    group.pass_lead(successor).await;
                }
            } else if group.leader() != Some(self.id()) {
                group.successor.send_replace(None);
            }
            // A new leader waits for its first heartbeat to be answered, which no watch reports.
            let is_leader = group.leader() == Some(self.id()) && replica.is_some();
            if is_leader && elected.is_none() {
                group.wake().await;
            }
            elected = is_leader.then(|| elected.unwrap_or_else(Instant::now));
            let pause = elected.map_or(4 * TICK, |since| (since.elapsed() / 8).clamp(TICK / 50, TICK));
            tokio::select! {
                () = retired.cancelled() => {}
                () = group.pause(pause) => {}
                Ok(()) = changes.changed() => {}
            }
        }
        // So that the others need not wait for a timeout.
        if let Some(successor) = self.successor(group).filter(|_| group.leadership().is_some() && self.is_stopping()) {
            group.pass_lead(successor).await;
        }
    }

    /// This node leads but cannot serve, so another should try.
    async fn give_up(&self, group: &Group, why: String, reported: &mut String) {
        if *reported != why {
            tracing::warn!("this node cannot lead {}: {why}", group.name);
            *reported = why;
        }
        match self.successor(group) {
            Some(successor) => drop(group.successor.send_replace(Some(successor))),
            None => sleep(RETRY / 4).await,
        }
    }

    /// Serves for one term, or less. It fails if the engine could not start, or failed by itself.
    async fn lead(&self, group: &Arc<Group>, replica: &Replica, leader: LeaderId) -> Result<(), String> {
        if self.registry().chains.is_none() {
            return Ok(());
        }
        let deposed = CancellationToken::new();
        let watching = async {
            while group.tenure() == Some(leader) && group.failure().is_none() {
                group.pause(TICK).await;
            }
            deposed.cancel();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = self.serve(group, replica, leader, &deposed) => outcome,
            never = watching => never,
        };
        group.wake().await;
        let lost = deposed.is_cancelled() || group.tenure() != Some(leader);
        if group.serving.swap(false, Relaxed) {
            let why = if lost { ": it has lost its majority" } else { "" };
            tracing::info!("this node no longer leads {}{why}", group.name);
        }
        if lost || replica.retired().is_cancelled() { Ok(()) } else { outcome }
    }

    async fn serve(
        &self,
        group: &Arc<Group>,
        replica: &Replica,
        leader: LeaderId,
        deposed: &CancellationToken,
    ) -> Result<(), String> {
        let (settings, chains) = self.own_chains();
        self.check_chains(group.id, &chains)?;
        let Some(Ok(())) = deposed.run_until_cancelled(group.settle()).await else { return Ok(()) };
        let Some(directory) = deposed.run_until_cancelled(self.agreed_directory(group.id)).await else { return Ok(()) };
        let runtime = tokio::runtime::Handle::current();
        let commit_log = Replicated { group: group.clone(), leader, deposed: deposed.clone(), runtime };
        let level = group.feature_level();
        let term = replica.lead(Box::new(commit_log), settings, &directory, level).await;
        let term = term.map_err(|error| error.to_string())?;
        group.serving.store(true, Relaxed);
        tracing::info!("this node leads {} in term {}", group.name, leader.term);
        tokio::select! {
            outcome = term.finished() => return outcome.inspect_err(|_| replica.count_failure()),
            () = deposed.cancelled() => term.abort("its leader has lost the majority"),
            () = self.until_relieved(group, &term, chains, level) => term.stop(),
        }
        if deposed.run_until_cancelled(term.finished()).await.is_none() {
            term.abort("its leader has lost the majority");
        }
        term.finished().await.ok();
        Ok(())
    }

    /// Follows the chains and the feature level that the cluster agrees on, and returns when another node should lead.
    async fn until_relieved(&self, group: &Group, term: &Term, running: Arc<Chains>, mut level: FeatureLevel) {
        let leading = async {
            while group.successor.borrow().is_none() {
                if group.feature_level() > level {
                    level = group.feature_level();
                    term.set_feature_level(level).await;
                }
                group.pause(TICK).await;
            }
        };
        tokio::select! {
            () = leading => {}
            () = self.follow_chains(group, term, running) => {}
        }
    }

    /// Returns when the cluster agrees on chains that this node does not have.
    async fn follow_chains(&self, group: &Group, term: &Term, mut running: Arc<Chains>) {
        let mut installed = self.own_chains().0;
        loop {
            let (settings, chains) = self.own_chains();
            if self.check_chains(group.id, &chains).is_err() {
                if self.check_chains(group.id, &running).is_err() {
                    return;
                }
            } else if chains != running || !Arc::ptr_eq(&settings, &installed) {
                // Even with the same chains, a deployed interceptor's secret may be new.
                match term.install(&settings).await {
                    Ok(()) => tracing::info!("{} now runs the chains of the reloaded config", group.name),
                    // A migration failed, as it would on any other member.
                    Err(error) => tracing::error!("{} keeps its old chains: {:?}", group.name, error.to_string()),
                }
                (installed, running) = (settings, chains);
            }
            group.pause(TICK).await;
        }
    }
}
