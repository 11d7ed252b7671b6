//! A `failover:` client repeats each send that it had no response to, and each XA branch whose end it has not heard of.
//! So that neither takes effect twice, its connection keeps notes of the latest. They outlast a crash and a failover.

use super::Client;
use super::pending::Pending;
use crate::exception::Exception;
use crate::handshake::Login;
use crate::wire::MessageId;
use bytes::Bytes;
use hashbrown::HashSet;
use sluice_connection::mapping::now_ms;
use sluice_connection::read_notes;
use sluice_engine::{Note, Reply, Step, Xid};
use std::collections::VecDeque;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

/// The 1 is the format's version. A key goes on with its connection, its ring and its slot; a value is the entry's
/// number and the digest of a message's id or of an XID.
const PREFIX: &[u8] = b"openwire1/";
const SENDS: u8 = b's';
const BRANCHES: u8 = b'x';
/// How long a client has to come back.
const KEPT_MS: u64 = 3_600_000;
/// The ring of sends grows to its full size once so many wait at a time.
const SMALL_SLOTS: u16 = 64;
const PIPELINED: usize = 8;
const MAX_SLOTS: u16 = 1_024;

pub(super) struct History {
    /// Of this connection's notes.
    prefix: Vec<u8>,
    sends: Ring,
    branches: Ring,
    /// The branches that have been noted since the client came, the latest last.
    noted: VecDeque<u64>,
}

/// Notes of which the newest takes the place of the oldest.
struct Ring {
    prefix: Vec<u8>,
    slots: u16,
    next_slot: u16,
    /// No slot from here on has a note.
    used_slots: u16,
    entries: u64,
    /// What the notes said when the client came back.
    recalled: HashSet<u64>,
}

impl History {
    pub fn new(login: &Login) -> Self {
        let owner = xxh3_128(format!("{}\0{}", login.user, login.connection_id).as_bytes());
        let prefix = [PREFIX, &owner.to_be_bytes()].concat();
        let ring = |name, slots| Ring::new([&prefix[..], &[name]].concat(), slots);
        Self { sends: ring(SENDS, SMALL_SLOTS), branches: ring(BRANCHES, MAX_SLOTS), noted: VecDeque::new(), prefix }
    }

    fn recall(&mut self, key: &[u8], value: &[u8]) {
        let (Some(&[ring, high, low]), ([entry, digest], [])) = (key.last_chunk(), value.as_chunks()) else { return };
        let ring = if ring == BRANCHES { &mut self.branches } else { &mut self.sends };
        ring.recall(u16::from_be_bytes([high, low]), u64::from_be_bytes(*entry), u64::from_be_bytes(*digest));
    }
}

impl Ring {
    fn new(prefix: Vec<u8>, slots: u16) -> Self {
        Self { prefix, slots, next_slot: 0, used_slots: 0, entries: 0, recalled: HashSet::new() }
    }

    fn note(&self, slot: u16, value: Option<Bytes>) -> Step {
        let key = [&self.prefix[..], &slot.to_be_bytes()].concat().into();
        Step::Note(Note { queue: None, key, value, ttl_ms: Some(KEPT_MS), with_message: false })
    }

    fn add(&mut self, digest: u64) -> Step {
        let slot = self.next_slot % self.slots;
        (self.entries, self.next_slot, self.used_slots) = (self.entries + 1, slot + 1, self.used_slots.max(slot + 1));
        self.note(slot, Some([self.entries, digest].map(u64::to_be_bytes).concat().into()))
    }

    fn recall(&mut self, slot: u16, entry: u64, digest: u64) {
        let after = slot.saturating_add(1);
        self.recalled.insert(digest);
        self.used_slots = self.used_slots.max(after);
        if after > SMALL_SLOTS {
            self.slots = MAX_SLOTS;
        }
        if entry > self.entries {
            (self.entries, self.next_slot) = (entry, after);
        }
    }

    /// The digest is worked out only for a client that has come back.
    #[inline]
    fn recalls(&self, digest: impl FnOnce() -> u64) -> bool {
        !self.recalled.is_empty() && self.recalled.contains(&digest())
    }

    fn erasures(&self) -> impl Iterator<Item = Step> {
        (0..self.used_slots).map(|slot| self.note(slot, None))
    }
}

fn digest_of(xid: &Xid) -> u64 {
    xxh3_64_with_seed(&xid.branch, xxh3_64_with_seed(&xid.global, xid.format.cast_unsigned().into()))
}

impl Client {
    pub(super) async fn recall_history(&mut self) -> Result<(), Exception> {
        let mut after = None;
        while let Some(history) = self.history.as_ref().filter(|_| self.login.is_reconnect) {
            let Reply::Notes(page) = self.ask(read_notes(None, &history.prefix, after.take())).await? else { break };
            let Some(((last, _), history)) = page.last().zip(self.history.as_mut()) else { break };
            page.iter().for_each(|(key, value)| history.recall(key, value));
            after = Some(last.clone());
            if history.branches.used_slots > 0 {
                self.xa_since_ms.get_or_insert_with(|| now_ms().cast_signed());
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn was_sent(&self, id: &MessageId<'_>) -> bool {
        self.history.as_ref().is_some_and(|history| history.sends.recalls(|| id.digest()))
    }

    /// The step that goes with a send, if the client would repeat it.
    #[inline]
    pub(super) fn note_sent(&mut self, id: &MessageId<'_>) -> Option<Step> {
        let ring = &mut self.history.as_mut()?.sends;
        if self.pending.len() >= PIPELINED {
            ring.slots = MAX_SLOTS;
        }
        Some(ring.add(id.digest()))
    }

    /// Whether the client worked in this branch before it lost its connection.
    pub(super) fn is_replayed(&self, xid: &Xid) -> bool {
        self.history.as_ref().is_some_and(|history| history.branches.recalls(|| digest_of(xid)))
    }

    /// Goes ahead of a step in a branch. The response to the branch's `End` then waits until the note is on disk.
    pub(super) fn note_branch(&mut self, xid: &Xid) {
        let Some(History { branches, noted, .. }) = self.history.as_deref_mut() else { return };
        let digest = digest_of(xid);
        if noted.iter().rev().any(|other| *other == digest) {
            return;
        }
        if noted.len() == usize::from(MAX_SLOTS) {
            noted.pop_front();
        }
        noted.push_back(digest);
        let note = branches.add(digest);
        self.commit_alone([note].into_iter(), Pending::Noted(xid.clone().into()));
    }

    pub(super) fn forget_history(&mut self) {
        if let Some(history) = self.history.take().filter(|it| it.sends.used_slots + it.branches.used_slots > 0) {
            self.commit_alone(history.sends.erasures().chain(history.branches.erasures()), Pending::Ignored);
        }
    }
}
