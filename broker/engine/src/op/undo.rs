//! The way back from each change. The part that made an entry is the one that applies it.

use crate::api::{ContentId, MessageId};
use crate::model::{Core, DestinationId, Digest, MapId, QueuedMessage, ScopeId, State, Window};

#[derive(Clone, Copy)]
pub enum Undo {
    Queue(DestinationId, QueueUndo),
    Key(DestinationId, ScopeId, KeyUndo),
    /// The key and the old item are kept beside the undo log, so that it has nothing to drop.
    Item(DestinationId, MapId),
    /// Likewise the old details.
    Details(DestinationId, MessageId),
    Reference(ContentId),
    /// A message began to wait for a prepared key, under this entry.
    Waiter(MessageId),
}

#[derive(Clone, Copy)]
pub enum QueueUndo {
    Message(MessageId, Option<QueuedMessage>),
    /// Of a message that was all in its core.
    Removed(MessageId, Core),
    Added(MessageId),
    State(MessageId, State),
    Ids {
        next: MessageId,
        reserved: MessageId,
    },
}

#[derive(Clone, Copy)]
pub enum KeyUndo {
    Bound(u64, Option<Digest>),
    Window(u64, Option<(Digest, Window)>),
}

impl Undo {
    pub fn destination(&self) -> Option<DestinationId> {
        match *self {
            Self::Queue(id, _) | Self::Key(id, ..) | Self::Item(id, _) | Self::Details(id, _) => Some(id),
            Self::Reference(_) | Self::Waiter(_) => None,
        }
    }
}
