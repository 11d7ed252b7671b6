//! This node's replica of one Raft group.

mod commit_log;
mod election;
mod rest;
mod standby;

pub use {commit_log::Replicated, rest::Heard};

use crate::format::peer::GroupReport;
use crate::ids::{GroupId, NodeId, REGISTRY};
use crate::peer::{Mender, Network, Peers};
use crate::raft::{LeaderId, Members, Vote};
use crate::registry::Registry;
use crate::storage::{Image, Log, Machine, Raft, Storage, blocking};
use openraft::async_runtime::watch::WatchReceiver;
use openraft::{Config, Instant, LogIdOptionExt, LogIndexOptionExt, ServerState, SnapshotPolicy};
use parking_lot::Mutex;
use sluice_engine::FeatureLevel;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{collections::BTreeSet, io, path::Path, sync::Arc, time::Duration};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

/// How often a group's tasks look at what no watch reports.
pub const TICK: Duration = Duration::from_millis(50);
const TENURE_LEASES: u32 = 3;
/// For the engine to stop, and the next to recover.
pub const HAND_OVER_PATIENCE: Duration = Duration::from_secs(20);

pub struct Group {
    pub id: GroupId,
    /// For the log: `vhost "/"`, or `the registry`.
    pub name: String,
    pub raft: Raft,
    pub storage: Arc<Storage>,
    /// The vhost's engine runs here.
    pub serving: AtomicBool,
    /// Who should lead instead of this node.
    pub successor: watch::Sender<Option<NodeId>>,
    pub lease: Duration,
    pub mender: Mender,
    rest: rest::Rest,
    /// The leader that it followed before it was opened, and until when that may still count on it.
    promise: Mutex<Option<(Vote, std::time::Instant)>>,
    /// As far as this node has applied it.
    registry: watch::Receiver<Arc<Registry>>,
}

impl Group {
    /// The registry's own group sends what it applies to `registry`.
    pub async fn open(
        id: GroupId,
        name: String,
        path: &Path,
        peers: &Arc<Peers>,
        registry: &watch::Sender<Arc<Registry>>,
        lease: Duration,
    ) -> io::Result<Arc<Self>> {
        if !path.exists() {
            // An empty store in its place would have forgotten its votes.
            return Err(io::Error::other(format!(
                "{} is missing: empty the data folder and join again",
                path.display()
            )));
        }
        let applied_to = if id == REGISTRY { registry.clone() } else { watch::Sender::default() };
        let path = path.to_owned();
        let storage = blocking(move || Storage::open(&path, applied_to)).await?;
        let mender = Mender { peers: peers.clone(), group: id, storage: storage.clone() };
        let network = Network { mender: mender.clone(), patience: 2 * lease };
        let followed = storage.position().0.filter(|vote| vote.committed && vote.leader_id.node_id != peers.own_id());
        match Raft::new(
            peers.own_id(),
            config(lease, followed.is_none())?,
            network,
            Log(storage.clone()),
            Machine(storage.clone()),
        )
        .await
        {
            Ok(raft) => Ok(Arc::new(Self {
                id,
                name,
                raft,
                storage,
                serving: false.into(),
                successor: watch::Sender::new(None),
                lease,
                mender,
                rest: rest::Rest::new(),
                promise: followed.map(|vote| (vote, std::time::Instant::now() + lease)).into(),
                registry: registry.subscribe(),
            })),
            Err(error) => close(storage).await.and(Err(io::Error::other(error))),
        }
    }

    pub async fn close(&self) {
        self.raft.shutdown().await.ok();
        close(self.storage.clone()).await.ok();
    }

    pub fn leader(&self) -> Option<NodeId> {
        self.raft.server_metrics().borrow_watched().current_leader
    }

