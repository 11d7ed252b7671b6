//! `sluice vhosts`.

use super::Server;
use super::output::{self, items, text};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a vhost, in which you get every right
    Create(Settings),
    /// Change a vhost; what is not named stays as it is
    Set(Settings),
    /// Delete a vhost, with its queues, messages and connections
    Delete { name: String },
}

#[derive(clap::Args)]
struct Settings {
    name: String,
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    #[arg(long, value_delimiter = ',')]
    tags: Option<Vec<String>>,
    /// classic, quorum or stream
    #[arg(long, value_name = "TYPE")]
    default_queue_type: Option<String>,
    /// Whether deleting it is refused
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    protected: Option<bool>,
    /// In a cluster, how many members keep a copy
    #[arg(long, value_name = "COUNT")]
    replicas: Option<u32>,
}

pub fn run(Args { action, server }: Args) -> Result<()> {
    let client = server.client()?;
    let put = |it: &Settings| {
        let body = json!({
            "description": it.description, "tags": it.tags, "default_queue_type": it.default_queue_type,
            "protected_from_deletion": it.protected, "replicas": it.replicas,
        });
        client.put(&["vhosts", &it.name], &body)
    };
    let told = match action {
        Some(Action::Create(settings)) => {
            let (name, known) = (&settings.name, client.get(&["vhosts"], &[("columns", "name")])?);
            let is_taken = items(&known).iter().any(|vhost| vhost["name"] == *name);
            ensure!(!is_taken, "the vhost {name:?} exists; see `sluice vhosts set`");
            put(&settings).map(|_| format!("created {name}"))?
        }
        Some(Action::Set(settings)) => {
            client.get(&["vhosts", &settings.name], &[])?;
            put(&settings).map(|_| format!("changed {}", settings.name))?
        }
        Some(Action::Delete { name }) => client.delete(&["vhosts", &name], &[]).map(|_| format!("deleted {name}"))?,
        None => return list(&client.get(&["vhosts"], &[])?, server.json),
    };
    output::done(server.json, &told)
}

fn list(vhosts: &Value, as_json: bool) -> Result<()> {
    if as_json {
        return output::json(vhosts);
    }
    let row = |vhost: &Value| {
        let [name, queues, messages, kind, description] =
            ["name", "queues", "messages", "default_queue_type", "description"].map(|field| text(&vhost[field]));
        let stored = Some(&vhost["stored_bytes"]).filter(|bytes| !bytes.is_null()).map_or("down".into(), output::bytes);
        [name, queues, messages, stored, kind, description]
    };
    output::table(
        ["NAME", ">QUEUES", ">MESSAGES", ">STORED", "QUEUE TYPE", "DESCRIPTION"],
        items(vhosts).iter().map(row),
    )
}
