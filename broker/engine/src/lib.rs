//! Sluice's queues, routing and interceptor chains, as a deterministic state machine.
//!
//! Commands and the time go in; batches of changes and events come out. It has no sockets, clock, threads or store,
//! and knows no protocol and no plugin. Start reading at [`Engine`], then follow a message through `flow`.

mod admin;
mod agenda;
mod api;
mod client;
mod clock;
mod contents;
mod engine;
mod exchange;
mod flow;
pub mod limits;
mod node;
mod pattern;
mod plugin;
mod record;
mod selector;
pub mod snapshot;
mod staging;
mod structures;
mod traces;

pub use admin::Amended;
pub use api::*;
pub use engine::Engine;
pub use node::{POLICY_KEYS, QueueKind};
pub use record::Recovery;

/// The durable queue that takes what plugins failed on.
pub const FAILED_QUEUE: &str = "sluice.failed";

/// Builds the plugin's value once, as if for a destination with no arguments, to see that it takes its config.
pub fn check_interceptor(spec: &InterceptorSpec) -> Result<(), SettingError> {
    Engine::check_interceptor(spec)
}

/// Checks a pattern of [`Access`] or of a [`Policy`].
pub fn check_pattern(pattern: &str) -> Result<(), String> {
    pattern::Pattern::new(pattern).map(drop)
}
