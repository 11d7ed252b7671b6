//! Runs a Sluice plugin in the broker's real engine, under plain `cargo test`.
//!
//! The plugin runs natively, so there is no Wasm toolchain, socket, file or waiting: the disk is in memory, and the
//! clock moves only when the test moves it. Fuel and memory are not metered; `sluice plugin check` does that.
//!
//! [`TestQueue`] is one queue with a chain on it. [`TestBroker`] is a whole vhost, for plugins on exchanges or users.
//! [`Check`] tries plugins on seeded random traffic, alone and in chains, and holds them to their invariants.
//!
//! ```
//! use sluice_sdk::prelude::*;
//! use sluice_testkit::{TestQueue, json, plugin};
//!
//! /// Drops a message while another with the same body is in the queue.
//! #[derive(Config)]
//! struct Once {}
//!
//! #[interceptor]
//! impl Interceptor for Once {
//!     fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
//!         Ok(match queue.claim(message.body(), Until::Removed) {
//!             Some(_) => Enqueue::Drop,
//!             None => Enqueue::Pass,
//!         })
//!     }
//! }
//!
//! # fn main() {
//! let mut queue = TestQueue::with(plugin::<Once>(json!({})));
//! queue.send("invoice 7");
//! queue.crash_and_restart();
//! queue.send("invoice 7");
//! assert_eq!(queue.verdicts(), ["drop"]);
//! assert_eq!(queue.drain(), ["invoice 7"]);
//! # }
//! ```
#![warn(missing_docs)]

mod broker;
mod check;
mod disk;
mod message;
mod native;
mod outcome;
mod plugin;
mod probe;
mod queue;
mod rig;
mod site;

pub use broker::{Consumer, TestBroker};
pub use check::{Check, Event, Finding};
pub use message::{Delivery, TestMessage, message};
pub use outcome::{Refused, Sent, Usage, Verdict, Waiting};
pub use plugin::{TestPlugin, on_request, plugin};
pub use queue::TestQueue;
pub use serde_json::{Value as Json, json};

/// For the broker's own tools. Not part of the stable API.
#[doc(hidden)]
pub mod tools {
    pub use crate::check::{Plan, Tally};
    pub use crate::probe::{Sightings, printable};
    pub use crate::site::{Rows, Site};
}
