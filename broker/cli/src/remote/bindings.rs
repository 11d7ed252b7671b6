//! `sluice bindings`.

use super::output::{self, items, text};
use super::{Server, queues::field};
use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// List those of every vhost
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Bind a queue, or another exchange, to an exchange
    Add(Binding),
    /// Remove the binding that has just this key and these arguments
    Remove(Binding),
}

#[derive(clap::Args)]
struct Binding {
    exchange: String,
    queue: String,
    /// The routing key, or a topic's pattern
    #[arg(default_value = "", hide_default_value = true)]
    key: String,
    /// The second name is that of an exchange
    #[arg(long)]
    to_exchange: bool,
    /// Such as x-match=any; a value that is valid JSON is read as JSON
    #[arg(short, long = "argument", value_name = "NAME=VALUE", value_parser = field)]
    arguments: Vec<(String, Value)>,
}

pub fn run(Args { action, all, server }: Args) -> Result<()> {
    let client = server.client()?;
    let Some(action) = action else {
        let mut bindings = client.get(&server.scope(&["bindings"], all), &[])?;
        // Every queue has one from the default exchange.
        bindings.as_array_mut().into_iter().for_each(|bindings| bindings.retain(|it| it["source"] != ""));
        let columns = [
            ("VHOST", "vhost"),
            ("EXCHANGE", "source"),
            ("TO", "destination_type"),
            ("NAME", "destination"),
            ("KEY", "routing_key"),
            ("ARGUMENTS", "arguments"),
        ];
        return output::list(server.json, &bindings, columns);
    };
    let (Action::Add(binding) | Action::Remove(binding)) = &action;
    let Binding { exchange, queue, key, to_exchange, arguments } = binding;
    let path = ["bindings", server.vhost(), "e", exchange, if *to_exchange { "e" } else { "q" }, queue];
    let arguments = Value::from(Map::from_iter(arguments.iter().cloned()));
    if let Action::Add(_) = action {
        client.post(&path, &json!({ "routing_key": key, "arguments": arguments }))?;
        return output::done(server.json, &format!("bound {queue} to {exchange}"));
    }
    let between = client.get(&path, &[])?;
    let found = items(&between).iter().find(|it| it["routing_key"] == *key && it["arguments"] == arguments);
    let found = found.context("no binding has just these ends, this key and these arguments; see `sluice bindings`")?;
    client.delete(&[&path[..], &[&text(&found["properties_key"])]].concat(), &[])?;
    output::done(server.json, &format!("unbound {queue} from {exchange}"))
}
