//! Sluice's queues, routing and interceptor chains, as a deterministic state machine.
//!
//! Commands and the time go in; batches of changes and events come out. It has no sockets, clock, threads or store,
//! and knows no protocol and no plugin. Start reading at [`Engine`], then follow a message through `flow`.
//!
//! A module imports only from the groups above its own.

// What depends on nothing else.
mod collections;
pub mod limits;
mod pattern;
pub mod snapshot;
mod wildcard;

// Commands, events and views; then the plain values that the parts share.
mod api;
mod model;
mod selector;

// Rules and codecs, which keep no state of the vhost's.
mod activemq;
mod rabbitmq;
mod record;

// The parts, each of which owns its state.
mod op;

mod topology;

mod queue;

mod interceptor;
mod session;
mod xa;

// What is done with the parts.
mod flow;

mod admin;
mod recovery;

mod engine;

pub use activemq::{has_wildcard, topic_pattern, virtual_topic_of};
pub use admin::Amended;
pub use api::*;
pub use engine::{Engine, KeptAnswers, Recovery, Standby, check_interceptor};
pub use interceptor::decode_state;
pub use op::TraceSearch;
pub use pattern::{Pattern, escape_pattern};
pub use rabbitmq::{POLICY_KEYS, capped_definition, check_operator_policy, check_topic_pattern};
pub use wildcard::fits;

/// Checks a pattern of [`Access`] or of a [`Policy`].
pub fn check_pattern(pattern: &str) -> Result<(), String> {
    pattern::Pattern::new(pattern).map(drop)
}
