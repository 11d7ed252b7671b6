//! An interceptor is swapped, migrated, shadowed and paused, through faults.

use crate::seeds::passes;
use sluice_sim::Scenario;

#[test]
fn no_message_and_no_state_is_lost_through_upgrades_and_crashes() {
    let upgrades = passes(Scenario::Upgrades, 60).upgrades;
    let ends = ["swaps", "migrations", "rollbacks", "failed migrations", "crashes in a migration"];
    for what in ends.into_iter().chain(["steps with a shadow", "steps with a lobby"]) {
        assert!(upgrades.get(what).is_some_and(|count| *count > 0), "no {what} in {upgrades:?}");
    }
}
