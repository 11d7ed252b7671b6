//! `[[user]]`, `[[vhost]]` and `[[permission]]`.

use crate::Error;
use crate::document::{Section, SpannedValue};
use crate::secret::Secrets;
use crate::unique::read_unique;
use sluice_runtime::{PasswordHash, Permission, Settings, User, Vhost};

const TAGS: &[&str] = &["administrator", "monitoring", "policymaker", "management", "impersonator"];

pub(crate) fn read(root: &Section, secrets: &Secrets, settings: &mut Settings) -> Result<(), Error> {
    let users = root.entries("user", &["name", "password", "password_file", "password_hash", "tags"])?;
    settings.users = read_unique(&users, |entry| user(entry, secrets), |user| user.name.clone())?;
    let vhosts =
        root.entries("vhost", &["name", "description", "tags", "default_queue_type", "protected_from_deletion"])?;
    settings.vhosts = read_unique(&vhosts, vhost, |vhost| vhost.name.clone())?;
    let permissions = root.entries("permission", &["user", "vhost", "configure", "write", "read"])?;
    settings.permissions = read_unique(&permissions, permission, |it| (it.user.clone(), it.vhost.clone()))?;
    Ok(())
}

fn user(entry: &Section, secrets: &Secrets) -> Result<User, Error> {
    let given = entry.at_most_one(&["password", "password_file", "password_hash"])?;
    Ok(User {
        name: entry.required("name")?.name()?,
        password: given.map(|value| password(value, secrets)).transpose()?,
        tags: entry.or("tags", |tags| tags.items().iter().map(|tag| tag.word(TAGS)).collect(), Vec::new())?,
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
