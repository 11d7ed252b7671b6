//! What exists: queues, exchanges and users by name, the bindings between them, and policies.

mod binding;
mod destination;
mod exchange;
mod policies;
mod routing;
mod table;
mod topic;

pub use binding::ResolvedBinding;
pub use destination::{DestinationKind, DestinationState};
pub use routing::Criteria;
pub use table::Topology;
