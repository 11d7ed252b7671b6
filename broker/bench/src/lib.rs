//! A load generator for any AMQP 0-9-1 broker, which can also speak AMQP 1.0 to it, and the small client that it is built on.
//!
//! It often shares its cores with the broker, so it does next to nothing for each message: no allocation, no copy
//! of the body, and no system call of its own.

mod client;
mod load;
mod report;
mod workload;

pub use client::{Client, Outgoing, Target, client_identity};
pub use load::measure;
pub use report::{Counts, Latency, Report};
pub use workload::{Mode, Protocol, TlsFiles, Workload};
