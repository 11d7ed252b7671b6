//! `sluice connections`.

use super::{Server, output};
use anyhow::Result;

const FACTS: &[&str] = &[
    "name",
    "user_provided_name",
    "vhost",
    "user",
    "node",
    "protocol",
    "state",
    "auth_mechanism",
    "ssl_protocol",
    "timeout",
    "recv_oct",
    "send_oct",
    "client_properties",
];

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// List those of every vhost
    #[arg(long)]
    all: bool,
    /// List only those whose address, user, name or protocol holds this text
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show one connection, with its channels
    Show { name: String },
    /// Close a connection, on whichever node has it
    Close {
        /// As the list shows it
        #[arg(required_unless_present = "of_user")]
        name: Option<String>,
        /// Close all of this user's, in every vhost
        #[arg(long, value_name = "USER", conflicts_with = "name")]
        of_user: Option<String>,
    },
}

pub fn run(Args { action, all, name, server }: Args) -> Result<()> {
    let client = server.client()?;
    match action {
        Some(Action::Show { name }) => {
            let mut connection = client.get(&["connections", &name], &[])?;
            connection["channel_details"] = client.get(&["connections", &name, "channels"], &[])?;
            output::facts(server.json, &connection, FACTS)?;
            let columns = [
                (">CHANNEL", "number"),
                (">CONSUMERS", "consumer_count"),
                (">UNACKED", "messages_unacknowledged"),
                (">PUBLISHED", "message_stats/publish"),
                (">DELIVERED", "message_stats/deliver_get"),
            ];
            if server.json { Ok(()) } else { output::list(false, &connection["channel_details"], columns) }
        }
        Some(Action::Close { of_user: Some(user), .. }) => {
            client.delete(&["connections", "username", &user], &[])?;
            output::done(server.json, &format!("closed the connections of {user}"))
        }
        Some(Action::Close { name, .. }) => {
            let name = name.unwrap_or_default();
            client.delete(&["connections", &name], &[])?;
            output::done(server.json, &format!("closed {name}"))
        }
        None => {
            let path: &[&str] = if all { &["connections"] } else { &["vhosts", server.vhost(), "connections"] };
            let query =
                [("name", name.as_deref().unwrap_or_default()), ("filter_by", "name,user,user_provided_name,protocol")];
            let columns = [
                ("NAME", "name"),
                ("VHOST", "vhost"),
                ("USER", "user"),
                ("PROTOCOL", "protocol"),
                ("STATE", "state"),
                (">CHANNELS", "channels"),
                ("CLIENT", "user_provided_name"),
            ];
            output::list(server.json, &client.get(path, &query)?, columns)?;
            super::status::warn_of_silent_members(&client);
            Ok(())
        }
    }
}
