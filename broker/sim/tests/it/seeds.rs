//! Runs ranges of seeds.

use sluice_sim::{Bug, Plan, Scenario, Tally, simulate};
use std::ops::Range;

fn run(scenario: Scenario, seeds: Range<u64>) -> Tally {
    let mut total = Tally::default();
    for seed in seeds {
        total +=
            simulate(Plan { scenario, seed, bug: None, trace: false }).unwrap_or_else(|failure| panic!("{failure}"));
    }
    total
}

pub fn passes(scenario: Scenario, seeds: u64) -> Tally {
    std::thread::scope(|threads| {
        let half = threads.spawn(|| run(scenario, 0..seeds / 2));
        let mut total = run(scenario, seeds / 2..seeds);
        total += half.join().unwrap();
        total
    })
}

/// One of these seeds must fail with these words, and pass without the bug.
pub fn is_caught_among(seeds: impl Iterator<Item = u64>, bug: Bug, words: &str) {
    let scenario = bug.scenario();
    let with_bug = |seed| simulate(Plan { scenario, seed, bug: Some(bug), trace: false }).err();
    let failure = seeds.take(500).filter_map(with_bug).find(|failure| failure.text.contains(words));
    let failure = failure.unwrap_or_else(|| panic!("no seed fails with {words:?}"));
    run(scenario, failure.seed..failure.seed + 1);
    assert_eq!(with_bug(failure.seed), Some(failure), "a seed replays");
}

pub fn is_caught(bug: Bug, words: &str) {
    is_caught_among(0.., bug, words);
}
