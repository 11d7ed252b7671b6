//! Runs a range of seeds.

use clap::Parser;
use sluice_sim::{Bug, Plan, Tally, simulate};
use std::process::ExitCode;

/// Crash a simulated Sluice, and check that it keeps its promises
#[derive(Parser)]
struct Args {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// How many seeds to run
    #[arg(long, default_value_t = 10_000)]
    seeds: u64,
    /// Plant a bug, to see it caught
    #[arg(long)]
    bug: Option<Bug>,
    /// Print each action and event
    #[arg(long)]
    trace: bool,
}

fn main() -> ExitCode {
    let Args { first, seeds, bug, trace } = Args::parse();
    let (mut total, mut failed) = (Tally::default(), 0);
    for seed in first..first.saturating_add(seeds) {
        match simulate(Plan { seed, bug, trace }) {
            Ok(tally) => total += tally,
            Err(failure) => {
                println!("{failure}");
                failed += 1;
            }
        }
    }
    let Tally { steps, faults, clock_jumps, full_drains, fates, transfers } = total;
    println!("{seeds} seeds, {failed} failed; the others took {steps} steps through {faults} faults");
    println!("the running clock jumped {clock_jumps} times, and a full disk was drained {full_drains} times");
    println!("messages went on as {transfers:?}\nconfirmed messages ended as {fates:?}");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
