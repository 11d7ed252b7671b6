//! `sluice plugin run --from-queue`: copies of a running broker's messages. They are browsed, which changes nothing.

use super::{harness, input};
use crate::remote::Endpoint;
use crate::remote::output::{self, items};
use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;
use sluice_engine::limits::MAX_PAGE_ITEMS;
use sluice_testkit::{TestMessage, message};
use std::collections::BTreeMap;
use std::env;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Broker")]
pub struct Args {
    /// In place of the input, replay copies of a running broker's queue, which is read as --user in --vhost
    #[arg(long, value_name = "NAME", group = "in a vhost")]
    from_queue: Option<String>,
    /// The most messages to replay, from the front of that queue
    #[arg(short = 'n', long, default_value_t = 10_000, requires = "from_queue")]
    limit: usize,
    #[command(flatten)]
    endpoint: Endpoint,
}

pub struct Queued {
    pub id: u64,
    pub arrival_ms: u64,
    pub message: TestMessage,
}

impl Args {
    /// The oldest first, or `None` without `--from-queue`. The harness takes the queue's name, its vhost and its reader,
    /// where it was given none.
    pub fn read(&self, harness: &mut harness::Args) -> Result<Option<Vec<Queued>>> {
        let Some(queue) = &self.from_queue else { return Ok(None) };
        // The broker keeps these names to itself.
        let is_free = !queue.starts_with("amq.") && queue != sluice_engine::FAILED_QUEUE;
        harness.queue = harness.queue.take().or_else(|| is_free.then(|| queue.clone()));
        harness.vhost = harness.vhost.take().or_else(|| env::var("SLUICE_VHOST").ok());
        harness.user = harness.user.take().or_else(|| env::var("SLUICE_USER").ok());
        let client = self.endpoint.client(harness.user.as_deref().unwrap_or("guest"))?;

        // By id, since one that is delivered meanwhile is listed again.
        let (mut messages, mut next) = (BTreeMap::new(), Some(String::new()));
        while let Some(after) = next.take_if(|_| messages.len() < self.limit) {
            let limit = (self.limit - messages.len()).min(MAX_PAGE_ITEMS).to_string();
            let query = [("after", &*after), ("limit", &limit), ("encoding", "base64")];
            let page = client.get(&["sluice", "v1", "messages", harness.vhost(), queue], &query)?;
            for item in items(&page["items"]).iter().filter(|item| item["state"] != "damaged") {
                let queued = copy(item).with_context(|| format!("message {}", item["id"]))?;
                messages.insert(queued.id, queued);
            }
            next = page["next"].as_str().map(String::from);
        }
        if next.is_some() {
            output::warn(&format!("the queue has more than these {} messages: raise --limit", self.limit));
        }
        Ok(Some(messages.into_values().collect()))
    }
}

fn copy(item: &Json) -> Result<Queued> {
    let text = |name| item[name].as_str().with_context(|| format!("it has no `{name}`"));
    let number = |name| item[name].as_u64().with_context(|| format!("it has no `{name}`"));
    // Its properties say whether it is persistent.
    let body = message(BASE64_STANDARD.decode(text("payload")?)?).transient();
    let message = input::addressed(body, text("routing_key")?, item["properties"].as_object())?;
    Ok(Queued { id: number("id")?, arrival_ms: number("arrival")?, message })
}
