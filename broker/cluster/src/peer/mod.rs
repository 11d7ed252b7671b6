//! The protocol between members: a handshake, then requests and answers in turn on each connection.
//!
//! A snapshot or a forwarded client takes a connection over after its first request.

mod connection;
mod dial;
pub mod forward;
mod handshake;
mod network;
pub mod snapshot;

pub use connection::{PeerConnection, within};
pub use dial::{Dialer, MAX_IDLE, Peers};
pub use handshake::Secret;
pub use network::Network;
