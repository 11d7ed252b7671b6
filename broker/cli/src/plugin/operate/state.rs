//! `sluice plugin state`.

use super::target::Target;
use crate::remote::output::{self, items, text};
use anyhow::{Result, ensure};
use serde_json::Value;

#[derive(clap::Args)]
pub struct Args {
    /// At this queue [default: list where it has state]
    #[arg(long, group = "destination")]
    queue: Option<String>,
    /// At this exchange
    #[arg(long, group = "destination")]
    exchange: Option<String>,
    /// At this user
    #[arg(long, value_name = "USER", group = "destination")]
    of_user: Option<String>,
    /// Only keys that start so
    #[arg(long, requires = "destination")]
    prefix: Option<String>,
    /// How many entries to show
    #[arg(short = 'n', long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
    /// Go on from where an earlier page ended
    #[arg(long, value_name = "CURSOR", requires = "destination", allow_hyphen_values = true)]
    after: Option<String>,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<()> {
    let (target, client) = (&args.target, args.target.server.client()?);
    let named = [("queue", &args.queue), ("exchange", &args.exchange), ("user", &args.of_user)];
    let Some((kind, name)) = named.into_iter().find_map(|(kind, name)| Some((kind, name.as_deref()?))) else {
        return list_stages(target, &client.get(&target.path("interceptors", &[]), &[])?["stages"]);
    };
    let [prefix, after] = [&args.prefix, &args.after].map(|text| text.as_deref().unwrap_or_default());
    let query = [("prefix", prefix), ("after", after), ("limit", &args.limit.to_string())];
    let page = client.get(&target.path("state", &[kind, name]), &query)?;
    if items(&page["items"]).is_empty() {
        let stages = &client.get(&target.path("interceptors", &[]), &[])?["stages"];
        let is_there = |stage: &Value| stage["destination"]["kind"] == kind && stage["destination"]["name"] == name;
        ensure!(items(stages).iter().any(is_there), "{:?} is not attached to {kind} {name:?}", target.name());
    }
    if target.server.json {
        return output::json(&page);
    }
    output::table(["KEY", "VALUE", "EXPIRES"], items(&page["items"]).iter().map(row))?;
    page["next"].as_str().inspect(|next| output::warn(&format!("more follow: add --after {}", output::line(next))));
    Ok(())
}

fn list_stages(target: &Target, stages: &Value) -> Result<()> {
    if target.server.json {
        return output::json(stages);
    }
    let row = |stage: &Value| {
        let [kind, name] = ["kind", "name"].map(|key| text(&stage["destination"][key]));
        let [entries, keys, timers] = ["state_entries", "keys", "timers"].map(|key| text(&stage[key]));
        [format!("{kind} {name}"), entries, output::bytes(&stage["state_bytes"]), keys, timers]
    };
    output::table(["AT", ">ENTRIES", ">SIZE", ">KEYS", ">TIMERS"], items(stages).iter().map(row))
}

fn row(entry: &Value) -> [String; 3] {
    let shown = |part: &str| match entry[format!("{part}_encoding")] == "base64" {
        true => format!("(base64) {}", text(&entry[part])),
        false => text(&entry[part]),
    };
    let value = Some(&entry["decoded"]).filter(|decoded| !decoded.is_null());
    let expires = Some(&entry["expires"]).filter(|time| !time.is_null()).map(output::time);
    [shown("key"), value.map_or_else(|| shown("value"), Value::to_string), expires.unwrap_or_default()]
}
