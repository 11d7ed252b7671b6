//! A world under watch, which ends a trial at its first fault.

use super::Finding;
use super::script::Step;
use super::world::{Sight, World};
use std::collections::{BTreeSet, VecDeque};

const STEPS_SHOWN: usize = 5;

/// What all the runs came to.
#[derive(Default)]
#[doc(hidden)]
pub struct Tally {
    pub steps: u64,
    pub restarts: u64,
    pub delivered: u64,
    pub most_fuel: u64,
    pub errors: u64,
    pub first_error: Option<String>,
}

pub struct Subject<'a> {
    pub world: World<'a>,
    recent: VecDeque<(usize, Step)>,
    /// The engine's count before this step.
    failures: u64,
    pub ids: BTreeSet<i64>,
}

impl<'a> Subject<'a> {
    pub fn new(world: World<'a>) -> Self {
        Self { world, recent: VecDeque::new(), failures: 0, ids: BTreeSet::new() }
    }

    pub fn step(&mut self, step: Step, tally: &mut Tally) -> Result<Vec<Sight>, Finding> {
        let outcome = self.world.apply(&step);
        tally.steps += 1;
        tally.restarts += u64::from(matches!(step, Step::Crash));
        if matches!(step, Step::Crash | Step::Reattach(_) | Step::Recreate(_)) {
            // The engine's counts start again.
            self.failures = u64::MAX;
        }
        self.recent.push_back((self.recent.back().map_or(1, |last| last.0 + 1), step));
        if self.recent.len() > STEPS_SHOWN {
            self.recent.pop_front();
        }
        let sights = outcome.map_err(|refused| self.finding("it does not start again", vec![refused.to_string()]))?;
        tally.delivered += sights.iter().filter(|sight| matches!(sight, Sight::Delivered(..))).count() as u64;
        self.review_calls(tally).map(|()| sights)
    }

    fn review_calls(&mut self, tally: &mut Tally) -> Result<(), Finding> {
        let broker = &mut self.world.broker;
        let seen = self.world.sightings.take();
        let failures = broker.engine().stages(None, None).iter().map(|stage| stage.stats.failures).sum::<u64>();
        let new_failures = failures.saturating_sub(std::mem::replace(&mut self.failures, failures));
        let texts = Vec::from_iter(broker.log().pop().into_iter().chain(self.world.failures.drain(..)));
        tally.most_fuel = tally.most_fuel.max(seen.most_fuel);
        tally.errors += seen.errors;
        self.ids.extend(seen.ids);
        if let Some(trap) = seen.trap {
            return Err(self.finding("a trap", vec![trap]));
        }
        if new_failures > seen.errors {
            return Err(self.finding("a trap, on a limit or a misused service", texts));
        }
        if let Some(fault) = self.world.fault.take() {
            return Err(self.finding(fault.kind, fault.details));
        }
        if self.world.broker.is_restless() {
            return Err(self.finding("work that never ends", vec!["a timer or an emit causes itself at once".into()]));
        }
        if seen.errors > 0 && tally.first_error.is_none() {
            tally.first_error = texts.last().cloned();
        }
        Ok(())
    }

    pub fn finding(&self, kind: &'static str, mut details: Vec<String>) -> Finding {
        details.push("The last steps:".into());
        details.extend(self.recent.iter().map(|(number, step)| format!("{number:>6}  {step}")));
        Finding::new(kind, details)
    }
}
