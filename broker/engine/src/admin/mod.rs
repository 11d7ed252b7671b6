//! What clients and operators do to the topology and to whole queues. Each function checks the client's rights.

mod activity;
mod amend;
pub mod bindings;
mod browse;
mod bulk;
mod destinations;
pub mod events;
pub mod exchanges;
pub mod jms;
mod policies;
pub mod queues;
mod requests;

pub use amend::{Amended, amend, check_amend};
pub use bulk::purge;
pub use policies::set_operator_policies;
pub use requests::serve;
