//! The whole broker in the simulator.

use sluice_sim::{Bug, Fate, Plan, Tally, Transfer, simulate};

fn passes(seeds: std::ops::Range<u64>) -> Tally {
    let mut total = Tally::default();
    for seed in seeds {
        total += simulate(Plan { seed, ..Plan::default() }).unwrap_or_else(|failure| panic!("{failure}"));
    }
    total
}

/// Some seed must fail with these words, and pass without the bug.
fn is_caught(bug: Bug, words: &str) {
    let mut failures = (0..500).filter_map(|seed| simulate(Plan { seed, bug: Some(bug), trace: false }).err());
    let failure = failures.find(|failure| failure.text.contains(words)).expect("the bug goes unnoticed");
    passes(failure.seed..failure.seed + 1);
    assert_eq!(simulate(Plan { seed: failure.seed, bug: Some(bug), trace: false }), Err(failure), "a seed replays");
}

#[test]
fn every_promise_holds_through_crashes() {
    let total = std::thread::scope(|threads| {
        let half = threads.spawn(|| passes(0..150));
        let mut total = passes(150..300);
        total += half.join().unwrap();
        total
    });
    // A check that never meets its case shows nothing.
    use {Fate::*, Transfer::*};
    let fates = [Acked, Rejected, Expired, Overflowed, OverDelivered, Purged, Deleted, Dropped, Replaced, Transient];
    assert!(fates.iter().all(|fate| total.fates.contains_key(fate)), "{total:?}");
    assert_eq!(Vec::from_iter(total.transfers.keys().copied()), [DeadLettered, Parked, Moved, Replayed]);
    assert!(total.clock_jumps > 0 && total.full_drains > 0, "{total:?}");
}

#[test]
fn confirming_before_the_sync_is_caught() {
    is_caught(Bug::ConfirmBeforeSync, "a confirmed message is lost");
}

#[test]
fn committing_a_key_apart_from_its_message_is_caught() {
    is_caught(Bug::KeyApartFromMessage, "the restart kept key");
}

#[test]
fn not_freeing_a_key_on_expiry_is_caught() {
    is_caught(Bug::KeyKeptOnExpiry, "of Fleeting is held by");
}

#[test]
fn losing_a_transient_message_from_a_quorum_queue_is_caught() {
    is_caught(Bug::QuorumLosesTransient, "a confirmed message is lost from Quorum");
}

#[test]
fn dropping_what_should_be_parked_is_caught() {
    is_caught(Bug::DeadLetterDropped, "a confirmed message is lost from Failed");
}

#[test]
fn a_move_that_loses_its_messages_is_caught() {
    is_caught(Bug::MoveLosesMessage, "a confirmed message is lost");
}

#[test]
fn measuring_spans_by_the_wall_clock_is_caught() {
    is_caught(Bug::SpansByWallClock, "outlives its time to live");
}
