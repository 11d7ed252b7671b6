//! `sluice definitions`. With `--vhost`, both directions concern only that vhost's topology.

use super::Server;
use super::output::{self, items, text};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::{io::Write, os::unix::fs::OpenOptionsExt};
use ureq::http::Method;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write the definitions of the broker, or with --vhost of one vhost
    Export {
        /// Where to write them; - is standard output
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// Declare what a file lists, and report what could not be honoured
    Import {
        /// A file from RabbitMQ or Sluice; - is standard input
        file: PathBuf,
    },
}

pub fn run(Args { action, server }: Args) -> Result<()> {
    let client = server.client()?;
    let path = |start: &[&'static str]| start.iter().copied().chain(server.named_vhost()).collect::<Vec<_>>();
    match action {
        Action::Export { file } => {
            let definitions = client.get(&path(&["definitions"]), &[])?;
            save(&file, output::json_text(&format!("{definitions:#}\n")).as_bytes())
        }
        Action::Import { file } => {
            let route = path(&["sluice", "v1", "definitions"]);
            let report = client.send(Method::POST, &route, &[], &output::read(&file)?)?.body;
            if server.json { output::json(&report) } else { print_report(&report) }?;
            ensure!(report["failed_count"] == 0, "{} of the entries failed", report["failed_count"]);
            Ok(())
        }
    }
}

/// Only its owner may read a new file: it holds password hashes.
fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    if path == "-" {
        return output::write(bytes);
    }
    let file = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(bytes)).with_context(|| format!("cannot write {}", path.display()))
}

fn print_report(report: &Value) -> Result<()> {
    output::say(&format!("imported: {}", output::counts(&report["imported"])))?;
    let rows = ["skipped", "failed"].into_iter().flat_map(|outcome| {
        items(&report[outcome]).iter().map(move |entry| {
            let [section, vhost, name, reason] =
                ["section", "vhost", "name", "reason"].map(|field| text(&entry[field]));
            [outcome.into(), section, vhost, name, reason]
        })
    });
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() { Ok(()) } else { output::table(["OUTCOME", "SECTION", "VHOST", "NAME", "REASON"], rows) }
}
