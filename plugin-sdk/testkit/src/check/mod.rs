//! Seeded random traffic, and the ways in which plugins go wrong under it.

mod drain;
mod finding;
mod invariant;
mod judge;
mod key;
mod ledger;
mod messages;
mod plan;
mod script;
mod subject;
mod trial;
mod world;

pub use finding::Finding;
pub use plan::{Event, Plan};
pub use subject::Tally;

use crate::broker::or_panic;
use crate::site::Site;
use crate::{Json, Refused, TestMessage, TestPlugin};
use sluice_engine::InterceptorSpec;

const MAX_CHAIN: usize = 4;

/// What `sluice plugin check` does, under `cargo test`.
///
/// It looks for traps, stuck messages, livelock, state that only grows, decisions that change after a restart, and
/// breaches of the invariants that the plugins state in `#[interceptor]`.
///
/// ```
/// use sluice_sdk::prelude::*;
/// use sluice_testkit::{Check, json, plugin};
///
/// /// Holds every message, and forgets to release it.
/// #[derive(Config)]
/// struct Jailer {}
///
/// #[interceptor]
/// impl Interceptor for Jailer {
///     fn on_enqueue(&mut self, _: &mut Message, _: &mut Queue) -> Result<Enqueue> {
///         Ok(Enqueue::Hold(Time::NEVER))
///     }
/// }
///
/// # fn main() {
/// let finding = Check::of([plugin::<Jailer>(json!({}))]).run().unwrap_err();
/// assert_eq!(finding.kind, "a stuck message");
/// # }
/// ```
#[must_use]
pub struct Check {
    site: Site,
    others: Vec<InterceptorSpec>,
    plan: Plan,
}

impl Check {
    /// A check of this chain, in 3 runs of 300 steps from the seed 1.
    pub fn of(chain: impl IntoIterator<Item = TestPlugin>) -> Self {
        let site = Site { interceptors: chain.into_iter().map(|plugin| plugin.0).collect(), ..Site::default() };
        Self { site, others: Vec::new(), plan: Plan { seed: 1, runs: 3, steps: 300, ..Plan::default() } }
    }

    /// Also tries the chain before and after each of these, and in each run among up to three of them.
    pub fn beside(mut self, others: impl IntoIterator<Item = TestPlugin>) -> Self {
        self.others.extend(others.into_iter().map(|plugin| plugin.0));
        self
    }

    /// The seed of the first run. Each further run takes the next.
    pub fn seed(mut self, seed: u64) -> Self {
        self.plan.seed = seed;
        self
    }

    /// How many runs.
    pub fn runs(mut self, runs: u64) -> Self {
        self.plan.runs = runs;
        self
    }

    /// The steps of each run.
    pub fn steps(mut self, steps: usize) -> Self {
        self.plan.steps = steps;
        self
    }

    /// Mixes these in with the random messages.
    pub fn messages(mut self, messages: impl IntoIterator<Item = impl Into<TestMessage>>) -> Self {
        self.plan.samples.extend(messages.into_iter().map(Into::into));
        self
    }

    /// The queue, in place of `test`. A second has the same arguments, and `.2` after its name.
    pub fn queue(mut self, name: &str, arguments: Json) -> Self {
        (self.site.queue, self.site.queue_arguments) = (name.into(), arguments);
        self
    }

    /// The exchange that messages are sent to, in place of the fanout `test`.
    pub fn exchange(mut self, name: &str, kind: &str, arguments: Json) -> Self {
        self.site =
            Site { exchange: name.into(), exchange_type: kind.into(), exchange_arguments: arguments, ..self.site };
        self
    }

    /// An invariant in code, over all that clients did and saw in a run that ends with the queues drained. Messages
    /// are numbered in their header `x-check-serial`.
    pub fn invariant(mut self, name: &str, holds: impl Fn(&[Event]) -> Result<(), String> + 'static) -> Self {
        self.plan.invariants.push((name.into(), Box::new(holds)));
        self
    }

    /// The first fault, if there is one. Panics if the broker refuses the chain.
    #[track_caller]
    pub fn run(&self) -> Result<(), Finding> {
        or_panic(self.find()).map_or(Ok(()), Err)
    }

    /// Panics at the first fault, with what happened and how to replay it.
    #[track_caller]
    pub fn assert(&self) {
        if let Err(finding) = self.run() {
            panic!("{finding}\nTo replay it, add .seed({}).runs(1)", finding.seed);
        }
    }

    fn find(&self) -> Result<Option<Finding>, Refused> {
        let tally = &mut Tally::default();
        if let Some(finding) = self.plan.try_fully(&self.site, tally)? {
            return Ok(Some(finding));
        }
        self.others.iter().try_for_each(sluice_engine::check_interceptor).map_err(Refused::of)?;
        for seed in self.plan.seeds() {
            for interceptors in self.chains(seed) {
                let site = Site { interceptors, ..self.site.clone() };
                // The broker refuses a chain of rivals, so nobody can run it.
                if site.chains().is_ok()
                    && let Some(finding) = self.plan.try_composition(&site, [seed], tally)?
                {
                    return Ok(Some(finding));
                }
            }
        }
        Ok(None)
    }

    /// Each pair, and one longer chain.
    fn chains(&self, seed: u64) -> Vec<Vec<InterceptorSpec>> {
        let (own, mut rng) = (&self.site.interceptors, fastrand::Rng::with_seed(seed));
        let mut others = self.others.clone();
        for (index, other) in others.iter_mut().enumerate() {
            if own.iter().chain(&self.others[..index]).any(|earlier| earlier.name == other.name) {
                other.name = format!("{}-{}", other.name, own.len() + index + 1);
            }
        }
        let pairs = others.chunks(1).flat_map(|other| [[own, other].concat(), [other, own].concat()]);
        let mut chains = Vec::from_iter(pairs);
        if others.len() > 1 {
            rng.shuffle(&mut others);
            let mut chain = own.clone();
            for other in others.into_iter().take(rng.usize(2..MAX_CHAIN)) {
                chain.insert(rng.usize(..=chain.len()), other);
            }
            chains.push(chain);
        }
        chains
    }
}
