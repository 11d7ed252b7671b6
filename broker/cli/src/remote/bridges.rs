//! `sluice bridges`.

use super::Server;
use super::output::{self, items, text};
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
    /// Show one bridge, with its last error
    Show { name: String },
    /// Add a bridge, or replace one that was added
    #[command(
        after_help = "Example: sluice bridges add orders-in --from url=amqp://old.example --from queue=orders --to queue=orders"
    )]
    Add(Box<Add>),
    /// Stop it, once what is on its way is settled
    Pause { name: String },
    /// Let it go on
    Resume { name: String },
    /// Remove one that was added. Its queues stay
    Remove { name: String },
}

#[derive(clap::Args)]
struct Add {
    name: String,
    /// A key of the source, as in the config; write `columns.body=payload` for one in a table, and `url=@FILE` to keep
    /// a password off the command line
    #[arg(long, value_name = "KEY=VALUE", required = true)]
    from: Vec<String>,
    /// A key of the target
    #[arg(long, value_name = "KEY=VALUE", required = true)]
    to: Vec<String>,
    /// How many messages may be on their way
    #[arg(long, value_name = "COUNT")]
    prefetch: Option<u16>,
    /// Do not start it yet
    #[arg(long)]
    paused: bool,
}

pub fn run(Args { action, all, server }: Args) -> Result<()> {
    let (client, bridges) = (server.client()?, ["sluice", "v1", "bridges", server.vhost()]);
    let Some(action) = action else {
        return list(&client.get(&bridges[..if all { 3 } else { 4 }], &[])?, server.json);
    };
    let name = match &action {
        Action::Add(add) => &add.name,
        Action::Show { name } | Action::Pause { name } | Action::Resume { name } | Action::Remove { name } => name,
    };
    let path = [&bridges[..], &[name]].concat();
    let order = |verb| client.post(&[&path[..], &[verb]].concat(), &json!({}));
    let done = match &action {
        Action::Show { .. } => return show(&client.get(&path, &[])?, server.json),
        Action::Add(add) => {
            let definition =
                json!({ "from": end(&add.from)?, "to": end(&add.to)?, "prefetch": add.prefetch, "paused": add.paused });
            client.put(&path, &definition).map(|_| "added")
        }
        Action::Pause { .. } => order("pause").map(|_| "paused"),
        Action::Resume { .. } => order("resume").map(|_| "resumed"),
        Action::Remove { .. } => client.delete(&path, &[]).map(|_| "removed"),
    };
    let told = format!("{} bridge {name}", done?);
    output::done(server.json, &told)
}

fn end(pairs: &[String]) -> Result<Map<String, Value>> {
    let mut end = Map::new();
    for pair in pairs {
        // It is not quoted, since it may be a URL with a password.
        let is_key = |key: &str| !key.contains([':', '/']);
        let (key, given) = pair
            .split_once('=')
            .filter(|(key, _)| is_key(key))
            .context("--from and --to take KEY=VALUE, such as url=… or queue=…")?;
        let (table, key) = key.split_once('.').map_or((None, key), |(table, key)| (Some(table), key));
        let value = match (table, key, given.strip_prefix('@')) {
            (None, "url", Some(file)) | (Some("headers"), _, Some(file)) => {
                String::from_utf8(output::read(file.as_ref())?)?.trim_start_matches('\u{feff}').trim().into()
            }
            (None, "declare" | "concurrency", _) | (Some("arguments"), ..) => {
                given.parse().unwrap_or_else(|_| given.into())
            }
            _ => given.into(),
        };
        match table {
            None => drop(end.insert(key.into(), value)),
            Some(table) => {
                let inner = end.entry(table).or_insert(json!({})).as_object_mut();
                inner
                    .with_context(|| format!("{table} is given both with and without a key"))?
                    .insert(key.into(), value);
            }
        }
    }
    Ok(end)
}

fn describe(end: &Value) -> String {
    let name = ["queue", "exchange", "topic", "table"]
        .into_iter()
        .find_map(|kind| Some(format!("{kind} {}", end[kind].as_str()?)));
    name.into_iter().chain(end["url"].as_str().map(String::from)).collect::<Vec<_>>().join(" at ")
}

fn list(bridges: &Value, as_json: bool) -> Result<()> {
    if as_json {
        return output::json(bridges);
    }
    let row = |it: &Value| {
        let [vhost, name, state, moved, backlog, refused] =
            ["vhost", "name", "state", "moved", "backlog", "refused"].map(|name| text(&it[name]));
        let error = if state == "waiting" { text(&it["last_error"]["text"]) } else { String::new() };
        [
            vhost,
            name,
            state,
            output::rate(&it["rate"]),
            moved,
            backlog,
            refused,
            describe(&it["from"]),
            describe(&it["to"]),
            error,
        ]
    };
    let headings = ["VHOST", "NAME", "STATE", ">RATE", ">MOVED", ">BACKLOG", ">REFUSED", "FROM", "TO", "WAITS FOR"];
    output::table(headings, items(bridges).iter().map(row))
}

fn show(bridge: &Value, as_json: bool) -> Result<()> {
    if as_json {
        return output::json(bridge);
    }
    let plain = ["name", "vhost", "origin", "node", "state", "promise", "moved", "refused", "in_flight", "backlog"];
    let plain = plain.into_iter().filter(|name| !bridge[name].is_null()).map(|name| (name, text(&bridge[name])));
    let error = Some(&bridge["last_error"]).filter(|error| error.is_object());
    let error = error.map(|error| ("last error", format!("{} {}", output::time(&error["at"]), text(&error["text"]))));
    let more =
        [("rate", output::rate(&bridge["rate"])), ("from", describe(&bridge["from"])), ("to", describe(&bridge["to"]))];
    plain.chain(more).chain(error).try_for_each(|(name, value)| output::say(&format!("{name:<11} {value}")))
}
