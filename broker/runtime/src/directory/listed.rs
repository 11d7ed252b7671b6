//! Brings the directory in line with what the settings list.

use super::{Change, Directory, PasswordHash, Permission, User, Vhost};
use crate::{Error, Item, Settings, SetupError, definitions::is_default};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub(super) const GUEST: &str = "guest";

/// What the settings listed last time, and so what must go once they no longer do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub(super) users: BTreeSet<String>,
    /// A user and a vhost.
    pub(super) permissions: BTreeSet<(String, String)>,
    /// A vhost and a name.
    pub policies: BTreeSet<(String, String)>,
    /// Those with an entry of their own. They stay when they are no longer listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) vhosts: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) endpoints: BTreeSet<String>,
    /// Whether one of the users is an administrator.
    #[serde(default, skip_serializing_if = "is_default")]
    administrator: bool,
    /// In a cluster, by the member's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) members: BTreeMap<String, Declared>,
}

/// What one member's settings listed last time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Declared {
    pub users: Vec<User>,
    pub vhosts: Vec<Vhost>,
    pub permissions: Vec<Permission>,
    pub policies: Vec<(String, String)>,
}

impl Listed {
    fn of(settings: &Settings) -> Self {
        Self {
            users: settings.users.iter().map(|user| user.name.clone()).collect(),
            permissions: settings.permissions.iter().map(|right| (right.user.clone(), right.vhost.clone())).collect(),
            policies: settings.policies.iter().map(|policy| (policy.vhost.clone(), policy.item.name.clone())).collect(),
            vhosts: settings.vhosts.iter().map(|vhost| vhost.name.clone()).collect(),
            endpoints: settings.endpoints.keys().cloned().collect(),
            administrator: settings.users.iter().any(User::can_administer),
            members: BTreeMap::new(),
        }
    }
}

impl Directory {
    /// This directory, with what the settings list and without what they have stopped listing.
    pub(crate) fn with_listed(&self, settings: &Settings) -> Result<Self, SetupError> {
        let mut next = Self { listed: Listed::of(settings), ..self.clone() };
        if self.last_vhost_id.0 == 0 {
            next.furnish(settings)?;
        }
        if next.listed.administrator && !self.listed.administrator {
            next.retire_default_password()?;
        }
        next.follow_listed_endpoints(&self.listed.endpoints);
        let users = self.listed.users.difference(&next.listed.users).cloned().map(Change::DeleteUser);
        let permissions = self.listed.permissions.difference(&next.listed.permissions).cloned();
        let permissions = permissions.map(|(user, vhost)| Change::DeletePermission { user, vhost });
        for unlisted in permissions.chain(users).collect::<Vec<_>>() {
            // An operator may have deleted it already.
            next.apply(unlisted).ok();
        }
        for (index, user) in settings.users.iter().enumerate() {
            // A hash with another salt would end the user's logins on the other members of a cluster.
            if !next.user(&user.name).is_some_and(|stored| user.is_same_as(stored)) {
                next.declare(Item::User(index), Change::PutUser(user.clone()))?;
            }
        }
        for (index, vhost) in settings.vhosts.iter().enumerate() {
            next.declare(Item::Vhost(index), Change::PutVhost(vhost.clone()))?;
        }
        for (item, name) in settings.named_vhosts() {
            if next.vhost(name).is_none() {
                let change = Change::PutVhost(Vhost { name: name.into(), ..Vhost::default() });
                match item {
                    Some(item) => next.declare(item, change)?,
                    None => next.apply(change)?,
                }
            }
        }
        for (index, permission) in settings.permissions.iter().enumerate() {
            next.declare(Item::Permission(index), Change::PutPermission(permission.clone()))?;
        }
        Ok(next)
    }

    fn declare(&mut self, item: Item, change: Change) -> Result<(), SetupError> {
        self.apply(change).map_err(|error| SetupError::Declaration { item, text: error.to_string() })
    }

    /// What a new broker has.
    fn furnish(&mut self, settings: &Settings) -> Result<(), Error> {
        let root = Vhost { name: "/".into(), description: "Default virtual host".into(), ..Vhost::default() };
        self.apply(Change::PutVhost(root))?;
        if !settings.users.is_empty() {
            return Ok(());
        }
        let (password, tags) = (Some(PasswordHash::quick(GUEST)), vec!["administrator".into()]);
        self.apply(Change::PutUser(User { name: GUEST.into(), password, tags }))?;
        let [configure, write, read] = [".*"; 3].map(String::from);
        self.apply(Change::PutPermission(Permission { user: GUEST.into(), vhost: "/".into(), configure, write, read }))
    }

    /// Once the config has an administrator, the password that everyone knows stops working. `guest` keeps its tags
    /// and permissions, so a new password brings it back as it was.
    fn retire_default_password(&mut self) -> Result<(), Error> {
        let default = PasswordHash::quick(GUEST);
        let has_default = |guest: &&User| guest.password.as_ref().is_some_and(|hash| default.is_same_as(hash));
        match self.user(GUEST).filter(has_default).filter(|_| !self.listed.users.contains(GUEST)) {
            Some(guest) => self.apply(Change::PutUser(User { password: None, ..guest.clone() })),
            None => Ok(()),
        }
    }

    /// Whether `guest` lost its password to the config's first administrator since `before`.
    pub(crate) fn has_retired_guest(&self, before: &Self) -> bool {
        let has_password = |directory: &Self| directory.user(GUEST).map(|guest| guest.password.is_some());
        self.listed.administrator
            && !before.listed.administrator
            && (has_password(before), has_password(self)) == (Some(true), Some(false))
    }
}

impl User {
    /// Whether `other` is this listed user, but for the salt of its password.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        (&self.name, &self.tags) == (&other.name, &other.tags)
            && match (&self.password, &other.password) {
                (Some(own), Some(other)) => own.is_same_as(other),
                (own, other) => own == other,
            }
    }
}
