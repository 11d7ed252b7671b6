//! `sluice replay`, `move`, `release`, `set-priority` and `discard`.

use super::messages::{Holder, browse};
use super::output::{self, items, text};
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sluice_engine::limits::MAX_PAGE_ITEMS;
use std::collections::BTreeSet;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send messages back to where they were dead-lettered or parked from
    Replay(Chosen),
    /// Move messages to another queue, through its chain
    Move {
        #[command(flatten)]
        chosen: Chosen,
        /// The other queue
        to: String,
    },
    /// Let messages go on that an interceptor holds
    Release(Chosen),
    /// Give waiting messages another priority
    SetPriority {
        #[command(flatten)]
        chosen: Chosen,
        /// From 0 to 255
        priority: u8,
    },
    /// Delete chosen messages
    Discard(Chosen),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct Chosen {
    /// Those with these ids, as `peek` shows them
    #[arg(long = "id", group = "which", value_name = "ID", value_delimiter = ',')]
    ids: Vec<u64>,
    /// Those that meet this SQL-92 condition, such as "region = 'eu'"
    #[arg(long, group = "which", value_parser = condition)]
    selector: Option<String>,
    /// All that no consumer has
    #[arg(long, group = "which")]
    all: bool,
    #[command(flatten)]
    holder: Holder,
}

/// An empty one, as from a variable that is not set, would choose every message.
fn condition(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty; for every message, use --all") } else { Ok(text.into()) }
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Replay(chosen) => apply(chosen, json!({ "action": "replay" }), "replayed"),
        Command::Move { chosen, to } => apply(chosen, json!({ "action": "move", "to": to }), "moved"),
        Command::Release(chosen) => apply(chosen, json!({ "action": "release" }), "released"),
        Command::SetPriority { chosen, priority } => {
            apply(chosen, json!({ "action": "set_priority", "priority": priority }), "reprioritised")
        }
        Command::Discard(chosen) => apply(chosen, json!({ "action": "delete" }), "deleted"),
    }
}

/// It fails if a message stays as it was, after it has said what became of the others.
fn apply(Chosen { ids, selector, all, holder }: Chosen, mut request: Value, done: &str) -> Result<()> {
    let (client, named) = (holder.server.client()?, BTreeSet::from_iter(ids));
    let mut ids = named.clone();
    if let Some(selector) = &selector {
        browse(&client, &holder, usize::MAX, &[("selector", selector), ("truncate", "0")], |message| {
            ids.extend(message["id"].as_u64().filter(|_| message["state"] != "unacked"));
        })?;
    }
    let ids = Vec::from_iter(ids);
    let parts: Vec<Value> = if all { vec!["all".into()] } else { ids.chunks(MAX_PAGE_ITEMS).map(Into::into).collect() };
    let (mut count, mut left_count, mut left) = (0, 0, Vec::new());
    for part in parts {
        request["messages"] = part;
        let result = client.post(&holder.path(), &request)?;
        count += result["count"].as_u64().unwrap_or(0);
        left_count += result["left_count"].as_u64().unwrap_or(0);
        left.extend(items(&result["left"]).iter().take(MAX_PAGE_ITEMS - left.len()).cloned());
    }
    let summary = json!({ "count": count, "left_count": left_count, "left": left });
    output::outcome(holder.server.json, &summary, &format!("{done} {count}"))?;
    if !holder.server.json && !left.is_empty() {
        output::table([">ID", "WHY IT WAS LEFT"], left.iter().map(|it| [text(&it["id"]), text(&it["reason"])]))?;
    }
    let missed = left_count.max((named.len() as u64).saturating_sub(count));
    ensure!(missed == 0, "{missed} of the messages were not {done}");
    Ok(())
}
