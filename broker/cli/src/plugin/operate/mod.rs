//! The `sluice plugin` commands that work on a running broker.

mod deploy;
mod diff;
mod logs;
mod state;
mod table;
mod target;
mod versions;

use crate::remote::output;
use anyhow::Result;
use serde_json::json;
use target::Target;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a module and its settings in a running broker, and run it
    Deploy(Box<deploy::Args>),
    /// List the deployed interceptors, or the versions of one
    Versions(versions::Args),
    /// Show where a shadow would have decided otherwise than the current version
    Diff(diff::Args),
    /// Make the shadow the current version
    Promote(deploy::PromoteArgs),
    /// Return to the version before the current one
    Rollback(deploy::RollbackArgs),
    /// Hold an interceptor's traffic back
    Pause(Target),
    /// Let a paused interceptor's traffic go on
    Resume(Target),
    /// Remove a deployed interceptor, or its shadow
    Remove(deploy::RemoveArgs),
    /// Show what an interceptor has logged
    Logs(logs::Args),
    /// Show and edit the tables that an interceptor reads
    Table(table::Args),
    /// Show an interceptor's state, decoded
    State(state::Args),
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Deploy(args) => deploy::run(*args),
        Command::Versions(args) => versions::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Promote(args) => deploy::promote(args),
        Command::Rollback(args) => deploy::roll_back(args),
        Command::Pause(target) => switch(&target, "pause", "is paused, and holds its traffic back"),
        Command::Resume(target) => switch(&target, "resume", "runs"),
        Command::Remove(args) => deploy::remove(args),
        Command::Logs(args) => output::unless_reader_left(logs::run(args)),
        Command::Table(args) => output::unless_reader_left(table::run(args)),
        Command::State(args) => output::unless_reader_left(state::run(args)),
    }
}

fn switch(target: &Target, action: &str, outcome: &str) -> Result<()> {
    target.server.client()?.post(&target.path("interceptors", &[action]), &json!({}))?;
    let answer = json!({ "name": target.name(), "paused": action == "pause" });
    output::outcome(target.server.json, &answer, &format!("{} {outcome}", target.name()))
}
