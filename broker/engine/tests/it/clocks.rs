//! Spans keep their length, whatever is done to the wall clock.

use crate::plugins::*;
use crate::rig::*;
use sluice_abi::Until;
use sluice_message::Table;

const YEAR: i64 = 365 * 86_400_000;

#[test]
fn a_wall_clock_that_jumps_either_way_neither_ends_nor_stops_a_time_to_live() {
    for jump in [YEAR, -YEAR] {
        let mut rig = Rig::declaring(Table::new().with("x-message-ttl", 1_000), Vec::new());
        rig.send(&["brief"]);
        rig.skew = jump;
        rig.advance(999);
        assert_eq!(rig.browse("q")[0].arrival as i64, rig.now as i64 + jump - 999);
        rig.advance(1);
        assert!(rig.browse("q").is_empty());
    }
}

#[test]
fn windows_end_and_downtime_counts_after_a_clock_that_ran_ahead_is_corrected() {
    let mut rig = Rig::with(vec![dedup(Until::Elapsed)]);
    for skew in [YEAR, 0] {
        rig.skew = skew;
        rig.crash();
    }
    rig.send(&["tick"]);
    rig.advance(59_999);
    rig.send(&["tick"]);
    rig.advance(1);
    rig.send(&["tick"]);
    rig.now += 60_000;
    rig.crash();
    rig.send(&["tick"]);
    assert_eq!(rig.drain("q").len(), 3);
}
