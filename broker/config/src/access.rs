//! `[[user]]`, `[[vhost]]`, `[[permission]]` and `[[topic_permission]]`.

use crate::Error;
use crate::document::{Section, SpannedValue};
use crate::secret::Secrets;
use crate::unique::read_unique;
use sluice_runtime::{Limit, Limits, PasswordHash, Permission, Settings, TopicPermission, User, Vhost};

pub(crate) const TAGS: &[&str] = &["administrator", "monitoring", "policymaker", "management", "impersonator"];

pub(crate) fn read(root: &Section, secrets: &Secrets, settings: &mut Settings) -> Result<(), Error> {
    let users = root.entries("user", &["name", "password", "password_file", "password_hash", "tags", "limits"])?;
    settings.users = read_unique(&users, |entry| user(entry, secrets), |user| user.name.clone())?;
    let vhosts = root.entries(
        "vhost",
        &["name", "description", "tags", "default_queue_type", "protected_from_deletion", "limits", "replicas"],
    )?;
    settings.vhosts = read_unique(&vhosts, vhost, |vhost| vhost.name.clone())?;
    let permissions = root.entries("permission", &["user", "vhost", "configure", "write", "read"])?;
    settings.permissions = read_unique(&permissions, permission, |it| (it.user.clone(), it.vhost.clone()))?;
    let topics = root.entries("topic_permission", &["user", "vhost", "exchange", "write", "read"])?;
    settings.topic_permissions =
        read_unique(&topics, topic_permission, |it| (it.user.clone(), it.vhost.clone(), it.exchange.clone()))?;
    Ok(())
}

fn user(entry: &Section, secrets: &Secrets) -> Result<User, Error> {
    let given = entry.at_most_one(&["password", "password_file", "password_hash"])?;
    Ok(User {
        name: entry.required("name")?.name()?,
        password: given.map(|value| password(value, secrets)).transpose()?,
        tags: entry.or("tags", |tags| tags.items().iter().map(|tag| tag.word(TAGS)).collect(), Vec::new())?,
        limits: limits(entry, Limit::OF_USER, &["connections", "channels"])?,
    })
}

/// Its errors never show the value.
fn password(value: &SpannedValue, secrets: &Secrets) -> Result<PasswordHash, Error> {
    let text = secrets.read(value)?;
    if value.key != "password_hash" {
        return Ok(PasswordHash::quick(&text));
    }
    text.parse().map_err(|cause| {
        value.error(format!("`password_hash` is not valid: {cause}")).hint("make one with `sluice hash-password`")
    })
}

fn vhost(entry: &Section) -> Result<Vhost, Error> {
    let types = Vhost::QUEUE_TYPES.map(|kind| (kind.name(), kind));
    Ok(Vhost {
        name: entry.required("name")?.name()?,
        description: entry.or("description", SpannedValue::text, String::new())?,
        tags: entry.or("tags", SpannedValue::texts, Vec::new())?,
        default_queue_type: entry.optional("default_queue_type", |value| value.choice(&types))?.unwrap_or_default(),
        protected_from_deletion: entry.or("protected_from_deletion", SpannedValue::flag, false)?,
        limits: limits(entry, Limit::OF_VHOST, &["connections", "queues", "disk"])?,
        replicas: entry.optional("replicas", |value| value.integer(Vhost::REPLICAS))?,
    })
}

fn permission(entry: &Section) -> Result<Permission, Error> {
    let pattern = |key| entry.or(key, SpannedValue::pattern, String::new());
    Ok(Permission {
        user: entry.required("user")?.name()?,
        vhost: entry.vhost()?,
        configure: pattern("configure")?,
        write: pattern("write")?,
        read: pattern("read")?,
    })
}

fn topic_permission(entry: &Section) -> Result<TopicPermission, Error> {
    let pattern = |key| entry.or(key, |value| value.pattern_by(sluice_engine::check_topic_pattern), String::new());
    Ok(TopicPermission {
        user: entry.required("user")?.name()?,
        vhost: entry.vhost()?,
        exchange: entry.or("exchange", SpannedValue::name, "amq.topic".into())?,
        write: pattern("write")?,
        read: pattern("read")?,
    })
}

/// `keys` has one for each of the `kinds`.
fn limits(entry: &Section, kinds: &[Limit], keys: &'static [&'static str]) -> Result<Limits, Error> {
    const MOST: u64 = 1 << 60;
    let (section, mut limits) = (entry.section("limits", keys)?, Limits::new());
    for (&limit, key) in kinds.iter().zip(keys) {
        let read = |value: &SpannedValue| {
            if limit == Limit::DiskBytes { value.size(0..=MOST) } else { value.integer(0..=MOST) }
        };
        limits.extend(section.optional(key, read)?.map(|most| (limit, most)));
    }
    Ok(limits)
}
