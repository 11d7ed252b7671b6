//! The three trials: for traps, for state that only grows, and for decisions that change after a restart.

use super::messages::{Author, Vocabulary};
use super::script::{self, Step};
use super::world::{Sight, World};
use crate::plugin::harness::Harness;
use crate::plugin::input;
use anyhow::Result;
use serde_json::Value as Json;
use sluice_testkit::Usage;
use std::collections::{BTreeSet, VecDeque};

/// A header may be read only once another is there, so learning them takes some rounds.
const LEARNING_ROUNDS: u64 = 4;
const LEARNING_STEPS: usize = 60;
const GROWTH_ROUNDS: usize = 4;
const MIN_GROWTH_STEPS: usize = 200;
/// State for the few values that recur settles by less than this in a round.
const GROWTH_ENTRIES: u64 = 8;
const GROWTH_BYTES: u64 = 256;
const STEPS_SHOWN: usize = 5;

/// A fault of the plugin.
pub struct Finding {
    pub kind: &'static str,
    pub details: Vec<String>,
}

/// What all the runs came to.
#[derive(Default)]
pub struct Tally {
    pub steps: u64,
    pub restarts: u64,
    pub delivered: u64,
    pub most_fuel: u64,
    pub errors: u64,
    pub first_error: Option<String>,
}

pub struct Trials<'a> {
    harness: &'a Harness,
    vocabulary: Vocabulary,
    steps: usize,
    tally: Tally,
}

impl<'a> Trials<'a> {
    /// Learns which headers the plugins read. That takes no seed, so a run depends on its own seed alone.
    pub fn new(harness: &'a Harness, mut vocabulary: Vocabulary, steps: usize) -> Result<Self> {
        for round in 0..LEARNING_ROUNDS {
            let (mut world, mut author) = (World::new(harness)?, Author::new(round, &vocabulary, 10));
            for _ in 0..LEARNING_STEPS {
                world.apply(&script::ordinary(&mut author))?;
            }
            vocabulary.headers.append(&mut world.sightings.get().headers);
        }
        Ok(Self { harness, vocabulary, steps, tally: Tally::default() })
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    pub fn run(&mut self, seed: u64) -> Result<Option<Finding>> {
        let Self { harness, vocabulary, steps, tally } = self;
        let author = |fresh_percent| Author::new(seed, vocabulary, fresh_percent);
        let subject = || World::new(harness).map(Subject::new);
        let (rough, steady, twins) = (subject()?, subject()?, [subject()?, subject()?]);
        let outcome = traps(rough, author(15), *steps, tally)
            .and_then(|()| growth(steady, author(60), *steps, tally))
            .and_then(|()| restarts(twins, author(15), *steps, tally));
        Ok(outcome.err())
    }
}

/// Everything at once. Any trial reports a trap, but only this one crashes with messages in flight.
fn traps(mut subject: Subject, mut author: Author, steps: usize, tally: &mut Tally) -> Result<(), Finding> {
    (0..steps).try_for_each(|_| subject.step(script::rough(&mut author), tally).map(drop))
}

/// Rounds of traffic with mostly new keys. When the queues are empty and years have passed, what is kept must level off.
fn growth(mut subject: Subject, mut author: Author, steps: usize, tally: &mut Tally) -> Result<(), Finding> {
    let mut left = Vec::new();
    for _ in 0..GROWTH_ROUNDS {
        for _ in 0..(steps / GROWTH_ROUNDS).max(MIN_GROWTH_STEPS) {
            subject.step(script::ordinary(&mut author), tally)?;
        }
        subject.step(Step::WindDown, tally)?;
        left.push(subject.world.broker.usage());
    }
    let entries = |usage: &Usage| usage.keys + usage.state_entries + usage.timers;
    let grows = |[before, after]: &[Usage; 2]| {
        entries(after) >= entries(before) + GROWTH_ENTRIES || after.state_bytes >= before.state_bytes + GROWTH_BYTES
    };
    if !left.array_windows().all(grows) {
        return Ok(());
    }
    let row = |(round, Usage { keys, state_entries, state_bytes, timers, .. })| {
        format!(
            "after round {round}: {state_entries} entries of state ({state_bytes} bytes), {keys} keys, {timers} timers"
        )
    };
    let mut details = vec!["this was left after each round, with the queues empty and a year gone by:".to_owned()];
    details.extend((1..).zip(left).map(row));
    details.push("Claim a key instead, give the state an expiry, or delete it in the remove hook.".into());
    Err(Finding { kind: "state that only grows", details })
}

/// Two brokers follow one script. Where both lose their clients, one also crashes; no client may see a difference.
fn restarts(twins: [Subject; 2], mut author: Author, steps: usize, tally: &mut Tally) -> Result<(), Finding> {
    let [mut steady, mut crashing] = twins;
    for _ in 0..steps {
        let step = if author.chance(3) { Step::HangUp } else { script::ordinary(&mut author) };
        let (expected, seen) = (steady.step(step.clone(), tally)?, crashing.step(step.clone(), tally)?);
        let mut pairs = (0..expected.len().max(seen.len())).map(|place| (expected.get(place), seen.get(place)));
        if let Some((expected, seen)) = pairs.find(|(expected, seen)| !is_alike(*expected, *seen, &crashing.ids)) {
            let details = vec![
                format!("on a broker that never restarted: {}", in_words(expected)),
                format!("on one that did:                  {}", in_words(seen)),
                "A plugin's own memory is only a cache. Keep what decides in keys or state.".into(),
            ];
            return Err(crashing.finding("a decision changes after a restart", details));
        }
        if matches!(step, Step::HangUp) {
            crashing.step(Step::Crash, tally)?;
        }
    }
    Ok(())
}

/// Message ids skip ahead at a restart, so a header that holds one of the restarted broker's `ids` may be higher.
fn is_alike(expected: Option<&Sight>, seen: Option<&Sight>, ids: &BTreeSet<i64>) -> bool {
    let (Some(Sight::Delivered(wanted_by, wanted)), Some(Sight::Delivered(got_by, got))) = (expected, seen) else {
        return expected == seen;
    };
    let (wanted_line, mut got_line) = (input::to_json(wanted), input::to_json(got));
    let number = |json: &Json| json.as_i64().or_else(|| json.as_str()?.parse().ok());
    for (name, value) in got_line.get_mut("headers").and_then(Json::as_object_mut).into_iter().flatten() {
        let before = &wanted_line["headers"][name];
        if number(value).zip(number(before)).is_some_and(|(id, before)| id > before && ids.contains(&id)) {
            *value = before.clone();
        }
    }
    wanted_by == got_by && wanted.body() == got.body() && wanted_line == got_line
}

fn in_words(sight: Option<&Sight>) -> String {
    match sight {
        None => "nothing was delivered".into(),
        Some(Sight::Accepted(accepted)) => if *accepted { "it was accepted" } else { "it was refused" }.into(),
        Some(Sight::Delivered(None, message)) => format!("the get got {}", script::shown(message)),
        Some(Sight::Delivered(Some(index), message)) => {
            format!("consumer {} got {}", index + 1, script::shown(message))
        }
    }
}

/// A world under watch for calls that end badly.
struct Subject<'a> {
    world: World<'a>,
    recent: VecDeque<(usize, Step)>,
    /// The engine's count before this step.
    failures: u64,
    ids: BTreeSet<i64>,
}

