//! What an edit of the directory has changed, as entries of the audit trail. The events are RabbitMQ's.

use super::Directory;
use crate::audit::AuditEntry;
use crate::{Limits, User, Vhost};
use serde_json::Value;
use std::collections::BTreeMap;

/// Each key whose value differs, with the old value and the new.
fn changed<K: Ord, V: PartialEq>(
    old: impl Iterator<Item = (K, V)>,
    new: impl Iterator<Item = (K, V)>,
) -> impl Iterator<Item = (K, Option<V>, Option<V>)> {
    let mut old: BTreeMap<_, _> = old.collect();
    let pair = |(key, value)| {
        let before = old.remove(&key);
        (before.as_ref() != Some(&value)).then_some((key, before, Some(value)))
    };
    let kept: Vec<_> = new.filter_map(pair).collect();
    kept.into_iter().chain(old.into_iter().map(|(key, value)| (key, Some(value), None)))
}

impl Directory {
    /// Deployments and endpoints are recorded where they are asked for, once their outcome is known.
    pub(crate) fn differences_from(&self, old: &Self) -> Vec<AuditEntry> {
        let mut entries = Vec::new();
        for (name, before, after) in changed(old.vhosts.iter(), self.vhosts.iter()) {
            entries.extend(of_vhost(name, before.map(|it| &it.1), after.map(|it| &it.1)));
        }
        for (name, before, after) in changed(old.users.iter(), self.users.iter()) {
            entries.extend(of_user(name, before, after));
        }
        let [before, after] = [old, self].map(|it| it.permissions().map(|it| ((&it.user, &it.vhost), it)));
        for ((user, vhost), _, after) in changed(before, after) {
            let entry = |event| AuditEntry::new(event, user).in_vhost(vhost).with("user", &**user);
            entries.push(after.map_or(entry("permission.deleted"), |it| {
                let entry = entry("permission.created").with("configure", &*it.configure);
                entry.with("write", &*it.write).with("read", &*it.read)
            }));
        }
        for ([user, vhost, exchange], _, after) in changed(old.topic_permissions.iter(), self.topic_permissions.iter())
        {
            let entry = |event| AuditEntry::new(event, user).in_vhost(vhost).with("user", &**user);
            let entry = after.map_or(entry("topic.permission.deleted"), |it| {
                entry("topic.permission.created").with("write", &*it.write).with("read", &*it.read)
            });
            entries.push(entry.with("exchange", &**exchange));
        }
        for ([vhost, name], _, after) in changed(old.operator_policies.iter(), self.operator_policies.iter()) {
            let entry = of_parameter([vhost, "operator_policy", name], after.is_some());
            entries.push(after.into_iter().fold(entry, |entry, it| {
                let (pattern, apply_to, definition) = (&it.pattern, &it.apply_to, &it.definition);
                let value = serde_json::json!({
                    "pattern": pattern, "apply-to": apply_to, "priority": it.priority, "definition": definition,
                });
                entry.with("value", value)
            }));
        }
        // Their values stay out: a bridge's has its passwords.
        let parameters = changed(old.all_parameters(), self.all_parameters());
        entries.extend(parameters.map(|(key, _, after)| of_parameter(key, after.is_some())));
        entries
    }

    fn all_parameters(&self) -> impl Iterator<Item = ([&str; 3], &Value)> {
        let components = self.parameters.iter().flat_map(|(vhost, all)| all.iter().map(move |it| (vhost, it)));
        components.flat_map(|(vhost, (component, own))| {
            own.iter().map(move |(name, value)| ([&**vhost, &**component, &**name], value))
        })
    }
}

fn of_parameter([vhost, component, name]: [&str; 3], exists: bool) -> AuditEntry {
    let event = if exists { "parameter.set" } else { "parameter.cleared" };
    AuditEntry::new(event, name).in_vhost(vhost).with("component", component)
}

fn of_vhost(name: &str, before: Option<&Vhost>, after: Option<&Vhost>) -> Vec<AuditEntry> {
    let entry = |event| AuditEntry::new(event, name).in_vhost(name);
    let Some(after) = after else { return vec![entry("vhost.deleted")] };
    let mut entries = Vec::new();
    if before.is_none_or(|before| *after != Vhost { limits: after.limits.clone(), ..before.clone() }) {
        let entry = entry(if before.is_some() { "vhost.updated" } else { "vhost.created" })
            .with("description", &*after.description)
            .with("tags", after.tags.clone())
            .with("default_queue_type", after.default_queue_type.name());
        entries.push(entry.with("protected_from_deletion", after.protected_from_deletion));
    }
    entries.extend(of_limits(entry("vhost.limits.set"), before.map(|it| &it.limits), &after.limits));
    entries
}

fn of_user(name: &str, before: Option<&User>, after: Option<&User>) -> Vec<AuditEntry> {
    let entry = |event| AuditEntry::new(event, name);
    let Some(after) = after else { return vec![entry("user.deleted")] };
    let mut entries = Vec::from_iter(match (before, &after.password) {
        (None, _) => Some(entry("user.created")),
        (Some(before), password) if before.password == *password => None,
        (_, Some(_)) => Some(entry("user.password.changed")),
        (_, None) => Some(entry("user.password.cleared")),
    });
    if before.is_none_or(|before| before.tags != after.tags) {
        entries.push(entry("user.tags.set").with("tags", after.tags.clone()));
    }
    let limits = entry("user.limits.set").with("username", name);
    entries.extend(of_limits(limits, before.map(|it| &it.limits), &after.limits));
    entries
}

/// It has all the limits that there now are.
fn of_limits(entry: AuditEntry, before: Option<&Limits>, after: &Limits) -> Option<AuditEntry> {
    let has_changed = before.map_or(!after.is_empty(), |before| before != after);
    has_changed.then(|| after.iter().fold(entry, |entry, (limit, most)| entry.with(limit.name(), *most)))
}
