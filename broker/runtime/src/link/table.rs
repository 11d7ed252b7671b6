//! The table of this node's open links.

use super::{CloseReason, Link, LinkBuffer, budget::Budget};
use crate::{ConnectionInfo, ConnectionSpec, Directory, Login, NodeStatus};
use parking_lot::Mutex;
use sluice_engine::{Access, ClientId, Command, Millis};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use tokio::sync::Notify;

/// A vhost, a protocol and a client's own name for itself.
type Identity = (String, String, String);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A protocol or the broker itself has it.
    Client,
    /// It takes such a link's commands to the present leader.
    Upstream,
    /// It does so for another node.
    Guest,
}

pub(crate) struct ConnectionRecord {
    /// Its place in the table. For a [`Role::Client`] that is the client's id.
    pub key: ClientId,
    pub role: Role,
    pub buffer: Arc<LinkBuffer>,
    pub name: String,
    /// Empty for the broker itself.
    pub user: String,
    /// The latest login of a user who is not in the directory. It is never held while `access` is taken.
    pub outsider: Option<Box<Mutex<Login>>>,
    pub vhost: String,
    pub connected_at: Millis,
    /// `None` for what is not listed here: an internal client, or another node's connection.
    pub spec: Option<ConnectionSpec>,
    /// Set if a later connection may take its place.
    pub identity: Option<Identity>,
    /// What the engine was last told.
    pub access: Mutex<Access>,
    pub received_bytes: AtomicU64,
    pub sent_bytes: AtomicU64,
}

#[derive(Default)]
pub(crate) struct ConnectionTable {
    state: Mutex<State>,
    emptied: Notify,
    pub budget: Mutex<Budget>,
    /// The process is at the memory watermark, if all that is on its way in is counted.
    pub is_memory_tight: AtomicBool,
}

#[derive(Default)]
struct State {
    records: BTreeMap<ClientId, Arc<ConnectionRecord>>,
    /// At most one link for each user, earliest first. Its buffer stays here until the engine has let go of it, which
    /// may be after its link is dropped.
    identities: HashMap<Identity, Vec<(String, Arc<LinkBuffer>)>>,
    /// How many of the records are of users from outside.
    outsiders: usize,
    /// The size of `identities` at which the released buffers are swept out.
    sweep_at: usize,
    guests: usize,
    opened: u64,
    closed: u64,
    /// By connections that have closed.
    received_bytes: u64,
    sent_bytes: u64,
}

impl ConnectionRecord {
    fn info(&self) -> Option<ConnectionInfo> {
        Some(ConnectionInfo {
            id: self.buffer.id,
            spec: self.spec.clone()?,
            name: self.name.clone(),
            node: None,
            user: self.user.clone(),
            vhost: self.vhost.clone(),
            connected_at: self.connected_at,
            blocked: self.buffer.is_blocked(),
            received_bytes: self.received_bytes.load(Relaxed),
            sent_bytes: self.sent_bytes.load(Relaxed),
        })
    }

    pub(crate) fn outsider(&self) -> Option<Login> {
        self.outsider.as_ref().map(|login| login.lock().clone())
    }

    /// Brings the link's rights in line with the directory.
    pub(crate) fn follow(&self, latest: impl FnOnce() -> Arc<Directory>) {
        // The directory is read under the lock, so that older rights never follow newer ones.
        let mut told = self.access.lock();
        let directory = latest();
        if directory.vhost(&self.vhost).is_none() {
            return self.buffer.close(CloseReason::VhostDeleted);
        }
        if self.user.is_empty() {
            return;
        }
        let access = match self.outsider() {
            Some(login) => login.access(&directory, &self.vhost),
            None => directory.access(&self.user, &self.vhost),
        };
        let Some(access) = access else {
            return self.buffer.close(CloseReason::Revoked);
        };
        if *told != access {
            told.clone_from(&access);
            self.buffer.send(&mut vec![Command::SetAccess(Box::new(access))]);
        }
    }
}

impl ConnectionTable {
    /// Closes the user's link that has this one's identity, and waits until the engine has let go of it.
    pub(crate) async fn take_over(&self, record: &ConnectionRecord, user: &str) {
        let Some(identity) = &record.identity else { return };
        while let Some(earlier) = self.claim(identity, user, &record.buffer) {
            earlier.close(CloseReason::TakenOver);
            earlier.released().await;
        }
    }

