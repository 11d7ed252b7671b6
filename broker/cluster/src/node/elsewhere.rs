//! Follows the leaders of vhosts by the members' reports, which is all that a node without a replica has.

use super::ClusterNode;
use crate::ids::{GroupId, NodeId};
use crate::peer::snapshot;
use parking_lot::Mutex;
use std::{collections::BTreeMap, io, path::PathBuf};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub(super) struct Followed {
    /// The leaders that clients were sent to, each with the latest term that was known then.
    leaders: Mutex<BTreeMap<(GroupId, NodeId, u64), CancellationToken>>,
    /// The latest group whose leader was not found.
    sought: watch::Sender<GroupId>,
}

impl ClusterNode {
    /// A token that is cancelled once another member reports that it leads the group in a later term.
    pub(super) fn superseded(&self, group: GroupId, leader: NodeId) -> CancellationToken {
        let own = self.group(group).ok().map(|group| group.report().term);
        let term = own.max(self.serving_elsewhere(group).map(|(_, report)| report.term)).unwrap_or(0);
        self.followed.leaders.lock().entry((group, leader, term)).or_default().clone()
    }

    pub(super) fn review_leaders(&self) {
        let (reports, registry) = (self.reports(), self.registry());
        self.followed.leaders.lock().retain(|&(group, leader, term), superseded| {
            let mut claims = reports.iter().filter_map(|(node, report)| Some((*node, report.groups.get(&group)?)));
            if claims.any(|(node, claim)| node != leader && claim.serving && claim.term > term) {
                superseded.cancel();
            }
            !superseded.is_cancelled() && registry.first_voters.contains_key(&group)
        });
    }

    /// Has the group's members asked for their reports early, unless a replica here will hear of its leader first.
    pub(super) fn seek_leader(&self, group: GroupId) {
        if self.group(group).is_err() {
            self.followed.sought.send_replace(group);
        }
    }

    /// Resolves when the leader of one of the member's vhosts is sought after this call.
    pub(super) fn when_sought(&self, node: NodeId) -> impl Future<Output = ()> {
        let mut sought = self.followed.sought.subscribe();
        async move { while sought.changed().await.is_ok() && !self.registry().placed(*sought.borrow()).contains(&node) {} }
    }

    /// Writes the leader's store to a new file, for a backup.
    pub(super) async fn fetch_store(&self, group: GroupId, file: PathBuf) -> io::Result<()> {
        let (leader, _) = self.serving_elsewhere(group).ok_or_else(|| io::Error::other("it has no leader"))?;
        let (mut connection, ..) = self.ask_for_copy(leader, group).await?;
        let write = move |bytes| sluice_store::restore(bytes, &file, &[]).map(drop).map_err(io::Error::other);
        snapshot::read_chunks(&mut connection, write).await
    }
}
