//! `sluice topic-permissions`.

use super::{Server, output};
use anyhow::Result;
use serde_json::json;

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
    /// Say which routing keys a user may use on a topic exchange
    ///
    /// Each pattern is a regular expression, and may have {username}, {vhost} and, for MQTT, {client_id}.
    Set {
        #[arg(value_name = "USER")]
        name: String,
        /// MQTT's and STOMP's topics are on this default
        #[arg(long, default_value = "amq.topic")]
        exchange: String,
        /// What the user may publish with
        #[arg(long, value_name = "REGEX")]
        write: String,
        /// What the user may bind and subscribe with
        #[arg(long, value_name = "REGEX")]
        read: String,
    },
    /// Let a user use every key again
    Clear {
        #[arg(value_name = "USER")]
        name: String,
        #[arg(long, default_value = "amq.topic")]
        exchange: String,
    },
}

pub fn run(Args { action, all, server }: Args) -> Result<()> {
    let (client, vhost) = (server.client()?, server.vhost());
    match action {
        Some(Action::Set { name, exchange, write, read }) => {
            let body = json!({ "exchange": exchange, "write": write, "read": read });
            client.put(&["topic-permissions", vhost, &name], &body)?;
            output::done(server.json, &format!("set the topics of {name} on {exchange}"))
        }
        Some(Action::Clear { name, exchange }) => {
            client.delete(&["topic-permissions", vhost, &name, &exchange], &[])?;
            output::done(server.json, &format!("{name} may use every key on {exchange}"))
        }
        None => {
            let path: &[&str] = if all { &["topic-permissions"] } else { &["vhosts", vhost, "topic-permissions"] };
            let columns =
                [("VHOST", "vhost"), ("USER", "user"), ("EXCHANGE", "exchange"), ("WRITE", "write"), ("READ", "read")];
            output::list(server.json, &client.get(path, &[])?, columns)
        }
    }
}
