//! `sluice plugin versions`.

use super::target::path;
use crate::remote::Server;
use crate::remote::output::{self, items, text};
use anyhow::Result;
use serde_json::Value;

/// As much of a digest as tells modules apart.
const DIGEST_DIGITS: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    /// The interceptor's name [default: list those that are deployed]
    name: Option<String>,
    // As `deploy` takes it.
    #[arg(long = "name", hide = true, conflicts_with = "name")]
    named: Option<String>,
    #[command(flatten)]
    server: Server,
}

pub fn run(Args { name, named, server }: Args) -> Result<()> {
    let (client, name) = (server.client()?, name.or(named));
    let answer = match &name {
        Some(name) => client.get(&path(&server, "deployments", name, &[]), &[])?,
        None => client.get(&["sluice", "v1", "deployments", server.vhost()], &[])?,
    };
    match name {
        _ if server.json => output::json(&answer),
        Some(_) => show_versions(&answer),
        None => output::table(["NAME", ">CURRENT", ">SHADOW", "PLUGIN", "NOTE"], items(&answer).iter().map(summary)),
    }
}

fn plugin(version: &Value) -> String {
    format!("{} {}", text(&version["plugin"]), text(&version["plugin_version"]))
}

fn note(deployment: &Value) -> &'static str {
    match (deployment["overridden"] == true, deployment["changing"] == true) {
        (true, _) => "it does not run: the config file lists this name",
        (_, true) => "a change is under way",
        _ => "",
    }
}

fn summary(deployment: &Value) -> [String; 5] {
    let current = items(&deployment["versions"]).iter().find(|version| version["status"] == "current");
    let [name, number, shadow] = ["name", "current", "shadow"].map(|key| text(&deployment[key]));
    [name, number, shadow, current.map(plugin).unwrap_or_default(), note(deployment).into()]
}

fn show_versions(deployment: &Value) -> Result<()> {
    let versions = items(&deployment["versions"]);
    let row = |version: &Value| {
        let [number, status, state, by, settings] =
            ["number", "status", "state_version", "deployed_by", "settings"].map(|key| text(&version[key]));
        let digest = text(&version["digest"]).chars().take(DIGEST_DIGITS).collect();
        [number, status, plugin(version), state, digest, output::time(&version["deployed_at"]), by, settings]
    };
    let headings = [">VERSION", "STATUS", "PLUGIN", ">STATE", "MODULE", "DEPLOYED", "BY", "SETTINGS"];
    output::table(headings, versions.iter().map(row))?;
    for version in versions.iter().filter(|version| !version["failure"].is_null()) {
        output::say(&format!("version {} failed: {}", version["number"], text(&version["failure"])))?;
    }
    Some(note(deployment)).filter(|note| !note.is_empty()).map_or(Ok(()), output::say)
}
