//! The protocol between members: a handshake, then requests and answers in turn on each connection.
//!
//! A snapshot or a forwarded client takes a connection over after its first request.

mod connection;
mod dial;
pub mod forward;
mod handshake;
mod network;
mod port;
mod repair;
pub mod snapshot;
mod tls;

pub use connection::{PeerConnection, within};
pub use dial::{Dialer, MAX_IDLE, Peers};
pub use network::Network;
pub use port::Port;
pub use repair::Mender;
