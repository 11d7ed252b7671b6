//! `sluice plugin diff`.

use super::target::Target;
use crate::remote::output::{self, items, say, text};
use anyhow::{Result, bail};
use serde_json::Value;

/// Of a sample's body.
const SHOWN_CHARACTERS: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// How many sample messages to show of each kind of difference
    #[arg(short = 'n', long, default_value_t = 3)]
    samples: usize,
    #[command(flatten)]
    target: Target,
}

pub fn run(Args { samples, target }: Args) -> Result<()> {
    let diff = target.server.client()?.get(&target.path("deployments", &["diff"]), &[])?;
    if target.server.json {
        output::json(&diff)?;
    } else {
        summarise(target.name(), &diff)?;
        items(&diff["kinds"]).iter().try_for_each(|kind| show(kind, samples))?;
    }
    match diff["error"].as_str() {
        Some(error) => bail!("the shadow does not run: {}", output::line(error)),
        None => Ok(()),
    }
}

fn summarise(name: &str, diff: &Value) -> Result<()> {
    say(&format!("{name}: version {} is current, and version {} is its shadow", diff["current"], diff["shadow"]))?;
    if diff["ready"] == false && diff["error"].is_null() {
        say("the shadow's copy of the state is still being made")?;
    }
    let [compared, differing, failures, skipped] =
        ["compared", "differing", "failures", "skipped"].map(|key| &diff[key]);
    say(&format!("{differing} of {compared} calls differ; the shadow failed in {failures}, and missed {skipped} more"))
}

fn show(kind: &Value, samples: usize) -> Result<()> {
    let [hook, current, shadow] = ["hook", "current", "shadow"].map(|key| text(&kind[key]));
    say("")?;
    say(&format!("{} at {hook}: {current} -> {shadow}", kind["count"]))?;
    for sample in items(&kind["samples"]).iter().take(samples) {
        let [kind, name] = ["kind", "name"].map(|key| text(&sample["destination"][key]));
        say(&format!("  {}  {kind} {name}, routing key {}", output::time(&sample["at"]), sample["routing_key"]))?;
        let body = text(&sample["payload"]);
        let start: String = body.chars().take(SHOWN_CHARACTERS).collect();
        let coded = if sample["payload_encoding"] == "base64" { "(base64) " } else { "" };
        say(&format!("    body     {coded}{start}{}", if start.len() < body.len() { "..." } else { "" }))?;
        say(&format!("    current  {}", text(&sample["current"])))?;
        say(&format!("    shadow   {}", text(&sample["shadow"])))?;
    }
    Ok(())
}
