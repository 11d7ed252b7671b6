//! Checks and makes changes to the directory.

use super::{Change, Directory, Permission, User, Vhost};
use crate::{Error, Limit, OperatorPolicy, Tenant, TopicPermission};
use serde_json::Value;
use sluice_engine::{ErrorKind, check_operator_policy, check_pattern, check_topic_pattern, limits::MAX_POLICIES};
use sluice_message::MAX_NAME_BYTES;

const MAX_USERS: usize = 100_000;
const MAX_VHOSTS: usize = 1_000;
/// Of one component in one vhost.
const MAX_PARAMETERS: usize = 1_000;
const MAX_PARAMETER_BYTES: usize = 16 << 10;
/// Of one user in one vhost.
const MAX_TOPIC_PERMISSIONS: usize = 100;
const MAX_TAGS: usize = 64;
/// A description or a permission's pattern.
const MAX_TEXT_BYTES: usize = 4 << 10;

impl Directory {
    /// After an error nothing has changed.
    pub(crate) fn apply(&mut self, change: Change) -> Result<(), Error> {
        match change {
            Change::PutUser(user) => self.put_user(user)?,
            Change::PutVhost(vhost) => self.put_vhost(vhost)?,
            Change::PutPermission(permission) => self.put_permission(permission)?,
            Change::PutTopicPermission(permission) => self.put_topic_permission(permission)?,
            Change::DeleteTopicPermission { user, vhost, exchange } => {
                let gone = missing(&format!("a topic permission of user {user:?} for exchange"), &exchange);
                self.topic_permissions.remove(&[user, vhost, exchange]).ok_or(gone)?;
            }
            Change::PutOperatorPolicy(policy) => self.put_operator_policy(policy)?,
            Change::DeleteOperatorPolicy { vhost, name } => {
                let gone = missing("operator policy", &name);
                self.operator_policies.remove(&[vhost, name]).ok_or(gone)?;
            }
            Change::SetLimit { tenant, limit, most } => self.set_limit(&tenant, limit, most)?,
            Change::PutEndpoint(endpoint) => self.put_endpoint(endpoint)?,
            Change::DeleteEndpoint(name) => self.delete_endpoint(&name)?,
            Change::PauseEndpoint { name, paused } => self.pause_endpoint(name, paused)?,
            Change::DeleteUser(name) => {
                self.users.remove(&name).ok_or_else(|| missing("user", &name))?;
                self.permissions.remove(&name);
                self.topic_permissions.retain(|_, permission| permission.user != name);
                self.stamps.remove(&name);
            }
            Change::DeleteVhost(name) => {
                let (id, _) = self.vhosts.remove(&name).ok_or_else(|| missing("vhost", &name))?;
                self.deployments.remove(&id);
                self.endpoints.remove_vhost(&name);
                self.parameters.remove(&name);
                self.topic_permissions.retain(|_, permission| permission.vhost != name);
                self.operator_policies.retain(|_, policy| policy.vhost != name);
                self.permissions.values_mut().for_each(|own| drop(own.remove(&name)));
            }
            Change::PutParameter { vhost, component, name, value } => {
                self.put_parameter(vhost, component, name, value)?
            }
            Change::DeleteParameter { vhost, component, name } => {
                let own = self.parameters.get_mut(&vhost).and_then(|all| all.get_mut(&component));
                own.and_then(|own| own.remove(&name)).ok_or_else(|| missing(&component, &name))?;
                self.parameters.retain(|_, all| {
                    all.retain(|_, own| !own.is_empty());
                    !all.is_empty()
                });
            }
            Change::DeletePermission { user, vhost } => {
                let removed = self.permissions.get_mut(&user).and_then(|own| own.remove(&vhost));
                removed.ok_or_else(|| missing(&format!("a permission for user {user:?} in vhost"), &vhost))?;
            }
        }
        Ok(())
    }

    fn put_user(&mut self, user: User) -> Result<(), Error> {
        check_name("a user's name", &user.name)?;
        check_tags(&user.tags)?;
        if self.users.len() >= MAX_USERS && !self.users.contains_key(&user.name) {
            return Err(Error::invalid(format!("there can be at most {MAX_USERS} users")));
        }
        let lasts = |old: &User| old.password == user.password && old.tags.iter().all(|tag| user.tags.contains(tag));
        if !self.user(&user.name).is_some_and(lasts) {
            self.stamps.insert(user.name.clone(), self.version + 1);
        }
        self.users.insert(user.name.clone(), user);
        Ok(())
    }

    fn put_vhost(&mut self, vhost: Vhost) -> Result<(), Error> {
        check_name("a vhost's name", &vhost.name)?;
        check_tags(&vhost.tags)?;
        check_length("a vhost's description", &vhost.description, MAX_TEXT_BYTES)?;
        if vhost.replicas.is_some_and(|replicas| !Vhost::REPLICAS.contains(&replicas)) {
            let (least, most) = Vhost::REPLICAS.into_inner();
            return Err(Error::invalid(format!("a vhost has {least} to {most} `replicas`")));
        }
        if let Some((_, known)) = self.vhosts.get_mut(&vhost.name) {
            *known = vhost;
        } else if self.vhosts.len() < MAX_VHOSTS {
            self.last_vhost_id.0 += 1;
            self.vhosts.insert(vhost.name.clone(), (self.last_vhost_id, vhost));
        } else {
            return Err(Error::invalid(format!("there can be at most {MAX_VHOSTS} vhosts")));
        }
        Ok(())
    }

