//! Sluice's bridges, which move messages between a vhost and something outside it.
//!
//! A bridge is an ordinary client of the engine. Its `runner` opens a `target` and a `source`, and a `relay` passes
//! messages from one to the other and settles them. They arrive exactly once where the source gives each an [`Id`],
//! and the target is a Sluice: that commits the ids with the messages, and keeps them until the source has settled.
//!
//! A module imports only from the groups above its own.

// Definitions, and what both ends share.
mod address;
mod fault;
mod limits;
mod lineup;
mod parcel;
mod pauses;
mod source;
mod spec;
mod status;
mod target;
mod tls;
mod wire;

// Sessions with this broker and with another.
mod amqp;
mod local;
mod session;

// The ends.
mod http;
mod mqtt;
mod queue;
mod stomp;
mod table;

// Spans, which leave as a webhook's messages do.
mod otlp;

// One bridge.
mod check;
mod ends;
mod flights;
mod home;
mod relay;
mod report;
mod runner;
mod shovel;

// All of them.
mod board;
mod bridges;
mod catalogue;
mod runners;

pub use address::Address;
pub use bridges::Bridges;
pub use catalogue::{Definition, Origin};
pub use http::is_compression;
pub use otlp::Collector;
pub use parcel::{HOPS, Id, Outcome};
pub use spec::{Bridge, End, Span, Unroutable};
pub use status::{State, Status};

/// Reads the files that an end names for TLS.
pub fn check_certificates(end: &End) -> Result<(), String> {
    tls::client_config(end).map(drop).map_err(|fault| fault.0)
}
