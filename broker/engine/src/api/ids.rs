//! How clients name things.

use serde::{Deserialize, Serialize};
use sluice_abi::Attachment;

/// The durable queue that takes what is parked.
pub const FAILED_QUEUE: &str = "sluice.failed";

/// A header of a message that was routed by another broker, with its exchange and routing key. If the broker itself
/// publishes such a message to a queue, the message gets that address back, and goes straight to the queue's chain.
pub const KEPT_ADDRESS: &str = "x-sluice-kept-address";

/// A connection, of any protocol. The caller chooses it, and does not use it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClientId(pub u64);

/// An ordered stream of requests and events within a connection, such as an AMQP channel. The client chooses it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(pub u32);

/// A consumer within its session. The client chooses it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConsumerKey(pub u32);

/// A delivery within its session. They count up from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeliveryTag(pub u64);

/// A message within its queue. They ascend, and no later queue of its name uses them again; a stream's offset is the id less 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MessageId(pub u64);

impl MessageId {
    /// Stands for no message, in a trace or a host call.
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const FIRST: Self = Self(1);

    #[inline]
    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    #[inline]
    pub(crate) fn if_any(self) -> Option<Self> {
        (self != Self::NONE).then_some(self)
    }
}

impl std::fmt::Display for MessageId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

/// What a chain is attached to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Destination {
    Queue(String),
    Exchange(String),
    User(String),
}

impl Destination {
    pub(crate) fn new(attachment: Attachment, name: &str) -> Self {
        match attachment {
            Attachment::Queue => Self::Queue(name.into()),
            Attachment::Exchange => Self::Exchange(name.into()),
            Attachment::User => Self::User(name.into()),
        }
    }

    pub(crate) fn attachment(&self) -> Attachment {
        match self {
            Self::Queue(_) => Attachment::Queue,
            Self::Exchange(_) => Attachment::Exchange,
            Self::User(_) => Attachment::User,
        }
    }

    pub fn name(&self) -> &str {
        let (Self::Queue(name) | Self::Exchange(name) | Self::User(name)) = self;
        name
    }

    /// `queue`, `exchange` or `user`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Queue(_) => "queue",
            Self::Exchange(_) => "exchange",
            Self::User(_) => "user",
        }
    }
}
