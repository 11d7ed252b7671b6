//! Every byte that members send each other, and that a replica stores beside its engine's log.
//!
//! No encoding is derived. Each type's layout is written out here, so no edit of the engine's, the runtime's or
//! openraft's types can change a byte: a new field or variant does not compile until it has its line, which says in
//! which version it first appears and what an older member gets instead. [`layout`] explains the tables. Values are
//! read into, and written from, the types that use them, so a forwarded publish is not converted on its way.
//!
//! A released version never changes, and `golden/` has its bytes.

mod codec;
mod commands;
mod events;
pub mod fingerprint;
pub mod handover;
mod layout;
pub mod peer;
mod primitives;
mod raft;
mod status;
pub mod stored;
#[cfg(test)]
mod tests;
mod views;
mod xa;

pub use codec::{Format, Version, decode, encode};
