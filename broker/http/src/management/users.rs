//! Users.

use super::limits;
use crate::call::{Call, blocking, created, done, ok};
use crate::fields::{Fields, missing};
use crate::listing;
use crate::problem::{Problem, Result};
use serde_json::{Value, json};
use sluice_runtime::{Change, Limit, PasswordHash, User};
use std::collections::HashSet;

/// What RabbitMQ assumes where a request names no algorithm.
pub const DEFAULT_ALGORITHM: &str = "rabbit_password_hashing_sha256";

pub fn to_json(user: &User) -> Value {
    let (algorithm, hash) = user.password.as_ref().map_or((DEFAULT_ALGORITHM, String::new()), PasswordHash::export);
    json!({
        "name": user.name, "password_hash": hash, "hashing_algorithm": algorithm, "tags": user.tags,
        "limits": limits::to_json(&user.limits),
    })
}

pub async fn list(call: Call) -> Result {
    listing::list(&call, call.rights.directory.users().map(to_json).collect()).await
}

pub async fn without_permissions(call: Call) -> Result {
    let directory = &call.rights.directory;
    let permitted: HashSet<_> = directory.permissions().map(|permission| &permission.user).collect();
    listing::list(&call, directory.users().filter(|user| !permitted.contains(&user.name)).map(to_json).collect()).await
}

pub(super) fn find(call: &Call) -> Result<&User> {
    call.rights.directory.user(call.path("user")).ok_or_else(|| Problem::missing("user", call.path("user")))
}

pub async fn get(call: Call) -> Result {
    ok(to_json(find(&call)?))
}

/// What `fields` leave out stays as it is in `old`. An empty password or hash means that no password logs in.
pub async fn spec(name: String, fields: &Fields, old: Option<&User>) -> Result<User> {
    let limits = limits::spec(fields, Limit::OF_USER, old.map(|old| old.limits.clone()).unwrap_or_default())?;
    let password = match (fields.optional_text("password")?, fields.optional_text("password_hash")?) {
        (Some(_), Some(_)) => return Err(Problem::bad("give `password` or `password_hash`, not both")),
        (Some(""), None) | (None, Some("")) => None,
        (Some(password), None) => {
            let password = password.to_owned();
            Some(blocking(move || PasswordHash::new(&password)).await?)
        }
        (None, Some(hash)) => {
            let algorithm = fields.optional_text("hashing_algorithm")?.unwrap_or(DEFAULT_ALGORITHM);
            Some(PasswordHash::import(algorithm, hash).map_err(Problem::bad)?)
        }
        (None, None) => old.ok_or_else(|| missing("password"))?.password.clone(),
    };
    let tags = fields.words("tags")?.or_else(|| Some(old?.tags.clone())).unwrap_or_default();
    Ok(User { name, password, tags, limits })
}

pub async fn put(call: Call) -> Result {
    let old = find(&call).ok();
    let user = spec(call.path("user").into(), &call.fields().await?, old).await?;
    call.broker().change(vec![Change::PutUser(user)]).await?;
    created(old.is_none())
}

pub async fn delete(call: Call) -> Result {
    call.broker().change(vec![Change::DeleteUser(find(&call)?.name.clone())]).await?;
    done()
}

/// Names that are not users are ignored.
pub async fn bulk_delete(call: Call) -> Result {
    let names: HashSet<_> = call.fields().await?.words("users")?.ok_or_else(|| missing("users"))?.into_iter().collect();
    let known = names.into_iter().filter(|name| call.rights.directory.user(name).is_some());
    call.broker().change(known.map(Change::DeleteUser).collect()).await?;
    done()
}
