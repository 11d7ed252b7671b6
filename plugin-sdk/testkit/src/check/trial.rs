//! The trials of a run. Each reports traps, livelock and broken invariants, and looks for one fault of its own.

use super::Finding;
use super::messages::{Author, Vocabulary};
use super::plan::Plan;
use super::script::{self, Step};
use super::subject::{Subject, Tally};
use super::world::{Sight, World};
use crate::site::Site;
use crate::{Json, Refused, Usage};
use std::collections::BTreeSet;

/// A header may be read only once another is there, so learning them takes some rounds.
const LEARNING_ROUNDS: u64 = 4;
const LEARNING_STEPS: usize = 60;
const GROWTH_ROUNDS: usize = 4;
const MIN_GROWTH_STEPS: usize = 200;
/// State for the few values that recur settles by less than this in a round.
const GROWTH_ENTRIES: u64 = 8;
const GROWTH_BYTES: u64 = 256;
const STEPS_TO_DRAIN: usize = 100;

#[doc(hidden)]
impl Plan {
    pub fn seeds(&self) -> impl Iterator<Item = u64> {
        (0..self.runs).map(|run| self.seed.wrapping_add(run))
    }

    /// Every trial, with every seed.
    pub fn try_fully(&self, site: &Site, tally: &mut Tally) -> Result<Option<Finding>, Refused> {
        self.try_each(site, self.seeds(), &[traps, flow, history, growth, restarts], tally)
    }

    /// Only the trials for what plugins do to each other.
    pub fn try_composition(
        &self,
        site: &Site,
        seeds: impl IntoIterator<Item = u64>,
        tally: &mut Tally,
    ) -> Result<Option<Finding>, Refused> {
        self.try_each(site, seeds, &[flow, history], tally)
    }

    fn try_each(
        &self,
        site: &Site,
        seeds: impl IntoIterator<Item = u64>,
        trials: &[Trial],
        tally: &mut Tally,
    ) -> Result<Option<Finding>, Refused> {
        let vocabulary = &self.learn(site)?;
        for seed in seeds {
            let run = Run { plan: self, site, vocabulary, seed };
            if let Err(finding) = trials.iter().try_for_each(|trial| trial(&run, tally)) {
                return Ok(Some(Finding { chain: site.describe()?, seed, ..finding }));
            }
        }
        Ok(None)
    }

    /// Learns which headers the plugins read. That takes no seed, so a run depends on its own seed alone.
    fn learn(&self, site: &Site) -> Result<Vocabulary, Refused> {
        let mut vocabulary = Vocabulary::new(&site.settings()?, self.samples.clone());
        for round in 0..LEARNING_ROUNDS {
            let (mut world, mut author) = (World::new(site, self)?, Author::new(round, &vocabulary, 10));
            for _ in 0..LEARNING_STEPS {
                world.apply(&script::ordinary(&mut author))?;
            }
            vocabulary.headers.append(&mut world.sightings.take().headers);
        }
        Ok(vocabulary)
    }
}

struct Run<'a> {
    plan: &'a Plan,
    site: &'a Site,
    vocabulary: &'a Vocabulary,
    seed: u64,
}

type Trial = fn(&Run, &mut Tally) -> Result<(), Finding>;

impl Run<'_> {
    fn subject(&self) -> Result<Subject<'_>, Finding> {
        let world = World::new(self.site, self.plan);
        world.map(Subject::new).map_err(|refused| Finding::new("it does not start again", [refused.to_string()]))
    }

    fn author(&self, fresh_percent: u8) -> Author<'_> {
        Author::new(self.seed, self.vocabulary, fresh_percent)
    }
}

/// Everything at once, with the most extreme values.
fn traps(run: &Run, tally: &mut Tally) -> Result<(), Finding> {
    let (mut subject, mut author, steps) = (run.subject()?, run.author(15), run.plan.steps);
    (0..steps).try_for_each(|_| subject.step(script::rough(&mut author), tally).map(drop))
}

/// Everything at once, and now and then a lull in which every message must leave.
fn flow(run: &Run, tally: &mut Tally) -> Result<(), Finding> {
    let (mut subject, mut author, steps) = (run.subject()?, run.author(15).modest(), run.plan.steps);
    for number in 1..=steps {
        subject.step(script::rough(&mut author), tally)?;
        if number % STEPS_TO_DRAIN == 0 || number == steps {
            subject.step(Step::Drain, tally)?;
        }
    }
    Ok(())
}

/// Ordinary use and crashes, told to the invariants that are code.
fn history(run: &Run, tally: &mut Tally) -> Result<(), Finding> {
    let plan = run.plan;
    if plan.invariants.is_empty() {
        return Ok(());
    }
    let (mut subject, mut author) = (run.subject()?, run.author(15).modest());
    subject.world.history = Some(Vec::new());
    for _ in 0..plan.steps {
        subject.step(if author.chance(2) { Step::Crash } else { script::ordinary(&mut author) }, tally)?;
    }
    subject.step(Step::Drain, tally)?;
    let events = subject.world.history.unwrap_or_default();
    plan.invariants.iter().try_for_each(|(name, holds)| {
        holds(&events).map_err(|text| Finding::new("a broken invariant", [format!("{name}: {text}")]))
    })
}

/// Rounds of traffic with mostly new keys. When the queues are empty and years have passed, what is kept must level off.
fn growth(run: &Run, tally: &mut Tally) -> Result<(), Finding> {
    let (mut subject, mut author, steps) = (run.subject()?, run.author(60), run.plan.steps);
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
    Err(Finding::new("state that only grows", details))
}

/// Two brokers follow one script. Where both lose their clients, one also crashes; no client may see a difference.
fn restarts(run: &Run, tally: &mut Tally) -> Result<(), Finding> {
    let (mut steady, mut crashing, mut author) = (run.subject()?, run.subject()?, run.author(15));
    for _ in 0..run.plan.steps {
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
    let (wanted_line, mut got_line) = (wanted.to_line(), got.to_line());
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
