//! `--plan`. It asks only the old broker, so Sluice need not run yet.

use super::old::{OldBroker, named};
use super::plugins::counterpart;
use super::survey::{Left, Survey, is_stream, why_tied};
use crate::remote::output::{self, items, text};
use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// Queues that a note names.
const EXAMPLES: usize = 3;

/// Whether an argument or a policy sets one of these.
fn has(queue: &Value, keys: &[&str]) -> bool {
    let is_set =
        |key| !queue["arguments"][format!("x-{key}")].is_null() || !queue["effective_policy_definition"][key].is_null();
    keys.iter().copied().any(is_set)
}

/// Which queues need a word of warning, and that word.
type Caution = (fn(&Value) -> bool, &'static str);

const CAUTIONS: &[Caution] = &[
    (
        is_stream,
        "A stream is copied from its first message, and keeps its messages there. Offsets and arrival times start anew",
    ),
    (
        |queue| has(queue, &["message-ttl"]),
        "A time to live starts again when a message arrives, so it ends late, never early",
    ),
    (
        |queue| has(queue, &["dead-letter-exchange"]),
        "A message keeps its x-death until it is next dead-lettered. A count of retries that is read from it then starts again",
    ),
    (
        |queue| has(queue, &["max-length", "max-length-bytes"]),
        "A length limit counts the backlog and new messages together. Start the consumers before the publishers",
    ),
    (
        |queue| has(queue, &["single-active-consumer"]),
        "With a single active consumer, nothing is drained until the old consumers have left",
    ),
    (
        |queue| queue["messages_unacknowledged"].as_u64() > Some(0),
        "Consumers hold messages unacknowledged. Those move only if their consumer gives them back or leaves",
    ),
];

fn notes(old: &OldBroker, survey: &Survey, moving: &[&Value]) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    if survey.has_delayed_exchanges() {
        let (count, is_all) = old.delayed()?;
        let (least, hint) =
            if is_all { ("", "") } else { ("At least ", ". Each node counts its own: name every node's URL") };
        notes.push(format!(
            "{least}{count} messages wait inside delayed exchanges, where nothing can read them. The migration goes on \
             until they are due, so the old broker must run until then{hint}"
        ));
    }
    for (applies, caution) in CAUTIONS {
        let names: Vec<_> = moving.iter().filter(|queue| applies(queue)).map(|queue| text(&queue["name"])).collect();
        let more = if names.len() > EXAMPLES { format!(" and {} more", names.len() - EXAMPLES) } else { String::new() };
        if !names.is_empty() {
            notes.push(format!("{caution}: {}{more}", names[..names.len().min(EXAMPLES)].join(", ")));
        }
    }
    if items(&survey.definitions["parameters"]).iter().any(|parameter| parameter["component"] == "shovel") {
        notes.push(
            "Each shovel becomes a bridge, which starts at once. Delete the shovel on the old broker then".into(),
        );
    }
    notes.push("A user or a permission that Sluice already has stays as it is there".into());
    Ok(notes)
}

pub fn print(old: &OldBroker, survey: &Survey, as_json: bool) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let review =
        runtime.block_on(sluice_http::review_definitions(survey.definitions.clone())).map_err(|it| anyhow!(it))?;
    let mut left = [survey.left.clone(), Left::in_report(&review)].concat();

    // Only the statistics have a queue's policy, and a stream's length.
    let statistics = old.list("queues", &[("columns", "vhost,name,messages,effective_policy_definition")])?;
    let statistics: BTreeMap<_, _> = statistics.iter().map(|queue| (named(queue, "name"), queue)).collect();
    let mut moving = Vec::new();
    for mut queue in survey.queues.iter().filter(|queue| why_tied(queue).is_none()).cloned() {
        let name = named(&queue, "name");
        if let Some(more) = statistics.get(&name) {
            queue["effective_policy_definition"] = more["effective_policy_definition"].clone();
            queue["messages"] = queue["messages"].as_u64().or(more["messages"].as_u64()).into();
        }
        match survey.why_unreadable(old, &name) {
            Some(reason) => left.push(Left::new("messages", name, reason)),
            None => moving.push(queue),
        }
    }
    let moving: Vec<_> = moving.iter().collect();
    let messages: u64 = moving.iter().filter_map(|queue| queue["messages"].as_u64()).sum();
    let nodes = old.get(&["nodes"], &[("columns", "enabled_plugins")])?;
    let plugins: BTreeSet<_> =
        items(&nodes).iter().flat_map(|node| items(&node["enabled_plugins"])).map(text).collect();
    let plugins: BTreeMap<_, _> = plugins.iter().map(|plugin| (plugin, counterpart(plugin))).collect();
    let (mut notes, amqp) = (notes(old, survey, &moving)?, old.amqp_address()?);
    if plugins.is_empty() {
        notes.push("The old broker lists no plugins: it has just started, or its statistics are off".into());
    }
    let from = format!("{} {}", text(&old.overview["product_name"]), text(&old.overview["product_version"]));
    if as_json {
        return output::json(&json!({
            "from": from, "amqp": amqp, "definitions": review["imported"], "queues": moving.len(), "messages": messages,
            "plugins": plugins, "left": left, "notes": notes,
        }));
    }

    output::say(&format!("From {from}, which Sluice will reach at {amqp}. Nothing was changed."))?;
    output::write(b"\nWill carry over\n")?;
    output::say(&output::counts(&review["imported"]))?;
    output::say(&format!("{messages} messages in {} queues", moving.len()))?;
    output::write(b"\n")?;
    output::table(["PLUGIN", "BECOMES"], plugins.into_iter().map(|(name, becomes)| [name.clone(), becomes.into()]))?;
    if !left.is_empty() {
        output::write(b"\nWill not carry over\n")?;
        Left::print(&left)?;
    }
    output::write(b"\nTo know\n")?;
    notes.iter().try_for_each(|note| output::say(&format!("- {note}.")))
}
