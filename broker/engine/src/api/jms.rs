//! What JMS and ActiveMQ's destinations need beyond queues, bindings and consumers.

use super::{ConsumerKey, DeliveryTag};
use serde::{Deserialize, Serialize};

/// Where a message goes that a consumer has given up on, if its queue has no dead-letter exchange.
pub const DEAD_LETTER_QUEUE: &str = "ActiveMQ.DLQ";
/// Holds a message for its `x-delay`, and then passes it to `amq.topic`.
pub const SCHEDULED_EXCHANGE: &str = "amq.topic.scheduled";
/// Starts the names of the exclusive queues that stand for temporary destinations.
pub const TEMPORARY_PREFIX: &str = "amq.temp-";
/// A consumer's argument: while a queue has such consumers, one of them gets all, and every other stands by.
pub const EXCLUSIVE_CONSUMER: &str = "x-exclusive-consumer";
/// A queue's argument: it is ordered by JMS's priorities, 0 to 9, where a message that names none has 4.
pub const JMS_PRIORITY: &str = "x-jms-priority";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum JmsRequest {
    /// Makes a durable queue, unless one of that name exists in any shape, and binds a virtual topic's consumer queue
    /// to its topic. Only what is missing needs a right. With `answer` it replies `Done`; without, it has no reply and
    /// never fails, so that it can go ahead of a publish.
    ProvideQueue { name: String, answer: bool },
    /// Gives a queue this switch for good, with the right to send to it. No reply, and it never fails.
    SwitchOn { queue: String, switch: Switch },
    /// Makes [`SCHEDULED_EXCHANGE`], with the right to send to it. No reply, and it never fails.
    ProvideScheduler,
    /// Reports by [`Event::Watched`](super::Event::Watched) the shared queues that fit a pattern and that the client
    /// may read, or with `None` all temporary destinations: first those that exist, and then as they come and go.
    /// Replies `Done` between the two. `Unsubscribe` ends it.
    Watch { key: ConsumerKey, pattern: Option<String> },
    /// Makes the client the only one with its `client_id`. It disconnects a holder with the same user and the same
    /// `connection`, which is this client before it reconnected; any other holder locks it out. Replies `Done`.
    ClaimClientId { connection: String },
    /// Rejects a delivery. Unless its queue has a dead-letter exchange, it goes to [`DEAD_LETTER_QUEUE`]. No reply.
    Poison { tag: DeliveryTag, cause: String },
    /// Replies `Count`, with a number that tells a queue which the client may read from earlier ones of its name.
    Serial { queue: String },
    /// Counts a failed attempt at a delivery which its client keeps, to try again by itself. No reply.
    CountAttempt { tag: DeliveryTag },
}

/// A queue's argument that a message calls for. A plugin that names it in its manifest is then attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Switch {
    Delay,
    Groups,
}

impl Switch {
    pub fn argument(self) -> &'static str {
        match self {
            Self::Delay => "x-jms-delay",
            Self::Groups => "x-jms-groups",
        }
    }
}

/// A queue has come or gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watched {
    pub key: ConsumerKey,
    pub queue: String,
    pub exists: bool,
}
