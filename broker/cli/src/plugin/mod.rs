//! `sluice plugin`: the plugin author's tools, and the operator's.

mod backlog;
mod build;
mod check;
mod files;
mod harness;
mod input;
mod inspect;
mod new;
mod operate;
mod rows;
mod run;
mod sdk;

use clap::Subcommand;
use sluice_testkit::tools::printable;
use std::io;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make a plugin project, with a passing test
    New(new::Args),
    /// Build a plugin project into a .wasm module
    Build(build::Args),
    /// Link a project to this binary's SDK, as after a clone
    Sdk(sdk::Args),
    /// List the bundled plugins
    List(inspect::ListArgs),
    /// Show a plugin's manifest and settings
    Inspect(inspect::Args),
    /// Pipe JSON-lines messages, or a queue's backlog, through plugins, and print verdicts, edits and fuel
    #[command(after_help = input::HELP)]
    Run(Box<run::Args>),
    /// Drive a plugin, or every chain of a config, through random traffic and crashes, and report faults
    Check(Box<check::Args>),
    #[command(flatten)]
    Operate(Box<operate::Command>),
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let outcome = match args.command {
        Command::New(args) => new::run(args),
        Command::Build(args) => build::run(args),
        Command::Sdk(args) => sdk::run(args),
        Command::List(args) => inspect::list(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Run(args) => crate::remote::output::unless_reader_left(run::run(*args)),
        Command::Check(args) => check::run(*args),
        Command::Operate(command) => operate::run(*command),
    };
    // A reader such as `head` has seen enough.
    let is_cut_off = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    outcome.or_else(|error| if error.downcast_ref().is_some_and(is_cut_off) { Ok(()) } else { Err(error) })
}
