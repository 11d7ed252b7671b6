//! Message groups, in the real engine.

use super::*;
use sluice_testkit::{Consumer, Delivery, TestQueue, json, message, plugin};

fn two_consumers() -> (TestQueue, Consumer, Consumer) {
    let mut queue = TestQueue::with(plugin::<Groups>(json!({})));
    let [first, second] = [(); 2].map(|()| queue.subscribe(TestQueue::NAME, 0).unwrap());
    (queue, first, second)
}

fn send(queue: &mut TestQueue, bodies: &str) {
    for body in bodies.split(' ') {
        queue.send(message(body).with_header("JMSXGroupID", &body[..1]));
    }
}

fn texts(deliveries: &[Delivery]) -> Vec<&str> {
    deliveries.iter().map(|delivery| delivery.text()).collect()
}

#[test]
fn a_group_stays_with_one_consumer_in_order() {
    let (mut queue, first, second) = two_consumers();
    send(&mut queue, "A1 B1 B2 A2 A3");
    let held = queue.deliveries(first);
    assert_eq!(texts(&held), ["A1", "A2", "A3"]);
    held.into_iter().for_each(|delivery| queue.ack(delivery));
    send(&mut queue, "A4 A5");
    assert_eq!(texts(&queue.deliveries(first)), ["A4", "A5"]);
    assert_eq!(texts(&queue.deliveries(second)), ["B1", "B2"]);
}

#[test]
fn a_group_moves_on_in_order_when_its_consumer_is_lost() {
    let mut queue = TestQueue::with(plugin::<Groups>(json!({})));
    let first = queue.subscribe(TestQueue::NAME, 2).unwrap();
    send(&mut queue, "A1 A2 A3");
    let second = queue.subscribe(TestQueue::NAME, 0).unwrap();
    send(&mut queue, "B1");
    queue.disconnect(first);
    assert_eq!(texts(&queue.deliveries(second)), ["B1", "A1", "A2", "A3"]);
}

#[test]
fn a_cancelled_consumer_keeps_its_group_until_it_has_settled() {
    let (mut queue, first, second) = two_consumers();
    send(&mut queue, "A1");
    let held = queue.deliveries(first).remove(0);
    queue.unsubscribe(first);
    send(&mut queue, "A2");
    assert!(queue.deliveries(second).is_empty());
    queue.ack(held);
    assert_eq!(texts(&queue.deliveries(second)), ["A2"]);
}

#[test]
fn gets_take_a_group_one_message_at_a_time() {
    let mut queue = TestQueue::with(plugin::<Groups>(json!({})));
    send(&mut queue, "A1 A2 B1");
    let held = queue.receive().unwrap();
    assert_eq!(queue.drain(), ["B1"]);
    queue.ack(held);
    assert_eq!(queue.drain(), ["A2"]);
}

#[test]
fn a_restart_frees_every_group_and_idle_ones_leave_nothing_behind() {
    let (mut queue, ..) = two_consumers();
    send(&mut queue, "A1 B1 A2");
    queue.crash_and_restart();
    let only = queue.subscribe(TestQueue::NAME, 0).unwrap();
    let held = queue.deliveries(only);
    assert_eq!(texts(&held), ["A1", "B1", "A2"]);
    held.into_iter().for_each(|delivery| queue.ack(delivery));
    queue.disconnect(only);
    queue.advance(Duration::from_secs(660));
    assert_eq!((queue.usage().state_entries, queue.usage().timers), (2, 0), "only the eras' numbers");
}

#[test]
fn a_consumer_that_left_while_the_plugin_was_detached_owns_nothing() {
    let (mut queue, first, second) = two_consumers();
    send(&mut queue, "A1");
    queue.reload([]).unwrap();
    queue.deliveries(first).into_iter().for_each(|delivery| queue.ack(delivery));
    queue.disconnect(first);
    queue.reload([plugin::<Groups>(json!({}))]).unwrap();
    send(&mut queue, "A2");
    assert_eq!(texts(&queue.deliveries(second)), ["A2"]);
}

#[test]
fn idle_groups_do_not_each_have_the_backlog_offered_again() {
    let mut queue = TestQueue::with(plugin::<Groups>(json!({})));
    queue.subscribe(TestQueue::NAME, 1).unwrap();
    send(&mut queue, &["A"; 50].join(" "));
    let free = queue.subscribe(TestQueue::NAME, 0).unwrap();
    for group in 0..100 {
        queue.send(message("").with_header("JMSXGroupID", group));
        queue.deliveries(free).into_iter().for_each(|delivery| queue.ack(delivery));
        queue.advance(Duration::from_millis(100));
    }
    queue.verdicts();
    queue.advance(Duration::from_secs(700));
    assert_eq!(queue.usage().timers, 1);
    assert!(queue.verdicts().is_empty());
}

#[test]
fn a_group_that_its_busy_owner_leaves_idle_goes_to_another() {
    let mut queue = TestQueue::with(plugin::<Groups>(json!({})));
    let busy = queue.subscribe(TestQueue::NAME, 1).unwrap();
    for pause in [300, 0] {
        send(&mut queue, "A1");
        queue.deliveries(busy).into_iter().for_each(|delivery| queue.ack(delivery));
        queue.advance(Duration::from_secs(pause));
    }
    send(&mut queue, "B1 A2");
    let free = queue.subscribe(TestQueue::NAME, 0).unwrap();
    queue.advance(Duration::from_secs(599));
    assert!(queue.deliveries(free).is_empty());
    queue.advance(Duration::from_secs(1));
    assert_eq!(texts(&queue.deliveries(free)), ["A2"]);
}
