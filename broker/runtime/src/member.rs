//! The seam between a broker and its cluster. A single node uses none of it.
//!
//! The broker calls a [`Cluster`] for whatever lives on another node. The cluster calls a [`Member`] with what other
//! nodes send, and each vhost's [`Replica`] when this node comes to lead it.

pub use crate::broker::{Answer, Candidate, Cluster, ConnectRequest, Forwarding, Pending, Replica, Term, ViewQuery};
pub use crate::cluster_status::{ClusterStatus, GroupStatus, MemberStatus, ReplicaStatus};
pub use crate::link::{AnswerCodec, Answers, PendingInput, Relay, weigh};
pub use crate::meter::{Quota, Usage};
pub use crate::vhost::{CommitLog, Lease, Loaded, Repair};
pub use crate::{clock::now, data_dir::replace_file, random::random};

use crate::{Alarm, Broker, DataDir, Directory, Error, Link, Settings, SetupError, VhostId, vhost::VhostHandle};
use bytes::Bytes;
use sluice_engine::InterceptorSpec;
use std::sync::Arc;

/// A broker as its cluster uses it.
#[derive(Clone)]
pub struct Member(Broker);

impl Member {
    /// A broker with no vhosts until the first [`Member::adopt`].
    pub fn new(settings: Settings, data_dir: DataDir, cluster: Arc<dyn Cluster>) -> Result<Self, SetupError> {
        Broker::new(settings, data_dir, Some(cluster)).map(Self)
    }

    pub fn broker(&self) -> &Broker {
        &self.0
    }

    pub fn data_dir(&self) -> &DataDir {
        &self.0.0.data_dir
    }

    pub fn alarms(&self) -> Vec<Alarm> {
        self.0.alarms()
    }

    /// What this node has of a quota, but for the holder with this name.
    pub fn usage(&self, quota: &Quota, except: Option<&str>) -> Usage {
        self.0.0.meters.of(quota).usage(except)
    }

    /// Acts on a directory that the cluster has agreed on.
    pub async fn adopt(&self, directory: Directory) -> Result<(), SetupError> {
        self.0.adopt(directory).await
    }

    /// Brings the cluster in line with what this node's settings list.
    pub async fn declare_listed(&self) -> Result<(), SetupError> {
        self.0.declare_listed().await
    }

    /// Connects another node's client to a vhost that this node leads.
    pub async fn admit(&self, vhost: VhostId, request: ConnectRequest) -> Result<Link, Error> {
        self.0.host(&*self.handle(vhost)?, request, crate::link::Role::Guest).await
    }

    /// Answers for a vhost that this node leads.
    pub async fn answer(&self, vhost: VhostId, query: ViewQuery) -> Result<Answer, Error> {
        query.put_to(&*self.handle(vhost)?.serving()?).await
    }

    /// Compiles, checks and stores a version that another member is about to deploy.
    pub async fn take_candidate(&self, candidate: Candidate) -> Result<InterceptorSpec, SetupError> {
        self.0.take_candidate(candidate).await
    }

    /// A deployed module, if this node has it whole.
    pub async fn module(&self, digest: &str) -> Option<Bytes> {
        self.0.stored_module(digest).await.ok()
    }

    /// The entries of the audit trail that the member which asks this lacks.
    pub async fn audit_entries(&self, question: Bytes) -> Result<Bytes, Error> {
        self.0.answer_for_trail(question).await
    }

    /// The interceptors that clients have switched on here, or elsewhere as far as this node has heard.
    pub fn requested_interceptors(&self) -> Vec<String> {
        self.0.0.on_request.asked_for()
    }

    /// Starts to compile what clients have switched on elsewhere, so that a failover need not wait for it.
    pub fn compile_requested(&self, names: &[String]) {
        self.0.0.on_request.ask_for(names);
    }

    /// Blocks the publishers of the vhosts led here for another member's lack of disk, or with false lets them go.
    pub fn set_peer_low_on_disk(&self, low: bool) {
        self.0.set_peer_low_on_disk(low);
    }

    fn handle(&self, vhost: VhostId) -> Result<Arc<VhostHandle>, Error> {
        let handle = self.0.handles().into_iter().find(|handle| handle.id == vhost);
        handle.ok_or_else(|| Error::Unavailable("the node does not have the vhost".into()))
    }
}
