//! `sluice plugin deploy`, `promote`, `rollback` and `remove`.

use super::target::{Target, path};
use crate::plugin::harness::parse_table;
use crate::remote::Server;
use crate::remote::output::{self, items, text};
use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sluice_sandbox::Sandbox;
use std::path::Path;

#[derive(clap::Args)]
#[command(after_help = "A setting that is left out stays as in the current version.")]
pub struct Args {
    /// A .wasm file, or a bundled plugin's name
    file: String,
    /// The plugin's config, as in: '{ key = "body", salt = { from_secret = "salt" } }'
    settings: Option<String>,
    /// The interceptor's name
    #[arg(long)]
    name: String,
    /// Attach it to these queues; * matches any characters. Repeat it for more
    #[arg(long, value_name = "PATTERN", group = "attachment")]
    queues: Vec<String>,
    /// Attach it to these exchanges
    #[arg(long, value_name = "PATTERN", group = "attachment")]
    exchanges: Vec<String>,
    /// Attach it to these users
    #[arg(long, value_name = "PATTERN", group = "attachment")]
    users: Vec<String>,
    /// Run it beside the current version, where it decides nothing; see `diff` and `promote`
    #[arg(long, conflicts_with_all = ["position", "discard_state"])]
    shadow: bool,
    /// Run it before all other interceptors
    #[arg(long, group = "position")]
    first: bool,
    /// Run it after all others, as a new one does by default
    #[arg(long, group = "position")]
    last: bool,
    /// Run it just before this interceptor
    #[arg(long, value_name = "NAME", group = "position")]
    before: Option<String>,
    /// Run it just after this interceptor
    #[arg(long, value_name = "NAME", group = "position")]
    after: Option<String>,
    /// What becomes of a message when the plugin fails [default: refuse]
    #[arg(long, value_parser = ["refuse", "park", "skip"])]
    on_failure: Option<String>,
    /// With observe, its verdicts are traced but not applied [default: apply]
    #[arg(long, value_parser = ["apply", "observe"])]
    mode: Option<String>,
    /// Where else it may send: queue:PATTERN or exchange:PATTERN. Alone, nowhere
    #[arg(long, value_name = "PATTERN", num_args = 0..=1)]
    emit_to: Option<Vec<String>>,
    /// As in: '{ fuel = 5000000, memory = "128MiB" }'
    #[arg(long, value_name = "TABLE", value_parser = parse_table)]
    limits: Option<Value>,
    /// Take over the state of the interceptor that had this name
    #[arg(long, value_name = "NAME")]
    renamed_from: Option<String>,
    /// Drop state that is in another format, and do not migrate it
    #[arg(long)]
    discard_state: bool,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub struct PromoteArgs {
    /// Drop state that is in another format, and do not migrate it
    #[arg(long)]
    discard_state: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// The version to return to [default: the one that the current version replaced]
    #[arg(long, value_name = "VERSION")]
    to: Option<u32>,
    /// Drop state that is in another format, and do not migrate it
    #[arg(long)]
    discard_state: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct RemoveArgs {
    /// Remove only its shadow
    #[arg(long)]
    shadow: bool,
    /// Drop its state and tables too; otherwise a later deploy of this name finds them
    #[arg(long, conflicts_with = "shadow")]
    drop_state: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<()> {
    let patterns = |given: &Vec<String>| Some(given.clone()).filter(|given| !given.is_empty());
    let mut request = json!({
        "config": args.settings.as_deref().map(parse_table).transpose()?,
        "queues": patterns(&args.queues), "exchanges": patterns(&args.exchanges), "users": patterns(&args.users),
        "first": args.first, "last": args.last, "before": args.before, "after": args.after,
        "on_failure": args.on_failure, "mode": args.mode, "emit_to": args.emit_to, "limits": args.limits,
        "renamed_from": args.renamed_from, "shadow": args.shadow, "discard_state": args.discard_state,
    });
    request.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    if args.file.ends_with(".wasm") || args.file.contains(std::path::is_separator) {
        request["module"] = BASE64_STANDARD.encode(Sandbox::new(None).load_file(Path::new(&args.file))?.wasm()).into();
    } else {
        request["plugin"] = args.file.into();
    }
    let deployment = args.server.client()?.post(&path(&args.server, "deployments", &args.name, &[]), &request)?;
    report(&args.server, &deployment, if args.shadow { "shadow" } else { "current" })
}

pub fn promote(PromoteArgs { discard_state, target }: PromoteArgs) -> Result<()> {
    let request = json!({ "discard_state": discard_state });
    let deployment = target.server.client()?.post(&target.path("deployments", &["promote"]), &request)?;
    report(&target.server, &deployment, "current")
}

pub fn roll_back(RollbackArgs { to, discard_state, target }: RollbackArgs) -> Result<()> {
    let request = json!({ "to": to, "discard_state": discard_state });
    let deployment = target.server.client()?.post(&target.path("deployments", &["rollback"]), &request)?;
    report(&target.server, &deployment, "current")
}

pub fn remove(RemoveArgs { shadow, drop_state, target }: RemoveArgs) -> Result<()> {
    let (client, name) = (target.server.client()?, target.name());
    client.delete(&target.path("deployments", if shadow { &["shadow"] } else { &[] }), &[])?;
    if drop_state {
        client
            .delete(&target.path("state", &[]), &[])
            .with_context(|| format!("{name:?} is removed, but not its state"))?;
    }
    let said = match (shadow, drop_state) {
        (true, _) => format!("removed the shadow of {name}"),
        (_, true) => format!("removed {name}, with its state and tables"),
        _ => format!("removed {name}; its state and tables stay"),
    };
    output::outcome(target.server.json, &json!({ "removed": name, "shadow": shadow }), &said)
}

/// `role` is `current` or `shadow`.
fn report(server: &Server, deployment: &Value, role: &str) -> Result<()> {
    if server.json {
        return output::json(deployment);
    }
    let version = items(&deployment["versions"]).iter().find(|it| it["number"] == deployment[role]);
    let [number, plugin, release] =
        ["number", "plugin", "plugin_version"].map(|key| version.map(|it| text(&it[key])).unwrap_or_default());
    let name = text(&deployment["name"]);
    let does = if role == "shadow" { "is the shadow; `sluice plugin diff` says how it runs" } else { "is current" };
    output::say(&format!("{name}: version {number} ({plugin} {release}) {does}"))?;
    if items(&deployment["chain"]).len() > 1 {
        output::say(&format!("  the order of interceptors: {}", text(&deployment["chain"])))?;
    }
    // The change is made, whatever becomes of this question.
    match server.client()?.get(&path(server, "interceptors", &name, &[]), &[]) {
        Ok(running) if running["paused"] == true => output::say("  it is paused; see `sluice plugin resume`"),
        // A user's chain is made when it is first needed.
        Ok(running) if running["destinations"] == 0 && running["attach"]["kind"] != "users" => {
            let (kind, patterns) = (text(&running["attach"]["kind"]), &running["attach"]["patterns"]);
            output::say(&format!("  no {kind} match {patterns} yet"))
        }
        _ => Ok(()),
    }
}
