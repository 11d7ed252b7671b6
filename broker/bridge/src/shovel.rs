//! RabbitMQ's dynamic shovels as bridges. What a bridge would not do alike is refused by its name.

use crate::address::{Address, Protocol};
use crate::limits::MAX_PREFETCH;
use crate::spec::{Bridge, End, Unroutable};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

const URIS: [&str; 2] = ["src-uri", "dest-uri"];
/// A bridge always settles after the confirm, finds its own pauses, and declares only what is missing.
const IDLE: [&str; 4] = ["ack-mode", "reconnect-delay", "src-consumer-name", "internal"];

impl Bridge {
    /// From the value of a shovel's parameter.
    pub fn of_shovel(vhost: &str, name: &str, shovel: &Value) -> Result<Self, String> {
        bridge(vhost, name, shovel)
    }
}

fn bridge(vhost: &str, name: &str, shovel: &Value) -> Result<Bridge, String> {
    let mut keys = shovel.as_object().ok_or("a shovel's value must be an object")?.clone();
    keys.retain(|key, value| !IDLE.contains(&key.as_str()) && !asks_nothing(key, value));
    let (mut from, mut to) = (end(&mut keys, "src")?, end(&mut keys, "dest")?);
    if from.exchange.is_some() && from.queue.is_none() {
        (from.queue, from.declare) = (Some(format!("shovel.{name}")), Some(true));
        // Without a destination, a message keeps its exchange.
        to.exchange = to.exchange.or(from.exchange.clone().filter(|_| to.queue.is_none()));
    }
    if to.queue.is_none() {
        (to.unroutable, to.declare) = (Some(Unroutable::Drop), None);
        to.exchange.as_ref().ok_or("the shovel needs dest-queue or dest-exchange")?;
    }
    let prefetch =
        match ["prefetch-count", "src-prefetch-count"].map(|key| keys.remove(key)).into_iter().flatten().last() {
            Some(count) => Some(count.as_u64().ok_or("src-prefetch-count takes a number")?).filter(|count| *count > 0),
            None => None,
        };
    if let Some(key) = keys.keys().next() {
        return Err(format!("Sluice's bridges have no counterpart of this {key}"));
    }
    let prefetch = prefetch.map(|count| count.min(MAX_PREFETCH.into()) as u16);
    Ok(Bridge { name: name.into(), vhost: vhost.into(), from, to, paused: false, prefetch })
}

fn asks_nothing(key: &str, value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Object(entries) => entries.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::String(text) if key.ends_with("-protocol") => text == "amqp091" || text == "local",
        Value::String(text) => key.ends_with("delete-after") && text == "never",
        _ => false,
    }
}

fn end(keys: &mut Map<String, Value>, side: &str) -> Result<End, String> {
    let mut take = |key: &str| keys.remove(&format!("{side}-{key}"));
    let uri = match take("uri") {
        Some(Value::Array(mut uris)) if uris.len() == 1 => uris.pop(),
        other => other,
    };
    let mut end = place(uri.as_ref().and_then(Value::as_str).ok_or(format!("{side}-uri takes one URI"))?)
        .map_err(|text| format!("{side}-uri: {text}"))?;
    for (key, field) in
        [("queue", &mut end.queue), ("exchange", &mut end.exchange), ("exchange-key", &mut end.routing_key)]
    {
        *field =
            take(key).map(|it| it.as_str().map(String::from).ok_or(format!("{side}-{key} takes text"))).transpose()?;
    }
    if let Some(arguments) = take("queue-args") {
        end.arguments = arguments.as_object().ok_or(format!("{side}-queue-args takes an object"))?.clone();
    }
    Ok(End { declare: Some(take("predeclared").is_none()), ..end })
}

/// A URI with no host means this broker.
fn place(uri: &str) -> Result<End, String> {
    if let Some(path) = local_path(uri) {
        let vhost = if path.is_empty() { "/".into() } else { percent_decode_str(path).decode_utf8_lossy().into() };
        return Ok(End { vhost: Some(vhost), ..End::default() });
    }
    let address = Address::try_from(uri.to_owned())?;
    if address.protocol != Protocol::Amqp {
        return Err("it must begin with amqp:// or amqps://".into());
    }
    let (mut end, mut url) = (End::default(), address.reveal().clone());
    for (key, value) in address.reveal().query_pairs() {
        match (&*key, &*value) {
            ("cacertfile", file) => end.ca_file = Some(file.into()),
            ("certfile", file) => end.cert_file = Some(file.into()),
            ("keyfile", file) => end.key_file = Some(file.into()),
            ("heartbeat" | "connection_timeout" | "channel_max" | "frame_max", _) | ("verify", "verify_peer") => {}
            ("auth_mechanism", _) => {}
            ("server_name_indication", name) if name == address.host() => {}
            _ => return Err("it has an option that Sluice's bridges have no counterpart of".into()),
        }
    }
    url.set_query(None);
    Ok(End { url: Some(String::from(url).try_into()?), ..end })
}

fn local_path(uri: &str) -> Option<&str> {
    let rest = uri.strip_prefix("amqp://")?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// As answers show it.
pub fn hidden(shovel: &Value) -> Value {
    let mut shown = shovel.clone();
    for (_, uris) in shown.as_object_mut().into_iter().flatten().filter(|(key, _)| URIS.contains(&key.as_str())) {
        let uris = if let Value::Array(several) = uris { &mut several[..] } else { std::slice::from_mut(uris) };
        for uri in uris.iter_mut().filter(|uri| uri.as_str().and_then(local_path).is_none()) {
            let address = Address::try_from(uri.as_str().unwrap_or_default().to_owned());
            *uri = address.map(|address| address.to_string()).unwrap_or_default().into();
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn shovel(extra: Value) -> Value {
        let mut shovel = json!({
            "src-protocol": "amqp091", "src-uri": ["amqps://a:s3cret@old/v?cacertfile=/ca.pem&heartbeat=5"], "src-queue": "a",
            "dest-uri": "amqp:///new", "dest-exchange": "x", "ack-mode": "on-confirm", "src-delete-after": "never",
            "dest-add-forward-headers": false, "src-prefetch-count": 100,
        });
        shovel.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        shovel
    }

    #[test]
    fn a_shovel_of_the_management_ui_is_a_bridge() {
        let made = bridge("/", "s", &shovel(json!({}))).unwrap();
        made.check().unwrap();
        let from = json!({ "url": "amqps://a:s3cret@old/v", "queue": "a", "declare": true, "ca_file": "/ca.pem" });
        let to = json!({ "vhost": "new", "exchange": "x", "unroutable": "drop" });
        assert_eq!(
            json!(made),
            json!({ "name": "s", "vhost": "/", "from": from, "to": to, "paused": false, "prefetch": 100 })
        );
        assert!(!hidden(&shovel(json!({}))).to_string().contains("s3cret"));
    }

    #[test]
    fn what_would_act_otherwise_is_refused_by_its_name() {
        for (key, value) in [
            ("src-delete-after", json!("queue-length")),
            ("dest-protocol", json!("amqp10")),
            ("dest-add-forward-headers", json!(true)),
            ("dest-publish-properties", json!({ "delivery_mode": 2 })),
            ("src-uri", json!(["amqp://a", "amqp://b"])),
            ("src-uri", json!("amqps://a?verify=verify_none")),
        ] {
            assert!(bridge("/", "s", &shovel(json!({ key: value }))).unwrap_err().contains(key), "{key}");
        }
    }
}
