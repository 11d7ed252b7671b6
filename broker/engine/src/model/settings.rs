//! How a queue or an exchange behaves, in no broker's dialect.

use crate::api::QueueKind;
use sluice_message::Message;

/// How an exchange routes, unless a plugin chooses for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routing {
    Direct,
    Fanout,
    Topic,
    Headers,
}

impl Routing {
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Topic => "topic",
            Self::Headers => "headers",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Direct, Self::Fanout, Self::Topic, Self::Headers].into_iter().find(|routing| routing.name() == name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overflow {
    #[default]
    DropHead,
    DropLowest,
    RejectPublish,
    /// Refuses the newcomer, and dead-letters it too.
    RejectAndDeadLetter,
}

/// What a queue makes of the priority that a sender gives.
#[derive(Clone, Copy, Debug, Default)]
pub enum SenderPriority {
    #[default]
    Ignored,
    UpTo(u8),
    /// There are two levels.
    HighAbove(u8),
    /// 0 to 9, and 4 for a message that names none.
    Jms,
}

#[derive(Clone, Debug, Default)]
pub struct QueueSettings {
    pub kind: QueueKind,
    /// If it is durable, it stores transient messages too.
    pub stores_all: bool,
    pub priority: SenderPriority,
    pub message_ttl_ms: Option<u64>,
    pub expires_ms: Option<u64>,
    pub max_length: Option<u64>,
    pub max_bytes: Option<u64>,
    pub max_age_ms: Option<u64>,
    pub overflow: Overflow,
    pub dead_letter_exchange: Option<String>,
    pub dead_letter_key: Option<String>,
    /// A dead letter that no queue takes is parked. `None` where nobody has said.
    pub at_least_once: Option<bool>,
    pub delivery_limit: Option<u64>,
    /// Nobody asked for that limit, so it may not discard a message.
    pub has_default_delivery_limit: bool,
    pub single_active: bool,
    /// The single active consumer is the one of highest priority, and not the oldest.
    pub elects_by_priority: bool,
    pub ack_timeout_ms: Option<u64>,
}

impl QueueSettings {
    /// The priority that orders a message, unless a plugin gives it another.
    #[inline]
    pub fn priority_of(&self, message: &Message) -> u8 {
        match self.priority {
            SenderPriority::Ignored => 0,
            SenderPriority::UpTo(most) => message.priority().unwrap_or(0).min(most),
            SenderPriority::Jms => message.priority().unwrap_or(4).min(9),
            SenderPriority::HighAbove(normal) => message.priority().is_some_and(|priority| priority > normal).into(),
        }
    }

    /// Whether the queue, if it is durable, stores this message.
    #[inline]
    pub fn stores(&self, message: &Message) -> bool {
        message.is_persistent() || self.stores_all
    }

    /// Whether so many messages, with so many bytes, are too many.
    #[inline]
    pub fn exceeded_by(&self, messages: u64, bytes: u64) -> bool {
        self.max_length.is_some_and(|most| messages > most) || self.max_bytes.is_some_and(|most| bytes > most)
    }

    /// Whether its dead letters are routed by the keys that they came with.
    #[inline]
    pub fn dead_letters_by_own_keys(&self) -> bool {
        self.dead_letter_exchange.is_some() && self.dead_letter_key.is_none()
    }

    #[inline]
    pub fn rejects_when_full(&self) -> bool {
        matches!(self.overflow, Overflow::RejectPublish | Overflow::RejectAndDeadLetter)
    }
}
