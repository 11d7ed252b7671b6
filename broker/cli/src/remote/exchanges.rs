//! `sluice exchanges`.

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
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Declare a durable exchange
    Create {
        exchange: String,
        /// direct, fanout, topic, headers, or a type that a plugin brings
        #[arg(long = "type", value_name = "TYPE", default_value = "direct")]
        kind: String,
        /// Clients cannot publish to it
        #[arg(long)]
        internal: bool,
        /// Such as alternate-exchange=rest; a value that is valid JSON is read as JSON
        #[arg(short, long = "argument", value_name = "NAME=VALUE", value_parser = field)]
        arguments: Vec<(String, Value)>,
    },
    /// Delete an exchange, with its bindings
    Delete {
        exchange: String,
        /// Refuse if anything is bound to it
        #[arg(long)]
        if_unused: bool,
    },
}

pub fn run(Args { action, all, server }: Args) -> Result<()> {
    let client = server.client()?;
    match action {
        Some(Action::Create { exchange, kind, internal, arguments }) => {
            let arguments = Map::from_iter(arguments);
            let body = json!({ "type": kind, "durable": true, "internal": internal, "arguments": arguments });
            client.put(&["exchanges", server.vhost(), &exchange], &body)?;
            output::done(server.json, &format!("declared {exchange}"))
        }
        Some(Action::Delete { exchange, if_unused }) => {
            client.delete(&["exchanges", server.vhost(), &exchange], &[("if-unused", &if_unused.to_string())])?;
            output::done(server.json, &format!("deleted {exchange}"))
        }
        None => {
            let columns = [
                ("VHOST", "vhost"),
                ("NAME", "name"),
                ("TYPE", "type"),
                (">IN", "message_stats/publish_in"),
                (">OUT", "message_stats/publish_out"),
                (">HELD", "messages_held"),
                ("CHAIN", "interceptors"),
            ];
            output::list(server.json, &client.get(&server.scope(&["exchanges"], all), &[])?, columns)
        }
    }
}
