//! The `sluice` command. Each subcommand is a module with an `Args` and a `run`.

// They panic on a closed pipe.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod allocator;
mod bench;
mod check;
mod cluster;
mod completions;
mod data;
mod demo;
mod hash_password;
mod migrate;
mod panic_hook;
mod password;
mod plugin;
mod progress;
mod remote;
mod serve;

use clap::{CommandFactory, Parser, Subcommand};
use std::process::ExitCode;

/// A message broker whose queue behaviour is programmable.
#[derive(Parser)]
#[command(name = "sluice", version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the broker
    Serve(serve::Args),
    /// Check a config file and its plugins, without serving
    Check(check::Args),
    #[command(flatten)]
    Remote(remote::Command),
    /// Move in from a running RabbitMQ: its definitions, and then its messages
    Migrate(Box<migrate::Args>),
    /// Form a cluster of nodes, and operate it
    Cluster(cluster::Args),
    /// Watch three plugins at work on a throwaway broker
    Demo(demo::Args),
    /// Measure any AMQP 0-9-1 broker under load
    Bench(Box<bench::Args>),
    /// Verify, salvage, back up and restore data; export and import a queue
    Data(data::Args),
    /// Hash a password for the config file
    HashPassword(hash_password::Args),
    /// Make, build and try plugins; deploy and operate them
    Plugin(plugin::Args),
    /// Print a script that completes these commands in a shell
    Completions(completions::Args),
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(args) => serve::run(args),
        Command::Check(args) => check::run(args),
        Command::Remote(command) => remote::run(command),
        Command::Completions(args) => completions::run(args, Cli::command()),
        Command::Cluster(args) => cluster::run(args),
        Command::Migrate(args) => migrate::run(*args),
        Command::Demo(args) => demo::run(args),
        Command::Bench(args) => bench::run(*args),
        Command::Data(args) => data::run(args),
        Command::HashPassword(args) => hash_password::run(args),
        Command::Plugin(args) => plugin::run(args),
    }
}

fn main() -> ExitCode {
    allocator::use_huge_pages(false);
    panic_hook::install();
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            remote::output::warn(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
