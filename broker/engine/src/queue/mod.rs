//! What each destination holds: its messages in order, their contents, and its notes. An exchange or a user has only
//! the messages that its plugins hold.

mod contents;
mod cores;
mod expiry;
mod index;
mod offers;
mod order;
mod own_notes;
mod read_ahead;
mod restraints;
mod state;
mod streams;
mod table;

pub use contents::Contents;
pub use index::QueueIndex;
pub use own_notes::{ANSWERS_NOTES, CLIENT_NOTES, CONSUMED_NOTE, LIFETIME_NOTE, Lifetime, client_note};
pub use own_notes::{LOBBY_NOTE, Lobby, state_version_note};
pub use read_ahead::{AHEAD_BYTES, reach_of};
pub use state::{Deferral, Queue};
pub use table::Queues;
