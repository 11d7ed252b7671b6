//! `sluice limits`.

use super::Server;
use super::output::{self, items, text};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use sluice_runtime::Limit;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// List those of every vhost and user
    #[arg(long, conflicts_with = "of_user")]
    all: bool,
    /// This user's limits, and not the vhost's
    #[arg(long, global = true, value_name = "USER")]
    of_user: Option<String>,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Set a limit
    Set {
        /// For a vhost max-connections, max-queues or max-disk-bytes; for a user max-connections or max-channels
        limit: String,
        /// A number, or for the disk a size such as 10GiB
        value: String,
    },
    /// Lift a limit
    Clear { limit: String },
}

pub fn run(Args { action, all, of_user, server }: Args) -> Result<()> {
    let client = server.client()?;
    let (list, kind, owner) = match &of_user {
        Some(user) => ("user-limits", "user", user.as_str()),
        None => ("vhost-limits", "vhost", server.vhost()),
    };
    match action {
        Some(Action::Set { limit, value }) => {
            let most = match limit == Limit::DiskBytes.name() {
                true => sluice_config::parse_size(&value).context("expected a size such as 10GiB")?,
                false => value.parse().ok().context("expected a whole number that is not negative")?,
            };
            client.put(&[list, owner, &limit], &json!({ "value": most }))?;
            output::done(server.json, &format!("set {limit} of {kind} {owner} to {value}"))
        }
        Some(Action::Clear { limit }) => {
            client.delete(&[list, owner, &limit], &[])?;
            output::done(server.json, &format!("lifted {limit} of {kind} {owner}"))
        }
        None if all => {
            let (vhosts, users) = (client.get(&["vhost-limits"], &[])?, client.get(&["user-limits"], &[])?);
            show(&[items(&vhosts), items(&users)].concat().into(), server.json)
        }
        None => show(&client.get(&[list, owner], &[])?, server.json),
    }
}

fn show(owners: &Value, as_json: bool) -> Result<()> {
    if as_json {
        return output::json(owners);
    }
    let rows = items(owners).iter().flat_map(|owner| {
        owner["value"].as_object().into_iter().flatten().map(|(limit, most)| {
            let most = if limit == Limit::DiskBytes.name() { output::bytes(most) } else { text(most) };
            [text(&owner["vhost"]), text(&owner["user"]), limit.clone(), most]
        })
    });
    output::table(["VHOST", "USER", "LIMIT", ">VALUE"], rows)
}
