//! Concurrency limits, in the real engine.

use super::*;
use sluice_testkit::{Delivery, TestPlugin, TestQueue, json, message, plugin};

fn limit(limit: u32) -> TestPlugin {
    plugin::<Concurrency>(json!({ "limit": limit, "key": "header:host" }))
}

fn send(queue: &mut TestQueue, bodies: &str) {
    bodies.split(' ').for_each(|body| drop(queue.send(message(body).with_header("host", &body[..1]))));
}

/// Takes all that can be delivered, without settling it.
#[track_caller]
fn take<const N: usize>(queue: &mut TestQueue, expected: [&str; N]) -> [Delivery; N] {
    let taken: Vec<_> = std::iter::from_fn(|| queue.receive()).collect();
    assert_eq!(taken.iter().map(|delivery| delivery.text()).collect::<Vec<_>>(), expected);
    taken.try_into().ok().unwrap()
}

#[test]
fn every_way_of_settling_frees_a_place_while_other_keys_flow() {
    let mut queue = TestQueue::with(limit(2));
    send(&mut queue, "A1 A2 A3 A4 A5 B1");
    queue.send("no key");
    let [first, second, ..] = take(&mut queue, ["A1", "A2", "B1", "no key"]);
    queue.ack(first);
    let [third] = take(&mut queue, ["A3"]);
    queue.reject(second);
    take(&mut queue, ["A4"]);
    queue.requeue(third);
    take(&mut queue, ["A3"]);
    queue.log_out();
    assert_eq!(queue.drain(), ["A3", "A4", "A5", "B1", "no key"]);
    assert_eq!(queue.usage().state_entries, 0);
}

#[test]
fn the_limit_is_over_all_consumers_with_a_key_or_without() {
    for plugin in [limit(3), plugin::<Concurrency>(json!({ "limit": 3 }))] {
        let mut queue = TestQueue::with(plugin);
        let consumers = [(); 2].map(|()| queue.subscribe(TestQueue::NAME, 0).unwrap());
        send(&mut queue, &["A"; 30].join(" "));
        for _ in 0..10 {
            let unacked: Vec<_> = consumers.into_iter().flat_map(|consumer| queue.deliveries(consumer)).collect();
            assert_eq!(unacked.len(), 3);
            unacked.into_iter().for_each(|delivery| queue.ack(delivery));
        }
        assert!(queue.verdicts().len() <= 60, "the backlog is not looked at again after each ack");
    }
}

#[test]
fn a_crash_frees_every_place_and_leaves_nothing_behind() {
    let mut queue = TestQueue::with(limit(1));
    queue.send(message("lost").with_header("host", "A").transient());
    send(&mut queue, "A1 B1 B2");
    take(&mut queue, ["lost", "B1"]);
    for _ in 0..2 {
        queue.crash_and_restart();
        take(&mut queue, ["A1", "B1"]);
    }
    queue.log_out();
    assert_eq!(queue.drain(), ["A1", "B1", "B2"]);
    queue.advance(Duration::from_secs(1));
    assert_eq!((queue.usage().state_entries, queue.usage().timers), (2, 0), "only the eras' numbers");
}

#[test]
fn a_new_config_counts_what_consumers_have() {
    let mut queue = TestQueue::with(limit(1));
    send(&mut queue, "A1 A2 A3 B1");
    let [first, _] = take(&mut queue, ["A1", "B1"]);
    queue.reload([limit(1)]).unwrap();
    take(&mut queue, []);
    queue.reload([plugin::<Concurrency>(json!({ "limit": 3 }))]).unwrap();
    take(&mut queue, ["A2"]);
    queue.ack(first);
    take(&mut queue, ["A3"]);
    queue.crash_and_restart();
    take(&mut queue, ["A2", "A3", "B1"]);
}

#[test]
fn attached_again_it_counts_what_consumers_have_now() {
    let mut queue = TestQueue::with(limit(1));
    send(&mut queue, "A1");
    let [settled] = take(&mut queue, ["A1"]);
    queue.reload([]).unwrap();
    queue.ack(settled);
    send(&mut queue, "B1");
    let [unacked] = take(&mut queue, ["B1"]);
    queue.reload([limit(1)]).unwrap();
    send(&mut queue, "A2 B2");
    take(&mut queue, ["A2"]);
    queue.ack(unacked);
    take(&mut queue, ["B2"]);
}
