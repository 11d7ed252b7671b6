//! Replaces a replica whose store is damaged with a copy of its leader's.
//!
//! The damage may have cost the replica its vote and entries that it had acknowledged. So it is closed first, and the
//! leader commits an entry without it before it makes the copy. The copy then has all that this replica ever
//! acknowledged, and a candidate that it once voted for can no longer win: any majority has a member with that entry.

use super::ClusterNode;
use crate::format::peer::Request;
use crate::group::{Group, TICK};
use crate::ids::{GroupId, NodeId, REGISTRY};
use crate::peer::{PeerConnection, snapshot, within};
use crate::raft::{Applied, Vote};
use crate::storage::{Incoming, blocking, rebuild};
use std::{io, path::Path};

impl ClusterNode {
    /// Whether the replica is damaged, and the group can do without it while it is copied.
    pub(super) fn should_restore(&self, group: &Group) -> bool {
        if group.storage.damage.borrow().is_none() || group.leader() == Some(self.id()) {
            return false;
        }
        self.serving_elsewhere(group.id).is_some_and(|(_, theirs)| {
            let reports = self.reports();
            let others =
                reports.iter().filter(|(node, it)| theirs.voters.contains(node) && it.groups.contains_key(&group.id));
            2 * others.count() > theirs.voters.len()
        })
    }

    /// A leader learns of damage when it reads its log for a member. It makes way for one that has read its own.
    pub(super) async fn yield_when_damaged(&self, group: &Group) {
        let mut damage = group.storage.damage.subscribe();
        while damage.wait_for(Option::is_some).await.is_ok() {
            let successor = self.successor(group).filter(|&node| !self.is_cold(node, group.id));
            if successor.is_some() && group.leadership().is_some() {
                group.successor.send_replace(successor);
                group.wake().await;
            }
            tokio::time::sleep(4 * TICK).await;
        }
    }

    /// The replica must be closed. After an error its file is as it was.
    pub(super) async fn restore(&self, group: GroupId, path: &Path) -> io::Result<()> {
        // Without its registry, a node knows only the members that have called it.
        let sources = match self.serving_elsewhere(group) {
            Some((leader, _)) => vec![leader],
            None if group == REGISTRY => self.peers.known(),
            None => Vec::new(),
        };
        let mut failure = io::Error::other("no other member leads it");
        for source in sources.into_iter().filter(|&node| node != self.id()) {
            match self.restore_from(source, group, path).await {
                Ok(()) => return Ok(()),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// The copy's chunks follow on the connection.
    pub(super) async fn ask_for_copy(
        &self,
        source: NodeId,
        group: GroupId,
    ) -> io::Result<(PeerConnection, Vote, Applied)> {
        let patience = self.settings.election_timeout;
        let mut connection = within(patience, self.peers.connect(source)).await?;
        let (vote, applied) = within(10 * patience, connection.call::<(Vote, Applied)>(&Request::Copy(group))).await?;
        Ok((connection, vote, applied))
    }

    async fn restore_from(&self, source: NodeId, group: GroupId, path: &Path) -> io::Result<()> {
        let (mut connection, vote, applied) = self.ask_for_copy(source, group).await?;
        let (beside, path) = (path.to_owned(), path.to_owned());
        let file = snapshot::read_chunks(&mut connection, move |bytes| Incoming::receive(&beside, bytes)).await?;
        blocking(move || rebuild(&path, vote, applied, file)).await
    }

    /// The leader's side.
    pub(super) async fn send_copy(&self, connection: &mut PeerConnection, group: GroupId) -> io::Result<()> {
        let opening = async {
            let group = self.group(group)?;
            group.copy().await.map(|copy| (group, copy))
        };
        let (group, (vote, image)) = match opening.await {
            Ok(opened) => opened,
            Err(why) => return connection.reply::<()>(Err(why)).await,
        };
        connection.reply(Ok((vote, image.applied.clone()))).await?;
        snapshot::write_chunks(&group.mender, connection, image).await.map(drop)
    }
}
