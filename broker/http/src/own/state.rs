//! What plugins keep: their state and their keys.

use super::{answer, deployments::only};
use crate::call::{Call, Query, blocking, count};
use crate::fields::wrong;
use crate::limits::{KEY_BYTES, KEY_PARTS};
use crate::message_json::{Encoding, Payload, decode};
use crate::problem::{Problem, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Serialize;
use sluice_engine::limits::MAX_PAGE_ITEMS;
use sluice_engine::{AdminRequest, Destination, Reply, decode_state};
use utoipa::{IntoParams, ToSchema};

#[derive(IntoParams)]
pub struct StateQuery<'a> {
    /// Only keys that start so
    prefix: Option<&'a str>,
    /// Of `prefix`: `string` or `base64`
    encoding: Option<&'a str>,
    /// The `next` of the page before
    after: Option<&'a str>,
    /// The most entries
    #[param(required = false, minimum = 1, maximum = 1000, default = 100)]
    limit: usize,
    /// Show at most this many bytes of each value
    truncate: Option<usize>,
}

impl<'a> StateQuery<'a> {
    fn read(query: &'a Query) -> Result<Self> {
        let [prefix, encoding, after] = ["prefix", "encoding", "after"].map(|name| query.text(name));
        let (limit, truncate) = (query.size("limit", 100, MAX_PAGE_ITEMS)?, query.number("truncate")?);
        Ok(Self { prefix, encoding, after, limit, truncate })
    }
}

#[derive(Serialize, ToSchema)]
pub struct StatePage {
    items: Vec<StateEntry>,
    /// Pass it as `after`; null on the last page
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct StateEntry {
    key: String,
    key_encoding: Encoding,
    value: String,
    value_encoding: Encoding,
    value_bytes: usize,
    /// The value as JSON, by the plugin's manifest or by its looks; null if it is unknown, or longer than `truncate`
    decoded: Option<serde_json::Value>,
    /// Milliseconds since 1970
    expires: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct DroppedState {
    /// How many destinations had state
    count: u64,
}

#[derive(IntoParams)]
pub struct KeyQuery<'a> {
    /// The key, as the plugin claimed it
    key: &'a str,
    /// Of `key`: `string` or `base64`
    encoding: Option<&'a str>,
}

#[derive(ToSchema)]
pub struct KeyParts {
    /// The values that the key was made of, in order: a header's text, a whole body and so on
    parts: Vec<String>,
    /// Release it too
    #[schema(required = false)]
    release: bool,
}

/// A key that is held. For one that is not, the status is 404.
#[derive(Serialize, ToSchema)]
pub struct Key {
    /// A message's id
    holder: u64,
    /// `delivered`, `removed` or `elapsed`
    until: String,
    /// Milliseconds since 1970
    expires: Option<u64>,
}

/// The path's interceptor and destination, which the user may read.
fn scope(call: &Call) -> Result<(String, Destination)> {
    let destination = call.destination()?;
    call.rights.readable(call.vhost()).require(&destination)?;
    Ok((call.path("interceptor").into(), destination))
}

pub async fn page(call: Call) -> Result {
    let ((interceptor, destination), query) = (scope(&call)?, StateQuery::read(&call.query)?);
    let prefix = decode(query.prefix.unwrap_or_default(), query.encoding, "encoding")?;
    let after = query.after.map(|cursor| BASE64_URL_SAFE_NO_PAD.decode(cursor)).transpose();
    let after = after.map_err(|_| Problem::bad("`after` must be the `next` of an earlier page"))?;
    let values = Payload { base64: false, truncate: query.truncate };

    let view = call.view();
    let read = |after, limit| view.state(interceptor.clone(), destination.clone(), prefix.clone(), after, limit);
    let entries = read(after.map(Into::into), query.limit).await?;
    // A page also ends where it grows large, so its length does not say whether more follow.
    let mut last = entries.last().map(|entry| entry.key.clone());
    if last.is_some() && read(last.clone(), 1).await?.is_empty() {
        last = None;
    }
    // An older member that leads the vhost cannot list them.
    let manifest = view
        .interceptors()
        .await
        .unwrap_or_default()
        .into_iter()
        .find(|info| info.name == interceptor)
        .map(|info| info.manifest);
    let show = move |entry: &sluice_engine::StateEntry| {
        let (key, key_encoding) = Payload::default().encode(&entry.key);
        let ((value, value_encoding), value_bytes) = (values.encode(&entry.value), entry.value.len());
        let is_whole = values.truncate.is_none_or(|most| value_bytes <= most);
        let decoded = is_whole.then(|| decode_state(manifest.as_ref(), &entry.key, &entry.value)).flatten();
        StateEntry { key, key_encoding, value, value_encoding, value_bytes, decoded, expires: entry.expires }
    };
    let next = last.map(|key| BASE64_URL_SAFE_NO_PAD.encode(key));
    answer(StatePage { items: blocking(move || entries.iter().map(show).collect()).await?, next })
}

pub async fn drop_all(call: Call) -> Result {
    let request = AdminRequest::DropState { interceptor: call.path("interceptor").into() };
    answer(DroppedState { count: count(&call.admin_as_broker(request).await?) })
}

async fn key(call: &Call, release: bool) -> Result {
    let (interceptor, destination) = scope(call)?;
    let query = KeyQuery { key: call.query.required("key")?, encoding: call.query.text("encoding") };
    let key = decode(query.key, query.encoding, "encoding")?;
    holder(call, AdminRequest::Key { interceptor, destination, key, release }).await
}

async fn holder(call: &Call, request: AdminRequest) -> Result {
    match call.admin(request).await? {
        Reply::Key(Some(info)) => answer(Key { holder: info.holder.0, until: info.until, expires: info.expires }),
        _ => Err(Problem::not_found("no message holds this key")),
    }
}

pub async fn look_up_key(call: Call) -> Result {
    key(&call, false).await
}

pub async fn release_key(call: Call) -> Result {
    key(&call, true).await
}

pub async fn find_key(call: Call) -> Result {
    let ((interceptor, destination), fields) = (scope(&call)?, only(&call, &["parts", "release"]).await?);
    let fits = |parts: &Vec<String>| {
        (1..=KEY_PARTS).contains(&parts.len()) && parts.iter().map(String::len).sum::<usize>() <= KEY_BYTES
    };
    let parts = fields.get("parts").and_then(|parts| serde_json::from_value(parts.clone()).ok()).filter(fits);
    let misshapen =
        || wrong("parts", &format!("a list of 1 to {KEY_PARTS} texts, of at most {KEY_BYTES} bytes in all"));
    let asked = KeyParts { parts: parts.ok_or_else(misshapen)?, release: fields.flag("release", false)? };
    let parts = asked.parts.into_iter().map(Into::into).collect();
    holder(&call, AdminRequest::KeyOfParts { interceptor, destination, parts, release: asked.release }).await
}
