//! Bindings. A path names one by its two ends and its `properties_key`.

use super::{exchanges, merge, queues};
use crate::call::{Call, done, exchange_name, ok};
use crate::fields::{Fields, wrong};
use crate::listing;
use crate::problem::{Problem, Result};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use sluice_engine::{Binding, Destination, Request};
use sluice_message::Table;
use sluice_runtime::{Error, View};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// The escaped routing key, as in RabbitMQ; then, if there are arguments, `~` and a hash of them.
fn properties_key(binding: &Binding) -> String {
    let key = escape(&binding.routing_key).replace("%20", "+");
    if binding.arguments.is_empty() {
        return if key.is_empty() { "~".into() } else { key };
    }
    let mut arguments = binding.arguments.clone();
    arguments.sort();
    format!("{key}~{}", BASE64_URL_SAFE_NO_PAD.encode(&digest(&SHA256, &arguments.to_bytes()).as_ref()[..9]))
}

/// What a definitions file says of a binding.
pub fn definition(vhost: &str, binding: &Binding) -> Value {
    json!({
        "source": binding.source, "vhost": vhost,
        "destination": binding.destination.name(), "destination_type": binding.destination.kind(),
        "routing_key": binding.routing_key, "arguments": binding.arguments.to_json(),
    })
}

fn to_json(vhost: &str, binding: &Binding) -> Value {
    merge(definition(vhost, binding), json!({ "properties_key": properties_key(binding) }))
}

/// Those that match, the default exchange's to each queue included.
async fn matching(
    view: View,
    source: Option<&str>,
    destination: Option<&Destination>,
) -> std::result::Result<Vec<Binding>, Error> {
    let queues = match (source.unwrap_or_default(), destination) {
        ("", None) => view.queue_stats().await?.into_iter().map(|(name, _)| name.to_string()).collect(),
        ("", Some(Destination::Queue(name))) => vec![name.clone()],
        _ => Vec::new(),
    };
    let implicit = queues.into_iter().map(|name| Binding {
        source: String::new(),
        destination: Destination::Queue(name.clone()),
        routing_key: name,
        arguments: Table::new(),
    });
    Ok(implicit.chain(view.bindings(source.map(String::from), destination.cloned()).await?).collect())
}

async fn answer(call: &Call, source: Option<&str>, destination: Option<&Destination>) -> Result {
    let all = call.gather(|view| matching(view, source, destination)).await?;
    let answer = {
        let mut items = all.iter().flat_map(|(vhost, found)| found.iter().map(|binding| to_json(vhost, binding)));
        listing::long_list(call, &mut items)?
    };
    answer.await?
}

pub async fn list(call: Call) -> Result {
    answer(&call, None, None).await
}

pub async fn of_queue(call: Call) -> Result {
    let name = queues::find(&call, call.path("queue")).await?.spec.name;
    answer(&call, None, Some(&Destination::Queue(name))).await
}

pub async fn from_exchange(call: Call) -> Result {
    let name = exchanges::find(&call, call.path("exchange")).await?.spec.name;
    answer(&call, Some(&name), None).await
}

pub async fn to_exchange(call: Call) -> Result {
    let name = exchanges::find(&call, call.path("exchange")).await?.spec.name;
    answer(&call, None, Some(&Destination::Exchange(name))).await
}

fn ends(call: &Call) -> Result<(&str, Destination)> {
    let destination = match call.path("type") {
        "q" => Destination::Queue(call.path("destination").into()),
        "e" => Destination::Exchange(exchange_name(call.path("destination")).into()),
        _ => return Err(wrong("type", "q or e")),
    };
    Ok((exchange_name(call.path("exchange")), destination))
}

pub async fn between(call: Call) -> Result {
    let (source, destination) = ends(&call)?;
    answer(&call, Some(source), Some(&destination)).await
}

pub fn spec(source: String, destination: Destination, fields: &Fields) -> Result<Binding> {
    let (routing_key, arguments) = (fields.name("routing_key", Some(""))?, fields.table("arguments")?);
    Ok(Binding { source, destination, routing_key, arguments })
}

pub async fn create(call: Call) -> Result {
    let (source, destination) = ends(&call)?;
    let binding = spec(source.into(), destination, &call.fields().await?)?;
    let location = format!("{}/{}", escape(call.path("destination")), escape(&properties_key(&binding)));
    call.request(Request::Bind(Box::new(binding))).await?;
    Ok((StatusCode::CREATED, [(header::LOCATION, location)]).into_response())
}

async fn find(call: &Call) -> Result<Binding> {
    let ((source, destination), key) = (ends(call)?, call.path("props"));
    let bindings = matching(call.view(), Some(source), Some(&destination)).await?;
    // Scripts also pass the routing key as it is.
    let plain = || bindings.iter().find(|binding| binding.routing_key == key && binding.arguments.is_empty());
    let found = bindings.iter().find(|binding| properties_key(binding) == key).or_else(plain);
    found.cloned().ok_or_else(|| Problem::missing("binding", key))
}

pub async fn get(call: Call) -> Result {
    ok(to_json(call.vhost(), &find(&call).await?))
}

pub async fn delete(call: Call) -> Result {
    call.request(Request::Unbind(Box::new(find(&call).await?))).await?;
    done()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(routing_key: &str, arguments: Table) -> String {
        let destination = Destination::Queue("q".into());
        properties_key(&Binding { source: "x".into(), destination, routing_key: routing_key.into(), arguments })
    }

    #[test]
    fn a_key_without_arguments_is_the_one_that_rabbitmq_gives() {
        assert_eq!(key("order.# ~x_/", Table::new()), "order.%23+%7Ex_%2F");
        assert_eq!(key("", Table::new()), "~");
    }

    #[test]
    fn arguments_count_but_their_order_does_not() {
        let table = |first: &str, second: &str| Table::new().with(first, 1).with(second, 1);
        assert_eq!(key("k", table("a", "b")), key("k", table("b", "a")));
        assert_ne!(key("k", table("a", "b")), key("k", table("a", "c")));
    }
}
