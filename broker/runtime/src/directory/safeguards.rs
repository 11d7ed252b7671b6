//! What an operator may not change in a running broker.

use super::{Change, Directory, User};
use crate::{Error, Settings};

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
        match self.users().find(|user| user.can_administer()) {
            Some(User { name, .. }) if !next.users().any(User::can_administer) => Err(Error::invalid(format!(
                "user {name:?} is the last administrator who can log in: add another one first"
            ))),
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
        let owned = match change {
            Change::PutEndpoint(new) => endpoint(&new.name),
            Change::DeleteEndpoint(name) => endpoint(name),
            Change::PauseEndpoint { .. } => None,
            Change::PutUser(new) => user(&new.name),
            Change::PutVhost(new) => vhost(&new.name),
            Change::PutPermission(new) => permission(&new.user, &new.vhost),
            Change::DeletePermission { user, vhost } => permission(user, vhost),
            Change::PutParameter { .. } | Change::DeleteParameter { .. } => None,
            // These take permissions with them.
            Change::DeleteUser(name) => {
                user(name).or_else(|| listed.permissions.iter().find(|(user, _)| user == name).map(label))
            }
            Change::DeleteVhost(name) => {
                vhost(name).or_else(|| listed.permissions.iter().find(|(_, vhost)| vhost == name).map(label))
            }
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
