//! The branches of XA transactions that are in doubt, what is reserved for them, and the messages that wait for that.
//! `flow/xa` has what is done with them.

mod reservations;
mod table;
mod turn;

pub use table::InDoubt;
pub use turn::{Role, Turn};
