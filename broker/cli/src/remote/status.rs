//! `sluice status` and `sluice reload`.

use super::output::{self, bytes, items, rate, text};
use super::{Client, Server};
use anyhow::Result;
use serde_json::{Value, json};
use std::time::Duration;

pub fn run(server: &Server) -> Result<()> {
    let client = server.client()?;
    let overview = client.get(&["overview"], &[])?;
    // Only those who may monitor see listeners and nodes.
    let nodes = if overview["listeners"].is_null() { json!([]) } else { client.get(&["nodes"], &[])? };
    let health = client.get(&["health", "checks", "is-in-service"], &[]);
    let health = health.and_then(|_| client.get(&["health", "checks", "alarms"], &[]));
    if server.json {
        output::json(&json!({ "ready": health.is_ok(), "overview": overview, "nodes": nodes }))?;
    } else {
        let state = if health.is_ok() { "ready" } else { "not ready" };
        output::say(&format!(
            "Sluice {} on {} is {state}",
            text(&overview["product_version"]),
            text(&overview["node"])
        ))?;
        for (name, value) in facts(&overview, items(&nodes).first()) {
            output::say(&format!("  {name:<12} {value}"))?;
        }
    }
    warn_of_silent_members(&client);
    health.map(drop)
}

/// Only those who may monitor are told of members.
pub(super) fn warn_of_silent_members(client: &Client) {
    let cluster = client.get(&["sluice", "v1", "cluster"], &[]).unwrap_or_default();
    for member in items(&cluster["members"]).iter().filter(|member| member["reachable"] == false) {
        output::warn(&format!("warning: no answer from {}, so its clients are left out", text(&member["name"])));
    }
}

fn facts(overview: &Value, node: Option<&Value>) -> Vec<(&'static str, String)> {
    let (objects, depth) = (&overview["object_totals"], &overview["queue_totals"]);
    let flow = |name: &str| rate(&overview["message_stats"][format!("{name}_details")]["rate"]);
    let (ready, unacked, held) = (&depth["messages_ready"], &depth["messages_unacknowledged"], &depth["messages_held"]);
    let mut facts = vec![
        ("queues", text(&objects["queues"])),
        ("messages", format!("{ready} ready, {unacked} unacked, {held} held")),
        ("rates", format!("{} published, {} delivered, {} acked", flow("publish"), flow("deliver"), flow("ack"))),
        ("connections", format!("{}, with {} consumers", objects["connections"], objects["consumers"])),
    ];
    let down = items(&overview["vhosts_down"]).iter().map(text);
    facts.extend(down.map(|vhost| ("down", format!("vhost {vhost}, which these figures leave out"))));
    if let Some(node) = node {
        let uptime = Duration::from_secs(node["uptime"].as_u64().unwrap_or_default() / 1000);
        let listener =
            |each: &Value| format!("{} {}:{}", text(&each["protocol"]), text(&each["ip_address"]), each["port"]);
        facts.extend([
            ("uptime", humantime::format_duration(uptime).to_string()),
            ("memory", format!("{} of {}", bytes(&node["mem_used"]), bytes(&node["mem_limit"]))),
            ("disk", format!("{} free in {}", bytes(&node["disk_free"]), text(&node["db_dir"]))),
            ("listeners", items(&overview["listeners"]).iter().map(listener).collect::<Vec<_>>().join(", ")),
        ]);
    }
    facts
}

pub fn reload(server: &Server) -> Result<()> {
    server.client()?.post(&["sluice", "v1", "reload"], &json!({}))?;
    output::outcome(server.json, &json!({ "reloaded": true }), "reloaded the config")
}
