//! What operators ask of a running member.

use super::{ALL_UPGRADED, ClusterNode};
use crate::format::peer::Request;
use crate::group::HAND_OVER_PATIENCE;
use crate::identity::Identity;
use crate::ids::{GroupId, NodeId, REGISTRY};
use crate::placement::{Lead, spread};
use crate::registry::{Edit, MemberAddress};
use sluice_engine::Actor;
use sluice_runtime::AuditEntry;
use std::time::Duration;

/// For every group to replace a member, which means copying its vhosts. The command waits a little longer.
const REMOVAL_PATIENCE: Duration = Duration::from_secs(540);

impl ClusterNode {
    /// A member with the same name is replaced, unless it is running.
    pub async fn admit(&self, member: MemberAddress) -> Result<Identity, String> {
        if let Ok(namesake) = self.registry().id_of(&member.name)
            && self.answers(namesake).await
        {
            return Err(format!("the member {:?} is running: give this node another `name`", member.name));
        }
        let entry = AuditEntry::new("member.joined", &member.name).with("address", &*member.address);
        let node = self.propose(Edit::Join(member)).await??;
        self.audit(entry);
        Ok(Identity { cluster: self.identity.cluster.clone(), node })
    }

    /// Whoever asked has the cluster's secret, and is no user.
    fn audit(&self, entry: AuditEntry) {
        self.member().broker().audit(entry.by(Actor { protocol: "cluster".into(), ..Actor::default() }));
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
        let directory = self.member().broker().directory();
        if registry.feature_level >= ALL_UPGRADED && self.answers(node).await {
            self.propose(Edit::Drain(node)).await??;
        } else {
            let needs_it = |group| registry.placed(group).contains(&node) && self.serving(group).is_none();
            let stranded = || directory.vhost_ids().find(|(_, id)| needs_it(id.0)).map(|(vhost, _)| vhost);
            self.wait_until(3 * self.settings.election_timeout, || stranded().is_none()).await;
            if let Some(vhost) = stranded() {
                return Err(format!(
                    "vhost {vhost:?} has no leader without {name:?}: start that member, or delete the vhost"
                ));
            }
            self.propose(Edit::Remove(node)).await??;
        }
        self.audit(AuditEntry::new("member.removed", name));
        let is_out = || {
            let vhosts = self.registry().first_voters.clone().into_keys();
            [REGISTRY].into_iter().chain(vhosts).all(|group| self.does_without(group, node))
        };
        match self.wait_until(REMOVAL_PATIENCE, is_out).await {
            true => Ok(()),
            false => Err(format!("{name:?} is being removed, but some vhosts still need it: keep it running")),
        }
    }

    /// Moves one vhost, or all that it has, to a member; or with no member named spreads them evenly.
    pub async fn transfer(&self, vhost: Option<String>, to: Option<String>) -> Result<Vec<(String, String)>, String> {
        let (registry, directory) = (self.registry(), self.member().broker().directory());
        if let Some(name) = vhost.as_ref().filter(|name| directory.vhost(name).is_none()) {
            return Err(format!("vhost {name:?} not found"));
        }
        let to = to.map(|name| registry.id_of(&name)).transpose()?;
        let vhosts: Vec<_> = directory.vhost_ids().map(|(name, id)| (name, id.0)).collect();
        let mut leads: Vec<_> = vhosts.iter().map(|&(_, group)| self.lead_of(group)).collect();
        spread(&mut leads);
        let (mut moves, mut failures) = (Vec::<(String, String)>::new(), Vec::new());
        for ((name, group), lead) in vhosts.into_iter().zip(leads) {
            let is_meant = match &vhost {
                Some(only) => only == name,
                None => to.is_none_or(|to| registry.placed(group).contains(&to)),
            };
            if !is_meant {
                continue;
            }
            match self.move_lead(group, to.unwrap_or(lead.leader)).await {
                Ok(None) => {}
                Ok(Some(leader)) => {
                    let leader = registry.name_of(leader);
                    self.audit(AuditEntry::new("vhost.transferred", name).in_vhost(name).with("leader", &*leader));
                    moves.push((name.into(), leader));
                }
                Err(why) => failures.push(format!("vhost {name:?} was not moved: {why}")),
            }
        }
        if failures.is_empty() {
            return Ok(moves);
        }
        failures.extend(moves.iter().map(|(vhost, leader)| format!("{leader:?} now leads vhost {vhost:?}")));
        Err(failures.join("; "))
    }

    fn lead_of(&self, group: GroupId) -> Lead {
        let Some((leader, report)) = self.serving(group) else { return Lead { leader: 0, fit: [].into() } };
        let staying = &report.voters & &self.registry().placed(group);
        Lead { leader, fit: staying.into_iter().filter(|&voter| self.cannot_lead(group, voter).is_none()).collect() }
    }

    /// The new leader, or `None` if it leads already.
    async fn move_lead(&self, group: GroupId, to: NodeId) -> Result<Option<NodeId>, String> {
        self.serving(group).ok_or("it has no leader")?;
        let Lead { leader, fit } = self.lead_of(group);
        if to == leader {
            return Ok(None);
        }
        if !fit.contains(&to) {
            let why = match self.registry().placed(group).contains(&to) {
                true => self.cannot_lead(group, to).unwrap_or_else(|| "it is still catching up".into()),
                false => "it has no replica of that vhost".into(),
            };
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
        match self.wait_until(HAND_OVER_PATIENCE, || self.serving(group).is_some_and(|(leader, _)| leader == to)).await
        {
            true => Ok(Some(to)),
            false => Err(format!("it was handed over, but {:?} does not serve it yet", self.registry().name_of(to))),
        }
    }
}
