//! Replicates Sluice's vhosts over several nodes, with Raft.
//!
//! Each vhost is one Raft group whose entries are its engine's change batches. The leader runs the engine; followers
//! only store. One more group holds the [registry](registry): the directory, the members, and the chains that a leader
//! must run. Every member has a replica of that group, and of the vhosts that are [placed](placement) on it. It
//! forwards its clients to the leaders.
//!
//! Each layer uses only those before it: the data (`placement`, `registry`, `raft`), its bytes (`format`), a replica's
//! `storage`, connections to a `peer`, one Raft `group`, and the `node` that runs them all.
//! Before a node runs, `admin` or `form` makes its folder a member's.

mod admin;
mod chains;
mod form;
mod format;
mod group;
mod history;
mod identity;
mod ids;
mod node;
mod peer;
mod placement;
mod raft;
mod registry;
mod settings;
#[doc(hidden)]
pub mod simulation;
mod storage;

pub use admin::{Admin, init, join};
pub use node::start;
pub use settings::{ClusterSettings, ClusterTls};
