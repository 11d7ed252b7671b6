//! `sluice plugin table`.

use super::target::path;
use crate::plugin::rows;
use crate::remote::Server;
use crate::remote::output::{self, items, text};
use anyhow::Result;
use serde_json::json;
use std::path::PathBuf;
use ureq::http::Method;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
struct Table {
    /// The interceptor's name
    name: String,
    table: String,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List an interceptor's tables, or the rows of one
    #[command(alias = "show")]
    List {
        /// The interceptor's name
        name: String,
        table: Option<String>,
    },
    /// Add a row, or change one
    Set {
        #[command(flatten)]
        table: Table,
        key: String,
        #[arg(default_value = "")]
        value: String,
        /// Fill the table although no plugin reads it yet
        #[arg(long)]
        ahead: bool,
    },
    /// Delete rows
    Delete {
        #[command(flatten)]
        table: Table,
        #[arg(required = true)]
        keys: Vec<String>,
    },
    /// Delete all rows
    Clear(Table),
    /// Set rows from a file, all at once: a JSON object, or a line for each key, perhaps with a tab and its value
    Load {
        #[command(flatten)]
        table: Table,
        /// A file, or - for standard input
        file: PathBuf,
        /// Delete the rows that the file lacks
        #[arg(long)]
        replace: bool,
        /// Fill the table although no plugin reads it yet
        #[arg(long)]
        ahead: bool,
    },
}

pub fn run(Args { command, server }: Args) -> Result<()> {
    let (Table { name, table }, edit, ahead) = match command {
        Command::List { name, table: None } => return list(&server, &name),
        Command::List { name, table: Some(table) } => return show(&server, &name, &table),
        Command::Set { table, key, value, ahead } => (table, json!({ "set": { key: value } }), ahead),
        Command::Delete { table, keys } => (table, json!({ "delete": keys }), false),
        Command::Clear(table) => (table, json!({ "clear": true }), false),
        Command::Load { table, file, replace, ahead } => {
            (table, json!({ "clear": replace, "set": rows::read(&file)? }), ahead)
        }
    };
    let (path, query) = (path(&server, "tables", &name, &[&table]), [("ahead", &*ahead.to_string())]);
    let answer = server.client()?.send(Method::POST, &path, &query, edit.to_string().as_bytes())?.body;
    output::outcome(server.json, &answer, &format!("rows in {table}: {}", answer["rows"]))
}

fn list(server: &Server, name: &str) -> Result<()> {
    let tables = server.client()?.get(&path(server, "tables", name, &[]), &[])?;
    if server.json {
        return output::json(&tables);
    }
    output::table(["TABLE", ">ROWS"], items(&tables).iter().map(|table| ["name", "rows"].map(|key| text(&table[key]))))
}

/// With `--json`, an object that `load` takes.
fn show(server: &Server, name: &str, table: &str) -> Result<()> {
    let (client, path) = (server.client()?, path(server, "tables", name, &[table]));
    let (mut rows, mut after) = (Vec::new(), Some(String::new()));
    while let Some(from) = after {
        let page = client.get(&path, &[("after", &from), ("limit", "1000")])?;
        rows.extend(items(&page["items"]).iter().map(|row| ["key", "value"].map(|key| text(&row[key]))));
        after = page["next"].as_str().map(String::from);
    }
    match server.json {
        true => output::json(&rows.into_iter().map(|[key, value]| (key, value)).collect()),
        false => output::table(["KEY", "VALUE"], rows),
    }
}
