//! What takes a client from one engine of a replicated vhost to the next.

use super::{ConsumerKey, Credit, DeliveryTag, MessageId, SessionId, Subscribe, Xid};
use serde::{Deserialize, Serialize};

/// How far a client's link and its leader have come together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round {
    /// Rounds count up from 1, across all leaders.
    pub number: u64,
    /// How many of the client's commands have run.
    pub commands: u64,
}

/// For the link of a client that can reconnect. No protocol sees it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Mark {
    /// The answers to those commands come with it, in the same list of events.
    Round(Round),
    /// The consumer reads what follows this message.
    Position(ConsumerKey, MessageId),
    /// The delivery's message went back to its queue, so settling it does nothing.
    Forfeited(DeliveryTag),
}

/// A session as its link knows it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OpenSession {
    pub id: SessionId,
    pub has_failed: bool,
    pub is_tolerant: bool,
    pub shared_prefetch: u32,
    pub last_tag: DeliveryTag,
    /// This and the next list are worked off from their ends.
    pub consumers: Vec<OpenConsumer>,
    pub deliveries: Vec<OpenDelivery>,
    /// See [`JmsRequest::Watch`](super::JmsRequest::Watch).
    pub watches: Vec<(ConsumerKey, Option<String>)>,
    /// See [`JmsRequest::ClaimClientId`](super::JmsRequest::ClaimClientId).
    pub claim: Option<String>,
    /// Those that it had not prepared. Their steps are lost, so they are rolled back.
    pub branches: Vec<Xid>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenConsumer {
    pub subscribe: Subscribe,
    /// Of its deliveries. It wraps.
    pub count: u32,
    pub credit: Option<Credit>,
    /// Its last message, or the one before its start in a stream. Otherwise 0.
    pub position: MessageId,
}

/// A delivery that is not settled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenDelivery {
    pub tag: DeliveryTag,
    pub queue: String,
    /// 0 once it is [forfeited](Mark::Forfeited).
    pub id: MessageId,
    /// `None` for a get.
    pub consumer: Option<ConsumerKey>,
}
