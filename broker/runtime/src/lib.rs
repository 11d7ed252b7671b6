//! Feeds Sluice's engines, commits their batches and releases their events.
//!
//! A protocol logs a user in with [`Broker::authenticate`], opens a [`Link`] with [`Broker::connect`], and from then
//! on trades batches of commands for batches of events. The HTTP API acts through an [`InternalClient`] and
//! looks through a [`View`].

mod audit;
mod broker;
mod builder;
mod clock;
mod cluster_status;
mod connection;
mod damage;
mod data_dir;
mod definitions;
mod deployments;
mod digest;
mod directory;
mod dry_run;
mod endpoint;
mod error;
mod gauges;
mod link;
mod log;
pub mod member;
mod meter;
mod module_files;
mod on_request;
mod password;
mod provider;
mod random;
mod settings;
#[doc(hidden)]
pub mod simulation;
mod status;
#[cfg(test)]
mod tests;
mod vhost;

pub use audit::{AuditClass, AuditEntry, AuditPage, AuditQuery, acting};
pub use broker::Stranger;
pub use broker::{
    Broker, ChannelQuota, Code, Deploy, Deployer, InternalClient, Published, ReloadRequest, Submission, View,
};
pub use builder::Builder;
pub use cluster_status::{ClusterStatus, GroupStatus, MemberStatus, ReplicaStatus};
pub use connection::{ConnectionInfo, ConnectionSpec, TlsInfo};
pub use damage::{DamagedMessages, read_through};
pub use data_dir::{DataDir, replace_file};
pub use definitions::{Limit, Limits, OperatorPolicy, Permission, Tenant, TopicPermission, User, Vhost, VhostId};
pub use deployments::{Deployment, Deployments, InterceptorSettings, PendingChange, Position, Version};
pub use directory::{Change, Directory, Login};
pub use endpoint::{Endpoint, EndpointTarget};
pub use error::{Error, Item, LoginError, SetupError};
pub use link::{CloseReason, Link, Signal, Unfinished, Upload};
pub use module_files::LostModule;
pub use password::PasswordHash;
pub use provider::{Grants, Identity, Issuer, Provider, Providers, SignOn, Verdict, is_token};
pub use settings::{InVhost, Interceptor, Product, Settings, Watermarks};
pub use status::{Alarm, NodeStatus, TimedSpan, VhostStatus};

use random::random;
