//! The running broker.

mod amend;
mod announce;
mod audit;
mod backup;
mod chain;
mod cluster;
mod connect;
mod deploy;
mod internal_client;
mod login;
mod members;
mod modules;
mod quotas;
mod reconnect;
mod reload;
mod replica;
mod rollout;
mod submission;
mod vhosts;
mod view;
mod watermarks;

pub use audit::Stranger;
pub use cluster::{Cluster, ConnectRequest, Forwarding, Pending};
pub use deploy::{Code, Deploy, Deployer};
pub use internal_client::{InternalClient, Published};
pub use modules::Candidate;
pub use quotas::ChannelQuota;
pub use reload::ReloadRequest;
pub use replica::{Replica, Term};
pub use submission::Submission;
pub use view::{Answer, View, ViewQuery};

use crate::audit::{Trail, acting, current_actor};
use crate::cluster_status::ClusterStatus;
use crate::directory::Verifier;
use crate::link::{CLOSING_GRACE, ConnectionTable, Role};
use crate::meter::Meters;
use crate::on_request::OnRequest;
use crate::vhost::{Pool, VhostHandle};
use crate::{Change, CloseReason, ConnectionInfo, DataDir, Directory, Error, NodeStatus};
use crate::{Settings, SetupError, TimedSpan, VhostStatus, clock, dry_run, gauges::Gauges};
use parking_lot::{Mutex, RwLock};
use sluice_engine::{ClientId, Millis};
use std::collections::BTreeMap;
use std::sync::{Arc, atomic::AtomicU64};
use tokio::sync::{Mutex as AsyncMutex, mpsc, watch};
use tokio_util::sync::CancellationToken;

/// A handle to the running broker. Clones are cheap.
#[derive(Clone)]
pub struct Broker(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub data_dir: Arc<DataDir>,
    pub cluster: Option<Arc<dyn Cluster>>,
    settings: RwLock<Arc<Settings>>,
    directory: RwLock<Arc<Directory>>,
    directory_changes: watch::Sender<()>,
    modules: modules::Modules,
    pub on_request: Arc<OnRequest>,
    handles: RwLock<BTreeMap<String, Arc<VhostHandle>>>,
    pool: Arc<Pool>,
    connections: Arc<ConnectionTable>,
    verifier: Verifier,
    trail: Arc<Trail>,
    /// Held through a search of the trail, so that searches take one core at most.
    searching: AsyncMutex<()>,
    pub meters: Meters,
    gauges: Mutex<Gauges>,
    next_client: AtomicU64,
    started_at: Millis,
    stopping: CancellationToken,
    /// Held through a change or a reload.
    editing: AsyncMutex<()>,
    /// Held from reading the directory until the next one is adopted. It is taken after `editing`.
    writing: AsyncMutex<()>,
    /// Held while vhosts are added and removed. It is taken after `writing`.
    adopting: AsyncMutex<()>,
    reload_requests: (mpsc::Sender<ReloadRequest>, AsyncMutex<mpsc::Receiver<ReloadRequest>>),
}

impl Broker {
    /// Tries the settings on empty engines in memory. It touches no file.
    pub fn check(settings: &Settings) -> Result<(), SetupError> {
        Self::dry_run(settings, &Directory::default())
    }

    fn dry_run(settings: &Settings, directory: &Directory) -> Result<(), SetupError> {
        directory.with_listed(settings)?.vhosts().try_for_each(|vhost| dry_run::run(settings, &vhost.name, Vec::new()))
    }

    /// Locks the data folder, recovers every vhost with its chains, and declares what the settings list. Open the
    /// ports afterwards.
    pub async fn start(settings: Settings) -> Result<Self, SetupError> {
        let data_dir = DataDir::lock(&settings.data_dir)?;
        if data_dir.member_file().exists() {
            let text = "it belongs to a member of a cluster, but the config has no [cluster] table";
            return Err(SetupError::data(data_dir.path(), text));
        }
        let broker = Self::new(settings, data_dir, None)?;
        if let Err(error) = broker.open_alone().await {
            broker.stop().await.ok();
            return Err(error);
        }
        Ok(broker)
    }

