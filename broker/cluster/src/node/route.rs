//! The cluster as the broker sees it: finds each vhost's leader, and takes clients and queries there.

use super::{ClusterNode, host};
use crate::format::{Version, handover, peer::Request};
use crate::group::Group;
use crate::ids::{GroupId, NodeId};
use crate::peer::{forward, within};
use crate::registry::MAX_NODE_ID;
use bytes::Bytes;
use futures_util::future::{OptionFuture, join_all};
use sluice_engine::{ClientId, ErrorKind, InterceptorSpec};
use sluice_runtime::member::{self, Answer, Cluster, ConnectRequest, Forwarding, Pending, Relay, Replica, ViewQuery};
use sluice_runtime::member::{AnswerCodec, Candidate};
use sluice_runtime::{ClusterStatus, ConnectionInfo, Directory, Error, Link, NodeStatus, VhostId};
use sluice_store::Reader;
use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::{io, path::PathBuf, time::Duration};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

/// Below the node's id. The whole stays exact as a number in JSON.
const CLIENT_BITS: u32 = 53 - MAX_NODE_ID.count_ones();
/// The leader may have to close an earlier connection first, or list many queues.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a stop waits for others to take its vhosts.
const HANDING_OVER: Duration = Duration::from_secs(7);

pub(super) struct Routes(pub Arc<ClusterNode>);

impl Cluster for Routes {
    fn node_name(&self) -> String {
        self.0.settings.name.clone()
    }

    fn first_client(&self) -> ClientId {
        // Counting from the time keeps a run clear of the ids of the last, which a leader may still remember.
        ClientId((self.0.id() << CLIENT_BITS) + (member::now() << 4) % (1 << (CLIENT_BITS - 1)))
    }

    fn host(&self, replica: Replica) -> Pending<()> {
        Box::pin(host::host(self.0.clone(), replica))
    }

    fn forward(&self, VhostId(vhost): VhostId, client: ConnectRequest) -> Pending<Result<Forwarding, Error>> {
        let node = self.0.clone();
        Box::pin(async move {
            let forwarding = node.clone().forward(vhost, client).await.map_err(unavailable).flatten();
            if let Err(Error::Unavailable(_)) = forwarding {
                node.seek_leader(vhost);
            }
            forwarding
        })
    }

    fn answer_codec(&self) -> AnswerCodec {
        handover::ANSWERS
    }

    fn may_return(&self, client: ClientId) -> bool {
        self.0.is_responsive(client.0 >> CLIENT_BITS)
    }

    fn has_majority(&self) -> bool {
        let members = &self.0.registry().members;
        2 * members.keys().filter(|member| self.0.is_reachable(**member)).count() > members.len()
    }

    fn hand_over(&self) -> Pending<()> {
        let node = self.0.clone();
        Box::pin(async move {
            let led = node.open_groups().into_iter().filter(|group| group.serving.load(Relaxed));
            let moves = led.filter_map(|group| Some((node.successor(&group)?, group))).map(|(to, group)| async move {
                // The successor may be stopping too, and pass the lead on.
                tokio::select! {
                    _ = group.hand_over(to) => {}
                    () = Group::led_by_another(group.raft.clone(), *group.raft.node_id()) => {}
                }
            });
            // The stop itself passes on what is left.
            timeout(HANDING_OVER, join_all(moves)).await.ok();
        })
    }

    fn ask(&self, VhostId(vhost): VhostId, query: ViewQuery) -> Pending<Result<Answer, Error>> {
        let node = self.0.clone();
        Box::pin(async move { node.ask(vhost, query).await.map_err(unavailable)? })
    }

    fn replicate(&self, next: Directory) -> Pending<Result<bool, Error>> {
        let node = self.0.clone();
        Box::pin(async move { node.replicate(next).await })
    }

    fn agreed_directory(&self, VhostId(vhost): VhostId) -> Pending<Arc<Directory>> {
        let node = self.0.clone();
        Box::pin(async move { node.agreed_directory(vhost).await })
    }

    fn check_can_deploy(&self) -> Result<(), Error> {
        self.0.check_can_deploy()
    }

    fn offer(&self, candidate: Candidate, spec: InterceptorSpec) -> Pending<Result<(), Error>> {
        let node = self.0.clone();
        Box::pin(async move { node.offer(candidate, &spec).await })
    }

    fn fetch_module(&self, digest: String) -> Pending<Option<Bytes>> {
        let node = self.0.clone();
        Box::pin(async move { node.fetch_module(digest).await })
    }

    fn is_placed(&self, VhostId(vhost): VhostId) -> bool {
        self.0.registry().placed(vhost).contains(&self.0.id())
    }

    fn has_replica(&self, VhostId(vhost): VhostId) -> bool {
        self.0.has_replica(vhost)
    }

    fn fetch_store(&self, VhostId(vhost): VhostId, file: PathBuf) -> Pending<io::Result<()>> {
        let node = self.0.clone();
        Box::pin(async move { node.fetch_store(vhost, file).await })
    }

    fn reader(&self, VhostId(vhost): VhostId) -> Result<Reader, String> {
        self.0.group(vhost)?.storage.flushed_reader().map_err(|error| error.to_string())
    }

    fn serves(&self, VhostId(vhost): VhostId) -> Result<(), String> {
        self.0.serves(vhost)
    }

    fn readiness(&self) -> Result<(), String> {
        self.0.readiness()
    }

    fn status(&self) -> ClusterStatus {
        self.0.status()
    }

