//! What a broker needs of its cluster.

use super::modules::Candidate;
use super::replica::Replica;
use super::view::{Answer, ViewQuery};
use crate::link::{AnswerCodec, Relay};
use crate::meter::{Quota, Usage};
use crate::{ClusterStatus, ConnectionInfo, Directory, Error, NodeStatus, VhostId};
use bytes::Bytes;
use sluice_engine::{ClientId, InterceptorSpec, Peer, Round};
use sluice_store::Reader;
use std::{io, path::PathBuf, pin::Pin, sync::Arc};

pub type Pending<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// A leader has admitted a link.
pub struct Forwarding {
    /// Starts to carry the link's traffic there.
    pub start: Box<dyn FnOnce(Relay) + Send>,
    /// False for a leader of the first release.
    pub marks_rounds: bool,
}

/// All that lives on other nodes.
pub trait Cluster: Send + Sync {
    /// This member's.
    fn node_name(&self) -> String;
    /// Where this node's client ids start. No other node, and no earlier run of this one, uses those that follow.
    fn first_client(&self) -> ClientId;
    /// Runs this node's replica of a vhost until that is retired.
    fn host(&self, replica: Replica) -> Pending<()>;
    fn forward(&self, vhost: VhostId, request: ConnectRequest) -> Pending<Result<Forwarding, Error>>;
    fn answer_codec(&self) -> AnswerCodec;
    /// Whether this is a client of another member, and that member answers.
    fn may_return(&self, client: ClientId) -> bool;
    /// Whether this node is in touch with most members.
    fn has_majority(&self) -> bool;
    /// Passes on the lead of each vhost that another member can take.
    fn hand_over(&self) -> Pending<()>;
    fn ask(&self, vhost: VhostId, query: ViewQuery) -> Pending<Result<Answer, Error>>;
    /// Agrees on the next directory, and waits until this node has adopted it. False if another edit came first.
    fn replicate(&self, next: Directory) -> Pending<Result<bool, Error>>;
    /// Waits until this node's directory is one that the vhost's next leader is sure to have too, or to have replaced.
    fn agreed_directory(&self, vhost: VhostId) -> Pending<Arc<Directory>>;
    /// Fails while a member is too old for deployed interceptors.
    fn check_can_deploy(&self) -> Result<(), Error>;
    /// Has the other members take a candidate, of which this node has made `spec`. It fails if one refuses, or if no
    /// majority has stored the module.
    fn offer(&self, candidate: Candidate, spec: InterceptorSpec) -> Pending<Result<(), Error>>;
    /// A deployed module, from any member that has it.
    fn fetch_module(&self, digest: String) -> Pending<Option<Bytes>>;
    /// Whether this node is one of those that should store the vhost.
    fn is_placed(&self, vhost: VhostId) -> bool;
    /// Whether it is, and its replica has arrived.
    fn has_replica(&self, vhost: VhostId) -> bool;
    /// Writes a copy of the leader's store, from another node, to a new file.
    fn fetch_store(&self, vhost: VhostId, file: PathBuf) -> Pending<io::Result<()>>;
    /// This node's store of the vhost, with all that the node has applied. It blocks.
    fn reader(&self, vhost: VhostId) -> Result<Reader, String>;
    /// Why no node serves the vhost, as far as this one can tell.
    fn serves(&self, vhost: VhostId) -> Result<(), String>;
    fn readiness(&self) -> Result<(), String>;
    fn status(&self) -> ClusterStatus;
    /// Those of the other members that answer, by name.
    fn node_statuses(&self) -> Pending<Vec<(String, NodeStatus)>>;
    /// Those of the other members that can be reached.
    fn connections(&self) -> Pending<Result<Vec<ConnectionInfo>, Error>>;
    /// What each of the other members that answer has of a quota, but for the holder with this name.
    fn usages(&self, quota: Quota, except: Option<String>) -> Pending<Vec<Usage>>;
    fn close_connections(&self, ids: Vec<ClientId>, reason: String) -> Pending<Result<(), Error>>;
    /// What each member that answers has for this node's audit trail.
    fn audit_entries(&self, question: Bytes) -> Pending<Vec<(String, Bytes)>>;
    /// Resolves, with the reason, once this node's data has turned out to be no member's.
    fn disowned(&self) -> Pending<String>;
    /// Called once every vhost has stopped.
    fn stop(&self) -> Pending<()>;
}

/// A client on its way to an engine.
#[derive(Clone, Debug)]
pub struct ConnectRequest {
    pub id: ClientId,
    pub peer: Peer,
    pub take_over: bool,
    /// Its link will go on with the next leader.
    pub can_reconnect: bool,
    /// How far it came with the last one.
    pub reconnects: Option<Round>,
}
