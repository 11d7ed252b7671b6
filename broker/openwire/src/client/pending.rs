//! What each answer of the engine's is for.

use super::consumer::Staged;
use crate::wire::{LocalId, TransactionStep};
use sluice_engine::{ConsumerKey, Xid};

pub(super) enum Pending {
    Ignored,
    /// [`Client::ask`] waits for it.
    Asked,
    /// A command that ends with this request.
    Command(Option<i32>),
    Send(Receipt),
    Commit(Option<i32>, Vec<Staged>),
    Xa(XaCommand),
    /// The note by which a branch is known when it is replayed.
    Noted(Box<Xid>),
    /// The serial number of a feed's queue.
    Origin(ConsumerKey),
    /// A queue that a consumer reads from now on.
    Feed(ConsumerKey),
}

/// What a sender is told once its message is safe.
pub(super) struct Receipt {
    pub asked: Option<i32>,
    /// For a sender that does not wait: whose window the message takes up, and by how much.
    pub window: Option<(LocalId, i32)>,
}

/// A step of an XA transaction.
pub(super) struct XaCommand {
    pub asked: Option<i32>,
    pub step: TransactionStep,
    /// The client worked in its branch before it lost its connection.
    pub is_replayed: bool,
}
