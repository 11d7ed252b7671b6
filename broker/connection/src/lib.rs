//! The connection loop that all of Sluice's protocols share: the socket, heartbeats, back-pressure in both directions,
//! the budget for large bodies, login and closing. A protocol crate adds a codec and a state machine.
//!
//! 1. Wrap the listener's connection in a [`Socket`], and decode the handshake from [`Socket::input`].
//! 2. Call [`log_in`], or [`authenticate`] and [`connect`] where the handshake has steps between them.
//! 3. Join the socket and the link in a [`ClientConnection`], with the [`Heartbeat`] that was agreed.
//! 4. Loop over [`ClientConnection::next`]. Turn bytes into requests, and events into bytes.
//!    [`ClientConnection::call`] waits for a reply that the protocol needs before it can go on.
//! 5. Write the last frame, and call [`ClientConnection::close`].
//!
//! ```no_run
//! # use sluice_connection::*;
//! # use sluice_engine::{Event, Request, SessionId};
//! # fn decode(_: &mut bytes::BytesMut) -> Option<Request> { None }
//! # fn encode(_: &Event, _: &mut bytes::BytesMut) {}
//! # async fn serve(mut connection: ClientConnection) {
//! loop {
//!     while let Some(request) = decode(connection.input()) {
//!         connection.request(SessionId(1), request);
//!     }
//!     match connection.next(true).await {
//!         Input::Events(events) => {
//!             for (_, event) in &events {
//!                 let output = connection.output();
//!                 encode(event, &mut output.bytes);
//!                 output.end_frame();
//!                 if let Event::Delivered(_, delivery) = event {
//!                     output.add_weight(delivery.weight());
//!                 }
//!             }
//!         }
//!         Input::Silent | Input::Gone(_) | Input::Closed(_) => break,
//!         _ => {}
//!     }
//! }
//! connection.close().await;
//! # }
//! ```
//!
//! The weight of every delivery must reach the output, even if the delivery is dropped: the engine sends no more than
//! a window ahead of what was written.
//!
//! By default the bytes wait in [`ByteBuffers`]. A protocol that parses in place, or writes large bodies from where
//! they are, implements [`Buffers`] itself, as AMQP 0-9-1 does. [`mapping`] holds the conventions by which a message
//! means the same in every protocol.

pub mod activemq;
mod buffers;
mod byte_buffers;
mod call;
mod client;
mod heartbeat;
mod known_queues;
mod login;
pub mod mapping;
mod socket;

pub use buffers::{Buffers, Closing};
pub use byte_buffers::{ByteBuffers, Output};
pub use call::{CallError, note, read_notes, transaction};
pub use client::{ClientConnection, Input, RESERVED_SESSIONS};
pub use heartbeat::Heartbeat;
pub use known_queues::{Knowledge, KnownQueues};
pub use login::{Credentials, Refusal, authenticate, connect, log_in, renew};
pub use socket::Socket;

/// 24 hex digits that nobody can guess, for the names of sessions and private queues.
pub fn unique_name() -> String {
    let random = || getrandom::u32().expect("the system has random bytes, or the broker would not have started");
    format!("{:08x}{:08x}{:08x}", random(), random(), random())
}
