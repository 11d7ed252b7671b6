//! Sluice's deterministic crash simulator.
//!
//! The real engine, store and bundled plugins run on clocks that jump and a [failing disk](disk), while clients
//! publish, transact, settle, purge, move, replay and disconnect. A model checks all that they are told, and all that
//! is there after each restart. A second model draws a chain of plugins, and holds each to its own promise. A third
//! follows XA transactions through the faults, and a fourth deploys, shadows and pauses an interceptor. A seed decides
//! everything, so it replays its failure.

mod action;
mod auditor;
mod broker;
mod chains;
mod clock;
pub mod disk;
mod layout;
mod model;
pub mod plugins;
mod promise;
pub mod records;
mod run;
mod upgrades;
mod workload;
mod world;
mod xa;

pub use chains::{PLUGINS, chain_of};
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
    /// A deliver hook's state commits though a later plugin stops the delivery
    StateOutlivesStop,
    /// A message that a gate releases is not delayed
    ReleaseEndsDelay,
    /// A group's messages are not kept in order
    GroupHasNoLane,
    /// Arrival overwrites the rank that fair gives
    RankOverwritten,
    /// dedup keeps the key of a message that was replaced or acked
    ClaimOutlivesMessage,
    /// A message that comes back from a retry loop looks like a new one
    ReturnLooksNew,
    /// The first plugin of a chain has no effect
    PluginOnlyObserves,
    /// A prepared branch is kept in memory alone
    PrepareNotStored,
    /// A branch's outcome is not stored with its effects
    OutcomeNotStored,
    /// What a second sender of a prepared key waits for is kept in memory alone
    WaiterNotStored,
}

impl Bug {
    /// The one that it is planted in.
    pub fn scenario(self) -> Scenario {
        use Bug::*;
        match self {
            ConfirmBeforeSync | KeyApartFromMessage | KeyKeptOnExpiry | QuorumLosesTransient | DeadLetterDropped
            | MoveLosesMessage | SpansByWallClock => Scenario::Storage,
            StateOutlivesStop | ReleaseEndsDelay | GroupHasNoLane | RankOverwritten | ClaimOutlivesMessage
            | ReturnLooksNew | PluginOnlyObserves => Scenario::Chains,
            PrepareNotStored | OutcomeNotStored | WaiterNotStored => Scenario::Xa,
        }
    }
}

/// What a seed is run through. Each has a model of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Scenario {
    /// Several kinds of queue, on a disk that fails at any write
    Storage,
    /// One queue, with one to four plugins in any order
    Chains,
    /// XA transactions beside plain senders, on a disk that fails at any write
    Xa,
    /// One interceptor with state, which is swapped, migrated, shadowed and paused
    Upgrades,
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub scenario: Scenario,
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
    /// How often each plugin's promise decided what became of a message in a chain.
    pub promises: BTreeMap<&'static str, u64>,
    /// How often XA transactions met each case.
    pub branches: BTreeMap<&'static str, u64>,
    /// What an interceptor was put through.
    pub upgrades: BTreeMap<&'static str, u64>,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.steps += other.steps;
        self.faults += other.faults;
        self.clock_jumps += other.clock_jumps;
        self.full_drains += other.full_drains;
        other.fates.into_iter().for_each(|(fate, count)| *self.fates.entry(fate).or_default() += count);
        other.transfers.into_iter().for_each(|(how, count)| *self.transfers.entry(how).or_default() += count);
        other.branches.into_iter().for_each(|(case, count)| *self.branches.entry(case).or_default() += count);
        other.promises.into_iter().for_each(|(name, count)| *self.promises.entry(name).or_default() += count);
        other.upgrades.into_iter().for_each(|(what, count)| *self.upgrades.entry(what).or_default() += count);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub scenario: Scenario,
    pub seed: u64,
    pub text: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scenario, seed, text } = self;
        let options = format!("--only {scenario:?} --first {seed} --seeds 1 --trace").to_lowercase();
        write!(formatter, "seed {seed}: {text}\n  replay: cargo run -p sluice-sim -- {options}")
    }
}

/// Runs one seed. A panic in the broker is a failure like any other.
pub fn simulate(plan: Plan) -> Result<Tally, Failure> {
    let run = match plan.scenario {
        Scenario::Storage => run::run,
        Scenario::Chains => chains::run,
        Scenario::Xa => xa::run,
        Scenario::Upgrades => upgrades::run,
    };
    let outcome = std::panic::catch_unwind(|| run(plan)).unwrap_or_else(|_| Err("the broker panicked".into()));
    outcome.map_err(|text| Failure { scenario: plan.scenario, seed: plan.seed, text })
}
