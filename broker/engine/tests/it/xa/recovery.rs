//! What waits for the disk, and what a crash leaves.

use super::manager::*;
use crate::plugins::{dedup, replace};
use crate::rig::*;
use sluice_abi::Until;
use sluice_engine::*;
use sluice_message::Table;

#[test]
fn a_prepared_branch_stays_whole_and_hidden_through_crashes_and_checkpoints() {
    let mut rig = Rig::with(Vec::new());
    rig.send(&["acked", "returned", "untouched"]);
    let [acked, returned] = [(); 2].map(|()| rig.get("q", false).unwrap());
    rig.try_prepare(1, [ack_step(&acked), send_step(persistent("q", "a")), send_step(transient("q", "b"))]).unwrap();
    rig.try_prepare(2, [ack_step(&returned), send_step(persistent("q", "never"))]).unwrap();
    rig.work(3, [send_step(persistent("q", "not prepared"))]);
    rig.crash();
    rig.checkpoint_and_crash();
    assert_eq!((rig.in_doubt(), rig.drain("q")), (vec![xid(1), xid(2)], vec!["untouched".to_owned()]));
    rig.commit_branch(1);
    rig.roll_back_branch(2);
    assert_eq!(rig.drain("q"), ["returned", "a", "b"]);
    assert!(rig.disk.contents.is_empty());
    rig.crash();
    assert!(rig.in_doubt().is_empty() && rig.drain("q").is_empty());
}

#[test]
fn neither_a_vote_nor_an_outcome_nor_its_message_comes_before_the_sync() {
    let mut rig = Rig::with(Vec::new());
    rig.subscribe(1, Table::new());
    rig.send(&["so that it has delivered"]);
    rig.work(1, [send_step(transient("q", "a"))]);
    for request in [XaRequest::Prepare(xid(1)), XaRequest::Commit { xid: xid(1), one_phase: false }] {
        rig.events(1);
        rig.syncs = false;
        rig.request(2, Request::Xa(request.into()));
        assert!(rig.events(1).is_empty() && rig.events(2).is_empty());
        rig.syncs = true;
        rig.settle_down();
        assert_eq!(rig.events(2).len(), 1);
    }
    assert_eq!(rig.received(1), ["a"]);
}

#[test]
fn a_prepared_key_and_those_who_wait_for_it_outlast_a_crash() {
    for commits in [true, false] {
        let mut rig = Rig::with(vec![dedup(Until::Removed), replace()]);
        rig.prepare(1, &["a1", "b1"]);
        rig.send(&["a2"]);
        rig.crash();
        rig.send(&["b1", "a3"]);
        rig.checkpoint_and_crash();
        assert!(rig.drain("q").is_empty());
        assert_eq!(rig.engine.totals().xa.waiting, 3);
        if commits {
            rig.commit_branch(1)
        } else {
            rig.roll_back_branch(1)
        }
        rig.crash();
        assert_eq!(rig.drain("q"), ["a3", "b1"]);
        assert!(rig.disk.contents.is_empty());
    }
}

#[test]
fn a_prepared_ack_of_a_replaced_message_ends_it_either_way() {
    for commits in [true, false] {
        let mut rig = Rig::with(vec![replace()]);
        rig.send(&["a1"]);
        let old = rig.get("q", false).unwrap();
        rig.try_prepare(1, [ack_step(&old)]).unwrap();
        rig.send(&["a2"]);
        rig.crash();
        assert_eq!(rig.engine.totals().depth.unacked, 1);
        if commits {
            rig.commit_branch(1)
        } else {
            rig.roll_back_branch(1)
        }
        assert_eq!((rig.drain("q"), rig.engine.totals().depth.unacked), (vec!["a2".to_owned()], 0));
    }
}

#[test]
fn a_commit_reads_its_bodies_back_in_one_trip() {
    let mut rig = Rig::with(Vec::new());
    let bodies: Vec<_> = (0..100).map(|number| number.to_string()).collect();
    rig.prepare(1, &bodies.iter().map(String::as_str).collect::<Vec<_>>());
    rig.crash();
    rig.commit_branch(1);
    assert_eq!((rig.disk.trips, rig.drain("q")), (1, bodies));
}

#[test]
fn a_salvage_that_has_lost_a_branch_parks_its_messages() {
    let mut rig = Rig::with(Vec::new());
    rig.prepare(1, &["a"]);
    let piece = rig.disk.log.last_mut().unwrap();
    let ids = piece.windows(4).position(|bytes| bytes == &xid(1).global[..]).unwrap();
    // The branch's ticket, format and the length of its global id come before that. This length is past the end.
    piece[ids - 1] = 127;
    let mut salvage = Recovery::new(Options::default());
    assert_eq!(rig.disk.log.iter_mut().filter_map(|piece| salvage.salvage(piece).err()).count(), 1);
    rig.crash();
    assert_eq!((rig.in_doubt(), rig.drain(FAILED_QUEUE)), (vec![], vec!["a".to_owned()]));
}

#[test]
fn nothing_is_prepared_while_a_member_could_not_read_it() {
    let mut rig = Rig::empty(Options { feature_level: FeatureLevel::FIRST, ..Options::default() }, Vec::new());
    rig.declare("q", Table::new());
    assert!(rig.try_prepare(1, [send_step(persistent("q", "a"))]).unwrap_err().text.contains("upgraded"));
    rig.work(2, [send_step(persistent("q", "b"))]);
    rig.xa(XaRequest::Commit { xid: xid(2), one_phase: true }).unwrap();
    assert_eq!(rig.drain("q"), ["b"]);
}
