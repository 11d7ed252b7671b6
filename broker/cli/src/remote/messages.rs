//! `sluice send` and `sluice peek`.

use super::output::{self, items, text};
use super::{Client, Server, queues::field};
use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use std::ffi::OsString;
use std::io::{self, BufRead, IsTerminal, Read};
use std::path::Path;

/// Messages that `peek` asks for at a time.
const PAGE: usize = 500;
/// How much of a body fits a table.
const PREVIEW_BYTES: &str = "80";

#[derive(clap::Args)]
pub struct SendArgs {
    /// A queue, or with --exchange a routing key
    to: String,
    /// The body, or - for standard input
    body: OsString,
    /// Publish to this exchange
    #[arg(short, long, default_value = "amq.default", hide_default_value = true)]
    exchange: String,
    /// A header; a value that is valid JSON is read as JSON
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = field)]
    headers: Vec<(String, Value)>,
    /// The message_id property, by which `trace --message` finds it
    #[arg(long)]
    id: Option<String>,
    /// From 0 to 255
    #[arg(long)]
    priority: Option<u8>,
    /// Such as application/json
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// Do not store it on disk
    #[arg(long)]
    transient: bool,
    /// Send each line of the body as a message of its own
    #[arg(long)]
    lines: bool,
    #[command(flatten)]
    server: Server,
}

/// A queue, or an exchange that holds messages.
#[derive(clap::Args)]
pub struct Holder {
    queue: String,
    /// The name is that of an exchange, whose interceptors hold the messages
    #[arg(long)]
    exchange: bool,
    #[command(flatten)]
    pub server: Server,
}

impl Holder {
    pub fn path(&self) -> [&str; 5] {
        ["sluice", "v1", if self.exchange { "held" } else { "messages" }, self.server.vhost(), &self.queue]
    }
}

#[derive(clap::Args)]
pub struct PeekArgs {
    /// The most messages to show
    #[arg(short = 'n', long, default_value_t = 20)]
    count: usize,
    /// Only those that meet this SQL-92 condition, such as "region = 'eu'"
    #[arg(long)]
    selector: Option<String>,
    /// Print the whole body of the message with this id, and nothing else
    #[arg(long, value_name = "ID", conflicts_with_all = ["count", "selector"])]
    body: Option<u64>,
    #[command(flatten)]
    holder: Holder,
}

pub fn send(args: SendArgs) -> Result<()> {
    let (client, given) = (args.server.client()?, args.body.as_encoded_bytes());
    let bodies: Box<dyn Iterator<Item = io::Result<Vec<u8>>>> = match (given, args.lines) {
        (b"-", true) => Box::new(io::stdin().lock().split(b'\n')),
        (b"-", false) => Box::new([Ok(output::read(Path::new("-"))?)].into_iter()),
        (_, true) => Box::new(BufRead::split(given, b'\n')),
        (_, false) => Box::new([Ok(given.to_vec())].into_iter()),
    };
    let properties = json!({
        "delivery_mode": if args.transient { 1 } else { 2 },
        "headers": (!args.headers.is_empty()).then(|| Map::from_iter(args.headers.iter().cloned())),
        "message_id": args.id, "priority": args.priority, "content_type": args.content_type,
    });
    let publish = |body: io::Result<Vec<u8>>| {
        let payload = BASE64_STANDARD.encode(body?);
        let message = json!({ "routing_key": args.to, "properties": properties, "payload": payload, "payload_encoding": "base64" });
        let answer = client.post(&["exchanges", args.server.vhost(), &args.exchange, "publish"], &message)?;
        ensure!(answer["routed"] == true, "no queue took the message for {:?}; see `sluice queues`", args.to);
        Ok(())
    };
    let mut sent = 0;
    for body in bodies {
        publish(body).map_err(|error| if args.lines { error.context(format!("line {}", sent + 1)) } else { error })?;
        sent += 1;
    }
    output::outcome(args.server.json, &json!({ "sent": sent }), &format!("sent {sent}"))
}

/// Shows `visit` the first messages, in the order of delivery.
pub fn browse(
    client: &Client,
    holder: &Holder,
    mut count: usize,
    query: &[(&str, &str)],
    mut visit: impl FnMut(&Value),
) -> Result<()> {
    let mut after = String::new();
    while count > 0 {
        let limit = count.min(PAGE).to_string();
        let page = client.get(&holder.path(), &[query, &[("after", &after), ("limit", &limit)]].concat())?;
        items(&page["items"]).iter().for_each(&mut visit);
        count = count.saturating_sub(items(&page["items"]).len());
        let Some(next) = page["next"].as_str() else { break };
        after = next.into();
    }
    Ok(())
}

fn print_body(client: &Client, holder: &Holder, id: u64) -> Result<()> {
    let mut body = Vec::new();
    client.download(&[&holder.path()[..], &[&id.to_string(), "body"]].concat())?.read_to_end(&mut body)?;
    if io::stdout().is_terminal() {
        body = output::lines(&String::from_utf8_lossy(&body)).into();
    }
    output::write(&body)
}

pub fn peek(PeekArgs { count, selector, body, holder }: PeekArgs) -> Result<()> {
    let (client, server, mut messages) = (holder.server.client()?, &holder.server, Vec::new());
    if let Some(id) = body {
        return print_body(&client, &holder, id);
    }
    let truncate = if server.json { "" } else { PREVIEW_BYTES };
    let query = [("selector", selector.as_deref().unwrap_or_default()), ("truncate", truncate)];
    browse(&client, &holder, count, &query, |message| messages.push(message.clone()))?;
    if server.json {
        return output::json(&messages.into());
    }
    output::table([">ID", "STATE", ">PRIORITY", "ARRIVED", "ROUTING KEY", ">SIZE", "BODY"], messages.iter().map(row))
}

fn row(message: &Value) -> [String; 7] {
    let [id, state, priority, key, mut body] =
        ["id", "state", "priority", "routing_key", "payload"].map(|field| text(&message[field]));
    if message["payload_encoding"] == "base64" {
        body = "(binary)".into();
    } else if message["payload_bytes"] != body.len() {
        body.push('…');
    }
    [id, state, priority, output::time(&message["arrival"]), key, output::bytes(&message["payload_bytes"]), body]
}