    /// Likewise for other users' links that claimed the identity before this one did.
    pub(crate) async fn take_over_others(&self, record: &ConnectionRecord) {
        let holders = record.identity.as_ref().and_then(|identity| self.state.lock().identities.get(identity).cloned());
        let mut holders = holders.unwrap_or_default();
        holders.truncate(holders.iter().position(|(_, buffer)| buffer.id == record.buffer.id).unwrap_or(0));
        for (_, earlier) in holders {
            earlier.close(CloseReason::TakenOver);
            earlier.released().await;
        }
    }

    /// The user's link that still holds the identity, if the claim failed.
    fn claim(&self, identity: &Identity, user: &str, buffer: &Arc<LinkBuffer>) -> Option<Arc<LinkBuffer>> {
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
        holders.push((user.into(), buffer.clone()));
        None
    }

    pub(crate) fn add(self: &Arc<Self>, record: ConnectionRecord) -> Link {
        let record = Arc::new(record);
        let mut state = self.state.lock();
        state.opened += u64::from(record.spec.is_some());
        state.outsiders += usize::from(record.outsider.is_some());
        state.guests += usize::from(record.role == Role::Guest);
        state.records.insert(record.key, record.clone());
        Link { record, connections: self.clone(), has_share: false.into(), staged: Default::default(), shares: None }
    }

    pub(super) fn remove(&self, record: &ConnectionRecord) {
        let mut state = self.state.lock();
        state.records.remove(&record.key);
        state.guests -= usize::from(record.role == Role::Guest);
        state.outsiders -= usize::from(record.outsider.is_some());
        state.closed += u64::from(record.spec.is_some());
        state.received_bytes += record.received_bytes.load(Relaxed);
        state.sent_bytes += record.sent_bytes.load(Relaxed);
        if state.records.len() == state.guests {
            self.emptied.notify_waiters();
        }
    }

    pub(crate) fn records(&self) -> Vec<Arc<ConnectionRecord>> {
        self.state.lock().records.values().cloned().collect()
    }

    pub(crate) fn outsiders(&self) -> Vec<Arc<ConnectionRecord>> {
        let state = self.state.lock();
        state.records.values().filter(|record| record.outsider.is_some()).take(state.outsiders).cloned().collect()
    }

    /// The memory behind what clients have sent and no engine has applied yet.
    pub(crate) fn incoming_bytes(&self) -> u64 {
        let in_buffers: usize = self.records().iter().map(|record| record.buffer.incoming_bytes()).sum();
        (in_buffers + self.budget.lock().held_bytes()) as u64
    }

    pub(crate) fn list(&self) -> Vec<ConnectionInfo> {
        self.records().iter().filter_map(|record| record.info()).collect()
    }

    pub(crate) fn get(&self, id: ClientId) -> Option<ConnectionInfo> {
        self.state.lock().records.get(&id)?.info()
    }

    pub(crate) fn close(&self, id: ClientId, reason: CloseReason) -> bool {
        let record = self.state.lock().records.get(&id).filter(|record| record.spec.is_some()).cloned();
        record.map(|record| record.buffer.close(reason)).is_some()
    }

    pub(crate) fn has(&self, id: ClientId) -> bool {
        self.state.lock().records.contains_key(&id)
    }

    /// Waits until this node has no clients of its own.
    pub(crate) async fn emptied(&self) {
        let emptied = self.emptied.notified();
        let has_own = |state: &State| state.records.len() > state.guests;
        if has_own(&self.state.lock()) {
            emptied.await;
        }
    }

    pub(crate) fn count(&self, status: &mut NodeStatus) {
        let state = self.state.lock();
        let sum = |of: fn(&ConnectionRecord) -> &AtomicU64| {
            state.records.values().map(|record| of(record).load(Relaxed)).sum::<u64>()
        };
        status.connections = state.opened - state.closed;
        status.connections_opened = state.opened;
        status.connections_closed = state.closed;
        status.received_bytes = state.received_bytes + sum(|record| &record.received_bytes);
        status.sent_bytes = state.sent_bytes + sum(|record| &record.sent_bytes);
    }
}
