//! The audit trail: who changed what, and who failed to log in.
//!
//! Each node appends its entries to files of its own, apart from every vhost's store, and keeps copies of the other
//! members'. Each [`AuditClass`] has its own files and its own share of the room.

mod actor;
mod copies;
mod entry;
mod search;
mod series;
#[cfg(test)]
mod tests;
mod trail;

pub use actor::acting;
pub(crate) use actor::{attribute, configuring, current_actor};
pub use entry::{AuditClass, AuditEntry};
pub use search::{AuditPage, AuditQuery};
pub(crate) use trail::{Noted, Trail};
