//! Has a vhost's replica on this node while it is placed here: fetches it, runs it, and frees its disk.
//!
//! A folder marks each vhost that it has no replica of, so that a missing store is still known to be lost. A replica
//! that comes back has forgotten its votes, so it never starts empty: it is [restored](super::restore).

use super::{ClusterNode, lead};
use crate::format::peer::Request;
use crate::group::TICK;
use crate::ids::{GroupId, NodeId};
use crate::registry::Registry;
use crate::storage::{blocking, remove_leftovers};
use sluice_runtime::{DataDir, VhostId, member::Replica};
use sluice_store::Store;
use std::{fs, io, sync::Arc, time::Duration};
use tokio::time::{sleep, timeout};

/// How many replicas a node fetches at once.
pub(super) const FETCHES: usize = 4;
const RETRY: Duration = Duration::from_secs(1);

/// Runs until the vhost is deleted or the node stops.
pub async fn host(node: Arc<ClusterNode>, replica: Replica) {
    let (retired, mut pause) = (replica.retired(), Duration::ZERO);
    while retired.run_until_cancelled(node.fetch_when_placed(&replica)).await.is_some() {
        let closing = retired.child_token();
        let moving = async {
            sleep(pause).await;
            node.until_spare(replica.id().0).await;
            closing.cancel();
        };
        tokio::join!(lead::host(&node, &replica, &closing), closing.run_until_cancelled(moving));
        match retired.run_until_cancelled(node.drop_replica(&replica)).await {
            Some(Ok(())) => tracing::info!("the replica of vhost {:?} has moved to another member", replica.name()),
            Some(Err(error)) => tracing::warn!("the replica of vhost {:?} stays for now: {error}", replica.name()),
            None => return,
        }
        pause = if DataDir::is_elsewhere(replica.path()) { Duration::ZERO } else { 3 * RETRY };
    }
}

impl ClusterNode {
    /// Gives each vhost that is new to this folder a store or a mark.
    pub(super) async fn furnish(&self, registry: &Registry, new: Vec<VhostId>) -> io::Result<()> {
        let is_here = |group| {
            let is_first = registry.first_voters.get(&group).is_some_and(|first| first.contains(&self.id()));
            is_first || registry.placed(group).contains(&self.id())
        };
        let files: Vec<_> =
            new.into_iter().map(|id| (self.member().data_dir().store_file(id), is_here(id.0))).collect();
        blocking(move || {
            files.iter().filter(|(file, _)| !file.exists() && !DataDir::is_elsewhere(file)).try_for_each(
                |(file, is_here)| match is_here {
                    true => Store::open(file).and_then(Store::close).map_err(io::Error::other),
                    false => DataDir::set_elsewhere(file, true),
                },
            )
        })
        .await
    }

    /// Returns once the folder has the replica.
    async fn fetch_when_placed(&self, replica: &Replica) {
        let (group, mut changes, mut reported) = (replica.id().0, self.registry.subscribe(), String::new());
        if !DataDir::is_elsewhere(replica.path()) {
            return;
        }
        // What a crash may have left.
        fs::remove_file(replica.path()).ok();
        remove_leftovers(replica.path());
        loop {
            changes.wait_for(|registry| registry.placed(group).contains(&self.id())).await.ok();
            if self.serving_elsewhere(group).is_none() {
                sleep(4 * TICK).await;
                continue;
            }
            match self.fetch(replica).await {
                Ok(()) => return tracing::info!("copied vhost {:?} from its leader", replica.name()),
                Err(error) if reported != error.to_string() => {
                    reported = error.to_string();
                    tracing::warn!("vhost {:?} is not copied yet: {error}", replica.name());
                }
                Err(_) => {}
            }
            sleep(RETRY).await;
        }
    }

    async fn fetch(&self, replica: &Replica) -> io::Result<()> {
        let (_turn, store) = (self.fetches.acquire().await, replica.path().to_owned());
        self.restore(replica.id().0, &store).await?;
        blocking(move || DataDir::set_elsewhere(&store, false)).await
    }

    /// Returns when the vhost is placed elsewhere, and its group seems to have let this node go.
    async fn until_spare(&self, group: GroupId) {
        let mut changes = self.registry.subscribe();
        loop {
            // A member that was removed outright may have the only copy of something.
            let is_unplaced = |registry: &Arc<Registry>| {
                registry.members.contains_key(&self.id())
                    && registry.placements.get(&group).is_some_and(|placement| !placement.members.contains(&self.id()))
            };
            changes.wait_for(is_unplaced).await.ok();
            if self.does_without(group, self.id()) {
                return;
            }
            sleep(4 * TICK).await;
        }
    }

    /// The replica must be closed, so that it can acknowledge nothing after the leader has answered.
    async fn drop_replica(&self, replica: &Replica) -> io::Result<()> {
        let (group, store) = (replica.id().0, replica.path().to_owned());
        let (leader, _) = self.serving_elsewhere(group).ok_or_else(|| io::Error::other("it has no leader"))?;
        self.peers.call::<()>(leader, &Request::Release(group, self.id()), 5 * self.settings.election_timeout).await?;
        blocking(move || DataDir::set_elsewhere(&store, true).and_then(|()| fs::remove_file(&store))).await
    }

    /// The leader's side: it commits an entry, at which the member must be out of the group.
    pub(super) async fn release(&self, group: GroupId, member: NodeId) -> Result<(), String> {
        let group = self.group(group)?;
        timeout(4 * group.lease, group.settle()).await.map_err(|_| "the other replicas have no majority")??;
        match group.storage.applied().members.membership().get_node(&member) {
            Some(_) => Err("its group still counts on it".into()),
            None => Ok(()),
        }
    }
}
