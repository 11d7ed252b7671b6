//! Endpoints: what there is, and an administrator's changes.

use super::answer;
use crate::call::{Call, created, done};
use crate::problem::{Problem, Result};
use serde::Serialize;
use sluice_runtime::{Change, Endpoint, EndpointTarget};
use std::{collections::BTreeMap, sync::Arc};
use utoipa::ToSchema;

/// The keys of an `[[endpoint]]` table. Nothing in them names a file or a variable.
#[derive(ToSchema)]
#[allow(dead_code, reason = "the config's reader takes the body, and this describes it")]
pub struct EndpointSettings {
    to: EndpointEnd,
    reply: Option<bool>,
    /// Such as `30s`
    timeout: Option<String>,
    /// Such as `1MiB`
    message_size: Option<String>,
    headers: Option<Vec<String>>,
    /// A bearer token for each user
    tokens: Option<BTreeMap<String, String>>,
    /// The document itself
    wsdl: Option<String>,
}

/// A queue or an exchange.
#[derive(Default, Serialize, ToSchema)]
pub struct EndpointEnd {
    vhost: Option<String>,
    queue: Option<String>,
    exchange: Option<String>,
    routing_key: Option<String>,
}

/// The counts are this node's, since it started.
#[derive(Serialize, ToSchema)]
pub struct EndpointStatus {
    name: String,
    to: EndpointEnd,
    /// `running` or `paused`
    state: &'static str,
    /// Whether the config file lists it
    configured: bool,
    reply: bool,
    timeout_ms: u64,
    message_bytes: Option<usize>,
    headers: Vec<String>,
    has_wsdl: bool,
    /// The users who have a token. Only for administrators
    token_users: Option<Vec<String>>,
    /// Calls by the status of their answer; for a SOAP fault, the one in its detail
    answers: BTreeMap<u16, u64>,
    in_flight: u64,
    /// Only for administrators, as it may quote a message
    last_error: Option<String>,
    /// Milliseconds since 1970
    last_error_at: Option<u64>,
}

impl EndpointStatus {
    fn new(call: &Call, endpoint: &Endpoint) -> Self {
        let (name, vhost) = (endpoint.name.clone(), Some(endpoint.vhost.clone()));
        let (tally, is_administrator) = (call.api.calls.of(&name), call.rights.is_administrator());
        let (last_error_at, last_error) = tally.last_error.unzip();
        Self {
            to: match endpoint.to.clone() {
                EndpointTarget::Queue(name) => EndpointEnd { vhost, queue: Some(name), ..EndpointEnd::default() },
                EndpointTarget::Exchange { name, routing_key } => {
                    EndpointEnd { vhost, queue: None, exchange: Some(name), routing_key }
                }
            },
            state: if call.rights.directory.is_endpoint_paused(&name) { "paused" } else { "running" },
            configured: call.broker().settings().endpoints.contains_key(&name),
            reply: endpoint.reply,
            timeout_ms: endpoint.timeout_ms,
            message_bytes: endpoint.message_bytes,
            headers: endpoint.headers.clone(),
            has_wsdl: endpoint.wsdl.is_some(),
            token_users: is_administrator.then(|| endpoint.tokens.keys().cloned().collect()),
            answers: tally.answers,
            in_flight: tally.in_flight,
            last_error: last_error.filter(|_| is_administrator),
            last_error_at,
            name,
        }
    }
}

fn find(call: &Call) -> Option<Arc<Endpoint>> {
    call.rights.directory.endpoint(&call.broker().settings(), call.path("endpoint"))
}

pub async fn list(call: Call) -> Result {
    answer(call.endpoints().iter().map(|endpoint| EndpointStatus::new(&call, endpoint)).collect::<Vec<_>>())
}

pub async fn get(call: Call) -> Result {
    let endpoint = find(&call).ok_or_else(|| Problem::missing("endpoint", call.path("endpoint")))?;
    answer(EndpointStatus::new(&call, &endpoint))
}

pub async fn put(call: Call) -> Result {
    let mut settings = call.fields().await?.0;
    settings.insert("name".into(), call.path("endpoint").into());
    let builder =
        call.broker().settings().builder.clone().ok_or_else(|| Problem::bad("this broker adds no endpoints"))?;
    let endpoint = Arc::new(builder.endpoint(&settings.into()).map_err(Problem::bad)?);
    call.broker().change(vec![Change::PutEndpoint(endpoint.clone())]).await?;
    call.broker().internal_client(None, &endpoint.vhost).await?.declare_missing(endpoint.queue()).await?;
    created(find(&call).is_none())
}

pub async fn delete(call: Call) -> Result {
    call.broker().change(vec![Change::DeleteEndpoint(call.path("endpoint").into())]).await?;
    call.api.calls.forget(call.path("endpoint"));
    done()
}

pub async fn pause(call: Call) -> Result {
    set_paused(&call, true).await
}

pub async fn resume(call: Call) -> Result {
    set_paused(&call, false).await
}

async fn set_paused(call: &Call, paused: bool) -> Result {
    call.broker().change(vec![Change::PauseEndpoint { name: call.path("endpoint").into(), paused }]).await?;
    done()
}
