//! The XA scenario of the simulator.

use crate::seeds::{is_caught, passes};
use sluice_sim::{Bug, Scenario};

#[test]
fn each_branch_takes_effect_once_or_not_at_all_through_crashes() {
    let met = passes(Scenario::Xa, 100).branches;
    // A check that never meets its case shows nothing.
    let cases = ["commit", "rollback", "one phase", "veto", "heuristic", "second sender", "lost connection"];
    for case in cases.into_iter().chain(["in doubt at a restart"]) {
        assert!(met.get(case).is_some_and(|count| *count > 0), "{case} is not among {met:?}");
    }
}

#[test]
fn whichever_record_of_a_branch_is_not_stored_a_restart_shows_it() {
    for bug in [Bug::PrepareNotStored, Bug::OutcomeNotStored, Bug::WaiterNotStored] {
        is_caught(bug, "a restart finds");
    }
}
