//! The directory as versioned JSON.
//!
//! A cluster's members send each other these bytes, and refuse a newer format. So the directory has the oldest format
//! that holds what is set in it. A field that an older member can ignore and drop needs no new format.

use super::{Directory, Listed, Parameters, Permission, User, Vhost, endpoints::Endpoints};
use crate::{Deployments, OperatorPolicy, TopicPermission, VhostId, definitions::is_default};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const FIRST_FORMAT: u64 = 1;
/// Adds endpoints, topic permissions and limits; and a vhost's default queue type, protection from deletion, operator
/// policies, replicas, parameters and deployed interceptors.
const FORMAT: u64 = 2;

#[derive(Deserialize)]
struct Versioned {
    format: u64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u64,
    version: u64,
    last_vhost_id: VhostId,
    vhosts: Vec<StoredVhost>,
    users: Vec<User>,
    permissions: Vec<Permission>,
    listed: Listed,
    #[serde(default, skip_serializing_if = "is_default")]
    stamps: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    endpoints: Endpoints,
    #[serde(default, skip_serializing_if = "is_default")]
    parameters: BTreeMap<String, Parameters>,
    #[serde(default, skip_serializing_if = "is_default")]
    topic_permissions: Vec<TopicPermission>,
    #[serde(default, skip_serializing_if = "is_default")]
    operator_policies: Vec<OperatorPolicy>,
}

#[derive(Serialize, Deserialize)]
struct StoredVhost {
    id: VhostId,
    #[serde(flatten)]
    vhost: Vhost,
    #[serde(default, skip_serializing_if = "is_default")]
    deployments: Deployments,
}

impl Directory {
    /// The format that a build must know to read it.
    pub fn format(&self) -> u64 {
        let is_plain = |vhost: &Vhost| {
            is_default(&vhost.default_queue_type) && !vhost.protected_from_deletion && vhost.replicas.is_none()
        };
        let has_additions = !(self.deployments.is_empty() && self.parameters.is_empty() && is_default(&self.endpoints));
        if self.vhosts().all(is_plain) && !has_additions && !self.has_restrictions() { FIRST_FORMAT } else { FORMAT }
    }

    pub fn to_json(&self) -> Vec<u8> {
        let vhost = |(id, vhost)| StoredVhost { id, vhost, deployments: self.deployments_of(id).clone() };
        let stored = Stored {
            format: self.format(),
            version: self.version,
            last_vhost_id: self.last_vhost_id,
            vhosts: self.vhosts.values().cloned().map(vhost).collect(),
            users: self.users().cloned().collect(),
            permissions: self.permissions().cloned().collect(),
            listed: self.listed.clone(),
            stamps: self.stamps.clone(),
            endpoints: self.endpoints.clone(),
            parameters: self.parameters.clone(),
            topic_permissions: self.topic_permissions().cloned().collect(),
            operator_policies: self.operator_policies.values().cloned().collect(),
        };
        serde_json::to_vec_pretty(&stored).expect("its maps have no keys but strings")
    }

    pub fn from_json(json: &[u8]) -> Result<Self, String> {
        let damaged = |error| format!("the directory is damaged: {error}");
        let Versioned { format } = serde_json::from_slice(json).map_err(damaged)?;
        if format > FORMAT {
            return Err(format!(
                "the directory has format {format}, and this Sluice reads up to format {FORMAT}: use a newer Sluice"
            ));
        }
        let stored: Stored = serde_json::from_slice(json).map_err(damaged)?;
        let highest = stored.vhosts.iter().map(|stored| stored.id).fold(stored.last_vhost_id, VhostId::max);
        let mut directory = Self {
            last_vhost_id: highest,
            listed: stored.listed,
            stamps: stored.stamps,
            endpoints: stored.endpoints,
            parameters: stored.parameters,
            topic_permissions: stored.topic_permissions.into_iter().map(|it| (it.key(), it)).collect(),
            operator_policies: stored.operator_policies.into_iter().map(|it| (it.key(), it)).collect(),
            version: stored.version,
            ..Self::default()
        };
        directory.users.extend(stored.users.into_iter().map(|user| (user.name.clone(), user)));
        for StoredVhost { id, vhost, deployments } in stored.vhosts {
            directory.deployments.extend((!is_default(&deployments)).then_some((id, deployments)));
            directory.vhosts.insert(vhost.name.clone(), (id, vhost));
        }
        for permission in stored.permissions {
            let own = directory.permissions.entry(permission.user.clone()).or_default();
            own.insert(permission.vhost.clone(), permission);
        }
        Ok(directory)
    }
}
