//! Clients, their sessions and their consumers: the engine's side of a connection.

mod absences;
mod access;
mod branch;
mod branches;
mod consumer;
mod consumers;
mod credit;
mod deliveries;
mod jms;
mod jms_tables;
mod outbox;
mod returns;
mod rights;
mod ring;
mod state;
mod table;
mod tolerance;
mod topics;
mod transaction;

pub use absences::Absent;
pub use access::{check_not_locked, locked};
pub use branch::{OpenBranch, OpenStep, Restart, RolledBack};
pub use consumer::{Consumer, ConsumerState, ReadCursor};
pub use rights::Right;
pub use state::{Progress, Session, TxStep};
pub use table::Sessions;
