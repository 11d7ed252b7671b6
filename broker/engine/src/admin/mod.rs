//! What clients and operators do to the topology and to queues, and what they can see of it.

mod amend;
mod bindings;
mod browse;
mod exchanges;
mod nodes;
mod notes;
mod operations;
mod policies;
mod queues;
mod surgery;
mod views;

pub use amend::Amended;
pub use policies::Rule;
