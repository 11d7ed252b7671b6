//! The broker's part in the audit trail: recording, syncing, searching, and exchanging entries with other members.

use super::blocking;
use crate::audit::{AuditClass, AuditEntry, AuditPage, AuditQuery, Trail};
use crate::{Broker, Error, Settings, is_token};
use bytes::Bytes;
use sluice_engine::Actor;
use sluice_message::MAX_NAME_BYTES;
use std::{io, net::SocketAddr, time::Duration};

/// The least time between two syncs that nobody waits for.
const SYNC_PAUSE: Duration = Duration::from_millis(200);
/// How often a member asks the others for their new entries.
const FETCH_PAUSE: Duration = Duration::from_secs(1);
/// The answers that a search waits for from each member, before it goes on with what it has.
const SEARCH_FETCHES: usize = 4;

/// A client that is not logged in yet.
#[derive(Clone, Copy)]
pub struct Stranger<'a> {
    /// The name that it gave.
    pub user: &'a str,
    /// As plugins see it: `amqp`, `mqtt`.
    pub protocol: &'a str,
    pub peer: SocketAddr,
    pub local: SocketAddr,
}

impl Stranger<'_> {
    /// The name as it may be kept. A client that has mixed its fields up gives a token here.
    pub fn shown_name(&self) -> &str {
        let name = &self.user[..self.user.floor_char_boundary(MAX_NAME_BYTES)];
        if is_token(self.user.as_bytes()) { "(a token)" } else { name }
    }

    /// An entry about its login.
    pub fn entry(&self, event: &str) -> AuditEntry {
        let (user, connection) = (self.shown_name(), format!("{} -> {}", self.peer, self.local));
        AuditEntry::new(event, user)
            .of_class(AuditClass::Login)
            .with("connection_name", &*connection)
            .with("peer_host", self.peer.ip().to_string())
            .with("peer_port", self.peer.port())
            .with("protocol", self.protocol)
            .by(Actor { user: user.into(), protocol: self.protocol.into(), connection })
    }
}

impl Broker {
    /// Records and announces an entry. It never waits.
    pub fn audit(&self, entry: AuditEntry) {
        self.0.trail.record(entry);
    }

    /// Logs and records a failed login.
    pub fn audit_refusal(&self, stranger: Stranger<'_>, reason: &str) {
        let (connection, user) = (format!("{} -> {}", stranger.peer, stranger.local), stranger.shown_name());
        tracing::warn!(%connection, ?user, protocol = stranger.protocol, "login refused: {}", crate::log::Escaped(reason));
        self.audit(stranger.entry("user.authentication.failure").with("error", reason));
    }

    /// Waits until the changes that were recorded on this node are on disk. A failure is left to the writer to report,
    /// since the changes themselves stand.
    pub async fn sync_audit(&self) {
        self.with_trail(|trail| trail.flush(&[AuditClass::Administration, AuditClass::Topology])).await.ok();
    }

    /// Searches the entries of the whole cluster.
    pub async fn search_audit(&self, query: AuditQuery) -> Result<AuditPage, Error> {
        let silent = self.fetch_entries(SEARCH_FETCHES).await?;
        let _searching = self.0.searching.lock().await;
        Ok(AuditPage { silent, ..self.with_trail(|trail| trail.search(query)).await? })
    }

    /// What another member lacks.
    pub(crate) async fn answer_for_trail(&self, question: Bytes) -> Result<Bytes, Error> {
        self.with_trail(move |trail| trail.answer(&question)).await.map(Bytes::from)
    }

    /// Returns the members that did not answer, or that have still more.
    async fn fetch_entries(&self, rounds: usize) -> Result<Vec<String>, Error> {
        let Some(cluster) = &self.0.cluster else { return Ok(Vec::new()) };
        let (status, mut complete) = (cluster.status(), Vec::new());
        for _ in 0..rounds {
            let (question, mut has_more) = (self.with_trail(|trail| trail.question()).await?, false);
            complete.clear();
            for (member, answer) in cluster.audit_entries(question.into()).await {
                match self.with_trail(move |trail| trail.learn(&answer)).await {
                    Ok(false) => complete.push(member),
                    outcome => has_more |= outcome.is_ok(),
                }
            }
            if !has_more {
                break;
            }
        }
        let others = status.members.into_iter().map(|member| member.name).filter(|name| *name != status.node);
        Ok(others.filter(|name| !complete.contains(name)).collect())
    }

    /// Runs until the broker stops.
    pub(super) async fn keep_trail(self) {
        let writing = async {
            let mut is_failing = false;
            loop {
                if !is_failing {
                    self.0.trail.to_write.notified().await;
                }
                let outcome = self.flush_trail().await;
                if let (Err(error), false) = (&outcome, is_failing) {
                    tracing::error!("{error}; new entries wait in memory");
                }
                is_failing = outcome.is_err();
                tokio::time::sleep(SYNC_PAUSE).await;
            }
        };
        let fetching = async {
            while self.is_clustered() {
                tokio::time::sleep(FETCH_PAUSE).await;
                self.fetch_entries(SEARCH_FETCHES).await.ok();
            }
        };
        tokio::join!(writing, fetching, self.announce_entries());
    }

    pub(super) async fn flush_trail(&self) -> Result<(), Error> {
        self.with_trail(|trail| trail.flush(&AuditClass::ALL)).await
    }

    async fn with_trail<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Trail) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let trail = self.0.trail.clone();
        let outcome = blocking(move || Ok(work(&trail))).await?;
        outcome.map_err(|error| Error::Unavailable(format!("cannot use the audit trail: {error}")))
    }

    /// Records a reload, with the interceptors and endpoints that it has changed. Their settings may hold secrets.
    pub(super) fn audit_reload(&self, old: &Settings, new: &Settings) {
        self.audit(AuditEntry::new("config.reloaded", ""));
        let about = |event, it: &crate::Interceptor| {
            let entry = AuditEntry::new(event, &it.spec.name).with("plugin", &*it.spec.module.manifest().name);
            self.audit(AuditEntry { vhost: it.vhost.clone(), ..entry });
        };
        let gone = old.interceptors.iter().filter(|one| !new.interceptors.iter().any(|it| it.has_name_of(one)));
        gone.for_each(|one| about("interceptor.removed", one));
        let changed = new.interceptors.iter().filter(|one| !old.interceptors.iter().any(|it| it.runs_as(one)));
        changed.for_each(|one| about("interceptor.deployed", one));
        for (name, endpoint) in old.endpoints.iter().filter(|(name, _)| !new.endpoints.contains_key(*name)) {
            self.audit(AuditEntry::new("endpoint.deleted", name).in_vhost(&endpoint.vhost));
        }
        for (name, endpoint) in new.endpoints.iter().filter(|(name, _)| !old.endpoints.contains_key(*name)) {
            self.audit(AuditEntry::new("endpoint.set", name).in_vhost(&endpoint.vhost));
        }
    }
}
