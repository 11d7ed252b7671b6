//! A `failover:` client repeats each send that it had no response to. So that such a message is stored once, its
//! connection keeps a ring of notes, each committed with one of its latest sends. They outlast a crash and a failover.

use super::Client;
use super::answers::Pending;
use crate::exception::Exception;
use crate::handshake::Login;
use crate::wire::MessageId;
use bytes::Bytes;
use hashbrown::HashSet;
use sluice_connection::read_notes;
use sluice_engine::{Note, Reply, Step};
use xxhash_rust::xxh3::xxh3_128;

/// The 1 is the format's version: the key ends in the slot, and the value is the send's number and its id's digest.
const PREFIX: &[u8] = b"openwire1/";
/// How long a client has to come back.
const KEPT_MS: u64 = 3_600_000;
/// A ring grows to its full size once so many sends wait at a time.
const SMALL_SLOTS: u16 = 64;
const PIPELINED: usize = 8;
const MAX_SLOTS: u16 = 1_024;

pub(super) struct SentLog {
    /// Of this connection's notes.
    prefix: Vec<u8>,
    slots: u16,
    next_slot: u16,
    /// No slot from here on has a note.
    used_slots: u16,
    sends: u64,
    /// What the notes said when the client came back.
    recalled: HashSet<u64>,
}

impl SentLog {
    pub fn new(login: &Login) -> Self {
        let owner = xxh3_128(format!("{}\0{}", login.user, login.connection_id).as_bytes());
        let prefix = [PREFIX, &owner.to_be_bytes()].concat();
        Self { prefix, slots: SMALL_SLOTS, next_slot: 0, used_slots: 0, sends: 0, recalled: HashSet::new() }
    }

    fn note(&self, slot: u16, value: Option<Bytes>) -> Step {
        let key = [&self.prefix[..], &slot.to_be_bytes()].concat().into();
        Step::Note(Note { queue: None, key, value, ttl_ms: Some(KEPT_MS), with_message: false })
    }

    fn recall(&mut self, key: &[u8], value: &[u8]) {
        let (Some(&slot), ([send, digest], [])) = (key.last_chunk(), value.as_chunks()) else { return };
        let (after, send) = (u16::from_be_bytes(slot).saturating_add(1), u64::from_be_bytes(*send));
        self.recalled.insert(u64::from_be_bytes(*digest));
        self.used_slots = self.used_slots.max(after);
        if after > SMALL_SLOTS {
            self.slots = MAX_SLOTS;
        }
        if send > self.sends {
            (self.sends, self.next_slot) = (send, after);
        }
    }
}

impl Client {
    pub(super) async fn recall_sent(&mut self) -> Result<(), Exception> {
        let mut after = None;
        while let Some(log) = self.sent.as_ref().filter(|_| self.login.is_reconnect) {
            let Reply::Notes(page) = self.ask(read_notes(None, &log.prefix, after.take())).await? else { break };
            let Some(((last, _), log)) = page.last().zip(self.sent.as_mut()) else { break };
            page.iter().for_each(|(key, value)| log.recall(key, value));
            after = Some(last.clone());
        }
        Ok(())
    }

    #[inline]
    pub(super) fn was_sent(&self, id: &MessageId<'_>) -> bool {
        self.sent.as_ref().is_some_and(|log| !log.recalled.is_empty() && log.recalled.contains(&id.digest()))
    }

    /// The step that goes with a send, if the client would repeat it.
    #[inline]
    pub(super) fn note_sent(&mut self, id: &MessageId<'_>) -> Option<Step> {
        let log = self.sent.as_mut()?;
        if self.pending.len() >= PIPELINED {
            log.slots = MAX_SLOTS;
        }
        let slot = log.next_slot % log.slots;
        (log.sends, log.next_slot, log.used_slots) = (log.sends + 1, slot + 1, log.used_slots.max(slot + 1));
        Some(log.note(slot, Some([log.sends, id.digest()].map(u64::to_be_bytes).concat().into())))
    }

    pub(super) fn forget_sent(&mut self) {
        if let Some(log) = self.sent.take().filter(|log| log.used_slots > 0) {
            self.commit_alone((0..log.used_slots).map(|slot| log.note(slot, None)), Pending::Ignored);
        }
    }
}