    /// Waits until this replica knows of a leader other than `leader`.
    pub async fn led_by_another(raft: Raft, leader: NodeId) {
        let mut metrics = raft.server_metrics();
        while metrics.borrow_and_update().current_leader.is_none_or(|known| known == leader) {
            if metrics.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    /// This node's term as leader, while a majority has heard it within the lease.
    pub fn leadership(&self) -> Option<LeaderId> {
        self.leadership_within(self.lease)
    }

    /// Likewise, but it outlasts a lapse of the lease. The engine is mute meanwhile, and if a majority hears this
    /// term again, no other has come between. So a slow sync does not cost the clients their connections.
    pub fn tenure(&self) -> Option<LeaderId> {
        self.leadership_within(TENURE_LEASES * self.lease)
    }

    fn leadership_within(&self, silence: Duration) -> Option<LeaderId> {
        let (watched, is_vouched_for) = (self.raft.metrics(), self.is_vouched_for(silence));
        let metrics = watched.borrow_watched();
        let alone = metrics.membership_config.voter_ids().eq([metrics.id]);
        let heard =
            alone || is_vouched_for || metrics.last_quorum_acked.is_some_and(|at| at.into_inner().elapsed() < silence);
        (metrics.state == ServerState::Leader && metrics.running_state.is_ok() && heard)
            .then_some(metrics.vote.leader_id)
    }

    /// Why the replica must be opened again.
    pub fn failure(&self) -> Option<String> {
        self.storage
            .failure()
            .or_else(|| self.raft.metrics().borrow_watched().running_state.clone().err().map(|error| error.to_string()))
    }

    /// What an engine here may write. This node's registry may lag behind that of the leader before it.
    pub fn feature_level(&self) -> FeatureLevel {
        let agreed = self.registry.borrow().feature_level;
        agreed.max(self.storage.applied().feature_level)
    }

    /// Whether it would have to read its log before it could lead.
    pub fn is_cold(&self) -> bool {
        self.id != REGISTRY && !self.storage.is_warm()
    }

    pub fn report(&self) -> GroupReport {
        let serving = self.leadership().is_some() && (self.id == REGISTRY || self.serving.load(Relaxed));
        let (watched, resting) = (self.raft.metrics(), self.is_resting());
        let metrics = watched.borrow_watched();
        let members = &metrics.membership_config;
        let is_changing = members.get_joint_config().len() > 1 || *members.log_id() > metrics.local_committed;
        GroupReport {
            changing: if is_changing { self.changing(members) } else { BTreeSet::new() },
            resting,
            cold: self.is_cold(),
            leader: metrics.current_leader,
            term: metrics.current_term,
            serving,
            committed: metrics.local_committed.next_index(),
            stored: metrics.last_log_index.next_index(),
            voters: metrics.membership_config.voter_ids().collect(),
            matched: metrics
                .replication
                .iter()
                .flatten()
                .map(|(node, matched)| (*node, matched.next_index()))
                .collect(),
        }
    }

    /// Those that vote in some of the sets of voters that may still count, but not in all.
    fn changing(&self, latest: &Members) -> BTreeSet<NodeId> {
        let applied = self.storage.applied().members;
        let sets = || latest.get_joint_config().iter().chain(applied.get_joint_config());
        sets().flatten().copied().filter(|voter| !sets().all(|set| set.contains(voter))).collect()
    }

    /// Waits until all earlier entries are applied: those of other terms, and any that an engine of this one left.
    pub async fn settle(&self) -> Result<(), String> {
        self.wake().await;
        self.raft.write_blank().await.map(drop).map_err(|error| error.to_string())
    }

    /// Stops the engine cleanly, and has `to` lead.
    pub async fn hand_over(&self, to: NodeId) -> Result<(), String> {
        self.leadership().ok_or("this member no longer leads it")?;
        self.successor.send_replace(Some(to));
        self.wake().await;
        let moved = timeout(HAND_OVER_PATIENCE, async {
            while self.leader() != Some(to) {
                sleep(TICK).await;
            }
        });
        moved.await.map_err(|_| "the new leader did not take over in time".into())
    }

    /// Raft's own part of a hand-over.
    pub async fn pass_lead(&self, to: NodeId) {
        self.wake().await;
        self.raft.trigger().transfer_leader(to).await.ok();
        timeout(self.lease, Self::led_by_another(self.raft.clone(), *self.raft.node_id())).await.ok();
    }

    /// The store with this leader's vote, as of an entry that a majority has stored since the call.
    pub async fn copy(&self) -> Result<(Vote, Image), String> {
        let leader = self.leadership().ok_or("that member does not lead it")?;
        timeout(2 * self.lease, self.settle()).await.map_err(|_| "the other members have no majority")??;
        let storage = self.storage.clone();
        let snapshot = blocking(move || storage.open_snapshot()).await.map_err(|error| error.to_string())?;
        let image = snapshot.map(|snapshot| snapshot.snapshot);
        let image = image.filter(|image| image.applied.last.is_some_and(|last| last.leader_id == leader));
        Ok((Vote { leader_id: leader, committed: true }, image.ok_or("that member no longer leads it")?))
    }

    pub async fn trim_log(&self) {
        if let Some(upto) = self.storage.surplus() {
            self.raft.trigger().snapshot().await.ok();
            self.raft.trigger().purge_log(upto).await.ok();
        }
    }
}

async fn close(storage: Arc<Storage>) -> io::Result<()> {
    Ok(tokio::task::spawn_blocking(move || storage.close()).await?)
}

fn config(lease: Duration, enable_elect: bool) -> io::Result<Arc<Config>> {
    let lease_ms = lease.as_millis() as u64;
    let config = Config {
        // A follower waits out the lease, which is the maximum, and then a time between these two.
        election_timeout_min: lease_ms / 2,
        election_timeout_max: lease_ms,
        heartbeat_interval: lease_ms / 5,
        enable_elect,
        enable_pre_vote: Some(true),
        // A leader that can be heard but cannot hear falls silent anyway: its calls time out, and a new connection
        // needs both directions.
        quorum_loss_probe_interval: None,
        // Applies reach the disk late, so a restarted leader must not take its state for the latest.
        enable_leader_restore: Some(false),
        // The log is trimmed by its size, in `trim_log`.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        backoff: "50ms 100ms ...400ms".into(),
        api_channel_size: Some(256),
        notification_channel_size: Some(1024),
        ..Config::default()
    };
    config.validate().map(Arc::new).map_err(io::Error::other)
}
