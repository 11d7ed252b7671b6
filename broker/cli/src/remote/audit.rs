//! `sluice audit`.

use super::Server;
use super::output::{self, items, text};
use anyhow::{Result, anyhow};
use serde_json::Value;
use std::time::{SystemTime, UNIX_EPOCH};

/// The most that one request gives.
const PAGE: usize = 500;

#[derive(clap::Args)]
pub struct Args {
    /// Only entries that have this text anywhere
    text: Option<String>,
    /// Only this event, or those that begin with these words: `queue`, `user.authentication.failure`
    #[arg(long)]
    event: Option<String>,
    /// Only what this user did
    #[arg(long, value_name = "USER")]
    by: Option<String>,
    /// Only what concerns the queue, user or other thing with this name
    #[arg(long)]
    name: Option<String>,
    /// Only these classes
    #[arg(long, value_delimiter = ',', value_parser = ["administration", "topology", "temporary", "login"])]
    class: Vec<String>,
    /// Only from this time on: `2h` for so long ago, or `2026-01-31 09:00:00` in UTC
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<u64>,
    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<u64>,
    /// How many of the newest to show
    #[arg(short = 'n', long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    #[command(flatten)]
    server: Server,
}

/// In milliseconds since 1970.
fn parse_time(text: &str) -> Result<u64> {
    let ago = humantime::parse_duration(text).map(|span| SystemTime::now().checked_sub(span).unwrap_or(UNIX_EPOCH));
    let day = || humantime::parse_rfc3339_weak(&format!("{text} 00:00:00"));
    let time = ago.or_else(|_| humantime::parse_rfc3339_weak(text)).or_else(|_| day());
    let time = time.map_err(|_| anyhow!("give a span such as 2h, or a time in UTC such as \"2026-01-31 09:00:00\""))?;
    Ok(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
}

pub fn run(args: Args) -> Result<()> {
    let (client, count, mut entries) = (args.server.client()?, args.count as usize, Vec::new());
    let [since, until] = [args.since, args.until].map(|time| time.map(|time| time.to_string()));
    let (vhost, class) = (args.server.named_vhost().map(String::from), Some(args.class.join(",")));
    let filters = [("text", args.text), ("event", args.event), ("user", args.by), ("name", args.name)];
    let filters = filters.into_iter().chain([("vhost", vhost), ("class", class), ("since", since), ("until", until)]);
    let filters: Vec<_> = filters.filter_map(|(name, value)| Some((name, value?))).collect();
    let mut before = String::new();
    let silent = loop {
        let limit = PAGE.min(count - entries.len()).to_string();
        let query = filters.iter().map(|(name, value)| (*name, &**value));
        let query: Vec<_> = query.chain([("limit", &*limit), ("before", &*before)]).collect();
        let page = client.get(&["sluice", "v1", "audit"], &query)?;
        entries.extend_from_slice(items(&page["items"]));
        if entries.len() >= count || page["next"].is_null() {
            break page["silent_members"].clone();
        }
        before = page["next"].to_string();
    };
    if !items(&silent).is_empty() {
        output::warn(&format!("warning: the latest entries of {} may be missing: no answer", text(&silent)));
    }
    entries.reverse();
    if args.server.json {
        return output::json(&entries.into());
    }
    output::table(["TIME", "USER", "VIA", "EVENT", "VHOST", "NAME", "DETAILS"], entries.iter().map(row))
}

fn row(entry: &Value) -> [String; 7] {
    let [user, protocol, event, vhost, name] =
        ["user", "protocol", "event", "vhost", "name"].map(|it| text(&entry[it]));
    let address = entry["connection"].as_str().and_then(|name| name.split_once(" -> ")).unwrap_or_default().0;
    let repeated = ["connection_name", "peer_host", "peer_port", "protocol"];
    let details = entry["details"].as_object().into_iter().flatten().filter(|(name, _)| !repeated.contains(&&***name));
    let details = Vec::from_iter(details.map(|(name, value)| format!("{name}={value}"))).join(" ");
    let via = format!("{protocol} {address}").trim().to_owned();
    [output::time(&entry["at"]), user, via, event, vhost, name, details]
}
