//! Queues.

use super::{connections, merge, stats::Stats};
use crate::call::{Call, blocking, count, created, done, ok};
use crate::fields::{Fields, wrong};
use crate::history::{Point, Rates};
use crate::listing::Listing;
use crate::problem::{Problem, Result};
use axum::http::HeaderValue;
use serde_json::{Value, json};
use sluice_abi::Removal;
use sluice_engine::limits::MAX_PAGE_ITEMS;
use sluice_engine::{AdminRequest, QueueInfo, QueueKind, QueueSpec, Request};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// What a list is filtered and sorted on, before the engine is asked for the details of one page.
struct Row {
    vhost: Arc<str>,
    name: Arc<str>,
    consumers: u32,
    stats: Stats,
}

impl Row {
    fn field(&self, name: &str) -> Option<Value> {
        match name {
            "name" => Some((*self.name).into()),
            "vhost" => Some((*self.vhost).into()),
            "consumers" => Some(self.consumers.into()),
            _ => self.stats.field(name),
        }
    }
}

pub async fn list(call: Call) -> Result {
    let listing = Arc::new(Listing::of(&call.query)?);
    let rows = rows(&call).await?;
    let sorts_by_detail =
        listing.sort.as_ref().zip(rows.first()).is_some_and(|(field, row)| row.field(field).is_none());
    if sorts_by_detail || !listing.filters_by_name() {
        let preparer = listing.clone();
        let queues = details(&call, &rows, move |queue| preparer.prepare(queue)).await?;
        return blocking(move || listing.answer_all(queues)).await?;
    }
    let chooser = listing.clone();
    let choose = move || chooser.select(rows, |row| &row.name, |row, field| row.field(field).unwrap_or_default());
    let (rows, counts) = blocking(choose).await??;
    let renderer = listing.clone();
    let queues = details(&call, &rows, move |queue| renderer.render(queue)).await?;
    blocking(move || listing.answer(queues, counts)).await?
}

async fn rows(call: &Call) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (vhost, queues) in call.gather(async |view| view.queue_stats().await).await? {
        let (rates, vhost) = (call.api.history.queue_rates(&vhost), Arc::<str>::from(vhost));
        rows.extend(queues.into_iter().map(|(name, stats)| Row {
            vhost: vhost.clone(),
            consumers: stats.consumers,
            stats: Stats(Point::of_queue(&stats), rates.get(&name).copied().unwrap_or_default()),
            name,
        }));
    }
    Ok(rows)
}

/// Asks for a page at a time, so that an engine never pauses for long, and passes each queue through `finish`.
async fn details<T, Finish>(call: &Call, rows: &[Row], finish: Finish) -> Result<Vec<T>>
where
    T: Send + 'static,
    Finish: Fn(Value) -> Result<T> + Clone + Send + 'static,
{
    let mut by_vhost: HashMap<_, Vec<_>> = HashMap::new();
    for (index, row) in rows.iter().enumerate() {
        by_vhost.entry(row.vhost.clone()).or_default().push((row.name.clone(), (index, row.stats.1)));
    }
    let mut queues = BTreeMap::new();
    for (vhost, wanted) in &by_vhost {
        for page in wanted.chunks(MAX_PAGE_ITEMS) {
            let names = page.iter().map(|(name, _)| name.to_string()).collect();
            let infos = call.broker().view(vhost).queues(Some(names)).await?;
            let (api, vhost, finish) = (call.api.clone(), vhost.clone(), finish.clone());
            let places: HashMap<_, _> = page.iter().cloned().collect();
            let show = move |info: QueueInfo| {
                let (index, rates) = places.get(&*info.spec.name)?;
                Some((*index, finish(to_json(&api.node, &vhost, &info, *rates))))
            };
            queues.extend(blocking(move || infos.into_iter().filter_map(show).collect::<Vec<_>>()).await?);
        }
    }
    queues.into_values().collect()
}

/// What a definitions file says of a queue.
pub fn definition(vhost: &str, info: &QueueInfo) -> Value {
    let spec = &info.spec;
    json!({
        "name": spec.name, "vhost": vhost, "type": info.kind,
        "durable": spec.durable, "auto_delete": spec.auto_delete, "arguments": spec.arguments.to_json(),
    })
}

fn to_json(node: &str, vhost: &str, info: &QueueInfo, rates: Rates) -> Value {
    let (stats, depth) = (Stats(Point::of_queue(&info.stats), rates), info.stats.depth);
    let state = json!({
        "node": node,
        "state": if info.restoring { "restoring" } else { "running" },
        "exclusive": info.spec.exclusive,
        "policy": info.policy,
        "operator_policy": info.operator_policy,
        "consumers": info.stats.consumers,
        "message_bytes": depth.waiting_bytes + depth.unacked_bytes,
        "message_bytes_ready": depth.waiting_bytes,
        "message_bytes_unacknowledged": depth.unacked_bytes,
        "message_stats": stats.flows(),
        "interceptors": info.chain,
    });
    merge(merge(definition(vhost, info), state), stats.depths())
}

