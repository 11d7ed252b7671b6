//! What a definition may say. The config and the API ask the same.

use crate::address::Protocol::{self, *};
use crate::http::fixed_headers;
use crate::limits::MAX_PREFETCH;
use crate::spec::{Bridge, End};
use crate::table::ROLES;
use sluice_engine::FAILED_QUEUE;
use sluice_message::{MAX_NAME_BYTES, Table};
use sluice_mqtt::topic;

/// Names are made longer for the far side, which takes 255 bytes.
const MAX_BRIDGE_NAME_BYTES: usize = 200;
const MAX_CONCURRENCY: u16 = 256;
const TLS_KEYS: [&str; 3] = ["ca_file", "cert_file", "key_file"];

/// What is wrong, and the keys that lead to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub keys: Vec<String>,
    pub text: String,
}

impl std::fmt::Display for Mistake {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "`{}` {}", self.keys.join("."), self.text)
    }
}

fn mistake<T>(keys: &[&str], text: impl Into<String>) -> Result<T, Mistake> {
    Err(Mistake { keys: keys.iter().map(|key| (*key).into()).collect(), text: text.into() })
}

impl Bridge {
    pub fn check(&self) -> Result<(), Mistake> {
        if !(1..=MAX_BRIDGE_NAME_BYTES).contains(&self.name.len()) || self.name.contains(char::is_control) {
            return mistake(&["name"], format!("takes 1 to {MAX_BRIDGE_NAME_BYTES} bytes, without control characters"));
        }
        if self.prefetch.is_some_and(|count| !(1..=MAX_PREFETCH).contains(&count)) {
            return mistake(&["prefetch"], format!("takes a number from 1 to {MAX_PREFETCH}"));
        }
        let Self { from, to, .. } = self;
        for (side, end) in [("from", from), ("to", to)] {
            check_keys(side, end)?;
            check_values(side, end)?;
            check_url(side, end)?;
        }
        if protocol(to) == Some(Http) && (from.url.is_some() || self.vhost_of(from) != self.vhost) {
            return mistake(&["from"], "must be a queue of the bridge's own vhost, since the target is HTTP");
        }
        let place = |end: &'_ End| (end.url.clone(), self.vhost_of(end).to_owned(), end.queue.clone());
        if from.queue.is_some() && place(from) == place(to) {
            return mistake(&["to"], "is the queue that it takes from");
        }
        Ok(())
    }
}

fn protocol(end: &End) -> Option<Protocol> {
    end.url.as_ref().map(|address| address.protocol)
}

fn check_keys(side: &str, end: &End) -> Result<(), Mistake> {
    // The keys that it takes, and those of which it needs exactly one.
    let (taken, needed): (&[&str], &[&str]) = match (protocol(end), side == "from") {
        (None | Some(Amqp), true) => (&["exchange", "routing_key", "offset", "declare", "arguments"], &["queue"]),
        (None, false) if end.queue.is_some() => (&["declare", "arguments", "keep_address"], &["queue", "exchange"]),
        (Some(Amqp), false) if end.queue.is_some() => (&["declare", "arguments"], &["queue", "exchange"]),
        (None | Some(Amqp), false) => (&["routing_key", "unroutable"], &["queue", "exchange"]),
        (Some(Stomp), _) => (&[], &["queue", "topic"]),
        (Some(Mqtt), true) => (&[], &["topic"]),
        (Some(Mqtt), false) => (&["topic"], &[]),
        (Some(Postgres | Mysql), true) => (&["columns", "where", "set", "poll"], &["table"]),
        (Some(Http), false) => (&["timeout", "concurrency", "headers"], &[]),
        (Some(Postgres | Mysql), false) => return mistake(&[side, "url"], "is a database, which can only be a source"),
        (Some(Http), true) => {
            return mistake(&[side, "url"], "is HTTP, which can only be a target: use an [[endpoint]]");
        }
    };
    let common: &[&str] = if end.url.is_some() { &TLS_KEYS } else { &["vhost"] };
    let (allowed, given) = ([needed, taken, common].concat(), serde_json::to_value(end).unwrap_or_default());
    let given: Vec<_> = given.as_object().into_iter().flat_map(|all| all.keys()).map(String::as_str).collect();
    if let Some(key) = given.iter().find(|key| **key != "url" && !allowed.contains(key)) {
        return mistake(&[side, key], format!("does not go with this end, which takes `{}`", allowed.join("`, `")));
    }
    if !needed.is_empty() && given.iter().filter(|key| needed.contains(key)).count() != 1 {
        return mistake(
            &[side],
            format!("needs {}`{}`", if needed.len() > 1 { "either " } else { "" }, needed.join("` or `")),
        );
    }
    let pairs = [("set", "where"), ("cert_file", "key_file"), ("key_file", "cert_file"), ("routing_key", "exchange")];
    match pairs.iter().find(|(key, other)| given.contains(key) && !given.contains(other)) {
        Some((key, other)) => mistake(&[side, key], format!("needs `{other}`")),
        None => Ok(()),
    }
}

