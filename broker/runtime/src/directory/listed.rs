//! Brings the directory in line with what the settings list.

use super::{Change, Directory, PasswordHash, Permission, User, Vhost, topology::Mention};
use crate::{Error, Item, OperatorPolicy, Settings, SetupError, TopicPermission, definitions::is_default};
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) topic_permissions: BTreeSet<[String; 3]>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) operator_policies: BTreeSet<[String; 2]>,
    /// Those with an entry of their own. They stay when they are no longer listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) vhosts: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) endpoints: BTreeSet<String>,
    /// Whether one of the users is an administrator.
    #[serde(default, skip_serializing_if = "is_default")]
    administrator: bool,
    /// In a cluster, the versions that count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) topology: Vec<Mention>,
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub topic_permissions: Vec<TopicPermission>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub operator_policies: Vec<OperatorPolicy>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub topology: Vec<Mention>,
}

impl Listed {
    fn of(settings: &Settings) -> Self {
        Self {
            users: settings.users.iter().map(|user| user.name.clone()).collect(),
            permissions: settings.permissions.iter().map(|right| (right.user.clone(), right.vhost.clone())).collect(),
            policies: settings.policies.iter().map(|policy| (policy.vhost.clone(), policy.item.name.clone())).collect(),
            topic_permissions: settings.topic_permissions.iter().map(TopicPermission::key).collect(),
            operator_policies: settings.operator_policies.iter().map(OperatorPolicy::key).collect(),
            vhosts: settings.vhosts.iter().map(|vhost| vhost.name.clone()).collect(),
            endpoints: settings.endpoints.keys().cloned().collect(),
            administrator: settings.users.iter().any(User::can_administer),
            topology: Vec::new(),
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
        let topics = self.listed.topic_permissions.difference(&next.listed.topic_permissions).cloned();
        let topics = topics.map(|[user, vhost, exchange]| Change::DeleteTopicPermission { user, vhost, exchange });
        let policies = self.listed.operator_policies.difference(&next.listed.operator_policies).cloned();
        let policies = policies.map(|[vhost, name]| Change::DeleteOperatorPolicy { vhost, name });
        for unlisted in permissions.chain(topics).chain(policies).chain(users).collect::<Vec<_>>() {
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
        for (index, permission) in settings.topic_permissions.iter().enumerate() {
            next.declare(Item::TopicPermission(index), Change::PutTopicPermission(permission.clone()))?;
        }
        for (index, policy) in settings.operator_policies.iter().enumerate() {
            next.declare(Item::OperatorPolicy(index), Change::PutOperatorPolicy(policy.clone()))?;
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
        self.apply(Change::PutUser(User { name: GUEST.into(), password, tags, ..User::default() }))?;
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
        (&self.name, &self.tags, &self.limits) == (&other.name, &other.tags, &other.limits)
            && match (&self.password, &other.password) {
                (Some(own), Some(other)) => own.is_same_as(other),
                (own, other) => own == other,
            }
    }
}
