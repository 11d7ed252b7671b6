//! The types that openraft works with.

use crate::ids::NodeId;
use crate::registry::{ApplyResult, Edit, Registry};
use bytes::Bytes;
use openraft::{EmptyNode, EntryPayload};
use sluice_engine::{Batch, ContentId, FeatureLevel, Millis};
use sluice_message::Message;
use std::{collections::HashSet, fmt, sync::Arc};

openraft::declare_raft_types!(pub Types: D = Proposal, R = ApplyResult, Node = EmptyNode);

pub type LeaderId = openraft::impls::leader_id_adv::LeaderId<u64, NodeId>;
pub type LogId = openraft::LogId<LeaderId>;
pub type Vote = openraft::Vote<LeaderId>;
pub type RaftEntry = openraft::Entry<LeaderId, EntryPayload<Proposal, NodeId, EmptyNode>>;
pub type Members = openraft::StoredMembership<LeaderId, NodeId, EmptyNode>;

#[derive(Clone, Debug)]
pub enum Proposal {
    Changes(Arc<Changes>),
    Edit(Edit),
}

impl fmt::Display for Proposal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Changes(_) => "a batch",
            Self::Edit(_) => "an edit of the registry",
        })
    }
}

/// An engine's batch as a Raft entry.
#[derive(Clone)]
pub struct Changes {
    /// The leader's wall clock. Only a member with version 1 reads it, and starts its engine no earlier.
    pub at: Millis,
    pub records: Bytes,
    /// A follower that lags may get fewer than the leader had: those that a later, committed entry has freed are
    /// gone. It cannot lead until it has that entry too.
    pub contents: Vec<(ContentId, Message)>,
    pub freed: Vec<ContentId>,
    pub begins_checkpoint: bool,
    pub ends_checkpoint: bool,
    /// The records need no higher one. No later engine gets a lower one.
    pub feature_level: FeatureLevel,
    /// For the leader's own store.
    pub spilled: Vec<(ContentId, Message)>,
    /// Of an entry that was read back from the store: the contents that are yet to be read, freed or damaged.
    pub unread: Vec<ContentId>,
}

impl Changes {
    pub fn new(batch: Batch, at: Millis, feature_level: FeatureLevel) -> Self {
        let Batch { number: _, records, mut contents, spilled, freed, begins_checkpoint, ends_checkpoint } = batch;
        if let Some(&(first, _)) = contents.first() {
            let stillborn: HashSet<_> = freed.iter().filter(|&&id| id >= first).collect();
            contents.retain(|(id, _)| !stillborn.contains(id));
        }
        Self {
            at,
            records: records.into(),
            contents,
            freed,
            begins_checkpoint,
            ends_checkpoint,
            feature_level,
            spilled,
            unread: Vec::new(),
        }
    }

    pub fn with_contents(&self, contents: Vec<(ContentId, Message)>) -> Self {
        let Self { at, begins_checkpoint, ends_checkpoint, feature_level, .. } = *self;
        let (records, freed) = (self.records.clone(), self.freed.clone());
        Self { at, records, contents, freed, begins_checkpoint, ends_checkpoint, feature_level, ..Self::default() }
    }

    /// What the store gets when the entry is appended, so that a body is written only once.
    pub fn bodies(&self) -> Batch {
        Batch { contents: self.contents.clone(), spilled: self.spilled.clone(), ..Batch::default() }
    }

    /// What the store gets when the entry is applied.
    pub fn effects(&self) -> Batch {
        let Self { begins_checkpoint, ends_checkpoint, .. } = *self;
        let (records, freed) = (self.records.to_vec(), self.freed.clone());
        Batch { records, freed, begins_checkpoint, ends_checkpoint, ..Batch::default() }
    }

    pub fn size(&self) -> usize {
        let bodies: usize = self.contents.iter().chain(&self.spilled).map(|(_, message)| message.size()).sum();
        bodies + self.records.len() + self.freed.len() * size_of::<ContentId>()
    }
}

impl Default for Changes {
    fn default() -> Self {
        Self::new(Batch::default(), 0, FeatureLevel::FIRST)
    }
}

/// Without the users' messages.
impl fmt::Debug for Changes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Changes({} bytes)", self.size())
    }
}

/// The state machine, but for the engine's log and contents.
#[derive(Clone, Debug)]
pub struct Applied {
    pub last: Option<LogId>,
    pub members: Members,
    pub at: Millis,
    /// Empty in a vhost's group.
    pub registry: Arc<Registry>,
    /// The highest of its batches.
    pub feature_level: FeatureLevel,
}

impl Default for Applied {
    fn default() -> Self {
        Self {
            last: None,
            members: Members::default(),
            at: 0,
            registry: Arc::default(),
            feature_level: FeatureLevel::FIRST,
        }
    }
}

impl Applied {
    pub fn apply(&mut self, entry: &RaftEntry) -> ApplyResult {
        self.last = Some(entry.log_id);
        match &entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(members) => self.members = Members::new(self.last, members.clone()),
            EntryPayload::Normal(Proposal::Changes(changes)) => {
                self.at = self.at.max(changes.at);
                self.feature_level = self.feature_level.max(changes.feature_level);
            }
            EntryPayload::Normal(Proposal::Edit(edit)) => {
                return Arc::make_mut(&mut self.registry).apply(edit, self.members.voter_ids());
            }
        }
        Ok(0)
    }
}

pub fn changes_of(entry: &RaftEntry) -> Option<&Changes> {
    match &entry.payload {
        EntryPayload::Normal(Proposal::Changes(changes)) => Some(changes),
        _ => None,
    }
}

/// Roughly the memory that an entry holds.
pub fn size_of_entry(entry: &RaftEntry) -> usize {
    size_of::<RaftEntry>() + changes_of(entry).map_or(0, Changes::size)
}
