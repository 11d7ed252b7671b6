//! `sluice queues` and `sluice purge`.

use super::Server;
use super::output::{self, items, rate, text};
use anyhow::Result;
use serde_json::{Map, Value, json};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// List only queues whose name holds this text
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// List the queues of every vhost
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show one queue, with what applies to it and its consumers
    Show { queue: String },
    /// Declare a durable queue
    Create {
        queue: String,
        /// Such as x-max-length=1000; a value that is valid JSON is read as JSON
        #[arg(short, long = "argument", value_name = "NAME=VALUE", value_parser = field)]
        arguments: Vec<(String, Value)>,
    },
    /// Delete a queue, with its messages
    Delete {
        queue: String,
        /// Refuse unless it is empty
        #[arg(long)]
        if_empty: bool,
    },
}

#[derive(clap::Args)]
pub struct PurgeArgs {
    queue: String,
    #[command(flatten)]
    server: Server,
}

/// Reads `NAME=VALUE`. Only a value that JSON writes back the same is taken for JSON, so `1e5` and `1.10` stay text.
pub fn field(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    let is_exact = |json: &Value| !json.is_number() || json.to_string().as_str() == value;
    Ok((name.into(), serde_json::from_str(value).ok().filter(is_exact).unwrap_or_else(|| value.into())))
}

pub fn run(args: Args) -> Result<()> {
    let (client, server) = (args.server.client()?, &args.server);
    match args.action {
        Some(Action::Show { queue }) => show(&client.get(&["queues", server.vhost(), &queue], &[])?, server.json),
        Some(Action::Create { queue, arguments }) => {
            let body = json!({ "durable": true, "arguments": Map::from_iter(arguments) });
            client.put(&["queues", server.vhost(), &queue], &body)?;
            output::outcome(server.json, &json!({ "declared": queue }), &format!("declared {queue}"))
        }
        Some(Action::Delete { queue, if_empty }) => {
            client.delete(&["queues", server.vhost(), &queue], &[("if-empty", &if_empty.to_string())])?;
            output::outcome(server.json, &json!({ "deleted": queue }), &format!("deleted {queue}"))
        }
        None => {
            let queues = client
                .get(&server.scope(&["queues"], args.all), &[("name", args.name.as_deref().unwrap_or_default())])?;
            if server.json { output::json(&queues) } else { list(items(&queues)) }
        }
    }
}

fn show(queue: &Value, as_json: bool) -> Result<()> {
    let facts = [
        "name",
        "vhost",
        "type",
        "state",
        "durable",
        "arguments",
        "policy",
        "operator_policy",
        "effective_policy_definition",
        "interceptors",
        "messages_ready",
        "messages_unacknowledged",
        "messages_held",
        "message_bytes",
    ];
    output::facts(as_json, queue, &facts)?;
    let columns = [
        ("CONSUMER", "consumer_tag"),
        ("CONNECTION", "channel_details/connection_name"),
        ("USER", "channel_details/user"),
        (">PREFETCH", "prefetch_count"),
        (">UNACKED", "messages_unacknowledged"),
    ];
    if as_json { Ok(()) } else { output::list(false, &queue["consumer_details"], columns) }
}

fn list(queues: &[Value]) -> Result<()> {
    let row = |queue: &Value| {
        let [vhost, name, ready, unacked, held, consumers, chain] = [
            "vhost",
            "name",
            "messages_ready",
            "messages_unacknowledged",
            "messages_held",
            "consumers",
            "interceptors",
        ]
        .map(|field| text(&queue[field]));
        let [incoming, outgoing] =
            ["publish_details", "deliver_details"].map(|flow| rate(&queue["message_stats"][flow]["rate"]));
        [vhost, name, ready, unacked, held, consumers, incoming, outgoing, chain]
    };
    let headings = ["VHOST", "NAME", ">READY", ">UNACKED", ">HELD", ">CONSUMERS", ">IN", ">OUT", "CHAIN"];
    output::table(headings, queues.iter().map(row))
}

pub fn purge(PurgeArgs { queue, server }: PurgeArgs) -> Result<()> {
    let answer = server.client()?.delete(&["queues", server.vhost(), &queue, "contents"], &[])?;
    let count: Option<u64> = answer.headers.get("x-message-count").and_then(|count| count.to_str().ok()?.parse().ok());
    let told = count.map_or(format!("purged {queue}"), |count| format!("purged {count} from {queue}"));
    output::outcome(server.json, &json!({ "purged": count }), &told)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_json_only_where_nothing_is_lost() {
        for (given, value) in [("7", json!(7)), ("true", json!(true)), ("\"7\"", json!("7")), ("a=b", json!("a=b"))] {
            assert_eq!(field(&format!("k={given}")), Ok(("k".into(), value)));
        }
        for text in ["007", "1.10", "1e5", "123456789012345678901234567890"] {
            assert_eq!(field(&format!("k={text}")).unwrap().1, text);
        }
    }
}
