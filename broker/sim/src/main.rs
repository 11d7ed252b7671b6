//! Runs a range of seeds.

use clap::Parser;
use sluice_sim::{Bug, Plan, Scenario, Tally, simulate};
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
    /// Run each seed through this scenario alone
    #[arg(long)]
    only: Option<Scenario>,
    /// Plant a bug, to see it caught
    #[arg(long)]
    bug: Option<Bug>,
    /// Print each action and event
    #[arg(long)]
    trace: bool,
}

fn main() -> ExitCode {
    let Args { first, seeds, only, bug, trace } = Args::parse();
    let only = only.or(bug.map(Bug::scenario));
    let scenarios = [Scenario::Storage, Scenario::Chains, Scenario::Xa, Scenario::Upgrades]
        .into_iter()
        .filter(|it| only.is_none_or(|only| only == *it));
    let (mut total, mut failed) = (Tally::default(), 0);
    for seed in first..first.saturating_add(seeds) {
        for scenario in scenarios.clone() {
            match simulate(Plan { scenario, seed, bug, trace }) {
                Ok(tally) => total += tally,
                Err(failure) => {
                    println!("{failure}");
                    failed += 1;
                }
            }
        }
    }
    let Tally { steps, faults, clock_jumps, full_drains, fates, transfers, promises, branches, upgrades } = total;
    println!("{seeds} seeds, {failed} runs failed; the others took {steps} steps through {faults} faults");
    println!("the running clock jumped {clock_jumps} times, and a full disk was drained {full_drains} times");
    println!("messages went on as {transfers:?}\nconfirmed messages ended as {fates:?}");
    println!("in chains, promises made a difference {promises:?} times");
    println!("XA transactions met {branches:?}");
    println!("an interceptor went through {upgrades:?}");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
