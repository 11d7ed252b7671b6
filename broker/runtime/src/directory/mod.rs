//! Users, vhosts, permissions, parameters and deployed interceptors.

mod change;
mod declared;
mod deployed;
mod differences;
mod endpoints;
mod file;
mod listed;
mod login;
mod restrictions;
mod safeguards;
mod topology;
mod verifier;

pub use login::Login;
pub(crate) use login::{NOBODY, Outside};
pub(crate) use {listed::Listed, verifier::Verifier};

use crate::{Deployments, Endpoint, Limit, OperatorPolicy, PasswordHash, Permission, Tenant, TopicPermission};
use crate::{User, Vhost, VhostId};
use serde::{Deserialize, Serialize};
use sluice_engine::Access;
use std::{collections::BTreeMap, sync::Arc};

/// A change to the directory. Each `Put` creates or replaces. What names a missing user, vhost or permission fails
/// with [`ErrorKind::NotFound`](sluice_engine::ErrorKind::NotFound), a bad name or pattern with `PreconditionFailed`.
/// So does a change to what the config lists, and one that leaves no administrator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    PutUser(User),
    /// With its permissions and connections.
    DeleteUser(String),
    PutVhost(Vhost),
    /// With its permissions, connections, messages, parameters and deployed interceptors.
    DeleteVhost(String),
    PutPermission(Permission),
    /// Closes the user's connections to the vhost.
    DeletePermission {
        user: String,
        vhost: String,
    },
    PutTopicPermission(TopicPermission),
    DeleteTopicPermission {
        user: String,
        vhost: String,
        exchange: String,
    },
    PutOperatorPolicy(OperatorPolicy),
    DeleteOperatorPolicy {
        vhost: String,
        name: String,
    },
    /// `None` lifts it. What is beyond a new limit stays.
    SetLimit {
        tenant: Tenant,
        limit: Limit,
        most: Option<u64>,
    },
    PutEndpoint(Arc<Endpoint>),
    DeleteEndpoint(String),
    /// Also one that the config lists.
    PauseEndpoint {
        name: String,
        paused: bool,
    },
    /// A definition that the runtime only keeps, such as a bridge's. `component` says whose it is.
    PutParameter {
        vhost: String,
        component: String,
        name: String,
        value: serde_json::Value,
    },
    DeleteParameter {
        vhost: String,
        component: String,
        name: String,
    },
}

/// One vhost's, by component and then by name.
type Parameters = BTreeMap<String, BTreeMap<String, serde_json::Value>>;

/// The directory at one moment. Its lists are ordered by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Directory {
    users: BTreeMap<String, User>,
    /// By user: the version in which it was made, got its password or lost a tag. A login does not outlast its stamp.
    stamps: BTreeMap<String, u64>,
    vhosts: BTreeMap<String, (VhostId, Vhost)>,
    /// By user, then by vhost.
    permissions: BTreeMap<String, BTreeMap<String, Permission>>,
    /// By user, vhost and exchange.
    topic_permissions: BTreeMap<[String; 3], TopicPermission>,
    /// By vhost and name.
    operator_policies: BTreeMap<[String; 2], OperatorPolicy>,
    deployments: BTreeMap<VhostId, Deployments>,
    endpoints: endpoints::Endpoints,
    /// By vhost. None of the maps is empty.
    parameters: BTreeMap<String, Parameters>,
    /// Numbers are not used again, so a vhost never finds the messages of an earlier one with its name.
    last_vhost_id: VhostId,
    pub(crate) listed: Listed,
    pub(crate) version: u64,
}

impl Directory {
    pub fn user(&self, name: &str) -> Option<&User> {
        self.users.get(name)
    }

    pub fn users(&self) -> impl Iterator<Item = &User> {
        self.users.values()
    }

    pub fn vhost(&self, name: &str) -> Option<&Vhost> {
        self.vhosts.get(name).map(|(_, vhost)| vhost)
    }

    pub fn vhosts(&self) -> impl Iterator<Item = &Vhost> {
        self.vhosts.values().map(|(_, vhost)| vhost)
    }

    pub fn permission(&self, user: &str, vhost: &str) -> Option<&Permission> {
        self.permissions.get(user)?.get(vhost)
    }

    pub fn permissions(&self) -> impl Iterator<Item = &Permission> {
        self.permissions.values().flat_map(BTreeMap::values)
    }

    pub fn parameter(&self, vhost: &str, component: &str, name: &str) -> Option<&serde_json::Value> {
        self.parameters.get(vhost)?.get(component)?.get(name)
    }

    pub fn parameters(&self, vhost: &str, component: &str) -> impl Iterator<Item = (&str, &serde_json::Value)> {
        let own = self.parameters.get(vhost).and_then(|all| all.get(component));
        own.into_iter().flatten().map(|(name, value)| (name.as_str(), value))
    }

    /// The permission and the topic permissions, together with what the user's tags grant.
    pub fn access(&self, user: &str, vhost: &str) -> Option<Access> {
        let Permission { configure, write, read, .. } = self.permission(user, vhost)?.clone();
        let tags = &self.user(user)?.tags;
        let has = |tag| tags.iter().any(|own| own == tag);
        let (administrator, impersonator) = (has("administrator"), has("impersonator"));
        let topics = self.topic_permissions_of(user, vhost).map(TopicPermission::to_access).collect();
        Some(Access { configure, write, read, administrator, impersonator, topics })
    }

    /// Counts edits. A cluster takes an edit only if it follows the latest.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Each vhost's name, and its id.
    pub fn vhost_ids(&self) -> impl Iterator<Item = (&str, VhostId)> {
        self.vhosts.iter().map(|(name, (id, _))| (name.as_str(), *id))
    }

    pub(crate) fn was_deleted(&self, id: VhostId) -> bool {
        id <= self.last_vhost_id && self.vhost_ids().all(|(_, live)| live != id)
    }
}
