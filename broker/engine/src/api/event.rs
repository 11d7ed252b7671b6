//! What the engine tells a client.

use super::{ConsumerKey, Cursor, DeliveryTag, Error, MessageId, Millis};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sluice_message::Message;

/// Something for one session. A session's events come in order, each only once what it vouches for is on disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// This many more of the publishes that asked for a confirm are accepted.
    Confirmed(u32),
    /// The next such publish was refused, for this reason.
    Nacked(String),
    /// A mandatory message found no queue.
    Returned(Message),
    Delivered(ConsumerKey, Delivery),
    /// The consumer's queue was deleted, or a browser has seen all.
    ConsumerEnded(ConsumerKey),
    /// The consumer has no credit left, and this is now the count of its deliveries. See [`Credit`](super::Credit).
    Drained(ConsumerKey, u32),
    /// A branch of an XA transaction has ended, in which this session had settled deliveries.
    BranchEnded(Box<super::BranchEnd>),
    Reply(Reply),
    /// See [`JmsRequest::Watch`](super::JmsRequest::Watch).
    Watched(Box<super::Watched>),
    /// A request failed, or a delivery was held for too long. The session now waits for `Close`.
    Failed(Box<Failure>),
    /// The session's last event.
    Closed,
    /// The client's last event.
    Disconnected,
    Mark(super::Mark),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub error: Error,
    pub during: During,
}

/// What a session failed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum During {
    /// The oldest request that still awaits its reply.
    Request,
    Publish,
    Settle(super::Outcome),
    /// No request: the acknowledgement timeout.
    Waiting,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub tag: DeliveryTag,
    pub id: MessageId,
    pub redelivered: bool,
    /// Earlier deliveries that were requeued or lost. One that a crash may have cut short counts too.
    pub failed_attempts: u32,
    pub(crate) message: Message,
    /// What the message is yet to be given. The receiver's thread does that, as the engine's time is scarcer.
    pub(crate) priority: Option<u8>,
}

impl Delivery {
    /// The opposite of [`Self::parts`].
    pub fn from_parts(
        tag: DeliveryTag,
        id: MessageId,
        redelivered: bool,
        message: Message,
        priority: Option<u8>,
    ) -> Self {
        Self { tag, id, redelivered, failed_attempts: 0, message, priority }
    }

    pub fn to_message(&self) -> Message {
        let mut message = self.message.clone();
        self.priority.into_iter().for_each(|priority| message.set_priority(priority));
        message
    }

    /// For a receiver that encodes the message anyway: the message, and the priority to write in place of its own.
    #[inline]
    pub fn parts(&self) -> (&Message, Option<u8>) {
        (&self.message, self.priority)
    }

    /// See [`Message::prefetch_whole`].
    #[inline]
    pub fn prefetch(&self) {
        self.message.prefetch_whole();
    }

    /// What to report with [`Command::Written`](super::Command::Written), for each delivery, a get's too, and also
    /// for one that is discarded.
    #[inline]
    pub fn weight(&self) -> usize {
        self.message.size() + 128
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Count(u64),
    Queue {
        ready: u64,
        consumers: u32,
    },
    /// The message, if there was one, and how many still wait.
    Got(Option<Box<Delivery>>, u64),
    /// Keys and values, by ascending key. Fewer than asked for come where they are large; none means the end.
    Notes(Vec<(Bytes, Bytes)>),
    /// Messages, and where to go on if there may be more.
    Page(Vec<Browsed>, Option<Cursor>),
    Key(Option<KeyInfo>),
    Bulk(Box<BulkOutcome>),
    /// See [`Request::Tolerate`](super::Request::Tolerate).
    Refused(Box<Error>),
    Xa(Box<super::XaResult>),
}

/// What an operator's work on many messages came to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BulkOutcome {
    pub done: u64,
    /// How many were left as they were.
    pub left: u64,
    /// The first [`MAX_PAGE_ITEMS`](crate::limits::MAX_PAGE_ITEMS) of those, each with the reason.
    pub reasons: Vec<(MessageId, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Browsed {
    pub id: MessageId,
    pub state: MessageState,
    pub priority: u8,
    pub arrival: Millis,
    pub redelivered: bool,
    pub delivery_count: u32,
    pub message: Message,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MessageState {
    Ready,
    Unacked,
    /// With no time, until it is released.
    Held {
        by: String,
        until: Option<Millis>,
    },
    /// Its stored bytes fail their checksum, so it is shown empty.
    Damaged,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyInfo {
    pub holder: MessageId,
    /// `delivered`, `removed` or `elapsed`.
    pub until: String,
    pub expires: Option<Millis>,
}
