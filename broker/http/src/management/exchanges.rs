//! Exchanges.

use super::merge;
use crate::call::{Call, created, done, exchange_name, ok};
use crate::fields::Fields;
use crate::listing::{self, Listing};
use crate::problem::{Problem, Result};
use serde_json::{Value, json};
use sluice_engine::{ExchangeInfo, ExchangeSpec, Request};

/// What a definitions file says of an exchange.
pub fn definition(vhost: &str, spec: &ExchangeSpec) -> Value {
    json!({
        "name": spec.name, "vhost": vhost, "type": spec.kind, "durable": spec.durable,
        "auto_delete": spec.auto_delete, "internal": spec.internal, "arguments": spec.arguments.to_json(),
    })
}

fn to_json(vhost: &str, info: &ExchangeInfo) -> Value {
    let state = json!({
        "policy": info.policy,
        "message_stats": { "publish_in": info.published_in, "publish_out": info.published_out },
        "messages_held": info.held,
        "interceptors": info.chain,
    });
    merge(definition(vhost, &info.spec), state)
}

pub async fn list(call: Call) -> Result {
    let all = call.gather(async |view| view.exchanges().await).await?;
    let answer = {
        let mut items = all.iter().flat_map(|(vhost, infos)| infos.iter().map(|info| to_json(vhost, info)));
        listing::long_list(&call, &mut items)?
    };
    answer.await?
}

pub async fn find(call: &Call, name: &str) -> Result<ExchangeInfo> {
    call.view().exchange(exchange_name(name).into()).await?.ok_or_else(|| Problem::missing("exchange", name))
}

pub async fn get(call: Call) -> Result {
    let info = find(&call, call.path("exchange")).await?;
    ok(Listing::of(&call.query)?.project(to_json(call.vhost(), &info)))
}

pub fn spec(name: String, fields: &Fields) -> Result<ExchangeSpec> {
    Ok(ExchangeSpec {
        name,
        kind: fields.name("type", Some("direct"))?,
        durable: fields.flag("durable", false)?,
        auto_delete: fields.flag("auto_delete", false)?,
        internal: fields.flag("internal", false)?,
        arguments: fields.table("arguments")?,
    })
}

pub async fn put(call: Call) -> Result {
    let spec = spec(exchange_name(call.path("exchange")).into(), &call.fields().await?)?;
    let is_new = call.view().exchange(spec.name.clone()).await?.is_none();
    call.request(Request::DeclareExchange(Box::new(spec))).await?;
    created(is_new)
}

pub async fn delete(call: Call) -> Result {
    let name = find(&call, call.path("exchange")).await?.spec.name;
    call.request(Request::DeleteExchange { name, if_unused: call.query.flag("if-unused")? }).await?;
    done()
}
