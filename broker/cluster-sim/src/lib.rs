//! Sluice's deterministic cluster simulator.
//!
//! Three or five whole nodes, as `sluice_cluster::start` makes them, run in one process on a simulated `network`,
//! simulated `disks`, and an `os` that runs one thread at a time on clocks of its own. `clients` work on each node
//! while `faults` strike. A `model` checks what they are told, and at the end an `audit` checks what each replica has.
//! A seed decides everything, so it replays its failure.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod audit;
mod client;
mod cluster;
mod disks;
mod faults;
mod layout;
mod model;
mod network;
mod node;
#[allow(unsafe_code, reason = "it takes the place of functions of the C library, and forks")]
mod os;
mod plan;
mod replicas;
mod report;
mod run;
mod setup;
mod workload;

use plan::{Bug, Fault, Plan};
use report::Outcome;
use std::collections::BTreeMap;
use std::process::ExitCode;

/// Put a simulated cluster through faults, and check that it keeps its promises
#[derive(clap::Parser)]
pub struct Args {
    /// The first seed. Every third has five nodes, and the others three
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// How many seeds to run
    #[arg(long, default_value_t = 2_000)]
    seeds: u64,
    /// Inflict only these, separated by commas
    #[arg(long, value_delimiter = ',')]
    faults: Vec<Fault>,
    /// Plant a bug, to see it caught. It needs a debug build
    #[arg(long)]
    bug: Option<Bug>,
    /// End with the first seed that fails
    #[arg(long)]
    fail_fast: bool,
    /// Print each fault, what clients are told, and the nodes' logs
    #[arg(long)]
    trace: bool,
}

pub fn run_seeds(Args { first, seeds, faults, bug, fail_fast, trace }: Args) -> ExitCode {
    if bug.is_some() && !cfg!(debug_assertions) {
        eprintln!("a release build can have no planted bug");
        return ExitCode::FAILURE;
    }
    os::fix_addresses();
    let dedup = sluice_sim::plugins::bundled("dedup");
    // It is compiled here, once for all seeds.
    dedup.instantiate(&Default::default()).expect("dedup compiles");
    let (mut total, mut fingerprint, mut ran, mut failed) = (BTreeMap::<_, u64>::new(), 0u64, 0, 0);
    for seed in first..first.saturating_add(seeds) {
        let plan = Plan { seed, faults: faults.clone(), bug, trace, dedup: dedup.clone() };
        let (replay, Outcome { failure, tally, fingerprint: own }) = (plan.replay(), run::in_own_process(plan));
        (ran, fingerprint) = (ran + 1, fingerprint.rotate_left(1) ^ own);
        tally.into_iter().for_each(|(what, count)| *total.entry(what).or_default() += count);
        if let Some(failure) = failure {
            println!("seed {seed}: {failure}");
            let release = if cfg!(debug_assertions) { "" } else { " --release" };
            println!("  replay: cargo run{release} -p sluice-cluster-sim -- {replay}");
            failed += 1;
            if fail_fast {
                break;
            }
        }
    }
    println!("{ran} seeds, {failed} failed; fingerprint {fingerprint:016x}");
    total.iter().for_each(|(what, count)| println!("{count:>10} {what}"));
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
