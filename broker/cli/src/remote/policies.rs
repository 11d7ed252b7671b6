//! `sluice policies`.

use super::{Server, output, queues::field};
use anyhow::Result;
use serde_json::{Map, Value, json};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// List those of every vhost
    #[arg(long)]
    all: bool,
    /// Operator policies, which cap what arguments and policies ask for
    #[arg(long, global = true)]
    operator: bool,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create or replace a policy
    #[command(after_help = "Example: sluice policies set short '^jobs\\.' max-length=1000 overflow=reject-publish")]
    Set {
        name: String,
        /// A regular expression over names
        pattern: String,
        /// Such as max-length=1000; a value that is valid JSON is read as JSON
        #[arg(required = true, value_name = "NAME=VALUE", value_parser = field)]
        definition: Vec<(String, Value)>,
        /// all, queues, exchanges, classic_queues, quorum_queues or streams
        #[arg(long, default_value = "all", value_name = "KIND")]
        apply_to: String,
        /// Of the policies that match a name, the highest applies
        #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
        priority: i64,
    },
    /// Delete a policy
    Delete { name: String },
}

pub fn run(Args { action, all, operator, server }: Args) -> Result<()> {
    let client = server.client()?;
    let (list, kind) = if operator { ("operator-policies", "operator policy") } else { ("policies", "policy") };
    match action {
        Some(Action::Set { name, pattern, definition, apply_to, priority }) => {
            let definition = Map::from_iter(definition);
            let body =
                json!({ "pattern": pattern, "definition": definition, "apply-to": apply_to, "priority": priority });
            client.put(&[list, server.vhost(), &name], &body)?;
            output::done(server.json, &format!("set {kind} {name}"))
        }
        Some(Action::Delete { name }) => {
            client.delete(&[list, server.vhost(), &name], &[])?;
            output::done(server.json, &format!("deleted {kind} {name}"))
        }
        None => {
            let columns = [
                ("VHOST", "vhost"),
                ("NAME", "name"),
                ("PATTERN", "pattern"),
                ("APPLIES TO", "apply-to"),
                (">PRIORITY", "priority"),
                ("DEFINITION", "definition"),
            ];
            output::list(server.json, &client.get(&server.scope(&[list], all), &[])?, columns)
        }
    }
}
