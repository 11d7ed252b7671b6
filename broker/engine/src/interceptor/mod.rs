//! Interceptors: where they attach, what they keep, how a chain runs, and what the broker does for a hook.
//!
//! Read `run` for a chain, `invoke` for one call, and `host` for the services behind a guest's imports.

mod attach;
mod call;
mod chain;
mod claims;
mod context;
mod destination;
mod effects;
mod fields;
mod host;
mod instance;
mod invoke;
mod key_index;
mod keys;
mod removal;
mod run;
mod services;
mod table;
mod values;
mod verdict;

pub use chain::Chain;
pub use context::{HookContext, HookSubject};
pub use destination::DestinationMut;
pub use effects::{ChainEffects, ChainVerdict, Claim};
pub use table::Interceptors;
