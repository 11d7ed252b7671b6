//! Proposes edits of the registry, and has the broker follow it.

use super::{ALL_UPGRADED, ClusterNode};
use crate::format::peer::{Proposed, Request};
use crate::registry::{ApplyResult, Edit, MemberAddress, Registry};
use crate::storage::blocking;
use crate::{ids::REGISTRY, raft::Proposal};
use openraft::errors::{ClientWriteError, RaftError};
use sluice_engine::FeatureLevel;
use sluice_runtime::{Directory, Error, SetupError};
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{io, sync::Arc};
use tokio::time::{sleep, timeout};

/// How long an edit waits for a leader, and then for a majority.
const PATIENCE: Duration = Duration::from_secs(5);
/// A new one needs a store on each of its members, an election and an engine.
const PATIENCE_FOR_A_VHOST: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(100);
const NO_MAJORITY: &str = "the cluster has no majority";
const NOT_UPGRADED: &str = "this change needs a newer Sluice on every member: finish upgrading the cluster";

impl ClusterNode {
    /// An error leaves open whether the edit was made.
    pub(super) async fn propose(&self, edit: Edit) -> Result<ApplyResult, String> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let proposed = match self.leader_of(REGISTRY).filter(|&leader| self.is_reachable(leader)) {
                Some(leader) if leader == self.id() => self.propose_here(edit.clone()).await?,
                Some(leader) => match self.peers.call(leader, &Request::Edit(edit.clone()), PATIENCE).await {
                    // The leader is gone and has not seen the edit, so its successor may be asked.
                    Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => None,
                    answer => answer.map_err(|error| format!("{NO_MAJORITY}: {error}"))?,
                },
                None => None,
            };
            match proposed {
                Some(result) => return Ok(result),
                None if Instant::now() < deadline => sleep(RETRY).await,
                None => return Err(NO_MAJORITY.into()),
            }
        }
    }

    pub async fn propose_here(&self, edit: Edit) -> Result<Proposed, String> {
        let Ok(group) = self.group(REGISTRY) else { return Ok(None) };
        match timeout(PATIENCE, group.raft.client_write(Proposal::Edit(edit))).await.map_err(|_| NO_MAJORITY)? {
            Ok(written) => Ok(Some(written.data)),
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => Ok(None),
            Err(error) => Err(error.to_string()),
        }
    }

    pub(super) async fn replicate(&self, next: Directory) -> Result<bool, Error> {
        let (version, before) = (next.version(), self.member().broker().directory());
        let vhosts: Vec<_> = next.vhost_ids().map(|(_, id)| id.0).collect();
        // An older member could not read it. Its formats are numbered as the feature levels are.
        if next.format() > u64::from(self.registry().feature_level.0) {
            return Err(Error::Unavailable(NOT_UPGRADED.into()));
        }
        let (json, placements) = (next.to_json().into(), self.place_new(&next));
        let edit = Edit::Directory { version, json, vhosts: vhosts.clone(), placements };
        let taken = self.propose(edit).await.map_err(Error::Unavailable)?.is_ok();
        let old: BTreeSet<_> = before.vhost_ids().map(|(_, id)| id.0).collect();
        let mut starting: Vec<_> = vhosts.into_iter().filter(|id| !old.contains(id)).collect();
        let patience = PATIENCE + PATIENCE_FOR_A_VHOST * starting.len() as u32;
        if !self.wait_until(patience, || self.member().broker().directory().version() >= version).await {
            return Err(Error::Unavailable("this node lags behind the cluster's directory".into()));
        }
        // The next request may go to another member, or to a new vhost. One that is slow does not undo the change.
        let has_spread = || {
            while starting.pop_if(|id| self.serves(*id).is_ok()).is_some() {}
            starting.is_empty() && self.reports().iter().all(|(_, report)| report.directory_version >= version)
        };
        if taken {
            self.wait_until(patience, has_spread).await;
        }
        Ok(taken)
    }

    pub(super) async fn follow_registry(self: Arc<Self>) {
        let (mut changes, mut reported) = (self.registry.subscribe(), String::new());
        let mut marked = FeatureLevel::FIRST;
        loop {
            let registry = changes.borrow_and_update().clone();
            if let Err(error) = async {
                self.mark_folder(&mut marked, &registry).await?;
                self.adopt(&registry).await
            }
            .await
                && reported != error.to_string()
                && !self.is_stopping()
            {
                reported = error.to_string();
                tracing::error!("cannot adopt the cluster's directory: {error}");
            }
            let edit = self.agree_on_chains(&registry).or_else(|| self.moved(&registry));
            let edit = edit.or_else(|| self.raise_feature_level(&registry));
            if let Some(edit) = edit.or_else(|| self.revise_placements(&registry)) {
                // Briefly, as the directory must be followed meanwhile. These edits can safely be made twice.
                timeout(5 * RETRY, self.propose(edit)).await.ok();
            }
            timeout(2 * RETRY, changes.changed()).await.ok();
        }
    }

    /// Notes a higher feature level in `cluster.json`, after which an older Sluice refuses the folder.
    async fn mark_folder(self: &Arc<Self>, marked: &mut FeatureLevel, registry: &Registry) -> io::Result<()> {
        let (node, level) = (self.clone(), registry.feature_level);
        if level >= ALL_UPGRADED {
            self.peers.secret().refuse_plaintext();
        }
        if level > *marked {
            blocking(move || node.identity.write(node.member().data_dir(), level).map_err(io::Error::other)).await?;
            tracing::info!("the cluster has feature level {}", level.0);
            *marked = level;
        }
        Ok(())
    }

    async fn adopt(&self, registry: &Registry) -> io::Result<()> {
        let before = self.member().broker().directory();
        if registry.directory_version <= before.version() {
            return Ok(());
        }
        let next = Directory::from_json(&registry.directory).map_err(io::Error::other)?;
        let old: BTreeSet<_> = before.vhost_ids().map(|(_, id)| id).collect();
        let new = next.vhost_ids().map(|(_, id)| id).filter(|id| !old.contains(id)).collect();
        self.furnish(registry, new).await?;
        self.member().adopt(next).await.map_err(io::Error::other)
    }

    /// On the registry's leader: the chains that most voters have, if they are not yet the agreed ones.
    fn agree_on_chains(&self, registry: &Registry) -> Option<Edit> {
        let own = self.group(REGISTRY).ok()?.report();
        let others = self.reports().into_iter().filter(|(node, _)| own.voters.contains(node));
        let mut all: Vec<_> = others.map(|(_, report)| report.chains.clone()).collect();
        all.push(self.own_chains().1.as_ref().clone());
        let most =
            all.iter().find(|chains| 2 * all.iter().filter(|other| other == chains).count() > own.voters.len())?;
        (own.serving && registry.chains.as_ref() != Some(most)).then(|| Edit::Chains(most.clone()))
    }

    /// On the registry's leader: the level that all support, if every member is heard from and it is a higher one.
    fn raise_feature_level(&self, registry: &Registry) -> Option<Edit> {
        let reports = self.reports();
        let level = reports.iter().map(|(_, report)| report.feature_level).fold(FeatureLevel::NEWEST, Ord::min);
        let supported_by: BTreeSet<_> = reports.iter().map(|(node, _)| *node).chain([self.id()]).collect();
        let is_due = level > registry.feature_level && registry.members.keys().all(|node| supported_by.contains(node));
        (is_due && self.group(REGISTRY).ok()?.leadership().is_some())
            .then_some(Edit::RaiseFeatureLevel { level, supported_by })
    }

    /// This node's name and address, if the config has others than the registry.
    fn moved(&self, registry: &Registry) -> Option<Edit> {
        let own = MemberAddress { name: self.settings.name.clone(), address: self.peers.own_address().into() };
        let edit = (*registry.members.get(&self.id())? != own).then(|| Edit::Move(self.id(), own))?;
        registry.clone().apply(&edit, std::iter::empty()).is_ok().then_some(edit)
    }

    /// Declares what the config lists, as soon as there is a majority to do it with.
    pub(super) async fn declare_listed(self: Arc<Self>) {
        let mut reported = false;
        loop {
            // Until this node has caught up, it would compare the config with an old directory.
            let own = self.member().broker().directory().version();
            let is_current = self.reports().iter().all(|(_, report)| report.directory_version <= own);
            if self.serves(REGISTRY).is_ok() && is_current {
                let outcome = self.member().declare_listed().await;
                self.has_caught_up.fetch_or(self.member().broker().directory().version() > 0, Relaxed);
                match outcome {
                    Ok(()) => return,
                    Err(SetupError::Other(Error::Unavailable(why))) => {
                        if why == NOT_UPGRADED && !std::mem::replace(&mut reported, true) {
                            tracing::warn!("what the config lists is not declared yet: {why}");
                        }
                    }
                    Err(error) => {
                        return tracing::error!("cannot declare what the config lists: {:?}", error.to_string());
                    }
                }
            }
            sleep(RETRY).await;
        }
    }
}