    fn put_parameter(&mut self, vhost: String, component: String, name: String, value: Value) -> Result<(), Error> {
        self.vhost(&vhost).ok_or_else(|| missing("vhost", &vhost))?;
        check_name(&format!("the {component}'s name"), &name)?;
        check_length(&format!("the {component}'s definition"), &value.to_string(), MAX_PARAMETER_BYTES)?;
        let own = self.parameters.entry(vhost).or_default().entry(component.clone()).or_default();
        if own.len() >= MAX_PARAMETERS && !own.contains_key(&name) {
            return Err(Error::invalid(format!("a vhost can have at most {MAX_PARAMETERS} {component}s")));
        }
        own.insert(name, value);
        Ok(())
    }

    fn put_permission(&mut self, permission: Permission) -> Result<(), Error> {
        let Permission { user, vhost, configure, write, read } = &permission;
        self.user(user).ok_or_else(|| missing("user", user))?;
        self.vhost(vhost).ok_or_else(|| missing("vhost", vhost))?;
        for (right, pattern) in [("`configure`", configure), ("`write`", write), ("`read`", read)] {
            check_length(right, pattern, MAX_TEXT_BYTES)?;
            check_pattern(pattern).map_err(|why| Error::invalid(format!("{right}: {why}")))?;
        }
        self.permissions.entry(user.clone()).or_default().insert(vhost.clone(), permission);
        Ok(())
    }

    fn put_topic_permission(&mut self, permission: TopicPermission) -> Result<(), Error> {
        let TopicPermission { user, vhost, exchange, write, read } = &permission;
        self.user(user).ok_or_else(|| missing("user", user))?;
        self.vhost(vhost).ok_or_else(|| missing("vhost", vhost))?;
        check_length("`exchange`", exchange, MAX_NAME_BYTES)?;
        for (right, pattern) in [("`write`", write), ("`read`", read)] {
            check_topic_pattern(pattern).map_err(|why| Error::invalid(format!("{right}: {why}")))?;
        }
        if self.topic_permissions_of(user, vhost).filter(|it| it.exchange != *exchange).count() >= MAX_TOPIC_PERMISSIONS
        {
            return Err(Error::invalid(format!(
                "a user can have {MAX_TOPIC_PERMISSIONS} topic permissions in a vhost"
            )));
        }
        self.topic_permissions.insert(permission.key(), permission);
        Ok(())
    }

    fn put_operator_policy(&mut self, policy: OperatorPolicy) -> Result<(), Error> {
        let OperatorPolicy { vhost, name, pattern, .. } = &policy;
        self.vhost(vhost).ok_or_else(|| missing("vhost", vhost))?;
        check_name("an operator policy's name", name)?;
        check_length("its definition", &Value::from(policy.definition.clone()).to_string(), MAX_PARAMETER_BYTES)?;
        check_pattern(pattern)
            .and_then(|()| check_operator_policy(&policy.to_policy()))
            .map_err(|why| Error::invalid(format!("invalid operator policy '{name}': {why}")))?;
        if self.operator_policies(vhost).filter(|it| it.name != *name).count() >= MAX_POLICIES {
            return Err(Error::invalid(format!("a vhost can have at most {MAX_POLICIES} operator policies")));
        }
        self.operator_policies.insert(policy.key(), policy);
        Ok(())
    }

    fn set_limit(&mut self, tenant: &Tenant, limit: Limit, most: Option<u64>) -> Result<(), Error> {
        let limits = match tenant {
            Tenant::User(name) => &mut self.users.get_mut(name).ok_or_else(|| missing("user", name))?.limits,
            Tenant::Vhost(name) => &mut self.vhosts.get_mut(name).ok_or_else(|| missing("vhost", name))?.1.limits,
        };
        match most {
            Some(most) => limits.insert(limit, most),
            None => limits.remove(&limit),
        };
        Ok(())
    }
}

fn missing(kind: &str, name: &str) -> Error {
    ErrorKind::NotFound.with(format!("{kind} {name:?} not found")).into()
}

fn check_name(what: &str, name: &str) -> Result<(), Error> {
    if name.is_empty() || name.contains(char::is_control) {
        return Err(Error::invalid(format!("{what} cannot be empty or hold control characters")));
    }
    check_length(what, name, MAX_NAME_BYTES)
}

fn check_tags(tags: &[String]) -> Result<(), Error> {
    if tags.len() > MAX_TAGS {
        return Err(Error::invalid(format!("there can be at most {MAX_TAGS} tags")));
    }
    tags.iter().try_for_each(|tag| check_name("a tag", tag))
}

fn check_length(what: &str, text: &str, limit: usize) -> Result<(), Error> {
    match text.len() <= limit {
        true => Ok(()),
        false => Err(Error::invalid(format!("{what} is longer than {limit} bytes"))),
    }
}
