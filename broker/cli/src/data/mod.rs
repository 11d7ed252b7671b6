//! `sluice data`: checks, copies and repairs a data folder, and moves a queue's messages to and from files.

mod backup;
mod folder;
mod transfer;
mod verify;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Read all of a stopped broker's data, and name what is damaged
    Verify(verify::VerifyArgs),
    /// Copy all that is still good to a new data folder
    Salvage(verify::SalvageArgs),
    /// Copy the data folder, consistently, whether or not the broker is serving
    Backup(backup::BackupArgs),
    /// Make a data folder from a backup, checking all of it
    Restore(backup::RestoreArgs),
    /// Write a queue's messages as JSON lines, without consuming them
    Export(transfer::ExportArgs),
    /// Publish JSON lines to a queue
    Import(transfer::ImportArgs),
}

pub fn run(args: Args) -> Result<()> {
    match args.command {
        Command::Verify(args) => verify::verify(args),
        Command::Salvage(args) => verify::salvage(args),
        Command::Backup(args) => backup::backup(args),
        Command::Restore(args) => backup::restore(args),
        Command::Export(args) => transfer::export(args),
        Command::Import(args) => transfer::import(args),
    }
}