fn check_values(side: &str, end: &End) -> Result<(), Mistake> {
    let names =
        [("queue", &end.queue, 1), ("topic", &end.topic, 1), ("table", &end.table, 1), ("vhost", &end.vhost, 1)];
    for (key, name, least) in
        names.into_iter().chain([("exchange", &end.exchange, 0), ("routing_key", &end.routing_key, 0)])
    {
        if name.as_ref().is_some_and(|name| !(least..=MAX_NAME_BYTES).contains(&name.len()) || name.contains('\0')) {
            return mistake(&[side, key], format!("takes {least} to {MAX_NAME_BYTES} bytes, without NUL"));
        }
    }
    if let Some(role) = end.columns.keys().find(|role| !ROLES.contains(&role.as_str())) {
        return mistake(&[side, "columns", role], format!("is none of `{}`", ROLES.join("`, `")));
    }
    let topic = end.topic.as_deref().filter(|_| protocol(end) == Some(Mqtt) && side == "to");
    let faults = [
        (
            "offset",
            end.offset
                .as_deref()
                .filter(|it| !["first", "last", "next"].contains(it))
                .map(|_| "takes first, last or next".into()),
        ),
        (
            "concurrency",
            end.concurrency
                .filter(|it| !(1..=MAX_CONCURRENCY).contains(it))
                .map(|_| format!("takes a number from 1 to {MAX_CONCURRENCY}")),
        ),
        (
            "queue",
            (end.url.is_none() && end.queue.as_deref() == Some(FAILED_QUEUE))
                .then(|| "cannot be where refused messages are parked".into()),
        ),
        ("headers", fixed_headers(end).err().map(|text| format!("cannot be sent: {text}"))),
        ("arguments", Table::from_json(&end.arguments).err().map(|error| format!("cannot be a queue's: {error}"))),
        (
            "topic",
            topic
                .and_then(|topic| topic::check_name(topic).err())
                .map(|text| format!("cannot be published to: {text}")),
        ),
    ];
    faults.into_iter().find_map(|(key, text)| Some(mistake(&[side, key], text?))).unwrap_or(Ok(()))
}

/// An option that would be passed over in silence might have asked for TLS.
fn check_url(side: &str, end: &End) -> Result<(), Mistake> {
    let Some(address) = &end.url else { return Ok(()) };
    let options: &[&str] = match address.protocol {
        Http => return Ok(()),
        Amqp | Stomp => &[],
        Mqtt => &["version", "client_id"],
        Postgres | Mysql => &["sslmode", "ssl-mode", "user", "password"],
    };
    if address.reveal().query_pairs().any(|(key, _)| !options.contains(&&*key)) {
        let known =
            if options.is_empty() { "no options".into() } else { format!("only the options {}", options.join(", ")) };
        return mistake(&[side, "url"], format!("takes {known} after its `?`"));
    }
    if address.option("version").is_some_and(|version| version != "3.1.1" && version != "5") {
        return mistake(&[side, "url"], "takes version=3.1.1 or version=5");
    }
    if crate::table::wants_tls(end, address).is_none() {
        return mistake(&[side, "url"], "takes sslmode=verify-full or sslmode=disable");
    }
    let has_files = end.ca_file.is_some() || end.cert_file.is_some();
    if has_files && !address.is_tls && !matches!(address.protocol, Postgres | Mysql) {
        return mistake(&[side, "url"], "has no TLS, although certificates are named: add an s to its scheme");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn check(from: Value, to: Value) -> String {
        let bridge: Bridge =
            serde_json::from_value(json!({ "name": "b", "vhost": "/", "from": from, "to": to })).unwrap();
        bridge.check().err().map(|mistake| mistake.to_string()).unwrap_or_default()
    }

    #[test]
    fn a_mistake_is_named_by_its_key() {
        let (queue, table) = (json!({ "queue": "q" }), "postgres://u@h/d");
        assert_eq!(check(json!({ "url": table, "table": "t", "where": "a", "set": "b" }), queue.clone()), "");
        for (from, expected) in [
            (json!({}), "`from` needs `queue`"),
            (json!({ "queue": "q", "vhost": "/" }), "`to` is the queue that it takes from"),
            (json!({ "queue": "sluice.failed" }), "`from.queue` cannot be"),
            (json!({ "queue": "a", "topic": "t" }), "`from.topic` does not go with"),
            (json!({ "url": "amqp://h", "queue": "a", "vhost": "v" }), "`from.vhost` does not go with"),
            (json!({ "url": "amqp://h", "queue": "a", "ca_file": "ca" }), "`from.url` has no TLS"),
            (json!({ "url": "mysql://u@h/d?useSSL=true", "table": "t" }), "`from.url` takes only the options"),
            (json!({ "url": "postgres://u@h/d?sslmode=prefer", "table": "t" }), "`from.url` takes sslmode="),
            (json!({ "url": "https://h" }), "`from.url` is HTTP"),
            (json!({ "url": table, "table": "t", "set": "done = true" }), "`from.set` needs `where`"),
            (json!({ "url": table, "table": "t", "columns": { "bdy": "b" } }), "`from.columns.bdy` is none of"),
        ] {
            let found = check(from, queue.clone());
            assert!(found.starts_with(expected), "{found}");
        }
        assert_eq!(check(queue, json!({ "queue": "a", "exchange": "x" })), "`to` needs either `queue` or `exchange`");
    }
}
