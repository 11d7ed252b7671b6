//! What the whole cluster agrees on: the state machine of the group that is no vhost's.

use crate::chains::Chains;
use crate::ids::{GroupId, NodeId};
use crate::placement::{Placement, Placements};
use bytes::Bytes;
use sluice_engine::FeatureLevel;
use std::collections::{BTreeMap, BTreeSet};

/// Each member keeps asking every other how it is doing, and votes in the registry's group.
pub const MAX_MEMBERS: usize = 15;
/// The first release would refuse a further one.
const MAX_MEMBERS_AT_FIRST_LEVEL: usize = 7;
/// A client's id has its node's in its upper bits.
pub const MAX_NODE_ID: NodeId = (1 << 13) - 1;

/// What applying an entry gave: a new member's id, or why an edit was refused.
pub type ApplyResult = Result<NodeId, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registry {
    pub directory_version: u64,
    /// As JSON.
    pub directory: Bytes,
    /// For each vhost, the members that start its group. Empty if it began as a single node's.
    pub first_voters: BTreeMap<GroupId, BTreeSet<NodeId>>,
    pub members: BTreeMap<NodeId, MemberAddress>,
    pub last_node: NodeId,
    /// What a leader must run. `None` until a majority first has the same.
    pub chains: Option<Chains>,
    /// What every member supports. Nothing newer is stored or replicated. It never descends.
    pub feature_level: FeatureLevel,
    /// Each group's leader brings its own membership in line with this. A group that is not here is on every member.
    pub placements: Placements,
    /// The members that are removed as soon as their replicas have moved.
    pub draining: BTreeSet<NodeId>,
}

