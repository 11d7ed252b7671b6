//! Raft's messages and entries, and the state that entries build.

use super::codec::{Decoder, Encoder, Format};
use super::layout::{enums, structs, wrappers};
use crate::chains::{Chains, Fingerprint};
use crate::ids::NodeId;
use crate::placement::Placement;
use crate::raft::{Applied, Changes, LeaderId, LogId, Members, Proposal, RaftEntry, Types, Vote};
use crate::registry::{Edit, MemberAddress, Registry};
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse};
use openraft::raft::{TransferLeaderError, TransferLeaderRequest, VoteRequest, VoteResponse};
use openraft::{EmptyNode, EntryPayload, Membership};
use sluice_engine::{ContentId, FeatureLevel};
use std::io;

wrappers!(ContentId, Chains, FeatureLevel);

structs! {
    LeaderId { term, node_id }
    Vote { leader_id, committed }
    LogId { leader_id, index }
    RaftEntry { log_id, payload }
    AppendEntriesRequest<Types> { vote, prev_log_id, entries, leader_commit }
    VoteRequest<Types> { vote, last_log_id, leadership_transfer }
    VoteResponse<Types> { vote, vote_granted, last_log_id }
    SnapshotResponse<Types> { vote }

    // Replicas must all have the same, so nothing here is ever `optional_since`.
    Changes {
        at, records, contents, freed, begins_checkpoint, ends_checkpoint, spilled as Local, unread as Local,
        #[since(2)] feature_level = FeatureLevel::FIRST,
    }
    Applied { last, members, at, registry, #[since(2)] feature_level = FeatureLevel::FIRST }
    Registry {
        directory_version, directory, first_voters, members, last_node, chains,
        #[since(2)] feature_level = FeatureLevel::FIRST, #[since(2)] placements, #[since(2)] draining,
    }
    Placement { replicas, members, home }
    MemberAddress { name, address }
    Fingerprint { vhost, name, module, settings }
}

enums! {
    EntryPayload<Proposal, NodeId, EmptyNode> { 0 Blank, 1 Normal(proposal), 2 Membership(members) }
    AppendEntriesResponse<Types> { 0 Success, 1 PartialSuccess(matched), 2 Conflict, 3 HigherVote(vote) }
    TransferLeaderError<Types> { 0 VoteChanged { expected, actual }, 1 LogNotFlushed { expected, actual } }
    Proposal { 0 Changes(changes), 1 Edit(edit) }
    Edit {
        0 Directory { version, json, vhosts, #[since(2)] placements },
        1 Join(address),
        2 Move(node, address),
        3 Remove(node),
        4 Chains(chains),
        5 #[since(2)] RaiseFeatureLevel { level, supported_by },
        6 #[since(2)] Place(placements),
        7 #[since(2)] Drain(node),
    }
}

/// A field that never leaves its node's memory.
struct Local;

impl Local {
    fn encode<T>(_: &T, _: &mut Encoder) {}

    fn decode<T: Default>(_: &mut Decoder) -> io::Result<T> {
        Ok(T::default())
    }
}

/// The sets of voters, and then all nodes.
impl Format for Membership<NodeId, EmptyNode> {
    fn encode(&self, out: &mut Encoder) {
        self.get_joint_config().encode(out);
        Vec::from_iter(self.nodes().map(|(&node, _)| node)).encode(out);
    }

    fn decode(input: &mut Decoder) -> io::Result<Self> {
        Ok(Self::new_with_defaults(Vec::decode(input)?, Vec::<NodeId>::decode(input)?))
    }
}

impl Format for Members {
    fn encode(&self, out: &mut Encoder) {
        self.log_id().encode(out);
        self.membership().encode(out);
    }

    fn decode(input: &mut Decoder) -> io::Result<Self> {
        Ok(Self::new(Option::decode(input)?, Membership::decode(input)?))
    }
}

impl Format for TransferLeaderRequest<Types> {
    fn encode(&self, out: &mut Encoder) {
        self.from_leader().encode(out);
        self.to_node_id().encode(out);
        self.last_log_id().copied().encode(out);
    }

    fn decode(input: &mut Decoder) -> io::Result<Self> {
        Ok(Self::new(Vote::decode(input)?, NodeId::decode(input)?, Option::decode(input)?))
    }
}
