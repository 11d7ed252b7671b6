//! `sluice keys`.

use super::{Server, output};
use anyhow::Result;
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show which message holds a key; fails if it is free
    Find(Key),
    /// Free a key, so that the next message with it is taken
    Release(Key),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("destination").required(true))]
struct Key {
    interceptor: String,
    /// The values that the key is made of, in order: a header's text, a whole body and so on
    #[arg(required = true, value_name = "PART")]
    parts: Vec<String>,
    /// At this queue
    #[arg(long, group = "destination")]
    queue: Option<String>,
    /// At this exchange
    #[arg(long, group = "destination")]
    exchange: Option<String>,
    /// At this user
    #[arg(long, value_name = "USER", group = "destination")]
    of_user: Option<String>,
}

pub fn run(Args { action, server }: Args) -> Result<()> {
    let (Action::Find(key) | Action::Release(key), release) = (&action, matches!(action, Action::Release(_)));
    let named = [("queue", &key.queue), ("exchange", &key.exchange), ("user", &key.of_user)];
    let (kind, name) = named.into_iter().find_map(|(kind, name)| Some((kind, name.as_deref()?))).unwrap_or_default();
    let path = ["sluice", "v1", "keys", server.vhost(), &key.interceptor, kind, name];
    let held = server.client()?.post(&path, &json!({ "parts": key.parts, "release": release }))?;
    let until = match held["expires"].is_null() {
        true => format!("it is {}", output::text(&held["until"])),
        false => output::time(&held["expires"]),
    };
    let told = match release {
        true => format!("released the key of message {}", held["holder"]),
        false => format!("message {} holds the key until {until}", held["holder"]),
    };
    output::outcome(server.json, &held, &told)
}