pub async fn find(call: &Call, name: &str) -> Result<QueueInfo> {
    call.view().queue(name.into()).await?.ok_or_else(|| Problem::missing("queue", name))
}

pub async fn get(call: Call) -> Result {
    let (vhost, name) = (call.vhost(), call.path("queue"));
    let info = find(&call, name).await?;
    let rates = call.api.history.queue_rates(vhost).get(name).copied().unwrap_or_default();
    let consumers = call.view().consumers(Some(name.into())).await?;
    let policies = if info.policy.is_some() { call.view().policies().await? } else { Vec::new() };
    let policy = policies.iter().find(|policy| Some(&policy.name) == info.policy.as_ref());
    let operator = info.operator_policy.as_ref().and_then(|name| call.rights.directory.operator_policy(vhost, name));
    let cap = operator.map(|policy| policy.to_policy().definition).unwrap_or_default();
    let flow = &info.stats.flow;
    let removed = Removal::ALL.iter().map(|reason| (reason.name(), flow.removed[*reason as usize]));
    let owners = connections::owners(&call, consumers.iter().map(|info| info.client).collect()).await?;
    let details = consumers.iter().map(|info| connections::consumer(&call, vhost, info, owners.get(&info.client)));
    let more = json!({
        "consumer_details": details.collect::<Value>(),
        "effective_policy_definition": sluice_engine::capped_definition(policy.map(|it| &it.definition), &cap).to_json(),
        "exclusive_consumer_tag": consumers.iter().find(|info| info.exclusive).map(|info| &info.tag),
        "removed": removed.collect::<Value>(),
        "dropped": flow.dropped,
        "refused": flow.refused,
        "stream_groups": info.groups.iter().map(|(name, offset)| (name, *offset)).collect::<Value>(),
    });
    ok(Listing::of(&call.query)?.project(merge(to_json(&call.api.node, vhost, &info, rates), more)))
}

/// The type of queue that a field names, as any release of RabbitMQ writes it.
pub fn kind(fields: &Fields, field: &str) -> Result<Option<QueueKind>> {
    match fields.optional_text(field)? {
        None | Some("" | "undefined") => Ok(None),
        Some("classic" | "rabbit_classic_queue") => Ok(Some(QueueKind::Classic)),
        Some("quorum" | "rabbit_quorum_queue") => Ok(Some(QueueKind::Quorum)),
        Some("stream" | "rabbit_stream_queue") => Ok(Some(QueueKind::Stream)),
        Some(_) => Err(wrong(field, "classic, quorum or stream")),
    }
}

/// Adds the type that `type` gives, unless the arguments have one.
pub fn with_kind(mut spec: QueueSpec, fields: &Fields) -> Result<QueueSpec> {
    if spec.arguments.get("x-queue-type").is_none()
        && let Some(kind) = kind(fields, "type")?
    {
        spec.arguments.insert("x-queue-type", kind.name());
    }
    Ok(spec)
}

pub fn spec(name: String, fields: &Fields) -> Result<QueueSpec> {
    Ok(QueueSpec {
        name,
        durable: fields.flag("durable", false)?,
        auto_delete: fields.flag("auto_delete", false)?,
        arguments: fields.table("arguments")?,
        ..QueueSpec::default()
    })
}

pub async fn put(call: Call) -> Result {
    let fields = call.fields().await?;
    let spec = with_kind(spec(call.path("queue").into(), &fields)?, &fields)?;
    let is_new = call.view().queue(spec.name.clone()).await?.is_none();
    call.request(Request::DeclareQueue(Box::new(spec))).await?;
    created(is_new)
}

pub async fn delete(call: Call) -> Result {
    let (if_unused, if_empty) = (call.query.flag("if-unused")?, call.query.flag("if-empty")?);
    let QueueSpec { name, exclusive, .. } = find(&call, call.path("queue")).await?.spec;
    match exclusive && call.rights.is_administrator() && !if_unused && !if_empty {
        true => call.admin(AdminRequest::ForceDeleteQueue(name)).await?,
        false => call.request(Request::DeleteQueue { name, if_unused, if_empty }).await?,
    };
    done()
}

/// RabbitMQ's answer has no body, so the count goes in a header.
pub async fn purge(call: Call) -> Result {
    let purged = count(&call.request(Request::Purge(call.path("queue").into())).await?);
    let mut response = done()?;
    response.headers_mut().insert("x-message-count", HeaderValue::from(purged));
    Ok(response)
}