impl Default for Registry {
    fn default() -> Self {
        Self {
            directory_version: 0,
            directory: Bytes::new(),
            first_voters: BTreeMap::new(),
            members: BTreeMap::new(),
            last_node: 0,
            chains: None,
            feature_level: FeatureLevel::FIRST,
            placements: Placements::new(),
            draining: BTreeSet::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberAddress {
    pub name: String,
    pub address: String,
}

#[derive(Clone, Debug)]
pub enum Edit {
    Directory {
        version: u64,
        json: Bytes,
        vhosts: Vec<GroupId>,
        /// Those of the new vhosts.
        placements: Placements,
    },
    /// Takes the place of a member with the same name.
    Join(MemberAddress),
    Move(NodeId, MemberAddress),
    Remove(NodeId),
    Chains(Chains),
    /// It is refused if a member has joined that was not asked.
    RaiseFeatureLevel {
        level: FeatureLevel,
        supported_by: BTreeSet<NodeId>,
    },
    Place(Placements),
    Drain(NodeId),
}

impl Registry {
    /// After a refusal nothing has changed. `voters` are those of the registry's own group.
    pub fn apply(&mut self, edit: &Edit, voters: impl Iterator<Item = NodeId>) -> ApplyResult {
        match edit {
            Edit::Directory { version, .. } if *version != self.directory_version + 1 => {
                return Err("another change came first".into());
            }
            Edit::Directory { version, json, vhosts, placements } => {
                let voters: BTreeSet<_> = voters.filter(|voter| self.members.contains_key(voter)).collect();
                let first_voters = |id| {
                    let placed = placements.get(id).map(|placement| &placement.members);
                    self.first_voters.get(id).or(placed).unwrap_or(&voters).clone()
                };
                self.first_voters = vhosts.iter().map(|id| (*id, first_voters(id))).collect();
                self.place(placements);
                (self.directory_version, self.directory) = (*version, json.clone());
            }
            Edit::Join(member) => return self.admit(member),
            Edit::Move(id, member) => {
                self.check_free(member, Some(*id))?;
                *self.members.get_mut(id).ok_or("it is not a member")? = member.clone();
            }
            Edit::Remove(id) if self.members.keys().eq([id]) => return Err("the last member cannot be removed".into()),
            Edit::Remove(id) => {
                self.members.remove(id);
                self.draining.remove(id);
            }
            Edit::Drain(id) if self.members.keys().all(|other| other == id || self.draining.contains(other)) => {
                return Err("the last member cannot be removed".into());
            }
            Edit::Drain(id) => self.draining.extend(self.members.contains_key(id).then_some(id)),
            Edit::Place(placements) => self.place(placements),
            Edit::Chains(chains) => self.chains = Some(chains.clone()),
            Edit::RaiseFeatureLevel { level, supported_by } => {
                if !self.members.keys().all(|member| supported_by.contains(member)) {
                    return Err("a member may not support it".into());
                }
                self.feature_level = self.feature_level.max(*level);
            }
        }
        Ok(0)
    }

    fn place(&mut self, placements: &Placements) {
        self.placements.extend(placements.clone());
        self.placements.retain(|group, _| self.first_voters.contains_key(group));
    }

    fn admit(&mut self, member: &MemberAddress) -> ApplyResult {
        let replaced = self.id_of(&member.name).ok();
        self.check_free(member, replaced)?;
        let most = if self.feature_level > FeatureLevel::FIRST { MAX_MEMBERS } else { MAX_MEMBERS_AT_FIRST_LEVEL };
        if replaced.is_none() && self.members.len() >= most {
            return Err(format!("a cluster has at most {most} members"));
        }
        if self.last_node >= MAX_NODE_ID {
            return Err(format!("a cluster takes at most {MAX_NODE_ID} joins in its life"));
        }
        self.members.retain(|id, _| Some(*id) != replaced);
        self.last_node += 1;
        self.members.insert(self.last_node, member.clone());
        if let Some(replaced) = replaced {
            self.draining.remove(&replaced);
            self.placements.values_mut().for_each(|placement| placement.replace(replaced, self.last_node));
        }
        Ok(self.last_node)
    }

    fn check_free(&self, member: &MemberAddress, but: Option<NodeId>) -> Result<(), String> {
        let mut others = self.members.iter().filter(|(id, _)| Some(**id) != but).map(|(_, other)| other);
        match others.find(|other| other.name == member.name || other.address == member.address) {
            Some(other) => Err(format!("the member {:?} at {} has that name or address", other.name, other.address)),
            None => Ok(()),
        }
    }

    pub fn id_of(&self, name: &str) -> Result<NodeId, String> {
        let found = self.members.iter().find(|(_, member)| member.name == name).map(|(id, _)| *id);
        found.ok_or_else(|| {
            let names: Vec<_> = self.members.values().map(|member| &member.name).collect();
            format!("there is no member {name:?}; the members are {names:?}")
        })
    }

    pub fn name_of(&self, id: NodeId) -> String {
        self.members.get(&id).map_or_else(|| format!("#{id}"), |member| member.name.clone())
    }

    /// Why a node that supports no more than this level cannot be a member.
    pub fn check_feature_level(&self, supported: FeatureLevel) -> Result<(), String> {
        let (FeatureLevel(supported), FeatureLevel(used)) = (supported, self.feature_level);
        if supported < used {
            return Err(format!(
                "the cluster has feature level {used}, and a Sluice with only {supported} needs an upgrade"
            ));
        }
        Ok(())
    }

    pub fn has_removed(&self, id: NodeId) -> bool {
        id <= self.last_node && !self.members.contains_key(&id)
    }

    /// The members that should have a replica of the group.
    pub fn placed(&self, group: GroupId) -> BTreeSet<NodeId> {
        let is_placed = |node: &NodeId| self.placements.get(&group).is_none_or(|it| it.members.contains(node));
        self.members.keys().copied().filter(is_placed).collect()
    }

    pub fn placement(&self, group: GroupId) -> Placement {
        self.placements.get(&group).cloned().unwrap_or_else(|| {
            let members = self.placed(group);
            Placement { replicas: members.len() as u32, home: home(group, &members).unwrap_or_default(), members }
        })
    }

    /// Of every vhost.
    pub fn all_placements(&self) -> Placements {
        self.first_voters.keys().map(|&group| (group, self.placement(group))).collect()
    }

    /// Which of its first voters should start a vhost's group.
    pub fn founder(&self, group: GroupId) -> Option<NodeId> {
        let (first_voters, placed) = (self.first_voters.get(&group)?, self.placements.get(&group));
        placed.map(|it| it.home).filter(|home| first_voters.contains(home)).or(home(group, first_voters))
    }
}

/// Which of these members leads a vhost that is on them all.
fn home(group: GroupId, members: &BTreeSet<NodeId>) -> Option<NodeId> {
    members.iter().nth(group.saturating_sub(1).checked_rem(members.len() as u64)? as usize).copied()
}

#[cfg(test)]
mod tests {
    use super::{Edit, FeatureLevel, MemberAddress, NodeId, Registry};

    #[test]
    fn the_feature_level_rises_only_with_every_member_and_never_descends() {
        let mut registry = Registry::default();
        for name in ["a", "b"] {
            let member = MemberAddress { name: name.into(), address: name.into() };
            registry.apply(&Edit::Join(member), std::iter::empty()).unwrap();
        }
        let mut raise = |level, asked: &[NodeId]| {
            let supported_by = asked.iter().copied().collect();
            registry
                .apply(&Edit::RaiseFeatureLevel { level: FeatureLevel(level), supported_by }, std::iter::empty())
                .ok();
            registry.feature_level.0
        };
        assert_eq!([raise(2, &[1]), raise(2, &[1, 2]), raise(1, &[1, 2])], [1, 2, 2]);
        assert!(registry.check_feature_level(FeatureLevel(1)).is_err());
        assert!(registry.check_feature_level(FeatureLevel(3)).is_ok());
    }
}
