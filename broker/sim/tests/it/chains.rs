//! The chain scenario of the simulator.

use crate::seeds::{is_caught_among, passes};
use sluice_sim::{Bug, PLUGINS, Scenario, chain_of};
use std::collections::BTreeSet;

/// Those whose chain is just this.
fn seeds_of(chain: &[&str]) -> impl Iterator<Item = u64> {
    (0..).filter(move |seed| chain_of(*seed) == chain)
}

#[test]
fn each_plugin_keeps_its_promise_in_any_chain() {
    let total = passes(Scenario::Chains, 300);
    // A check that never meets its case shows nothing.
    assert_eq!(BTreeSet::from_iter(total.promises.into_keys()), PLUGINS.into());
}

#[test]
fn whichever_plugin_has_no_effect_its_own_check_says_so() {
    for name in PLUGINS {
        is_caught_among(seeds_of(&[name]), Bug::PluginOnlyObserves, &format!("{name}: "));
    }
}

#[test]
fn state_that_commits_for_a_delivery_that_was_stopped_is_caught() {
    is_caught_among(seeds_of(&["groups", "rate-limit"]), Bug::StateOutlivesStop, "stuck:");
}

#[test]
fn a_release_that_ends_a_delay_is_caught() {
    is_caught_among(seeds_of(&["delay", "gate"]), Bug::ReleaseEndsDelay, "its time has not come");
}

#[test]
fn a_group_out_of_order_is_caught() {
    is_caught_among(seeds_of(&["groups", "retry"]), Bug::GroupHasNoLane, "an earlier one of its group waits");
}

#[test]
fn overwriting_the_rank_of_fair_is_caught() {
    is_caught_among(seeds_of(&["fair", "priority"]), Bug::RankOverwritten, "fair:");
}

#[test]
fn a_duplicate_of_a_message_that_is_gone_is_caught() {
    is_caught_among(
        seeds_of(&["dedup", "replace"]),
        Bug::ClaimOutlivesMessage,
        "does not get in, and no promise says why",
    );
}

#[test]
fn an_old_value_that_comes_back_and_replaces_a_newer_one_is_caught() {
    is_caught_among(seeds_of(&["replace"]), Bug::ReturnLooksNew, "comes back and replaces the newer");
}
