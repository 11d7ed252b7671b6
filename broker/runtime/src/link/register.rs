//! This node's open links.

use super::{CloseReason, Line, Link, budget::Budget};
use crate::{ConnectionInfo, ConnectionSpec, Directory, NodeStatus};
use parking_lot::Mutex;
use sluice_engine::{Access, ClientId, Command, Millis};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use tokio::sync::Notify;

/// A vhost, a protocol and a client's own name for itself.
type Identity = (String, String, String);

pub(crate) struct Entry {
    pub line: Arc<Line>,
    pub name: String,
    /// Empty for the broker itself.
    pub user: String,
    pub vhost: String,
    pub connected_at: Millis,
    /// `None` for what is not listed here: a caller, or another node's connection.
    pub spec: Option<ConnectionSpec>,
    /// Set if a later connection may take its place.
    pub identity: Option<Identity>,
    /// What the engine was last told.
    pub access: Mutex<Access>,
    pub received_bytes: AtomicU64,
    pub sent_bytes: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Register {
    state: Mutex<State>,
    emptied: Notify,
    pub budget: Mutex<Budget>,
    /// The process is at the memory watermark, if all that is on its way in is counted.
    pub is_memory_tight: AtomicBool,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<ClientId, Arc<Entry>>,
    /// At most one line for each user, earliest first. A line stays here until its engine has let go of it, which may
    /// be after its link is dropped.
    identities: HashMap<Identity, Vec<(String, Arc<Line>)>>,
    /// The size of `identities` at which the released lines are swept out.
    sweep_at: usize,
    opened: u64,
    closed: u64,
    /// By connections that have closed.
    received_bytes: u64,
    sent_bytes: u64,
}

impl Entry {
    fn info(&self) -> Option<ConnectionInfo> {
        Some(ConnectionInfo {
            id: self.line.id,
            spec: self.spec.clone()?,
            name: self.name.clone(),
            user: self.user.clone(),
            vhost: self.vhost.clone(),
            connected_at: self.connected_at,
            blocked: self.line.is_blocked(),
            received_bytes: self.received_bytes.load(Relaxed),
            sent_bytes: self.sent_bytes.load(Relaxed),
        })
    }

    /// Brings the link's rights in line with the directory.
    pub(crate) fn follow(&self, latest: impl FnOnce() -> Arc<Directory>) {
        // The directory is read under the lock, so that older rights never follow newer ones.
        let mut told = self.access.lock();
        let directory = latest();
        if directory.vhost(&self.vhost).is_none() {
            return self.line.close(CloseReason::VhostDeleted);
        }
        if self.user.is_empty() {
            return;
        }
        let Some(access) = directory.access(&self.user, &self.vhost) else {
            return self.line.close(CloseReason::Revoked);
        };
        if *told != access {
            told.clone_from(&access);
            self.line.send(&mut vec![Command::SetAccess(Box::new(access))]);
        }
    }
}

impl Register {
    /// Closes the user's line that has this one's identity, and waits until the engine has let go of it.
    pub(crate) async fn take_over(&self, entry: &Entry, user: &str) {
        let Some(identity) = &entry.identity else { return };
        while let Some(earlier) = self.claim(identity, user, &entry.line) {
            earlier.close(CloseReason::TakenOver);
            earlier.released().await;
        }
    }

    /// Likewise for other users' lines that claimed the identity before this one did.
    pub(crate) async fn take_over_others(&self, entry: &Entry) {
        let holders = entry.identity.as_ref().and_then(|identity| self.state.lock().identities.get(identity).cloned());
        let mut holders = holders.unwrap_or_default();
        holders.truncate(holders.iter().position(|(_, line)| line.id == entry.line.id).unwrap_or(0));
        for (_, earlier) in holders {
            earlier.close(CloseReason::TakenOver);
            earlier.released().await;
        }
    }

    /// The user's line that still holds the identity, if the claim failed.
    fn claim(&self, identity: &Identity, user: &str, line: &Arc<Line>) -> Option<Arc<Line>> {
        let mut state = self.state.lock();
        if state.identities.len() >= state.sweep_at {
            state.identities.retain(|_, holders| holders.iter().any(|(_, holder)| !holder.is_released()));
            state.sweep_at = 2 * state.identities.len() + 64;
        }
        let holders = state.identities.entry(identity.clone()).or_insert_with(|| Vec::with_capacity(1));
        holders.retain(|(_, holder)| !holder.is_released());
        if let Some((_, holder)) = holders.iter().find(|(name, _)| name == user) {
            return Some(holder.clone());
        }
        holders.push((user.into(), line.clone()));
        None
    }

    pub(crate) fn add(self: &Arc<Self>, entry: Entry) -> Link {
        let entry = Arc::new(entry);
        let mut state = self.state.lock();
        state.opened += u64::from(entry.spec.is_some());
        state.entries.insert(entry.line.id, entry.clone());
        Link { entry, register: self.clone(), has_share: false.into(), staged: Default::default() }
    }

    pub(super) fn remove(&self, entry: &Entry) {
        let mut state = self.state.lock();
        state.entries.remove(&entry.line.id);
        state.closed += u64::from(entry.spec.is_some());
        state.received_bytes += entry.received_bytes.load(Relaxed);
        state.sent_bytes += entry.sent_bytes.load(Relaxed);
        if state.entries.is_empty() {
            self.emptied.notify_waiters();
        }
    }

    pub(crate) fn entries(&self) -> Vec<Arc<Entry>> {
        self.state.lock().entries.values().cloned().collect()
    }

    /// The memory behind what clients have sent and no engine has applied yet.
    pub(crate) fn incoming_bytes(&self) -> u64 {
        let in_lines: usize = self.entries().iter().map(|entry| entry.line.incoming_bytes()).sum();
        (in_lines + self.budget.lock().held_bytes()) as u64
    }

    pub(crate) fn connections(&self) -> Vec<ConnectionInfo> {
        self.entries().iter().filter_map(|entry| entry.info()).collect()
    }

    pub(crate) fn connection(&self, id: ClientId) -> Option<ConnectionInfo> {
        self.state.lock().entries.get(&id)?.info()
    }

    pub(crate) fn close(&self, id: ClientId, reason: CloseReason) -> bool {
        let entry = self.state.lock().entries.get(&id).filter(|entry| entry.spec.is_some()).cloned();
        entry.map(|entry| entry.line.close(reason)).is_some()
    }

    pub(crate) async fn emptied(&self) {
        let emptied = self.emptied.notified();
        if !self.state.lock().entries.is_empty() {
            emptied.await;
        }
    }

    pub(crate) fn count(&self, status: &mut NodeStatus) {
        let state = self.state.lock();
        let sum =
            |of: fn(&Entry) -> &AtomicU64| state.entries.values().map(|entry| of(entry).load(Relaxed)).sum::<u64>();
        status.connections = state.opened - state.closed;
        status.connections_opened = state.opened;
        status.connections_closed = state.closed;
        status.received_bytes = state.received_bytes + sum(|entry| &entry.received_bytes);
        status.sent_bytes = state.sent_bytes + sum(|entry| &entry.sent_bytes);
    }
}
