//! Runs the simulator's binary, since each seed forks.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::process::Command;

/// Whether all seeds passed, and what it printed.
fn simulate(arguments: &str) -> (bool, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_sluice-cluster-sim")).args(arguments.split(' ')).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

fn passes(arguments: &str) -> String {
    let (has_passed, output) = simulate(arguments);
    assert!(has_passed, "{output}");
    output
}

/// Some seed must fail with one of these words.
fn is_caught(bug: &str, faults: &str, words: &[&str]) {
    // A release build has no planted bugs.
    if !cfg!(debug_assertions) {
        return;
    }
    let (has_passed, output) = simulate(&format!("--bug {bug} --faults {faults} --seeds 40 --fail-fast"));
    assert!(!has_passed && words.iter().any(|words| output.contains(words)), "{output}");
}

#[test]
fn clusters_of_three_and_five_keep_their_promises() {
    let output = passes("--first 1 --seeds 4");
    for count in [
        "clusters of 3",
        "clusters of 5",
        "confirms",
        "engines started",
        "snapshots installed",
        "acks known",
        "replicas audited",
    ] {
        assert!(output.contains(count), "no {count}: {output}");
    }
}

#[test]
fn a_seed_replays_to_the_nanosecond_whether_it_is_traced_or_not() {
    let (plain, traced) = (passes("--seeds 1"), passes("--seeds 1 --trace"));
    assert!(plain.contains("fingerprint") && traced.contains("FAULT"));
    assert!(traced.ends_with(&plain), "{plain}\nagainst\n{traced}");
}

#[test]
fn a_confirm_before_a_majority_has_the_batch_is_caught() {
    is_caught("confirm-before-quorum", "power-cut-of-all", &["was lost", "after its ack", "acked", "redelivered flag"]);
}

#[test]
fn a_confirm_from_a_leader_that_is_cut_off_is_caught() {
    is_caught("answer-without-quorum", "cut-off", &["while it was cut off"]);
}

#[test]
fn a_vote_that_is_not_synced_is_caught() {
    is_caught("vote-not-synced", "power-cut-after-vote", &["has forgotten its vote"]);
}

#[test]
fn entries_that_are_not_synced_are_caught() {
    is_caught("append-not-synced", "power-cut-of-all", &["replicas disagree", "was lost", "old copy", "panicked"]);
}

#[test]
fn a_standby_that_misses_batches_is_caught() {
    // A send is returned if the batch that was missed declared its queue.
    let words = ["was lost", "after its ack", "acked", "redelivered flag", "is answered with Returned"];
    is_caught("standby-misses-batches", "kill", &words);
}

#[test]
fn a_key_that_admits_a_second_message_is_caught() {
    is_caught("keys-forgotten", "transfer", &["the key admitted two"]);
}