impl<'a> Subject<'a> {
    fn new(world: World<'a>) -> Self {
        Self { world, recent: VecDeque::new(), failures: 0, ids: BTreeSet::new() }
    }

    fn step(&mut self, step: Step, tally: &mut Tally) -> Result<Vec<Sight>, Finding> {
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
        let seen = std::mem::take(&mut *self.world.sightings.get());
        let failures = broker.engine().stages(None, None).iter().map(|stage| stage.stats.failures).sum::<u64>();
        let new_failures = failures.saturating_sub(std::mem::replace(&mut self.failures, failures));
        let traced = broker.take_traces().into_iter().filter(|trace| trace.verdict == "fail").map(|trace| trace.text);
        let texts = Vec::from_iter(broker.log().pop().into_iter().chain(traced));
        tally.most_fuel = tally.most_fuel.max(seen.most_fuel);
        tally.errors += seen.errors;
        self.ids.extend(seen.ids);
        if let Some(trap) = seen.trap {
            return Err(self.finding("a trap", vec![trap]));
        }
        if new_failures > seen.errors {
            return Err(self.finding("a trap, on a limit or a misused service", texts));
        }
        if self.world.broker.is_restless() {
            return Err(self.finding("work that never ends", vec!["a timer or an emit causes itself at once".into()]));
        }
        if seen.errors > 0 && tally.first_error.is_none() {
            tally.first_error = texts.last().cloned();
        }
        Ok(())
    }

    fn finding(&self, kind: &'static str, mut details: Vec<String>) -> Finding {
        details.push("The last steps:".into());
        details.extend(self.recent.iter().map(|(number, step)| format!("{number:>6}  {step}")));
        Finding { kind, details }
    }
}
