//! Finds a vhost's engine, here or on another node, for a link or a question.

use crate::link::{Entry, FarEnd, Line};
use crate::member::{Arrival, Relay};
use crate::vhost::{Desk, Site};
use crate::view::{Answer, Question};
use crate::{Broker, Caller, CloseReason, ConnectionSpec, Error, Link, Login, clock};
use parking_lot::Mutex;
use sluice_engine::{Access, ClientId, Command, Peer};
use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

/// How long a client waits for a vhost that is recovering or electing a leader.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(25);

impl Broker {
    /// Checks the user's permission, and connects to the vhost's engine, whose plugins may refuse.
    pub async fn connect(&self, login: &Login, vhost: &str, spec: ConnectionSpec) -> Result<Link, Error> {
        // Boxed, so that a connection's task does not carry this state for as long as it lives.
        Box::pin(self.open(Some(login.user()), vhost, Some(spec))).await
    }

    /// A client with the user's rights and the protocol `http`; with `None`, the broker itself with every right.
    pub async fn caller(&self, login: Option<&Login>, vhost: &str) -> Result<Caller, Error> {
        Ok(Caller::new(self.clone(), self.open(login.map(Login::user), vhost, None).await?))
    }

    pub(crate) async fn ask(&self, vhost: &str, question: Question) -> Result<Answer, Error> {
        let site = self.site(vhost)?;
        match &self.0.cluster {
            Some(cluster) if site.desk().is_none() => cluster.ask(site.id, question).await,
            _ => site.serving()?.run(|engine| question.answer(engine)).await,
        }
    }

    /// With no `spec`, the link is a caller's.
    pub(crate) async fn open(
        &self,
        user: Option<&str>,
        vhost: &str,
        spec: Option<ConnectionSpec>,
    ) -> Result<Link, Error> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let site = self.site(vhost)?;
            let mut service = site.service.subscribe();
            let no_access = |user: &str| Error::NoAccess { user: user.into(), vhost: vhost.into() };
            let access = user.map(|user| self.directory().access(user, vhost).ok_or_else(|| no_access(user)));
            let arrival = self.arrival(user.unwrap_or_default(), access.unwrap_or(Ok(Access::full()))?, spec.as_ref());
            match self.try_open(&site, arrival, spec.clone()).await {
                Err(Error::Unavailable(_)) if Instant::now() < deadline => {
                    drop(timeout(RETRY, service.changed()).await)
                }
                outcome => return outcome,
            }
        }
    }

    /// A link of the broker's own, to an engine that does not serve clients yet.
    pub(crate) async fn open_own(&self, site: &Site, desk: Arc<Desk>) -> Result<Link, Error> {
        let arrival = self.arrival("", Access::full(), None);
        let link = self.enter(site, FarEnd::Desk(desk), &arrival, None);
        self.introduce(link, arrival.peer).await
    }

    /// A link for a client of another node, which watches over its rights.
    pub(crate) async fn open_forwarded(&self, site: &Site, arrival: Arrival) -> Result<Link, Error> {
        let mut unwatched = arrival.clone();
        unwatched.peer.user.clear();
        let link = self.enter(site, FarEnd::Desk(site.serving()?), &unwatched, None);
        self.introduce(link, arrival.peer).await
    }

    async fn try_open(&self, site: &Site, arrival: Arrival, spec: Option<ConnectionSpec>) -> Result<Link, Error> {
        let link = match &self.0.cluster {
            Some(cluster) if site.desk().is_none() => {
                let forwarding = cluster.forward(site.id, arrival.clone()).await?;
                let link = self.enter(site, FarEnd::Relay(Notify::new()), &arrival, spec);
                forwarding(Relay(link.entry.line.clone()));
                link
            }
            _ => self.introduce(self.enter(site, FarEnd::Desk(site.serving()?), &arrival, spec), arrival.peer).await?,
        };
        // The directory may have changed before the link was registered.
        link.entry.follow(|| self.directory());
        Ok(link)
    }

    fn arrival(&self, user: &str, access: Access, spec: Option<&ConnectionSpec>) -> Arrival {
        let id = ClientId(self.0.next_client.fetch_add(1, Relaxed));
        let protocol = spec.map_or("http", |spec| spec.protocol.split(' ').next().unwrap_or_default()).to_lowercase();
        let name = match spec.and_then(|spec| spec.peer.zip(spec.local)) {
            Some((peer, local)) => format!("{peer} -> {local}"),
            None => format!("{protocol} client {}", id.0),
        };
        let client_id = spec.map(|spec| spec.client_id.clone()).unwrap_or_default();
        let take_over = spec.is_some_and(|spec| spec.take_over);
        Arrival { id, take_over, peer: Peer { user: user.into(), name, protocol, client_id, access } }
    }

    fn enter(&self, site: &Site, far_end: FarEnd, arrival: &Arrival, spec: Option<ConnectionSpec>) -> Link {
        let Arrival { id, peer, take_over } = arrival;
        let link = self.0.register.add(Entry {
            line: Line::new(*id, far_end),
            name: peer.name.clone(),
            user: peer.user.clone(),
            vhost: site.name.clone(),
            connected_at: clock::now(),
            spec,
            identity: take_over.then(|| (site.name.clone(), peer.protocol.clone(), peer.client_id.clone())),
            access: Mutex::new(peer.access.clone()),
            received_bytes: 0.into(),
            sent_bytes: 0.into(),
        });
        if self.0.stopping.is_cancelled() {
            link.entry.line.close(CloseReason::Shutdown);
        }
        link
    }

    async fn introduce(&self, link: Link, peer: Peer) -> Result<Link, Error> {
        let owns_session = link.entry.identity.is_some()
            && peer.access.allows_all(&format!("{}-subscription-{}", peer.protocol, peer.client_id));
        self.0.register.take_over(&link.entry, &peer.user).await;
        {
            // Under the lock, so that a change of rights is either in this command or after it.
            let access = link.entry.access.lock();
            link.send_one(Command::Connect(Box::new(Peer { access: access.clone(), ..peer })));
        }
        let link = link.admitted().await?;
        if owns_session {
            self.0.register.take_over_others(&link.entry).await;
        }
        Ok(link)
    }
}
