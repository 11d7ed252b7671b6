//! The storage scenario of the simulator.

use crate::seeds::{is_caught, passes};
use sluice_sim::{Bug, Fate, Scenario, Transfer};

#[test]
fn every_promise_holds_through_crashes() {
    let total = passes(Scenario::Storage, 300);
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
