//! `sluice endpoints`.

use super::{Server, output};
use anyhow::{Context, Result};
use serde_json::json;
use std::path::PathBuf;

const FACTS: &[&str] = &[
    "name",
    "to",
    "state",
    "configured",
    "reply",
    "timeout_ms",
    "message_bytes",
    "headers",
    "has_wsdl",
    "token_users",
    "answers",
    "in_flight",
    "last_error",
];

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
    /// Show one endpoint, with its last error
    Show { name: String },
    /// Add an endpoint at /in/NAME, or replace one that was added
    Add(Box<Add>),
    /// Answer its callers with 503
    Pause { name: String },
    /// Let it take calls again
    Resume { name: String },
    /// Remove one that was added. Its queue stays
    Remove { name: String },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("to").required(true))]
struct Add {
    name: String,
    /// Send to this queue, which is declared if need be
    #[arg(long, group = "to")]
    queue: Option<String>,
    /// Publish to this exchange
    #[arg(long, group = "to")]
    exchange: Option<String>,
    #[arg(long, value_name = "KEY", conflicts_with = "queue")]
    routing_key: Option<String>,
    /// Wait for the consumer's reply, and answer with it
    #[arg(long)]
    reply: bool,
    /// Such as 30s
    #[arg(long)]
    timeout: Option<String>,
    /// The largest body, such as 1MiB
    #[arg(long, value_name = "SIZE")]
    message_size: Option<String>,
    /// An HTTP header to pass on
    #[arg(long = "header", value_name = "NAME")]
    headers: Option<Vec<String>>,
    /// A WSDL document to serve
    #[arg(long, value_name = "FILE")]
    wsdl: Option<PathBuf>,
}

impl Add {
    fn to_json(&self, vhost: &str) -> Result<serde_json::Value> {
        let read = |file: &PathBuf| String::from_utf8(output::read(file)?).context("the WSDL file is not UTF-8");
        Ok(json!({
            "to": { "vhost": vhost, "queue": self.queue, "exchange": self.exchange, "routing_key": self.routing_key },
            "reply": self.reply, "timeout": self.timeout, "message_size": self.message_size, "headers": self.headers,
            "wsdl": self.wsdl.as_ref().map(read).transpose()?,
        }))
    }
}

pub fn run(Args { action, all, server }: Args) -> Result<()> {
    let (client, endpoints) = (server.client()?, ["sluice", "v1", "endpoints"]);
    let Some(action) = action else {
        let mut list = client.get(&endpoints, &[])?;
        list.as_array_mut().into_iter().for_each(|list| list.retain(|it| all || it["to"]["vhost"] == server.vhost()));
        return output::list(
            server.json,
            &list,
            [("NAME", "name"), ("STATE", "state"), ("TO", "to"), ("ANSWERS", "answers")],
        );
    };
    let name = match &action {
        Action::Add(add) => &add.name,
        Action::Show { name } | Action::Pause { name } | Action::Resume { name } | Action::Remove { name } => name,
    };
    let path = [&endpoints[..], &[name]].concat();
    let order = |verb| client.post(&[&path[..], &[verb]].concat(), &json!({}));
    let done = match &action {
        Action::Show { .. } => return output::facts(server.json, &client.get(&path, &[])?, FACTS),
        Action::Add(add) => client.put(&path, &add.to_json(server.vhost())?).map(|_| "added"),
        Action::Pause { .. } => order("pause").map(|_| "paused"),
        Action::Resume { .. } => order("resume").map(|_| "resumed"),
        Action::Remove { .. } => client.delete(&path, &[]).map(|_| "removed"),
    };
    output::done(server.json, &format!("{} endpoint {name}", done?))
}
