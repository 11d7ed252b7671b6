//! Finds a vhost's engine, here or on another node, for a link or a query.

use super::cluster::{ConnectRequest, Forwarding};
use super::view::{Answer, ViewQuery};
use crate::link::{ConnectionRecord, LinkBuffer, LinkTarget, Relay, Role, Rounds};
use crate::vhost::{VhostExecutor, VhostHandle};
use crate::{Broker, CloseReason, ConnectionSpec, Error, InternalClient, Link, Login, clock};
use parking_lot::Mutex;
use sluice_engine::{Access, ClientId, Command, Peer, Round};
use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

/// How long a client waits for a vhost that is recovering or electing a leader.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(25);

impl Broker {
    /// Checks the user's permission and the limits, and connects to the vhost's engine, whose plugins may refuse.
    pub async fn connect(&self, login: &Login, vhost: &str, spec: ConnectionSpec) -> Result<Link, Error> {
        // Boxed, so that a connection's task does not carry this state for as long as it lives.
        Box::pin(async {
            // Whoever has no permission takes no place, and learns nothing of the vhost's limit.
            let is_permitted = login.access(&self.directory(), vhost).is_some();
            let shares = if is_permitted { Some(self.admit(login.user(), vhost, &spec).await?) } else { None };
            let mut link = self.open(Some(login), vhost, Some(spec)).await?;
            link.shares = shares.map(Box::new);
            Ok(link)
        })
        .await
    }

    /// A client with the user's rights and the protocol `http`; with `None`, the broker itself with every right.
    pub async fn internal_client(&self, login: Option<&Login>, vhost: &str) -> Result<InternalClient, Error> {
        Ok(InternalClient::new(self.clone(), login.cloned(), self.open(login, vhost, None).await?))
    }

    /// A link with every right, for one end of a bridge. It is not listed among the connections. It opens once all that
    /// an earlier link with this name sent has run.
    pub async fn connect_bridge(&self, vhost: &str, name: &str) -> Result<Link, Error> {
        let (protocol, client_id) = ("bridge".into(), name.into());
        let spec = ConnectionSpec { protocol, client_id, take_over: true, ..ConnectionSpec::default() };
        let mut request = self.request("", Access::full(), Some(&spec));
        request.peer.name = format!("bridge {name}");
        // A bridge runs beside the leader, and ends with its term.
        request.can_reconnect = false;
        self.try_open(&self.handle(vhost)?, request, None, None).await
    }

    pub(crate) async fn ask(&self, vhost: &str, query: ViewQuery) -> Result<Answer, Error> {
        let handle = self.handle(vhost)?;
        let Some(cluster) = &self.0.cluster else { return query.put_to(&*handle.serving()?).await };
        let deadline = Instant::now() + PATIENCE;
        loop {
            let query = query.clone();
            let outcome = match handle.executor() {
                Some(executor) => query.put_to(&executor).await,
                None => cluster.ask(handle.id, query).await,
            };
            match outcome {
                // Its leader may be changing.
                Err(Error::Unavailable(_)) if Instant::now() < deadline && cluster.has_majority() => sleep(RETRY).await,
                outcome => return outcome,
            }
        }
    }

