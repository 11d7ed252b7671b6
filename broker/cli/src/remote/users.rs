//! `sluice users`.

use super::Server;
use super::client::Client;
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
    /// Create a user; asks for the password, or reads it from standard input
    Add {
        name: String,
        /// Any of administrator, monitoring, policymaker, management and impersonator
        #[arg(long, value_delimiter = ',')]
        tags: Vec<String>,
    },
    /// Change a user's password; asks for it, or reads it from standard input
    Password { name: String },
    /// Replace a user's tags
    Tags { name: String, tags: Vec<String> },
    /// Give a user rights in the vhost, as regular expressions over names
    ///
    /// A right that is not named stays as it is, which at first is none. With no right named, the user gets all three,
    /// over every name.
    Grant {
        name: String,
        /// What the user may declare and delete
        #[arg(long, value_name = "REGEX")]
        configure: Option<String>,
        /// What the user may publish to
        #[arg(long, value_name = "REGEX")]
        write: Option<String>,
        /// What the user may consume from
        #[arg(long, value_name = "REGEX")]
        read: Option<String>,
    },
    /// Take away a user's rights in the vhost
    Revoke { name: String },
    /// Delete a user, and close their connections
    Delete { name: String },
}

pub fn run(Args { action, server }: Args) -> Result<()> {
    let (client, vhost) = (server.client()?, server.vhost());
    let Some(action) = action else { return list(&client, server.json) };
    let told = match action {
        Action::Add { name, tags } => {
            let is_taken =
                items(&client.get(&["users"], &[("columns", "name")])?).iter().any(|user| user["name"] == name);
            ensure!(!is_taken, "the user {name:?} exists; see `sluice users password` and `sluice users tags`");
            client.put(&["users", &name], &json!({ "password": crate::password::read()?, "tags": tags }))?;
            format!("added {name}, who has no rights until `sluice users grant`")
        }
        Action::Password { name } => {
            client.get(&["users", &name], &[])?;
            client.put(&["users", &name], &json!({ "password": crate::password::read()? }))?;
            format!("changed the password of {name}")
        }
        Action::Tags { name, tags } => {
            client.get(&["users", &name], &[])?;
            client.put(&["users", &name], &json!({ "tags": tags }))?;
            format!("set the tags of {name}")
        }
        Action::Grant { name, configure, write, read } => {
            grant(&client, vhost, &name, [("configure", configure), ("write", write), ("read", read)])?;
            format!("granted {name} rights in {vhost}")
        }
        Action::Revoke { name } => {
            client.delete(&["permissions", vhost, &name], &[])?;
            format!("revoked the rights of {name} in {vhost}")
        }
        Action::Delete { name } => {
            client.delete(&["users", &name], &[])?;
            format!("deleted {name}")
        }
    };
    output::done(server.json, &told)
}

/// What `named` leaves out stays as it is, unless it names nothing.
fn grant(client: &Client, vhost: &str, user: &str, named: [(&str, Option<String>); 3]) -> Result<()> {
    let names_none = named.iter().all(|(_, pattern)| pattern.is_none());
    let held = client.get(&["users", user, "permissions"], &[])?;
    let old = items(&held).iter().find(|permission| permission["vhost"] == vhost);
    let unnamed = |right: &str| if names_none { ".*" } else { old.and_then(|old| old[right].as_str()).unwrap_or("") };
    let rights = named.into_iter().map(|(right, pattern)| (right, pattern.unwrap_or_else(|| unnamed(right).into())));
    client.put(&["permissions", vhost, user], &rights.collect())?;
    Ok(())
}

fn list(client: &Client, as_json: bool) -> Result<()> {
    let (users, permissions) =
        (client.get(&["users"], &[("columns", "name,tags")])?, client.get(&["permissions"], &[])?);
    let of = |user: &Value| items(&permissions).iter().filter(|each| each["user"] == user["name"]).collect::<Vec<_>>();
    if as_json {
        let joined = |user: &Value| json!({ "name": user["name"], "tags": user["tags"], "permissions": of(user) });
        return output::json(&items(&users).iter().map(joined).collect());
    }
    let rows = |user: &Value| {
        let row = |permission: &Value| {
            let [vhost, configure, write, read] =
                ["vhost", "configure", "write", "read"].map(|it| text(&permission[it]));
            [text(&user["name"]), text(&user["tags"]), vhost, configure, write, read]
        };
        let rows: Vec<_> = of(user).into_iter().map(row).collect();
        if rows.is_empty() { vec![row(&Value::Null)] } else { rows }
    };
    output::table(["NAME", "TAGS", "VHOST", "CONFIGURE", "WRITE", "READ"], items(&users).iter().flat_map(rows))
}
