//! What operators ask of a running member.

use super::ClusterNode;
use crate::format::peer::Request;
use crate::group::HAND_OVER_PATIENCE;
use crate::identity::Identity;
use crate::ids::{GroupId, NodeId};
use crate::registry::{Edit, MemberAddress, home};
use std::time::Duration;

/// For every group to drop a member.
const REMOVAL_PATIENCE: Duration = Duration::from_secs(30);

impl ClusterNode {
    /// A member with the same name is replaced, unless it is running.
    pub async fn admit(&self, member: MemberAddress) -> Result<Identity, String> {
        if let Ok(namesake) = self.registry().id_of(&member.name)
            && self.answers(namesake).await
        {
            return Err(format!("the member {:?} is running: give this node another `name`", member.name));
        }
        let node = self.propose(Edit::Join(member)).await??;
        Ok(Identity { cluster: self.identity.cluster.clone(), node })
    }

    /// Asks now, as the last report may be from just before it stopped.
    async fn answers(&self, node: NodeId) -> bool {
        node == self.id() || self.ask_for_report(node).await.is_ok()
    }

    pub async fn remove(&self, name: &str) -> Result<(), String> {
        let registry = self.registry();
        let node = registry.id_of(name)?;
        let left: Vec<_> = registry.members.keys().copied().filter(|&other| other != node).collect();
        let reachable = left.iter().filter(|&&other| self.is_reachable(other)).count();
        if !left.is_empty() && 2 * reachable <= left.len() {
            return Err(format!(
                "only {reachable} of the {} members that would be left can be reached, which is no majority",
                left.len()
            ));
        }
        self.propose(Edit::Remove(node)).await??;
        let groups: Vec<_> = self.groups.read().keys().copied().collect();
        let is_out = |&group: &GroupId| {
            self.serving(group).is_some_and(|(leader, report)| leader != node && !report.voters.contains(&node))
        };
        match self.wait_until(REMOVAL_PATIENCE, || groups.iter().all(is_out)).await {
            true => Ok(()),
            false => Err(format!("{name:?} is being removed, but some vhosts still need it: keep it running")),
        }
    }

    /// Moves one vhost or all of them to a member, or with no member named spreads them evenly.
    pub async fn transfer(&self, vhost: Option<String>, to: Option<String>) -> Result<Vec<(String, String)>, String> {
        let (registry, directory) = (self.registry(), self.member().broker().directory());
        if let Some(name) = vhost.as_ref().filter(|name| directory.vhost(name).is_none()) {
            return Err(format!("vhost {name:?} not found"));
        }
        let to = to.map(|name| registry.id_of(&name)).transpose()?;
        let mut moves = Vec::new();
        for (name, id) in directory.vhost_ids().filter(|(name, _)| vhost.as_deref().is_none_or(|only| only == *name)) {
            let moved = self.move_lead(id.0, to).await.map_err(|why| format!("vhost {name:?} was not moved: {why}"))?;
            moves.extend(moved.map(|leader| (name.into(), registry.name_of(leader))));
        }
        Ok(moves)
    }

    /// The new leader, or `None` if it leads already.
    async fn move_lead(&self, group: GroupId, to: Option<NodeId>) -> Result<Option<NodeId>, String> {
        let (leader, report) = self.serving(group).ok_or("it has no leader")?;
        let fit = report.voters.iter().copied().filter(|&voter| self.cannot_lead(voter).is_none()).collect();
        let to = to.or(home(group, &fit)).ok_or("no member can lead it")?;
        if to == leader {
            return Ok(None);
        }
        if !fit.contains(&to) {
            let why = self.cannot_lead(to).unwrap_or_else(|| "it is still catching up".into());
            return Err(format!("{:?} cannot lead: {why}", self.registry().name_of(to)));
        }
        // Clients would wait while it read its log.
        self.wait_until(HAND_OVER_PATIENCE, || !self.is_cold(to, group)).await;
        match leader == self.id() {
            true => self.group(group)?.hand_over(to).await?,
            false => self
                .peers
                .call(leader, &Request::HandOver(group, to), 2 * HAND_OVER_PATIENCE)
                .await
                .map_err(|error| error.to_string())?,
        }
        self.wait_until(HAND_OVER_PATIENCE, || self.serving(group).is_some_and(|(leader, _)| leader == to)).await;
        Ok(Some(to))
    }
}
