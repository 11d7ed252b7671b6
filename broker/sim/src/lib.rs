//! Sluice's deterministic crash simulator.
//!
//! The real engine, store and bundled plugins run on clocks that jump and a [failing disk](disk), while clients
//! publish, transact, settle, purge, move, replay and disconnect. A model checks all that they are told, and all that
//! is there after each restart. A seed decides everything, so it replays its failure.

mod action;
mod auditor;
mod broker;
mod clock;
pub mod disk;
mod layout;
mod model;
pub mod plugins;
pub mod records;
mod run;
mod workload;
mod world;

pub use model::{Fate, Transfer};

use std::collections::BTreeMap;
use std::fmt;

/// A bug that the simulator plants in its own driver, to show that the model would catch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Bug {
    /// The engine is told that a batch is synced before it is written
    ConfirmBeforeSync,
    /// A batch's window keys get a commit of their own, before the rest
    KeyApartFromMessage,
    /// Where expiry is the only way out of a queue, its keys are never freed
    KeyKeptOnExpiry,
    /// A quorum queue stores only persistent messages
    QuorumLosesTransient,
    /// What a plugin should dead-letter with no exchange is dropped
    DeadLetterDropped,
    /// A move reports success, and its target never gets the message
    MoveLosesMessage,
    /// Spans are measured by the wall clock
    SpansByWallClock,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    pub seed: u64,
    pub bug: Option<Bug>,
    /// Print each action and event to standard error.
    pub trace: bool,
}

/// What a run went through.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub steps: u64,
    pub faults: u64,
    pub clock_jumps: u64,
    /// How often the queues were drained while the disk was full.
    pub full_drains: u64,
    /// Of the confirmed messages that are gone.
    pub fates: BTreeMap<Fate, u64>,
    pub transfers: BTreeMap<Transfer, u64>,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.steps += other.steps;
        self.faults += other.faults;
        self.clock_jumps += other.clock_jumps;
        self.full_drains += other.full_drains;
        other.fates.into_iter().for_each(|(fate, count)| *self.fates.entry(fate).or_default() += count);
        other.transfers.into_iter().for_each(|(how, count)| *self.transfers.entry(how).or_default() += count);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub seed: u64,
    pub text: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, text } = self;
        write!(formatter, "seed {seed}: {text}\n  replay: cargo run -p sluice-sim -- --first {seed} --seeds 1 --trace")
    }
}

/// Runs one seed. A panic in the broker is a failure like any other.
pub fn simulate(plan: Plan) -> Result<Tally, Failure> {
    let outcome = std::panic::catch_unwind(|| run::run(plan)).unwrap_or_else(|_| Err("the broker panicked".into()));
    outcome.map_err(|text| Failure { seed: plan.seed, text })
}
