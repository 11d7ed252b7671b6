//! The end of a bridge that messages come from.

use crate::fault::Fault;
use crate::parcel::{Id, Parcel};
use futures_util::future::BoxFuture;
use sluice_message::Message;

pub trait Source: Send {
    /// Whether its parcels have ids.
    fn has_ids(&self) -> bool {
        false
    }

    /// Sends what was settled, and waits for news. Without `has_room` it takes in no more messages. Cancel-safe.
    fn next(&mut self, has_room: bool) -> BoxFuture<'_, Result<Vec<News>, Fault>>;

    /// Settles all up to this tag. Once that is for good, the ids come back as [`News::Settled`].
    fn ack_through(&mut self, tag: u64, ids: Vec<Id>);

    /// Whether nothing that it was told to settle would be undone by dropping it.
    fn is_at_rest(&self) -> bool {
        true
    }

    /// Only a local queue has it. Any other source is settled in order, and what it gave is parked by the bridge.
    fn one_by_one(&mut self) -> Option<&mut dyn SettlesOne> {
        None
    }
}

pub trait SettlesOne {
    fn settle(&mut self, tag: u64, outcome: sluice_engine::Outcome);
    /// Dead-letters or parks it.
    fn refuse(&mut self, tag: u64, reason: String);
    /// Tells of ids that are no longer in the queue, as [`News::Settled`], once that is on disk.
    fn vouch_for(&mut self, ids: Vec<Id>);
}

pub enum News {
    /// Tags follow one another.
    Parcel(Parcel),
    /// It has a tag like any other. The message is what could be saved of it.
    Unreadable {
        tag: u64,
        message: Message,
        reason: String,
    },
    Settled(Vec<Id>),
    /// How many messages it has that are not settled.
    Backlog(u64),
    /// Where the bridge is to go on reading a stream that keeps no positions itself.
    Position(u64),
}

impl News {
    /// For a source that must translate what it gets.
    pub fn of(tag: u64, id: Option<Id>, message: Result<Message, String>, body: &[u8]) -> Self {
        match message {
            Ok(message) => Self::Parcel(Parcel { tag, id, message }),
            Err(reason) => {
                let mut message = Message::new("", "", body.to_vec()).expect("an empty address fits");
                message.set_persistent(true);
                Self::Unreadable { tag, message, reason }
            }
        }
    }
}
