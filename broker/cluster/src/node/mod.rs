//! A running member: its replicas, what it knows of the others, and its broker.

mod deployed;
mod gossip;
mod lead;
mod operate;
mod registry;
mod route;
mod serve;
mod status;
mod upkeep;

use crate::chains::Chains;
use crate::format::fingerprint;
use crate::group::Group;
use crate::identity::{Identity, at, registry_file};
use crate::ids::{GroupId, NodeId};
use crate::peer::{Dialer, Peers};
use crate::{registry::Registry, settings::ClusterSettings};
use futures_util::FutureExt;
use parking_lot::{Mutex, RwLock};
use sluice_net::Acceptor;
use sluice_runtime::member::random;
use sluice_runtime::{Broker, DataDir, Error, Settings, SetupError, member::Member};
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::{io, path::PathBuf, time::Duration};
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long a start waits for the latest directory, so that the first logins are judged by it.
const CATCHING_UP: Duration = Duration::from_secs(2);
/// A new member waits longer for its first: without it, every login would be refused.
const FIRST_DIRECTORY: Duration = Duration::from_secs(30);

pub struct ClusterNode {
    pub identity: Identity,
    pub settings: ClusterSettings,
    pub peers: Arc<Peers>,
    /// As far as this node has applied it.
    pub registry: watch::Sender<Arc<Registry>>,
    pub registry_file: PathBuf,
    /// Cancelled once the vhosts have stopped.
    pub stopping: CancellationToken,
    run: u64,
    /// Since its start, it has once had the directory that the other members have.
    has_caught_up: AtomicBool,
    member: OnceLock<Member>,
    acceptor: OnceLock<Acceptor>,
    /// Each replica, or why it is not open.
    groups: RwLock<BTreeMap<GroupId, Result<Arc<Group>, String>>>,
    heard: Mutex<HashMap<NodeId, gossip::Heard>>,
    /// The fingerprint of these settings.
    chains: Mutex<Option<(Arc<Settings>, Arc<Chains>)>>,
    tasks: TaskTracker,
}

/// Starts a broker as a member of its cluster. It waits only briefly for a majority: see its readiness.
pub async fn start(settings: Settings, cluster: ClusterSettings) -> Result<Broker, SetupError> {
    let data_dir = DataDir::lock(&settings.data_dir)?;
    let not_yet = "the config has a [cluster] table, but this folder is no member's yet: run `sluice cluster init` or `sluice cluster join`";
    let identity = Identity::read(&data_dir)?.ok_or_else(|| at(data_dir.path(), not_yet))?;
    let unavailable = |error: io::Error| Error::Unavailable(error.to_string());
    let peers = Peers::new(Dialer::new(&cluster).map_err(unavailable)?, identity.clone(), cluster.advertise.clone());
    let serve = serve::listen(&cluster).map_err(unavailable)?;
    let node = Arc::new(ClusterNode {
        identity,
        settings: cluster,
        peers: Arc::new(peers),
        registry: watch::Sender::default(),
        registry_file: registry_file(&data_dir),
        stopping: CancellationToken::new(),
        run: u64::from_le_bytes(random()),
        has_caught_up: AtomicBool::new(false),
        member: OnceLock::new(),
        acceptor: OnceLock::new(),
        groups: RwLock::default(),
        heard: Mutex::default(),
        chains: Mutex::default(),
        tasks: TaskTracker::new(),
    });
    let member = Member::new(settings, data_dir, Arc::new(route::Routes(node.clone())))?;
    let member = node.member.get_or_init(|| member);
    member.adopt(member.broker().directory().as_ref().clone()).await?;
    node.acceptor.get_or_init(|| serve(node.clone()));
    node.tasks.spawn(lead::keep_registry(node.clone()));
    node.spawn(node.clone().follow_registry());
    node.spawn(node.clone().declare_listed());
    node.spawn(node.clone().gossip());
    node.wait_until(FIRST_DIRECTORY, || member.broker().directory().version() > 0).await;
    node.wait_until(CATCHING_UP, || node.has_caught_up.load(Relaxed)).await;
    Ok(member.broker().clone())
}

impl ClusterNode {
    pub fn id(&self) -> NodeId {
        self.identity.node
    }

    pub fn member(&self) -> &Member {
        self.member.get().expect("it is set before any task starts")
    }

    pub fn registry(&self) -> Arc<Registry> {
        self.registry.borrow().clone()
    }

    pub fn is_stopping(&self) -> bool {
        self.member().broker().stopping().now_or_never().is_some()
    }

    pub fn group(&self, id: GroupId) -> Result<Arc<Group>, String> {
        self.groups.read().get(&id).cloned().unwrap_or_else(|| Err("its replica is not open yet".into()))
    }

    pub fn set_group(&self, id: GroupId, group: Result<Arc<Group>, String>) {
        self.groups.write().insert(id, group);
    }

    pub fn forget_group(&self, id: GroupId) {
        self.groups.write().remove(&id);
    }

    /// The broker's present settings, and their fingerprint.
    pub fn own_chains(&self) -> (Arc<Settings>, Arc<Chains>) {
        let (settings, mut known) = (self.member().broker().settings(), self.chains.lock());
        known.take_if(|(of, _)| !Arc::ptr_eq(of, &settings));
        known.get_or_insert_with(|| (settings.clone(), Arc::new(fingerprint::of(&settings.interceptors)))).clone()
    }

    /// Why a node with these chains may not lead.
    pub fn check_chains(&self, chains: &Chains) -> Result<(), String> {
        self.registry().chains.as_ref().and_then(|agreed| chains.difference(agreed)).map_or(Ok(()), Err)
    }

    /// A task that ends when the node stops.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    async fn wait_until(&self, patience: Duration, mut holds: impl FnMut() -> bool) -> bool {
        let waiting = async {
            while !holds() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(patience, waiting).await.is_ok()
    }

    async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        if let Some(acceptor) = self.acceptor.get() {
            acceptor.shutdown(Duration::from_secs(1)).await;
        }
    }
}
