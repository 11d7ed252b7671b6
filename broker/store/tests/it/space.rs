//! What is freed is used again, and returned.

use crate::*;

const MIB: u64 = 1 << 20;

/// Passes a backlog of 8 MiB through the store, of which every 500th message stays.
fn pass_backlog(store: &mut Store, round: u64) {
    let ids = round * 2000..(round + 1) * 2000;
    for first in ids.clone().step_by(250) {
        store.commit(&batch(first..first + 250, 4096)).unwrap();
    }
    store.commit(&freeing(ids.filter(|id| id % 500 != 0))).unwrap();
}

#[test]
fn stuck_messages_pin_nothing() {
    let (_folder, path) = place();
    let mut store = Store::open(&path).unwrap();
    (0..40).for_each(|round| pass_backlog(&mut store, round));
    assert!(store.sizes().disk_bytes < 48 * MIB, "{:?}", store.sizes());
    idle(&mut store);
    assert!(store.sizes().disk_bytes < 12 * MIB, "{:?}", store.sizes());
    let stuck = (0..80_000).step_by(500);
    assert!(read(&store, stuck.clone()) == Vec::from_iter(stuck.map(|id| Some(message(id, 4096)))));
}

#[test]
fn a_drained_backlog_goes_back_to_the_disk_though_much_is_left_behind_it() {
    let (_folder, path) = place();
    let mut store = Store::open(&path).unwrap();
    for first in (0..2500).step_by(100) {
        store.commit(&batch(first..first + 100, 60_000)).unwrap();
    }
    store.commit(&freeing(0..2100)).unwrap();
    idle(&mut store);
    assert!(store.sizes().disk_bytes < 50 * MIB, "{:?}", store.sizes());
    assert!(read(&store, 2100..2500) == Vec::from_iter((2100..2500).map(|id| Some(message(id, 60_000)))));
}

#[test]
fn a_steady_flow_stays_in_the_journal_whose_blocks_go_back_at_idle() {
    let (_folder, path) = place();
    let mut store = Store::open(&path).unwrap();
    let empty_bytes = store.sizes().file_bytes;
    for round in 0..20 {
        let mut next = batch(round * 500..(round + 1) * 500, 4096);
        next.freed = freeing(round.saturating_sub(2) * 500..round.saturating_sub(1) * 500).freed;
        store.commit(&next).unwrap();
    }
    assert_eq!(store.sizes().file_bytes, empty_bytes, "redb has not been written to");

    let crashed = path.with_extension("copy");
    std::fs::copy(&path, &crashed).unwrap();
    assert!(read(&Store::open(&crashed).unwrap(), 9_999..10_000) == [Some(message(9_999, 4096))]);

    store.commit(&freeing(0..10_000)).unwrap();
    idle(&mut store);
    assert!(store.sizes().disk_bytes < 12 * MIB, "{:?}", store.sizes());
}
