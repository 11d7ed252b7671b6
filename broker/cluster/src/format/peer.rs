//! The messages of the protocol between members.

use super::layout::{enums, structs};
use crate::chains::Chains;
use crate::identity::Identity;
use crate::ids::{GroupId, NodeId};
use crate::raft::{Applied, Types, Vote};
use crate::registry::{ApplyResult, Edit, MemberAddress};
use bytes::Bytes;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use sluice_engine::{ClientId, Command, ContentId, Event, FeatureLevel, SessionId};
use sluice_runtime::member::{Candidate, ConnectRequest, Quota, Usage, ViewQuery};
use sluice_runtime::{Alarm, CloseReason, Error, Limit, Tenant};
use std::collections::{BTreeMap, BTreeSet};

/// Each is answered with a `Result<T, String>`, whose `T` the comment names.
pub enum Request {
    /// `AppendEntriesResponse`.
    Append(GroupId, AppendEntriesRequest<Types>),
    /// `VoteResponse`.
    Vote(GroupId, VoteRequest<Types>),
    PreVote(GroupId, VoteRequest<Types>),
    /// `TransferLeaderResponse`.
    TakeOver(GroupId, TransferLeaderRequest<Types>),
    /// `()`; then, after the snapshot's chunks, `SnapshotResponse`.
    Snapshot(GroupId, Vote, Applied),
    /// `Result<(), sluice_runtime::Error>`; then the client's traffic.
    Forward(GroupId, ConnectRequest),
    /// `Result<Answer, sluice_runtime::Error>`.
    Ask(GroupId, ViewQuery),
    /// [`Report`].
    Report,
    /// [`Proposed`], from the registry's leader.
    Edit(Edit),
    /// `()`, from a group's leader once it has passed the lead on.
    HandOver(GroupId, NodeId),
    /// [`Identity`].
    Join(MemberAddress),
    /// `ClusterStatus`.
    Status,
    /// `()`.
    Remove(String),
    /// The moves that were made, as `Vec<(String, String)>` of vhost and member.
    Transfer {
        vhost: Option<String>,
        to: Option<String>,
    },
    /// `Result<String, String>`: the hash of the settings that the member made of it, or why it cannot run it.
    Offer(Candidate),
    /// `Option<Bytes>`: the deployed module with this digest.
    Module(String),
    /// `Vec<Option<Message>>`: the member's sound copy of each. It refuses while it cannot be sure of one.
    Bodies(GroupId, Vec<ContentId>),
    /// `NodeStatus`.
    Node,
    /// `Vec<ConnectionInfo>`.
    Connections,
    /// `()`. With the reason.
    Close(Vec<ClientId>, String),
    /// `Option<Applicant>`, which is `None` from a member that runs.
    Standing,
    /// `Bytes`: the entries of the audit trail that the asker lacks. Both are the runtime's own JSON.
    Audit(Bytes),
    /// `Usage`, but for the holder with this name.
    Usage(Quota, Option<String>),
    /// `(Vote, Applied)`, from the group's leader to a replica that is damaged and closed; then a snapshot's chunks.
    Copy(GroupId),
    /// `()`, from the group's leader if the member may delete its replica, which it has closed.
    Release(GroupId, NodeId),
}

