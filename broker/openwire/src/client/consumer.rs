//! A JMS consumer, the queues that feed it, and the deliveries that it has yet to settle.

use crate::limits::MAX_GROUPS_SEEN;
use crate::wire::{Id, LocalId, MessageId};
use hashbrown::{HashMap, HashSet};
use sluice_engine::{ConsumerKey, DeliveryTag, Subscribe};
use std::collections::VecDeque;
use tokio::time::Instant;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// In place of a broker sequence: the client cannot say what its application has seen.
pub(super) const LAST_SEEN_UNKNOWN: i64 = -2;

const MAX_DECIDED: usize = 16;

pub(super) struct Consumer {
    connection: Box<[u8]>,
    local: LocalId,
    pub prefetch: u32,
    /// What each of its feeds subscribes with.
    pub options: Subscribe,
    /// By their queues.
    pub feeds: HashMap<String, ConsumerKey>,
    pub watches: Vec<ConsumerKey>,
    /// For a consumer of the advisories about temporary destinations: whether it hears of queues, and of topics.
    pub advised_of: [bool; 2],
    pub state: State,
    /// It has acked in a transaction.
    pub is_transacted: bool,
    /// By ascending tag.
    pub unsettled: VecDeque<Unsettled>,
    pub pull: Option<Pull>,
    groups_seen: HashSet<u64>,
    /// The tag and digest of its first delivery in each of the latest XA branches that have let go of theirs.
    decided: VecDeque<(DeliveryTag, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// More feeds are to come.
    Opening,
    Open,
    /// It gets no more credit.
    Closing,
}

/// One of the engine's consumers.
pub(super) struct Feed {
    pub consumer: LocalId,
    pub queue: String,
    pub source: Source,
    /// Stands for the queue in the ids of its entries. It is known before the first delivery.
    pub origin: String,
    /// Its deliveries so far, and the count at which the engine stops. Both wrap.
    pub count: u32,
    pub limit: u32,
    /// Its deliveries that take up the prefetch window.
    pub prefetched: u32,
    pub is_draining: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// A queue that the consumer has named.
    Queue,
    /// One that a watch has reported.
    Matched,
    /// The queue behind a subscription to topics.
    Topics,
}

#[derive(Clone, Copy)]
pub(super) struct Unsettled {
    pub tag: DeliveryTag,
    /// Of the message's id.
    pub digest: u64,
    pub feed: ConsumerKey,
    /// The application has been given it, so it is out of the prefetch window.
    pub is_seen: bool,
    /// It is acked in a transaction.
    pub is_staged: bool,
    /// The application has failed on it. The engine counts that first attempt when it goes back.
    pub has_failed: bool,
}

/// An ack in a transaction.
#[derive(Clone, Copy)]
pub(super) struct Staged {
    pub consumer: LocalId,
    pub tag: DeliveryTag,
}

/// A consumer without prefetch waits for one message.
#[derive(Clone, Copy)]
pub(super) struct Pull {
    pub deadline: Option<Instant>,
    /// Its time is up, and its feeds are asked for the last time.
    pub is_ending: bool,
}

impl Feed {
    pub fn new(consumer: LocalId, queue: &str, source: Source) -> Self {
        let (queue, origin) = (queue.into(), String::new());
        Self { consumer, queue, source, origin, count: 0, limit: 0, prefetched: 0, is_draining: false }
    }

    /// A queue that is made again numbers its messages anew, but has another serial.
    pub fn set_origin(&mut self, serial: u64) {
        self.origin = format!("ID:sluice-{:016x}", xxh3_64_with_seed(self.queue.as_bytes(), serial));
    }
}

impl Consumer {
    pub fn new(id: Id<'_>, prefetch: u32, options: Subscribe) -> Self {
        Self {
            connection: id.connection.into(),
            local: id.local,
            prefetch,
            options,
            feeds: HashMap::new(),
            watches: Vec::new(),
            advised_of: [false; 2],
            state: State::Opening,
            is_transacted: false,
            unsettled: VecDeque::new(),
            pull: None,
            groups_seen: HashSet::new(),
            decided: VecDeque::new(),
        }
    }

    #[inline]
    pub fn id(&self) -> Id<'_> {
        Id { connection: &self.connection, local: self.local }
    }

    #[inline]
    pub fn position_of(&self, tag: DeliveryTag) -> Option<usize> {
        if self.unsettled.front()?.tag == tag {
            return Some(0);
        }
        self.unsettled.binary_search_by_key(&tag, |it| it.tag).ok()
    }

    /// After a failover, a client may name a message by the tag of its delivery on the old connection.
    #[inline]
    pub fn find(&self, id: &MessageId<'_>) -> Option<usize> {
        let (tag, digest) = (DeliveryTag(id.broker_sequence.cast_unsigned()), id.digest());
        let tagged = self.position_of(tag).filter(|index| self.unsettled[*index].digest == digest);
        tagged.or_else(|| self.unsettled.iter().position(|it| it.digest == digest))
    }

    pub fn note_decided(&mut self, tag: DeliveryTag) {
        let Some(index) = self.position_of(tag) else { return };
        self.decided.truncate(MAX_DECIDED - 1);
        self.decided.push_front((tag, self.unsettled[index].digest));
    }

    /// A client that has not heard of a branch's end, as after an administrator's decision, begins its next ack with
    /// that branch's first delivery. Returns where the deliveries after such a one begin.
    pub fn after_decided(&self, id: &MessageId<'_>) -> Option<usize> {
        let tag = DeliveryTag(id.broker_sequence.cast_unsigned());
        let is_decided = self.decided.iter().any(|it| it.0 == tag && it.1 == id.digest());
        is_decided.then(|| self.unsettled.partition_point(|it| it.tag <= tag))
    }

    /// After a rollback the client gives those deliveries to the application again, and no work on them may commit.
    pub fn forget_decided(&mut self) {
        self.decided.clear();
    }

    /// Whether this is the first message that it gets of a group.
    pub fn meets_group(&mut self, group: &[u8]) -> bool {
        let digest = xxh3_64(group);
        if self.groups_seen.len() == MAX_GROUPS_SEEN && !self.groups_seen.contains(&digest) {
            self.groups_seen.clear();
        }
        self.groups_seen.insert(digest)
    }
}
