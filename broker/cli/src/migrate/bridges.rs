//! The bridges of one migration. They are all its state: Sluice stores them, and their names tell whose they are.

use super::old::{Named, OldBroker};
use crate::remote::Client;
use crate::remote::output::{items, text};
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use xxhash_rust::xxh3::xxh3_64;

/// Of a queue's name, in its bridge's.
const NAME_CHARS: usize = 40;

pub struct Bridges<'a> {
    client: &'a Client,
    old: &'a OldBroker,
}

impl<'a> Bridges<'a> {
    pub fn new(client: &'a Client, old: &'a OldBroker) -> Self {
        Self { client, old }
    }

    /// It does not depend on how the old broker's URL is spelled.
    fn name(&self, queue: &str) -> String {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() || "-_.".contains(letter) { letter } else { '_' };
        let readable: String = queue.chars().take(NAME_CHARS).map(plain).collect();
        let identity = json!([self.old.overview["cluster_name"], queue]).to_string();
        format!("migrate-{readable}-{:012x}", xxh3_64(identity.as_bytes()) >> 16)
    }

    /// By their queues.
    pub fn list(&self) -> Result<BTreeMap<Named, Value>> {
        let all = self.client.get(&["sluice", "v1", "bridges"], &[])?;
        let own = |bridge: &Value| {
            let queue = text(&bridge["from"]["queue"]);
            let is_own = bridge["name"] == self.name(&queue) && self.old.is_included(bridge);
            is_own.then(|| ((text(&bridge["vhost"]), queue), bridge.clone()))
        };
        Ok(items(&all).iter().filter_map(own).collect())
    }

    /// One that is there takes this run's address and login, and keeps its position.
    pub fn start(&self, queue: &Named, is_stream: bool) -> Result<()> {
        let (mut from, name) = (self.old.source(queue)?, self.name(&queue.1));
        if is_stream {
            from["offset"] = "first".into();
        }
        let bridge = json!({ "from": from, "to": { "vhost": queue.0, "queue": queue.1, "keep_address": true } });
        self.client.put(&["sluice", "v1", "bridges", &queue.0, &name], &bridge).map(drop)
    }

    pub fn resume(&self, queue: &Named) -> Result<()> {
        self.order(queue, "resume")
    }

    /// A stream's bridge is only paused: without its position, a later run would copy the stream again.
    pub fn end(&self, queue: &Named, bridge: &Value) -> Result<()> {
        if bridge["from"]["offset"].is_null() { self.remove(queue) } else { self.order(queue, "pause") }
    }

    pub fn remove(&self, (vhost, queue): &Named) -> Result<()> {
        self.client.delete(&["sluice", "v1", "bridges", vhost, &self.name(queue)], &[]).map(drop)
    }

    fn order(&self, (vhost, queue): &Named, order: &str) -> Result<()> {
        self.client.post(&["sluice", "v1", "bridges", vhost, &self.name(queue), order], &json!({})).map(drop)
    }
}
