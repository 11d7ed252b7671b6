//! What an operator may not change in a running broker.

use super::{Change, Directory, User};
use crate::{Error, Settings, Tenant};

impl Directory {
    /// This directory after an operator's changes.
    pub(crate) fn with_changes(&self, changes: &[Change], settings: &Settings) -> Result<Self, Error> {
        let mut next = self.clone();
        for change in changes {
            if !next.has_already(change, settings) {
                next.check_not_listed(change)?;
                next.check_not_protected(change)?;
                next.apply(change.clone())?;
            }
        }
        self.check_administered(next, "add another one first")
    }

    /// `next`, unless the config has taken the last administrator from it.
    pub(crate) fn keeping_an_administrator(&self, next: Self) -> Result<Self, Error> {
        self.check_administered(next, "keep it in the config with its password and its tag, or list another one")
    }

    fn check_administered(&self, next: Self, advice: &str) -> Result<Self, Error> {
        match self.users().find(|user| user.can_administer()) {
            Some(User { name, .. }) if !next.users().any(User::can_administer) => {
                Err(Error::invalid(format!("user {name:?} is the last administrator who can log in: {advice}")))
            }
            _ => Ok(next),
        }
    }

    /// So that a broker takes an export of its own definitions, with what its config lists.
    fn has_already(&self, change: &Change, settings: &Settings) -> bool {
        match change {
            Change::PutUser(user) if self.listed.users.contains(&user.name) => {
                self.user(&user.name) == Some(user) || settings.users.iter().any(|listed| listed.is_same_as(user))
            }
            Change::PutVhost(vhost) => self.vhost(&vhost.name) == Some(vhost),
            Change::PutPermission(new) => self.permission(&new.user, &new.vhost) == Some(new),
            Change::PutTopicPermission(new) => self.topic_permissions.get(&new.key()) == Some(new),
            Change::PutOperatorPolicy(new) => self.operator_policies.get(&new.key()) == Some(new),
            Change::SetLimit { tenant, limit, most } => {
                self.limits(tenant).is_some_and(|limits| limits.get(limit) == most.as_ref())
            }
            _ => false,
        }
    }

    /// The next reload would undo such a change.
    fn check_not_listed(&self, change: &Change) -> Result<(), Error> {
        let listed = &self.listed;
        let user = |name: &String| listed.users.contains(name).then(|| format!("user {name:?}"));
        let vhost = |name: &String| listed.vhosts.contains(name).then(|| format!("vhost {name:?}"));
        let label = |(user, vhost): &(String, String)| format!("the permission of user {user:?} in vhost {vhost:?}");
        let permission = |user: &str, vhost: &str| listed.permissions.get(&(user.into(), vhost.into())).map(label);
        let endpoint = |name: &String| listed.endpoints.contains(name).then(|| format!("endpoint {name:?}"));
        let topic = |[user, vhost, exchange]: &[String; 3]| {
            format!("the topic permission of user {user:?} for exchange {exchange:?} in vhost {vhost:?}")
        };
        let policy = |[vhost, name]: &[String; 2]| format!("operator policy {name:?} in vhost {vhost:?}");
        let (topics, policies) = (&listed.topic_permissions, &listed.operator_policies);
        let owned = match change {
            Change::PutTopicPermission(new) => topics.get(&new.key()).map(topic),
            Change::DeleteTopicPermission { user, vhost, exchange } => {
                topics.get(&[user, vhost, exchange].map(String::clone)).map(topic)
            }
            Change::PutOperatorPolicy(new) => policies.get(&new.key()).map(policy),
            Change::DeleteOperatorPolicy { vhost, name } => policies.get(&[vhost, name].map(String::clone)).map(policy),
            Change::SetLimit { tenant: Tenant::User(name), .. } => user(name),
            Change::SetLimit { tenant: Tenant::Vhost(name), .. } => vhost(name),
            Change::PutEndpoint(new) => endpoint(&new.name),
            Change::DeleteEndpoint(name) => endpoint(name),
            Change::PauseEndpoint { .. } => None,
            Change::PutUser(new) => user(&new.name),
            Change::PutVhost(new) => vhost(&new.name),
            Change::PutPermission(new) => permission(&new.user, &new.vhost),
            Change::DeletePermission { user, vhost } => permission(user, vhost),
            Change::PutParameter { .. } | Change::DeleteParameter { .. } => None,
            // These take permissions with them.
            Change::DeleteUser(name) => user(name)
                .or_else(|| listed.permissions.iter().find(|(user, _)| user == name).map(label))
                .or_else(|| topics.iter().find(|[user, ..]| user == name).map(topic)),
            Change::DeleteVhost(name) => vhost(name)
                .or_else(|| listed.permissions.iter().find(|(_, vhost)| vhost == name).map(label))
                .or_else(|| topics.iter().find(|[_, vhost, _]| vhost == name).map(topic))
                .or_else(|| policies.iter().find(|[vhost, _]| vhost == name).map(policy)),
        };
        owned.map_or(Ok(()), |what| Err(Error::listed(&what)))
    }

    fn check_not_protected(&self, change: &Change) -> Result<(), Error> {
        match change {
            Change::DeleteVhost(name) if self.vhost(name).is_some_and(|vhost| vhost.protected_from_deletion) => {
                Err(Error::invalid(format!("vhost {name:?} is protected from deletion")))
            }
            _ => Ok(()),
        }
    }

    /// Fails for a policy that the config lists.
    pub fn check_policy_not_listed(&self, vhost: &str, name: &str) -> Result<(), Error> {
        match self.listed.policies.contains(&(vhost.into(), name.into())) {
            true => Err(Error::listed(&format!("policy {name:?} in vhost {vhost:?}"))),
            false => Ok(()),
        }
    }
}
