//! `sluice transactions`.

use super::Server;
use super::output::{self, items, text};
use anyhow::Result;
use serde_json::{Value, json};
use sluice_engine::Xid;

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
    /// Commit a transaction in place of its manager; first find out what its other resources did
    Commit(Chosen),
    /// Roll a transaction back in place of its manager; first find out what its other resources did
    Rollback(Chosen),
    /// Forget such a decision, if no manager will come back to hear of it
    Forget(Chosen),
}

#[derive(clap::Args)]
struct Chosen {
    /// As the list shows it
    #[arg(allow_hyphen_values = true)]
    xid: Xid,
}

pub fn run(Args { action, all, server }: Args) -> Result<()> {
    let (client, path) = (server.client()?, ["sluice", "v1", "transactions", server.vhost()]);
    let Some(action) = action else {
        return list(&client.get(&path[..if all { 3 } else { 4 }], &[])?, server.json);
    };
    let (Action::Commit(chosen) | Action::Rollback(chosen) | Action::Forget(chosen)) = &action;
    let xid = chosen.xid.to_string();
    let path = [&path[..], &[&xid]].concat();
    let done = match action {
        Action::Commit(_) => client.post(&path, &json!({ "outcome": "commit" })).map(|_| "committed"),
        Action::Rollback(_) => client.post(&path, &json!({ "outcome": "rollback" })).map(|_| "rolled back"),
        Action::Forget(_) => client.delete(&path, &[]).map(|_| "forgot"),
    };
    let told = format!("{} {xid}", done?);
    output::outcome(server.json, &json!({ "done": told }), &told)
}

fn list(transactions: &Value, as_json: bool) -> Result<()> {
    if as_json {
        return output::json(transactions);
    }
    let row = |it: &Value| {
        let [vhost, state, user, sends, acks, waiting, queues, xid] =
            ["vhost", "state", "user", "sends", "acks", "waiting", "queues", "xid"].map(|name| text(&it[name]));
        [vhost, state, output::time(&it["prepared_at"]), user, sends, acks, waiting, queues, xid]
    };
    let headings = ["VHOST", "STATE", "PREPARED", "USER", ">SENDS", ">ACKS", ">WAITING", "QUEUES", "XID"];
    output::table(headings, items(transactions).iter().map(row))
}