    /// A broker with no vhost open yet.
    pub(crate) fn new(
        settings: Settings,
        data_dir: DataDir,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> Result<Self, SetupError> {
        let directory = data_dir.read_directory()?;
        Self::dry_run(&settings, &directory)?;
        let (requests, requested) = mpsc::channel(1);
        let trail = Trail::open(data_dir.path(), node_name(cluster.as_deref()), settings.audit_bytes);
        let pool = Pool::new().map_err(|error| SetupError::data(data_dir.path(), error))?;
        let broker = Self(Arc::new(Shared {
            directory: RwLock::new(Arc::new(directory)),
            data_dir: Arc::new(data_dir),
            next_client: AtomicU64::new(cluster.as_ref().map_or(1, |cluster| cluster.first_client().0)),
            cluster,
            settings: RwLock::new(Arc::new(settings)),
            directory_changes: watch::Sender::new(()),
            modules: Default::default(),
            on_request: Arc::default(),
            handles: RwLock::default(),
            pool: Arc::new(pool),
            connections: Arc::default(),
            verifier: Verifier::new(),
            trail: Arc::new(trail),
            searching: AsyncMutex::default(),
            meters: Meters::default(),
            gauges: Mutex::default(),
            started_at: clock::now(),
            stopping: CancellationToken::new(),
            editing: AsyncMutex::default(),
            writing: AsyncMutex::default(),
            adopting: AsyncMutex::default(),
            reload_requests: (requests, AsyncMutex::new(requested)),
        }));
        broker.0.on_request.follow(&broker.settings());
        broker.watch_watermarks()?;
        tokio::spawn(broker.0.stopping.clone().run_until_cancelled_owned(broker.clone().keep_modules()));
        tokio::spawn(broker.0.stopping.clone().run_until_cancelled_owned(broker.clone().keep_trail()));
        tokio::spawn(broker.0.stopping.clone().run_until_cancelled_owned(broker.clone().watch_outsiders()));
        Ok(broker)
    }

    /// Before a stop: has other members lead this node's vhosts, as far as they can.
    pub async fn hand_over(&self) {
        if let Some(cluster) = &self.0.cluster {
            cluster.hand_over().await;
        }
    }

    /// Closes every link with [`CloseReason::Shutdown`], waits up to two seconds for them to be dropped, commits
    /// what is left and unlocks the data folder. It fails if that last commit did.
    pub async fn stop(&self) -> Result<(), Error> {
        self.0.stopping.cancel();
        let own = self.0.connections.records().into_iter().filter(|record| record.role == Role::Client);
        own.for_each(|record| record.buffer.close(CloseReason::Shutdown));
        tokio::time::timeout(CLOSING_GRACE, self.0.connections.emptied()).await.ok();
        let outcome = self.stop_vhosts().await;
        if let Some(cluster) = &self.0.cluster {
            cluster.stop().await;
        }
        if let Err(error) = self.flush_trail().await {
            tracing::error!("{error}");
        }
        self.0.data_dir.unlock();
        outcome
    }

    /// Resolves once `stop` has been called: listeners and handshakes end on it.
    pub async fn stopping(&self) {
        self.0.stopping.cancelled().await;
    }

    /// Those of the start, or of the last reload.
    pub fn settings(&self) -> Arc<Settings> {
        self.0.settings.read().clone()
    }

    /// The largest body that a client may send.
    pub fn max_message_bytes(&self) -> usize {
        self.0.settings.read().options.max_message_bytes
    }

    /// A cheap snapshot.
    pub fn directory(&self) -> Arc<Directory> {
        self.0.directory.read().clone()
    }

    /// Marked whenever this node has a new directory.
    pub fn directory_changes(&self) -> watch::Receiver<()> {
        self.0.directory_changes.subscribe()
    }

    /// Whether the vhost's engine runs on this node.
    pub fn leads(&self, vhost: &str) -> bool {
        self.handle(vhost).is_ok_and(|handle| handle.executor().is_some())
    }

    /// Makes all the changes, in order, or none. When it returns they are on disk, a new vhost serves, and live
    /// connections have the new rights. The caller checks who may do this.
    pub async fn change(&self, changes: Vec<Change>) -> Result<(), Error> {
        let broker = self.clone();
        let changing = async move {
            let _editing = broker.0.editing.lock().await;
            let settings = broker.settings();
            broker.edit_directory(|directory| Ok(directory.with_changes(&changes, &settings)?)).await
        };
        Ok(to_the_end(changing).await?)
    }

    /// If there is no such vhost, the view's methods fail.
    pub fn view(&self, vhost: &str) -> View {
        View { broker: self.clone(), vhost: vhost.into() }
    }

    /// This node's open connections, oldest first.
    pub fn connections(&self) -> Vec<ConnectionInfo> {
        self.0.connections.list()
    }

    pub fn connection(&self, id: ClientId) -> Option<ConnectionInfo> {
        self.0.connections.get(id)
    }

    /// False if there is no such connection.
    pub fn close_connection(&self, id: ClientId, reason: &str) -> bool {
        self.0.connections.close(id, CloseReason::Operator(reason.into()))
    }

    /// Why clients should not be sent here: the broker is stopping, or a vhost that it stores is down.
    /// Alarms are in `status`.
    pub fn readiness(&self) -> Result<(), String> {
        if self.0.stopping.is_cancelled() {
            return Err(Error::stopping().to_string());
        }
        self.0.cluster.iter().try_for_each(|cluster| cluster.readiness())?;
        let down =
            |handle: &Arc<VhostHandle>| Some(format!("vhost {:?} is down: {}", handle.name, self.why_down(handle)?));
        // Otherwise the loss of a few members would take all out of service, for every vhost.
        let is_own = |handle: &&Arc<VhostHandle>| self.0.cluster.as_ref().is_none_or(|it| it.is_placed(handle.id));
        self.handles().iter().filter(is_own).find_map(down).map_or(Ok(()), Err)
    }

    pub fn status(&self) -> NodeStatus {
        let Gauges { memory_bytes, memory_limit_bytes, disk_free_bytes, disk_free_limit_bytes, alarms, .. } =
            self.0.gauges.lock().clone();
        let mut status = NodeStatus {
            started_at: self.0.started_at,
            data_dir: self.0.data_dir.path().into(),
            memory_bytes,
            memory_limit_bytes,
            disk_free_bytes,
            disk_free_limit_bytes,
            alarms,
            ..NodeStatus::default()
        };
        self.0.connections.count(&mut status);
        status
    }

    /// By name.
    pub fn vhost_statuses(&self) -> Vec<VhostStatus> {
        self.handles().iter().map(|handle| VhostStatus { down: self.why_down(handle), ..handle.status() }).collect()
    }

    /// Counts spans that were taken, and did not reach a collector.
    pub fn drop_spans(&self, vhost: &str, count: usize) {
        if let Ok(handle) = self.handle(vhost) {
            handle.counters.dropped_spans.fetch_add(count as u64, std::sync::atomic::Ordering::Relaxed);
        }
    }

    /// Takes the spans of hooks that wait to be exported, by vhost.
    pub fn take_spans(&self) -> Vec<(String, Vec<TimedSpan>)> {
        self.handles().iter().map(|it| (it.name.clone(), std::mem::take(&mut *it.counters.spans.lock()))).collect()
    }

    /// The members, leaders and lag as this node sees them. `None` on a single node.
    pub fn cluster_status(&self) -> Option<ClusterStatus> {
        self.0.cluster.as_ref().map(|cluster| cluster.status())
    }

    /// The member's name, or on a single node one in RabbitMQ's style.
    pub fn node_name(&self) -> String {
        node_name(self.0.cluster.as_deref())
    }

    fn why_down(&self, handle: &VhostHandle) -> Option<String> {
        let here = handle.down()?;
        self.0.cluster.as_ref().map_or(Some(here), |cluster| cluster.serves(handle.id).err())
    }
}

fn node_name(cluster: Option<&dyn Cluster>) -> String {
    static SINGLE: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname");
        format!("sluice@{}", host.as_deref().map_or("localhost", str::trim))
    });
    cluster.map_or_else(|| SINGLE.clone(), Cluster::node_name)
}

/// Runs work that must not stop half-way, even if its caller goes.
pub(crate) async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, SetupError>> + Send + 'static,
) -> Result<T, SetupError> {
    tokio::spawn(acting(current_actor(), work)).await.map_err(interrupted)?
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SetupError> + Send + 'static,
) -> Result<T, SetupError> {
    tokio::task::spawn_blocking(work).await.map_err(interrupted)?
}

fn interrupted(error: tokio::task::JoinError) -> Error {
    Error::Unavailable(format!("internal error: {error}"))
}
