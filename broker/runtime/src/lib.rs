//! Feeds Sluice's engines, commits their batches and releases their events.
//!
//! A protocol logs a user in with [`Broker::authenticate`], opens a [`Link`] with [`Broker::connect`], and from then
//! on trades batches of commands for batches of events. The HTTP API uses a [`Caller`] to act and a [`View`] to look.

mod broker;
mod caller;
mod clock;
mod connection;
mod damage;
mod data_dir;
mod directory;
mod error;
mod gauges;
mod link;
mod log;
pub mod member;
mod random;
mod rehearsal;
mod settings;
mod status;
#[cfg(test)]
mod tests;
mod vhost;
mod view;

pub use broker::{Broker, ReloadRequest};
pub use caller::{Caller, Published};
pub use connection::{ConnectionInfo, ConnectionSpec, TlsInfo};
pub use damage::{DamagedMessages, read_through};
pub use data_dir::{DataDir, replace_file};
pub use directory::{Change, Directory, Login, PasswordHash, Permission, User, Vhost};
pub use error::{Error, Item, LoginError, SetupError};
pub use link::{CloseReason, Link, Signal, Unfinished, Upload};
pub use member::{ClusterStatus, GroupStatus, MemberStatus, ReplicaStatus};
pub use settings::{InVhost, Interceptor, Settings, Watermarks};
pub use status::{Alarm, NodeStatus, VhostStatus};
pub use view::View;

use random::random;
