//! `sluice migrate`: brings a running RabbitMQ's definitions and messages into a running Sluice.

mod bridges;
mod drain;
mod ending;
mod import;
mod look;
mod old;
mod plan;
mod plugins;
mod survey;

use crate::remote::{Server, output};
use anyhow::{Result, ensure};
use bridges::Bridges;
use old::OldBroker;
use serde_json::json;
use std::time::Duration;
use survey::Survey;

#[derive(clap::Args)]
pub struct Args {
    /// Change nothing, and say what would carry over
    #[arg(long, conflicts_with = "stop")]
    plan: bool,
    /// Remove the bridges of an earlier run, and leave the remaining messages where they are
    #[arg(long)]
    stop: bool,
    /// The most queues that are drained at once, each over a connection of its own
    #[arg(long, value_name = "COUNT", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=1000))]
    at_once: u16,
    /// How long the old broker must stay empty; at least 10s if it has quorum queues, whose counts lag
    #[arg(long, value_name = "SPAN", default_value = "12s", value_parser = humantime::parse_duration)]
    settle: Duration,
    #[command(flatten)]
    old: old::Args,
    #[command(flatten)]
    server: Server,
}

pub fn run(args: Args) -> Result<()> {
    let old = OldBroker::reach(&args.old, args.server.named_vhost())?;
    if args.plan {
        return plan::print(&old, &Survey::take(&old)?, args.server.json);
    }
    let client = args.server.client()?;
    ensure!(!old.is(&client.get(&["overview"], &[])?), "URL and --url name the same broker");
    let bridges = Bridges::new(&client, &old);
    if args.stop {
        let running = bridges.list()?;
        running.iter().try_for_each(|(queue, bridge)| bridges.end(queue, bridge))?;
        let text = format!("stopped {} bridges; what they had not moved is still in the old broker", running.len());
        return output::outcome(args.server.json, &json!({ "stopped": running.len() }), &text);
    }
    let pace = drain::Pace { at_once: args.at_once.into(), settle: args.settle };
    drain::run(&client, &old, &bridges, pace, args.server.json)
}
