//! What Sluice's protocols share to translate between a socket and the engine.
//!
//! A protocol reads its first frame from a [`Socket`], calls [`log_in`], and joins the two in a [`Wire`]. From then on
//! it loops over [`Wire::next`], turning bytes into requests and events into bytes. [`mapping`] holds the conventions
//! by which a message means the same in every protocol.

mod call;
mod login;
pub mod mapping;
mod socket;
mod wire;

pub use call::{CallError, note, read_notes, transaction};
pub use login::{Credentials, Refusal, log_in};
pub use socket::{Output, Socket};
pub use wire::{Input, Pulse, Wire};

/// 24 hex digits that nobody can guess, for the names of sessions and private queues.
pub fn unique_name() -> String {
    let random = || getrandom::u32().expect("the system has random bytes, or the broker would not have started");
    format!("{:08x}{:08x}{:08x}", random(), random(), random())
}
