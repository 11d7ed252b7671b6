//! The seam between a broker and its cluster. A single node uses none of it.
//!
//! The broker calls a [`Cluster`] for whatever lives on another node. The cluster calls a [`Member`] with what other
//! nodes send, and each vhost's [`Replica`] when this node comes to lead it.

mod relay;
mod replica;
mod status;

pub use crate::link::{News, weigh};
pub use crate::view::{Answer, Question};
pub use crate::{clock::now, data_dir::replace_file, random::random, vhost::Journal, vhost::Lease};
pub use relay::Relay;
pub use replica::{Replica, Term};
pub use status::{ClusterStatus, GroupStatus, MemberStatus, ReplicaStatus};

use crate::{Alarm, Broker, DataDir, Directory, Error, Link, Settings, SetupError, vhost::Site};
use sluice_engine::{ClientId, Peer};
use sluice_store::Reader;
use std::{pin::Pin, sync::Arc};

pub type Pending<T> = Pin<Box<dyn Future<Output = T> + Send>>;
/// Starts to carry a link's traffic to the leader that has admitted it.
pub type Forwarding = Box<dyn FnOnce(Relay) + Send>;

/// Vhosts are named by their numbers in the [`Directory`].
pub trait Cluster: Send + Sync {
    /// Where this node's client ids start. No other node, and no earlier run of this one, uses those that follow.
    fn first_client(&self) -> ClientId;
    /// Runs this node's replica of a vhost until that is retired.
    fn host(&self, replica: Replica) -> Pending<()>;
    fn forward(&self, vhost: u64, arrival: Arrival) -> Pending<Result<Forwarding, Error>>;
    fn ask(&self, vhost: u64, question: Question) -> Pending<Result<Answer, Error>>;
    /// Agrees on the next directory, and waits until this node has adopted it. False if another edit came first.
    fn replicate(&self, next: Directory) -> Pending<Result<bool, Error>>;
    /// This node's store of the vhost, with all that the node has applied. It blocks.
    fn reader(&self, vhost: u64) -> Result<Reader, String>;
    /// Why no node serves the vhost, as far as this one can tell.
    fn serves(&self, vhost: u64) -> Result<(), String>;
    fn readiness(&self) -> Result<(), String>;
    fn status(&self) -> ClusterStatus;
    /// Called once every vhost has stopped.
    fn stop(&self) -> Pending<()>;
}

/// A client on its way to an engine.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub id: ClientId,
    pub peer: Peer,
    pub take_over: bool,
}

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

    /// Acts on a directory that the cluster has agreed on.
    pub async fn adopt(&self, directory: Directory) -> Result<(), SetupError> {
        self.0.adopt(directory).await
    }

    /// Brings the cluster in line with what this node's settings list.
    pub async fn declare_listed(&self) -> Result<(), SetupError> {
        self.0.declare_listed().await
    }

    /// Connects another node's client to a vhost that this node leads.
    pub async fn admit(&self, vhost: u64, arrival: Arrival) -> Result<Link, Error> {
        self.0.open_forwarded(&*self.site(vhost)?, arrival).await
    }

    /// Answers for a vhost that this node leads.
    pub async fn answer(&self, vhost: u64, question: Question) -> Result<Answer, Error> {
        self.site(vhost)?.serving()?.run(|engine| question.answer(engine)).await
    }

    /// Blocks the publishers of the vhosts led here for another member's lack of disk, or with false lets them go.
    pub fn set_peer_low_on_disk(&self, low: bool) {
        self.0.set_peer_low_on_disk(low);
    }

    fn site(&self, vhost: u64) -> Result<Arc<Site>, Error> {
        let site = self.0.sites().into_iter().find(|site| site.id == vhost);
        site.ok_or_else(|| Error::Unavailable("the node does not have the vhost".into()))
    }
}
