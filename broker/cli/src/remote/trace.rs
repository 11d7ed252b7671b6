//! `sluice trace`.

use super::Server;
use super::output::{self, items, text};
use anyhow::Result;
use serde_json::{Value, json};
use std::time::Duration;

const PAGE: usize = 1_000;
const PAUSE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// Only at this queue
    queue: Option<String>,
    /// Only at this exchange
    #[arg(short, long, conflicts_with = "queue")]
    exchange: Option<String>,
    /// Only this message: its message_id property, or its id in its queue
    #[arg(short, long, value_name = "ID")]
    message: Option<String>,
    /// Only messages that had this key of a plugin's; repeat it for a key of several parts
    #[arg(short, long, value_name = "PART", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Vec<String>,
    /// Also arrivals, deliveries and acks, as --message and --key show them anyway
    #[arg(short, long)]
    all: bool,
    /// Only what this interceptor decided
    #[arg(short, long, value_name = "NAME")]
    interceptor: Option<String>,
    /// How many of the latest to show
    #[arg(short = 'n', long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=PAGE as i64))]
    count: u16,
    /// Go on, and show every step as it happens, passes too
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    server: Server,
}

pub fn run(args: Args) -> Result<()> {
    let (client, server) = (args.server.client()?, &args.server);
    let further = (2..=args.key.len()).map(|part| format!("key{part}"));
    let part_names: Vec<_> = ["key".to_owned()].into_iter().chain(further).collect();
    let read = |after: &str, limit: usize| {
        if args.follow {
            client.post(&["sluice", "v1", "tap", server.vhost()], &json!({}))?;
        }
        let [queue, exchange, message, interceptor] =
            [&args.queue, &args.exchange, &args.message, &args.interceptor].map(|it| it.as_deref().unwrap_or_default());
        let filters = [("queue", queue), ("exchange", exchange), ("message", message), ("interceptor", interceptor)];
        let (limit, everything) = (limit.to_string(), if args.follow || args.all { "true" } else { "" });
        let page = [("after", after), ("limit", &limit), ("everything", everything)];
        let key: Vec<_> = part_names.iter().zip(&args.key).map(|(name, part)| (name.as_str(), part.as_str())).collect();
        client.get(&["sluice", "v1", "traces", server.vhost()], &[&filters[..], &key, &page].concat())
    };
    let mut page = read("", args.count.into())?;
    match (args.follow, server.json) {
        (false, true) => return output::json(&page["items"]),
        (false, false) => {
            return output::table(["TIME", "AT", "MESSAGE", "WHAT"], items(&page["items"]).iter().map(row));
        }
        (true, _) => {}
    }
    loop {
        for trace in items(&page["items"]) {
            let line = if server.json { output::json_line(trace) } else { output::line(&row(trace).join("  ")) + "\n" };
            output::stream(line.as_bytes())?;
        }
        if items(&page["items"]).len() < PAGE {
            std::thread::sleep(PAUSE);
        }
        page = read(&text(&page["last"]), PAGE)?;
    }
}

fn row(trace: &Value) -> [String; 4] {
    let at = format!("{} {}", text(&trace["destination"]["kind"]), text(&trace["destination"]["name"]));
    let message = match (trace["message"].as_u64(), trace["message_id"].as_str()) {
        (Some(number), Some(id)) => format!("#{number} {id}"),
        (Some(number), None) => format!("#{number}"),
        (None, id) => id.unwrap_or("-").into(),
    };
    [output::time(&trace["at"]), at, message, text(&trace["text"])]
}
