//! A bridge's definition, which has the same keys in the config and over HTTP.

use crate::address::{Address, HIDDEN};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bridge {
    #[serde(default)]
    pub name: String,
    /// It runs beside this vhost's leader, and keeps its position there.
    #[serde(default)]
    pub vhost: String,
    pub from: End,
    pub to: End,
    #[serde(default)]
    pub paused: bool,
    /// How many messages may be on their way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefetch: Option<u16>,
}

/// Every key may be left out, and those that are take no room in JSON.
macro_rules! end {
    ($($(#[$attribute:meta])* $key:ident: $type:ty,)*) => {
        /// A source or a target. Without a `url` it is local.
        #[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct End {
            $($(#[$attribute])* #[serde(skip_serializing_if = "is_default")] pub $key: $type,)*
        }
    };
}

end! {
    url: Option<Address>,
    vhost: Option<String>,
    queue: Option<String>,
    exchange: Option<String>,
    routing_key: Option<String>,
    unroutable: Option<Unroutable>,
    /// A message keeps its exchange and routing key in a local queue, and so passes no exchange.
    keep_address: Option<bool>,
    /// Whether a missing queue is declared. By default, only a local one is.
    declare: Option<bool>,
    /// Of a queue that is declared.
    arguments: serde_json::Map<String, serde_json::Value>,
    /// Where a stream is first read from: `first`, `last` or `next`.
    offset: Option<String>,
    topic: Option<String>,
    table: Option<String>,
    /// The table's names for `id`, `body`, `routing_key`, `headers` and properties.
    columns: BTreeMap<String, String>,
    /// SQL that chooses the rows.
    r#where: Option<String>,
    /// SQL that marks a row as taken, in place of its deletion.
    set: Option<String>,
    /// How long an empty table is left alone.
    poll: Option<Span>,
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    timeout: Option<Span>,
    concurrency: Option<u16>,
    headers: BTreeMap<String, String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What becomes of a message that the target's exchange routes to no queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unroutable {
    Park,
    Drop,
}

/// Written as `"30s"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let allowed = Duration::from_millis(1)..=Duration::from_secs(3_600);
        let span = humantime::parse_duration(&text).ok().filter(|span| allowed.contains(span));
        span.map(Self).ok_or_else(|| format!("{text:?} is not a span from \"1ms\" to \"1h\""))
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}

impl Bridge {
    /// Of a local end.
    pub fn vhost_of<'a>(&'a self, end: &'a End) -> &'a str {
        end.vhost.as_deref().unwrap_or(&self.vhost)
    }
}

impl End {
    /// As answers show it.
    pub fn hidden(&self) -> Self {
        let headers = self.headers.keys().map(|name| (name.clone(), HIDDEN.into())).collect();
        Self { url: self.url.as_ref().map(Address::hidden), headers, ..self.clone() }
    }
}

impl fmt::Display for End {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names =
            [("queue", &self.queue), ("exchange", &self.exchange), ("topic", &self.topic), ("table", &self.table)];
        let name = names.into_iter().find_map(|(kind, name)| Some(format!("{kind} {:?}", name.as_ref()?)));
        match (name, &self.url) {
            (Some(name), Some(url)) => write!(formatter, "{name} at {url}"),
            (None, Some(url)) => write!(formatter, "{url}"),
            (name, None) => formatter.write_str(name.as_deref().unwrap_or("this broker")),
        }
    }
}

impl fmt::Debug for End {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
