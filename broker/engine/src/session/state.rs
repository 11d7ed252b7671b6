//! A client, and a session: an ordered stream of requests and events, with the deliveries that it has yet to settle.

use super::rights::Rights;
use crate::api::{
    BatchNumber, BulkOutcome, ClientId, ConsumerKey, DeliveryTag, Error, ErrorKind, MessageId, Note, Outcome, Publish,
    SessionId, Settle,
};
use crate::collections::SortedMap;
use crate::model::{ConsumerId, DestinationId, Identity, SessionKey, Unacked};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub struct Client {
    pub identity: Arc<Identity>,
    pub rights: Rights,
    pub sessions: BTreeMap<SessionId, SessionKey>,
    /// The weight of the deliveries that have not left the process.
    pub unwritten: usize,
    /// Consumers that wait for that to fall.
    pub starved: Vec<ConsumerId>,
    /// So does a get.
    pub awaits_room: bool,
    pub exclusive: BTreeSet<DestinationId>,
    /// What its open transactions hold.
    pub staged_bytes: usize,
    /// A new session's events wait for this batch, so that they follow those of a closed one with the same id.
    pub floor: BatchNumber,
    /// The next engine will take it back.
    pub can_reconnect: bool,
}

pub struct Session {
    pub client: ClientId,
    pub id: SessionId,
    pub identity: Arc<Identity>,
    /// The batch that its latest event waits for.
    pub(super) barrier: BatchNumber,
    pub failed: bool,
    /// Its oldest delivery, when those that it has prefetched were last given more time.
    pub(super) oldest_seen: DeliveryTag,
    /// A request that fails does not end it.
    pub is_tolerant: bool,
    /// Its transactions of which a step failed, each with the error that its commit will get.
    pub spoiled: BTreeMap<u32, Error>,
    pub(super) last_tag: DeliveryTag,
    /// The tags up to this one are of earlier engines.
    pub inherited_tags: DeliveryTag,
    pub unacked: SortedMap<Unacked>,
    pub consumers: BTreeMap<ConsumerKey, ConsumerId>,
    pub shared_prefetch: u32,
    /// Its consumers' unsettled deliveries.
    pub(super) in_flight: u32,
    pub transactions: BTreeMap<u32, Transaction>,
    /// Of a request that takes more than one slice.
    pub(super) progress: Option<Progress>,
    pub confirms: bool,
    pub published: u64,
    pub delivered: u64,
}

#[derive(Default)]
pub struct Transaction {
    pub steps: Vec<TxStep>,
    pub(super) bytes: usize,
}

pub enum TxStep {
    Publish(Publish),
    /// The delivery has left the session's list, with this tag.
    Settle(DeliveryTag, Unacked, Outcome),
    Note(Note),
}

/// How far a walk over a queue's messages has come.
pub struct Progress {
    pub queue: DestinationId,
    pub next: MessageId,
    /// Messages that came after it began are left alone.
    pub below: MessageId,
    pub outcome: BulkOutcome,
}

impl Session {
    pub(super) fn new(client: ClientId, id: SessionId, owner: &Client) -> Self {
        Self {
            client,
            id,
            identity: owner.identity.clone(),
            barrier: owner.floor,
            failed: false,
            oldest_seen: DeliveryTag(0),
            is_tolerant: false,
            spoiled: BTreeMap::new(),
            last_tag: DeliveryTag(0),
            inherited_tags: DeliveryTag(0),
            unacked: SortedMap::default(),
            consumers: BTreeMap::new(),
            shared_prefetch: 0,
            in_flight: 0,
            transactions: BTreeMap::new(),
            progress: None,
            confirms: false,
            published: 0,
            delivered: 0,
        }
    }

    /// The lowest and the highest tag that a settlement covers.
    pub fn span_of(&self, settle: &Settle) -> Result<(DeliveryTag, DeliveryTag), Error> {
        let (lowest, Settle { tag, multiple, .. }) = (DeliveryTag(0), *settle);
        if tag == lowest && multiple {
            return Ok((lowest, DeliveryTag(self.unacked.last().map_or(0, |last| last.0))));
        }
        self.unacked_with(tag).map(|_| (if multiple { lowest } else { tag }, tag))
    }

    #[inline]
    pub fn unacked_with(&self, DeliveryTag(tag): DeliveryTag) -> Result<&Unacked, Error> {
        self.unacked.get(tag).ok_or_else(|| ErrorKind::PreconditionFailed.with(format!("unknown delivery tag {tag}")))
    }

    #[inline]
    pub fn first_in(&self, (from, to): (DeliveryTag, DeliveryTag)) -> Option<(DeliveryTag, Unacked)> {
        self.unacked.at_least(from.0).map(|&(tag, unacked)| (DeliveryTag(tag), unacked)).filter(|(tag, _)| *tag <= to)
    }
}
