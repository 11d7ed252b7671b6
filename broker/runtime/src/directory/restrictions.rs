//! Topic permissions, operator policies and limits, as the directory has them.

use super::Directory;
use crate::{Limit, Limits, OperatorPolicy, Tenant, TopicPermission};
use sluice_engine::VhostRules;

impl Directory {
    pub fn topic_permissions(&self) -> impl Iterator<Item = &TopicPermission> {
        self.topic_permissions.values()
    }

    pub fn topic_permissions_of(&self, user: &str, vhost: &str) -> impl Iterator<Item = &TopicPermission> {
        let from = self.topic_permissions.range([user, vhost, ""].map(String::from)..);
        from.map(|(_, permission)| permission).take_while(move |it| it.user == user && it.vhost == vhost)
    }

    pub fn operator_policy(&self, vhost: &str, name: &str) -> Option<&OperatorPolicy> {
        self.operator_policies.get(&[vhost, name].map(String::from))
    }

    pub fn operator_policies(&self, vhost: &str) -> impl Iterator<Item = &OperatorPolicy> {
        let from = self.operator_policies.range([vhost, ""].map(String::from)..);
        from.map(|(_, policy)| policy).take_while(move |policy| policy.vhost == vhost)
    }

    /// `None` if there is no such user or vhost.
    pub fn limits(&self, tenant: &Tenant) -> Option<&Limits> {
        match tenant {
            Tenant::User(name) => Some(&self.user(name)?.limits),
            Tenant::Vhost(name) => Some(&self.vhost(name)?.limits),
        }
    }

    pub(crate) fn limit(&self, tenant: &Tenant, limit: Limit) -> Option<u64> {
        self.limits(tenant)?.get(&limit).copied()
    }

    /// What the vhost's engine must know.
    pub(crate) fn rules(&self, name: &str) -> VhostRules {
        let Some(vhost) = self.vhost(name) else { return VhostRules::default() };
        VhostRules {
            default_queue_type: vhost.default_queue_type,
            max_queues: vhost.limits.get(&Limit::Queues).copied(),
            max_disk_bytes: vhost.limits.get(&Limit::DiskBytes).copied(),
            operator_policies: self.operator_policies(name).map(OperatorPolicy::to_policy).collect(),
        }
    }

    pub(super) fn has_restrictions(&self) -> bool {
        let mut limits = self.users().map(|user| &user.limits).chain(self.vhosts().map(|vhost| &vhost.limits));
        !(self.topic_permissions.is_empty() && self.operator_policies.is_empty() && limits.all(Limits::is_empty))
    }
}