    fn node_statuses(&self) -> Pending<Vec<(String, NodeStatus)>> {
        let node = self.0.clone();
        Box::pin(async move { node.node_statuses().await })
    }

    fn connections(&self) -> Pending<Result<Vec<ConnectionInfo>, Error>> {
        let node = self.0.clone();
        Box::pin(async move { node.connections().await })
    }

    fn usages(&self, quota: member::Quota, except: Option<String>) -> Pending<Vec<member::Usage>> {
        let node = self.0.clone();
        Box::pin(async move { node.usages(quota, except).await })
    }

    fn close_connections(&self, ids: Vec<ClientId>, reason: String) -> Pending<Result<(), Error>> {
        let node = self.0.clone();
        Box::pin(async move { node.close_connections(ids, reason).await })
    }

    fn audit_entries(&self, question: Bytes) -> Pending<Vec<(String, Bytes)>> {
        let node = self.0.clone();
        Box::pin(async move { node.audit_entries(question).await })
    }

    fn disowned(&self) -> Pending<String> {
        let mut disowned = self.0.disowned.subscribe();
        Box::pin(async move {
            let why = disowned.wait_for(Option::is_some).await.ok().and_then(|why| why.clone());
            why.unwrap_or_default()
        })
    }

    fn stop(&self) -> Pending<()> {
        let node = self.0.clone();
        Box::pin(async move { node.stop().await })
    }
}

fn unavailable(why: String) -> Error {
    Error::Unavailable(format!("the vhost is unavailable: {why}"))
}

impl ClusterNode {
    /// As the replica here knows it, or else as the others report it.
    pub(super) fn leader_of(&self, group: GroupId) -> Option<NodeId> {
        // A replica that has moved away hears of no further leader.
        let own = self.group(group).ok().filter(|_| !self.does_without(group, self.id()));
        let known = own.and_then(|group| group.leader());
        let reported = || self.serving_elsewhere(group).map(|(node, _)| node);
        known.filter(|&leader| leader != self.id() && self.is_reachable(leader)).or_else(reported).or(known)
    }

    /// Another member that leads the group, and what makes this node give up on it.
    fn remote_leader(&self, group: GroupId) -> Result<(NodeId, impl Future<Output = ()> + use<>), String> {
        let leader = self.leader_of(group).filter(|&leader| leader != self.id()).ok_or("it has no leader")?;
        let lost: CancellationToken = self.when_lost(leader)?;
        let raft =
            self.group(group).ok().filter(|group| group.leader() == Some(leader)).map(|group| group.raft.clone());
        let superseded = self.superseded(group, leader);
        let replaced = async move {
            tokio::select! {
                () = lost.cancelled() => {}
                () = superseded.cancelled() => {}
                Some(()) = OptionFuture::from(raft.map(|raft| Group::led_by_another(raft, leader))) => {}
            }
        };
        Ok((leader, replaced))
    }

    async fn forward(
        self: Arc<Self>,
        group: GroupId,
        client: ConnectRequest,
    ) -> Result<Result<Forwarding, Error>, String> {
        let (leader, replaced) = self.remote_leader(group)?;
        let (mut replaced, can_reconnect) = (Box::pin(replaced), client.can_reconnect);
        let opening = within(PATIENCE, async {
            let mut connection = self.peers.connect(leader).await?;
            Ok(connection.call::<Result<(), Error>>(&Request::Forward(group, client)).await?.map(|()| connection))
        });
        let admitted = tokio::select! {
            admitted = opening => match admitted {
                // The client cannot reconnect to a leader of the first release.
                Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                    Err(ErrorKind::NotImplemented.with(error.to_string()).into())
                }
                admitted => admitted.map_err(|error| error.to_string())?,
            },
            () = &mut replaced => return Err("its leader is gone".into()),
        };
        Ok(admitted.map(|connection| {
            let marks_rounds = connection.version() >= Version(2);
            let start = move |relay: Relay| {
                let node = self.clone();
                self.tasks.spawn(async move {
                    let given_up = async {
                        replaced.await;
                        // One that has handed over closes by itself, after deliveries that may need no ack.
                        node.wait_until(node.settings.election_timeout, || !node.is_responsive(leader)).await;
                    };
                    tokio::select! {
                        _ = forward::relay(connection, &relay, can_reconnect && marks_rounds) => {}
                        () = given_up => {}
                    }
                });
            };
            Forwarding { start: Box::new(start), marks_rounds }
        }))
    }

    /// Admits another node's client. One that reconnects waits here while this node leads but does not serve, which
    /// spares it a new connection for each try.
    pub(super) async fn admit_client(&self, group: GroupId, client: ConnectRequest) -> Result<Link, Error> {
        let began = Instant::now();
        let leads = || self.group(group).is_ok_and(|group| group.leader() == Some(self.id()));
        loop {
            match self.member().admit(VhostId(group), client.clone()).await {
                Err(Error::Unavailable(_))
                    if client.reconnects.is_some() && leads() && began.elapsed() < PATIENCE / 2 =>
                {
                    sleep(began.elapsed() / 16).await
                }
                outcome => return outcome,
            }
        }
    }

    async fn ask(&self, group: GroupId, query: ViewQuery) -> Result<Result<Answer, Error>, String> {
        let ((leader, replaced), request) = (self.remote_leader(group)?, Request::Ask(group, query));
        tokio::select! {
            answer = self.peers.call(leader, &request, PATIENCE) => answer.map_err(|error| error.to_string()),
            () = replaced => Err("its leader is gone".into()),
        }
    }
}
