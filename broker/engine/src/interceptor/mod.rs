//! Interceptors: where they attach, what they keep, how a chain runs, and what the broker does for a hook.
//!
//! Read `run` for a chain, `invoke` for one call, and `host` for the services behind a guest's imports.
//! `destination` and `removal` add messages to a queue and take them out, whether or not it has a chain.

mod attach;
mod call;
mod chain;
mod changes;
mod claims;
mod context;
mod destination;
mod effects;
mod fields;
mod holds;
mod host;
mod instance;
mod invoke;
mod key_index;
mod keys;
mod provenance;
mod removal;
mod rivals;
mod run;
mod services;
mod shapes;
mod table;
mod values;
mod verdict;

pub use chain::Chain;
pub use changes::StagedChange;
pub use context::{HookContext, HookSubject};
pub use destination::DestinationMut;
pub use effects::{ChainEffects, ChainVerdict, Claim, Replacement};
pub use rivals::check_rivals;
pub use shapes::decode_state;
pub use table::Interceptors;