    /// With no `spec`, the link is an internal client's.
    pub(crate) async fn open(
        &self,
        login: Option<&Login>,
        vhost: &str,
        spec: Option<ConnectionSpec>,
    ) -> Result<Link, Error> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let handle = self.handle(vhost)?;
            let mut service = handle.service.subscribe();
            let user = login.map_or("", Login::user);
            let access = login.map_or(Some(Access::full()), |login| login.access(&self.directory(), vhost));
            let access = access.ok_or_else(|| Error::NoAccess { user: user.into(), vhost: vhost.into() })?;
            let request = self.request(user, access, spec.as_ref());
            match self.try_open(&handle, request, spec.clone(), login).await {
                Err(Error::Unavailable(_)) if Instant::now() < deadline => {
                    drop(timeout(RETRY, service.changed()).await)
                }
                outcome => return outcome,
            }
        }
    }

    /// A link of the broker's own, to an engine that does not serve clients yet.
    pub(crate) async fn open_own(&self, handle: &VhostHandle, executor: Arc<VhostExecutor>) -> Result<Link, Error> {
        let request = self.request("", Access::full(), None);
        let link = self.enter(handle, LinkTarget::Executor(executor), &request, None, None, Role::Client);
        self.introduce(link, request.peer).await
    }

    /// A link to the engine here, for a client that has a link of its own on this node or another.
    pub(crate) async fn host(&self, handle: &VhostHandle, request: ConnectRequest, role: Role) -> Result<Link, Error> {
        if let Some(heard) = request.reconnects {
            return self.readmit(handle, request, role, heard).await;
        }
        let link = self.enter_for_other(handle, LinkTarget::Executor(handle.serving()?), &request, role);
        if let Some(cluster) = self.0.cluster.as_ref().filter(|_| request.can_reconnect) {
            link.record.buffer.set_rounds(Rounds::new(cluster.answer_codec(), Round::default(), request.take_over));
        }
        self.introduce(link, request.peer).await
    }

    /// A link to a leader on another node, for a client that has a link of its own.
    pub(super) fn relayed(&self, handle: &VhostHandle, request: &ConnectRequest, forwarding: Forwarding) -> Link {
        let link = self.enter_for_other(handle, LinkTarget::Relay(Notify::new()), request, Role::Upstream);
        (forwarding.start)(Relay(link.record.buffer.clone()));
        link
    }

    async fn try_open(
        &self,
        handle: &Arc<VhostHandle>,
        request: ConnectRequest,
        spec: Option<ConnectionSpec>,
        login: Option<&Login>,
    ) -> Result<Link, Error> {
        let enter = |target| self.enter(handle, target, &request, spec, login, Role::Client);
        let relay = || LinkTarget::Relay(Notify::new());
        let (link, upstream) = match &self.0.cluster {
            Some(cluster) if handle.executor().is_none() => {
                let (forwarding, link) = (cluster.forward(handle.id, request.clone()).await?, enter(relay()));
                if request.can_reconnect && forwarding.marks_rounds {
                    (link, Some(self.relayed(handle, &request, forwarding)))
                } else {
                    (forwarding.start)(Relay(link.record.buffer.clone()));
                    (link, None)
                }
            }
            Some(_) if request.can_reconnect => {
                let upstream = self.host(handle, request.clone(), Role::Upstream).await?;
                (enter(relay()), Some(upstream))
            }
            _ => (self.introduce(enter(LinkTarget::Executor(handle.serving()?)), request.peer.clone()).await?, None),
        };
        if let Some(upstream) = upstream {
            self.carry(handle.clone(), &link, request, upstream);
        }
        // The directory may have changed before the link was registered.
        link.record.follow(|| self.directory());
        Ok(link)
    }

    fn request(&self, user: &str, access: Access, spec: Option<&ConnectionSpec>) -> ConnectRequest {
        let id = ClientId(self.0.next_client.fetch_add(1, Relaxed));
        let protocol = spec.map_or("http".into(), ConnectionSpec::protocol_name);
        let name = match spec.and_then(|spec| spec.peer.zip(spec.local)) {
            Some((peer, local)) => format!("{peer} -> {local}"),
            None => format!("{protocol} client {}", id.0),
        };
        let client_id = spec.map(|spec| spec.client_id.clone()).unwrap_or_default();
        let take_over = spec.is_some_and(|spec| spec.take_over);
        let mut peer = Peer { user: user.into(), name, protocol, client_id, access };
        if spec.is_none() {
            crate::audit::attribute(&mut peer);
        }
        ConnectRequest { id, peer, take_over, can_reconnect: true, reconnects: None }
    }

    /// The client's own link watches over its rights.
    pub(super) fn enter_for_other(
        &self,
        handle: &VhostHandle,
        target: LinkTarget,
        request: &ConnectRequest,
        role: Role,
    ) -> Link {
        let mut unwatched = request.clone();
        unwatched.peer.user.clear();
        self.enter(handle, target, &unwatched, None, None, role)
    }

    fn enter(
        &self,
        handle: &VhostHandle,
        target: LinkTarget,
        request: &ConnectRequest,
        spec: Option<ConnectionSpec>,
        login: Option<&Login>,
        role: Role,
    ) -> Link {
        let ConnectRequest { id, peer, take_over, .. } = request;
        let link = self.0.connections.add(ConnectionRecord {
            key: if role == Role::Client { *id } else { ClientId(self.0.next_client.fetch_add(1, Relaxed)) },
            role,
            buffer: LinkBuffer::new(*id, target),
            name: peer.name.clone(),
            user: peer.user.clone(),
            outsider: login.filter(|login| login.outside.is_some()).map(|login| Box::new(login.clone().into())),
            vhost: handle.name.clone(),
            connected_at: clock::now(),
            spec,
            identity: take_over.then(|| (handle.name.clone(), peer.protocol.clone(), peer.client_id.clone())),
            access: Mutex::new(peer.access.clone()),
            received_bytes: 0.into(),
            sent_bytes: 0.into(),
        });
        if self.0.stopping.is_cancelled() && role == Role::Client {
            link.record.buffer.close(CloseReason::Shutdown);
        }
        link
    }

    async fn introduce(&self, link: Link, peer: Peer) -> Result<Link, Error> {
        let owns_session = link.record.identity.is_some()
            && peer.access.allows_all(&format!("{}-subscription-{}", peer.protocol, peer.client_id));
        self.0.connections.take_over(&link.record, &peer.user).await;
        {
            // Under the lock, so that a change of rights is either in this command or after it.
            let access = link.record.access.lock();
            link.send_one(Command::Connect(Box::new(Peer { access: access.clone(), ..peer })));
        }
        let link = link.admitted().await?;
        if owns_session {
            self.0.connections.take_over_others(&link.record).await;
        }
        Ok(link)
    }
}
