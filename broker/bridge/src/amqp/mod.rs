//! An AMQP 0-9-1 client with one channel, which takes the engine's requests and gives its events. So the code that
//! reads and fills a queue is the same here and there.
//!
//! It is built on the broker's own codec, which leaves properties encoded: they arrive byte for byte.

mod client;
mod events;
mod handshake;
mod requests;

pub use client::{Client, Mode};
pub use events::UNREADABLE;

const CHANNEL: u16 = 1;
