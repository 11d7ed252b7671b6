//! A running member: its replicas, what it knows of the others, and its broker.

mod deployed;
mod elsewhere;
mod gossip;
mod host;
mod lead;
mod lineage;
mod operate;
mod place;
mod registry;
mod restore;
mod route;
mod serve;
mod status;
mod survey;
mod upkeep;

use crate::chains::Chains;
use crate::format::fingerprint;
use crate::group::Group;
use crate::identity::{Identity, at, registry_file};
use crate::ids::{GroupId, NodeId, REGISTRY};
use crate::peer::{Dialer, Peers, Port};
use crate::{form, history::History, registry::Registry, settings::ClusterSettings};
use futures_util::FutureExt;
use parking_lot::{Mutex, RwLock};
use sluice_engine::FeatureLevel;
use sluice_net::Acceptor;
use sluice_runtime::member::random;
use sluice_runtime::{Broker, DataDir, Error, Settings, SetupError, member::Member};
use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::{fs, io, path::PathBuf, time::Duration};
use tokio::sync::{Semaphore, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long a start waits for the latest directory, so that the first logins are judged by it.
const CATCHING_UP: Duration = Duration::from_secs(2);
/// A new member waits longer for its first: without it, every login would be refused.
const FIRST_DIRECTORY: Duration = Duration::from_secs(30);
/// A cluster's only member gives a former cluster this long to reach it, before it takes clients.
const ALONE: Duration = Duration::from_millis(500);
/// The first level at which every member encrypts, and confirms its lead with a majority before it answers.
const ALL_UPGRADED: FeatureLevel = FeatureLevel(2);

pub struct ClusterNode {
    pub identity: Identity,
    pub settings: ClusterSettings,
    pub peers: Arc<Peers>,
    /// As far as this node has applied it.
    pub registry: watch::Sender<Arc<Registry>>,
    pub registry_file: PathBuf,
    /// Cancelled once the vhosts have stopped.
    pub stopping: CancellationToken,
    /// Why this node must not serve from its folder.
    disowned: watch::Sender<Option<String>>,
    /// Held while the history is written.
    recording: Arc<Mutex<()>>,
    run: u64,
    /// Since its start, it has once had the directory that the other members have.
    has_caught_up: AtomicBool,
    member: OnceLock<Member>,
    acceptor: OnceLock<Acceptor>,
    /// Each replica, or why it is not open.
    groups: RwLock<BTreeMap<GroupId, Result<Arc<Group>, String>>>,
    heard: Mutex<HashMap<NodeId, gossip::Heard>>,
    followed: elsewhere::Followed,
    /// A permit for each replica that is being copied to this node.
    fetches: Semaphore,
    /// The fingerprint of these settings.
    chains: Mutex<Option<(Arc<Settings>, Arc<Chains>)>>,
    tasks: TaskTracker,
}

/// Starts a broker as a member of its cluster. It waits only briefly for a majority: see its readiness.
pub async fn start(settings: Settings, cluster: ClusterSettings) -> Result<Broker, SetupError> {
    let data_dir = DataDir::lock(&settings.data_dir)?;
    let address = form::become_member(&data_dir, &cluster).await?;
    let (identity, level) = Identity::read(&data_dir)?.ok_or_else(|| at(&data_dir.member_file(), "it is missing"))?;
    let registry_file = registry_file(&data_dir);
    // It holds password hashes, and the first release let others read it.
    if fs::metadata(&registry_file).is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
        fs::set_permissions(&registry_file, fs::Permissions::from_mode(0o600))
            .map_err(|error| at(&registry_file, error))?;
    }
    let unavailable = |error: io::Error| Error::Unavailable(error.to_string());
    let peers = Peers::new(
        Dialer::of_member(&cluster).map_err(unavailable)?,
        identity.clone(),
        address,
        History::read(&data_dir)?,
    );
    if level >= ALL_UPGRADED {
        peers.secret().refuse_plaintext();
    }
    let port = Port::open(&cluster).map_err(unavailable)?;
    let node = Arc::new(ClusterNode {
        identity,
        settings: cluster,
        peers: Arc::new(peers),
        registry: watch::Sender::default(),
        registry_file,
        stopping: CancellationToken::new(),
        disowned: watch::Sender::new(None),
        recording: Default::default(),
        run: u64::from_le_bytes(random()),
        has_caught_up: AtomicBool::new(false),
        member: OnceLock::new(),
        acceptor: OnceLock::new(),
        groups: RwLock::default(),
        heard: Mutex::default(),
        followed: Default::default(),
        fetches: Semaphore::new(host::FETCHES),
        chains: Mutex::default(),
        tasks: TaskTracker::new(),
    });
    let member = Member::new(settings, data_dir, Arc::new(route::Routes(node.clone())))?;
    let member = node.member.get_or_init(|| member);
    member.adopt(member.broker().directory().as_ref().clone()).await?;
    let own = node.clone();
    node.acceptor.get_or_init(|| port.serve(move |connection| serve::attend(own.clone(), connection)));
    node.tasks.spawn(lead::keep_registry(node.clone()));
    node.spawn(node.clone().follow_registry());
    node.spawn(node.clone().declare_listed());
    node.spawn(node.clone().gossip());
    node.spawn(node.clone().keep_history());
    let is_disowned = || node.disowned.borrow().is_some();
    let catching_up = async {
        node.wait_until(FIRST_DIRECTORY, || is_disowned() || member.broker().directory().version() > 0).await;
        node.wait_until(CATCHING_UP, || is_disowned() || node.has_caught_up.load(Relaxed)).await;
    };
    tokio::join!(catching_up, node.wait_until(ALONE, || node.registry().members.len() > 1));
    if is_disowned() {
        member.broker().stop().await.ok();
        return Err(at(member.data_dir().path(), member.broker().disowned().await));
    }
    if node.was_removed() {
        tracing::warn!("this node was removed from the cluster: to join again, start it on an empty folder");
    }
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
        self.disowned.borrow().clone().map_or(Ok(()), Err)?;
        self.groups.read().get(&id).cloned().unwrap_or_else(|| Err("its replica is not open yet".into()))
    }

    pub fn open_groups(&self) -> Vec<Arc<Group>> {
        self.groups.read().values().flatten().cloned().collect()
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

    /// Why a node with these chains may not lead the group. If none of a vhost's voters has the cluster's chains, those
    /// of most of them will do, or it would be down for part of every rolling change.
    pub fn check_chains(&self, group: GroupId, chains: &Chains) -> Result<(), String> {
        let registry = self.registry();
        let Some(agreed) = &registry.chains else { return Ok(()) };
        let Some(why) = chains.difference(agreed) else { return Ok(()) };
        let voters: Option<Vec<_>> = self.voters_of(group).into_iter().map(|voter| self.last_chains(voter)).collect();
        let will_do = voters.filter(|_| group != REGISTRY).is_some_and(|voters| {
            !voters.contains(agreed) && 2 * voters.iter().filter(|theirs| *theirs == chains).count() > voters.len()
        });
        if will_do { Ok(()) } else { Err(why) }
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
        self.record(false).await;
        if let Some(acceptor) = self.acceptor.get() {
            acceptor.shutdown(Duration::from_secs(1)).await;
        }
    }
}