/// A node that waits for its cluster.
#[derive(Clone, Debug)]
pub struct Applicant {
    /// Differs with each start.
    pub run: u64,
    pub name: String,
    pub peers: Vec<String>,
    pub folder: Folder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folder {
    Empty,
    SingleNode,
    /// It is a member's, or was.
    Member,
}

/// `None` if the node does not lead, so that nothing was proposed.
pub type Proposed = Option<ApplyResult>;

/// Who dials whom. An operator's command gives neither. It is answered as a [`Request`] is, with `()`.
pub struct Hello {
    /// With the address that it advertises.
    pub from: Option<(Identity, String)>,
    pub to: Option<NodeId>,
    /// The highest that the dialler supports.
    pub feature_level: FeatureLevel,
    /// The dialler's [generation](crate::history), and the highest that it has seen of the listener.
    pub generations: Option<(u64, u64)>,
}

impl Hello {
    pub fn new(from: Option<(Identity, String)>, to: Option<NodeId>) -> Self {
        Self { from, to, feature_level: FeatureLevel::NEWEST, generations: None }
    }
}

/// How a node is doing. Every member asks every other several times a second.
#[derive(Clone, Debug)]
pub struct Report {
    /// Differs with each start.
    pub run: u64,
    pub version: String,
    pub chains: Chains,
    pub low_on_disk: bool,
    pub directory_version: u64,
    /// By this node's registry.
    pub members: BTreeSet<NodeId>,
    pub last_node: NodeId,
    pub groups: BTreeMap<GroupId, GroupReport>,
    /// The highest that it supports.
    pub feature_level: FeatureLevel,
    /// The interceptors that clients have switched on, which every member then compiles.
    pub requested: Vec<String>,
    pub generation: u64,
}

#[derive(Clone, Debug, Default)]
pub struct GroupReport {
    pub leader: Option<NodeId>,
    pub term: u64,
    /// This node leads, and a majority hears it; for a vhost, its engine runs.
    pub serving: bool,
    /// These count entries.
    pub committed: u64,
    pub stored: u64,
    pub voters: BTreeSet<NodeId>,
    /// On the leader, how many entries each replica is known to have.
    pub matched: BTreeMap<NodeId, u64>,
    /// On a follower: it needs no heartbeats while its leader's reports come.
    pub resting: bool,
    /// It has no standby, and would have to read its log before it could lead.
    pub cold: bool,
    /// The members that gain or lose their vote by a change that is not complete yet.
    pub changing: BTreeSet<NodeId>,
}

/// From a forwarded client's node. It is sent in an `Option`, whose `None` ends the link.
pub struct ToLeader {
    pub written: usize,
    pub commands: Vec<Command>,
    /// The latest round that the link has had.
    pub heard: u64,
}

pub enum FromLeader {
    Events(Vec<(SessionId, Event)>),
    Credit(usize),
    Blocked(Option<Alarm>),
    Closed(CloseReason),
}

enums! {
    Request {
        0 Append(group, entries),
        1 Vote(group, candidacy),
        2 PreVote(group, candidacy),
        3 TakeOver(group, offer),
        4 Snapshot(group, vote, applied),
        5 Forward(group, client),
        6 Ask(group, query),
        7 Report,
        8 Edit(edit),
        9 HandOver(group, to),
        10 Join(address),
        11 Status,
        12 Remove(name),
        13 Transfer { vhost, to },
        14 #[since(2)] Offer(candidate),
        15 #[since(2)] Module(digest),
        16 #[since(2)] Bodies(group, ids),
        17 #[since(2)] Node,
        18 #[since(2)] Connections,
        19 #[since(2)] Close(ids, reason),
        20 #[since(2)] Standing,
        40 #[since(2)] Audit(question),
        30 #[since(2)] Usage(quota, except),
        35 #[since(2)] Copy(group),
        45 #[since(2)] Release(group, member),
    }
    Folder { 0 Empty, 1 SingleNode, 2 Member }
    FromLeader { 0 Events(events), 1 Credit(weight), 2 Blocked(alarm), 3 Closed(reason) }
    Alarm { 0 Disk, 1 Memory, 2 #[since(2)] VhostDisk else Self::Disk }
    Tenant { 0 User(name), 1 Vhost(name) }
    Limit { 0 Connections, 1 Channels, 2 Queues, 3 DiskBytes }
    CloseReason { 0 Shutdown, 1 Operator(text), 2 TakenOver, 3 Revoked, 4 VhostDeleted, 5 Unavailable(text), 10 #[since(2)] Expired }
    Error { 0 NoVhost(name), 1 NoAccess { user, vhost }, 2 Refused(error), 3 Unavailable(text) }
}

structs! {
    Hello { from, to, #[optional_since(2)] feature_level = FeatureLevel::FIRST, #[optional_since(2)] generations }
    Applicant { run, name, peers, folder }
    Identity { cluster, node }
    Report {
        run, version, chains, low_on_disk, directory_version, members, last_node, groups,
        #[optional_since(2)] feature_level = FeatureLevel::FIRST, #[optional_since(2)] requested,
        #[optional_since(2)] generation,
    }
    Candidate { name, wasm, settings }
    GroupReport {
        leader, term, serving, committed, stored, voters, matched, #[optional_since(2)] resting,
        #[optional_since(2)] cold, #[optional_since(2)] changing,
    }
    ConnectRequest { id, peer, take_over, #[optional_since(2)] can_reconnect, #[since(2)] reconnects }
    ToLeader { written, commands, #[optional_since(2)] heard }
    Quota { tenant, limit }
    Usage { held, wanted }
}
