//! Queues that are long enough for their index to be packed.

use crate::rig::*;
use sluice_engine::*;
use sluice_message::Table;

const COUNT: usize = 12_000;

fn fill(rig: &mut Rig, priority: impl Fn(usize) -> u8) {
    for number in 0..COUNT {
        let mut message = persistent("q", &number.to_string());
        message.set_priority(priority(number));
        assert!(rig.offer(Request::Publish(publish(message))));
    }
    rig.settle_down();
    rig.events(0);
}

fn checkpoint(rig: &mut Rig) -> usize {
    rig.engine.request_checkpoint();
    rig.settle_down();
    rig.disk.log.iter().map(Vec::len).sum()
}

fn numbers(rig: &mut Rig) -> Vec<usize> {
    rig.drain("q").iter().map(|body| body.parse().unwrap()).collect()
}

#[test]
fn a_checkpoint_writes_blocks_and_they_come_back_in_order_of_priority() {
    let mut rig = Rig::declaring(Table::new().with("x-max-priority", 3), vec![]);
    let priority = |number| (number / 700 % 3) as u8;
    fill(&mut rig, priority);
    let (with_blocks, depth) = (checkpoint(&mut rig), rig.engine.queue("q").unwrap().stats.depth);
    assert!(with_blocks < 8 * COUNT, "{with_blocks}");
    rig.crash();
    assert_eq!(rig.engine.queue("q").unwrap().stats.depth, depth);
    let mut expected = Vec::from_iter(0..COUNT);
    expected.sort_by_key(|number| 2 - priority(*number));
    assert!(numbers(&mut rig) == expected && rig.disk.contents.is_empty());
}

#[test]
fn a_block_that_restates_what_the_log_has_counts_once() {
    let mut rig = Rig::with(vec![]);
    fill(&mut rig, |_| 0);
    let entries = rig.disk.log.clone();
    checkpoint(&mut rig);
    // As a standby reads them.
    rig.disk.log = [entries, rig.disk.log.clone(), rig.disk.log.clone()].concat();
    rig.crash();
    assert!(numbers(&mut rig) == Vec::from_iter(0..COUNT) && rig.disk.contents.is_empty());
}

#[test]
fn members_of_the_first_release_are_sent_no_block() {
    let mut rig = Rig::empty(Options { feature_level: FeatureLevel::FIRST, ..Options::default() }, vec![]);
    rig.declare("q", Table::new());
    fill(&mut rig, |_| 0);
    assert!(checkpoint(&mut rig) > 12 * COUNT);
}
