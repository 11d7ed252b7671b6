//! What is done and said once the old broker has stayed empty.

use super::{bridges::Bridges, import::Imported, look::Look, old::OldBroker, survey::Left};
use crate::remote::output::{self, text};
use anyhow::{Result, ensure};
use serde_json::json;

/// Clients that are named.
const EXAMPLES: usize = 5;

/// The bridges stay for as long as more may come.
pub fn conclude(old: &OldBroker, bridges: &Bridges, imported: &Imported, look: &Look, as_json: bool) -> Result<()> {
    let (running, connections) = (bridges.list()?, old.list("connections", &[])?);
    let clients = connections.iter().filter(|it| it["client_properties"]["product"] != "Sluice bridge");
    let clients: Vec<_> = clients.map(|it| format!("{} at {}", text(&it["user"]), text(&it["name"]))).collect();
    let is_over = clients.is_empty() && look.has_seen_all;
    if is_over {
        running.iter().try_for_each(|(queue, bridge)| bridges.end(queue, bridge))?;
    }
    let remaining = [&look.tied[..], &look.stuck].concat();
    if as_json {
        output::json(&json!({
            "empty": remaining.is_empty() && look.has_seen_all, "moved": look.moved, "refused": look.refused,
            "remaining": remaining, "clients": clients, "bridges_stay": !is_over,
            "definitions": imported.counts, "left": imported.left,
        }))?;
    } else {
        print(look, &remaining, &clients)?;
        output::say(match (is_over, running.len() < imported.drainable()) {
            (true, _) => "no client is connected to it, and the bridges have ended",
            (false, false) => "the bridges stay, and bring what still comes; run this again to end them",
            (false, true) => "only some queues have a bridge: run this again for what still comes",
        })?;
    }
    ensure!(look.stuck.is_empty(), "{} queues could not be drained", look.stuck.len());
    Ok(())
}

fn print(look: &Look, remaining: &[Left], clients: &[String]) -> Result<()> {
    let is_empty = remaining.is_empty() && look.has_seen_all;
    let state = if is_empty { "the old broker is empty" } else { "the queues that can be drained are empty" };
    output::say(&format!("{state}: moved {} messages", look.moved))?;
    if look.refused > 0 {
        output::say(&format!("{} more were refused here, and are parked in sluice.failed", look.refused))?;
    }
    if !remaining.is_empty() {
        Left::print(remaining)?;
    }
    if !look.has_seen_all {
        output::say("more may wait in delayed exchanges: each node counts its own, so name every node's URL")?;
    }
    if !clients.is_empty() {
        let examples = clients[..clients.len().min(EXAMPLES)].join(", ");
        output::say(&format!("{} clients are still connected to it: {examples}", clients.len()))?;
    }
    Ok(())
}
