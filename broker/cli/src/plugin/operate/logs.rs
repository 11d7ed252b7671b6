//! `sluice plugin logs`.

use super::target::Target;
use crate::remote::is_passing;
use crate::remote::output::{self, items, text};
use anyhow::Result;
use serde_json::Value;
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(250);
/// How long a reader that follows waits through a failover or a restart.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// Go on, and show each line as it is written
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(Args { follow, target }: Args) -> Result<()> {
    let (client, path) = (target.server.client()?, target.path("interceptors", &["logs"]));
    let mut page = client.get(&path, &[])?;
    loop {
        if page["missed"] == true {
            output::warn("some lines came too fast to be shown here; the broker's own log has them");
        }
        for line in items(&page["items"]) {
            output::stream(if target.server.json { output::json_line(line) } else { in_words(line) }.as_bytes())?;
        }
        if !follow {
            return Ok(());
        }
        let (after, since) = (text(&page["last"]), Instant::now());
        page = loop {
            std::thread::sleep(PAUSE);
            match client.get(&path, &[("after", &after)]) {
                Err(error) if is_passing(&error) && since.elapsed() < PATIENCE => {}
                page => break page?,
            }
        };
    }
}

/// A text's further lines, such as a backtrace's, are indented, so that none passes for a line of its own.
fn in_words(line: &Value) -> String {
    let [kind, name] = ["kind", "name"].map(|key| text(&line["destination"][key]));
    let shadow = if line["shadow"] == true { " (shadow)" } else { "" };
    let head = format!("{}  {:5}  {kind} {name}{shadow}", output::time(&line["at"]), text(&line["level"]));
    format!("{}: {}\n", output::line(&head), output::lines(&text(&line["text"])).replace('\n', "\n    "))
}
