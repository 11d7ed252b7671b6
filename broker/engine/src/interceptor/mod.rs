//! Interceptors: where they attach, what they keep, how a chain runs, and what the broker does for a hook.
//!
//! Read `run` for a chain, `invoke` for one call, and `host` for the services behind a guest's imports.
//! `destination` and `removal` add messages to a queue and take them out, whether or not it has a chain.
//! `swap`, `migration` and `attach` bring in a new version; `shadow`, `catch_up` and `diff` try one.

mod aside;
mod attach;
mod call;
mod catch_up;
mod chain;
mod changes;
mod claims;
mod context;
mod destination;
mod diff;
mod effects;
mod fields;
mod gate;
mod holds;
mod host;
mod instance;
mod invoke;
mod key_forms;
mod key_index;
mod keys;
mod migration;
mod provenance;
mod removal;
mod rivals;
mod run;
mod services;
mod shadow;
mod shapes;
mod spans;
mod swap;
mod table;
mod tables;
mod tracing;
mod trial;
mod values;
mod verdict;
mod windows;

pub use chain::{Chain, Stage};
pub use changes::StagedChange;
pub use context::{HookContext, HookSubject};
pub use destination::DestinationMut;
pub use effects::{ChainEffects, ChainVerdict, Claim, Replacement};
pub use key_forms::key_forms;
pub use rivals::check_rivals;
pub use shapes::decode_state;
pub use table::Interceptors;
pub use tables::Tables;
