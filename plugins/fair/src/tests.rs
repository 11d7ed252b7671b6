//! Fair queueing, in the real engine.

use super::*;
use sluice_testkit::{TestPlugin, TestQueue, json, message, plugin};

fn fair() -> TestPlugin {
    plugin::<Fair>(json!({ "key": "header:tenant" }))
}

fn send(queue: &mut TestQueue, bodies: &str) {
    bodies.split(' ').for_each(|body| drop(queue.send(message(body).with_header("tenant", &body[..1]))));
}

#[test]
fn tenants_take_turns_whoever_floods() {
    let mut queue = TestQueue::with(fair());
    send(&mut queue, "A1 A2 A3 A4 B1");
    let state = queue.state_of(TestQueue::NAME);
    assert_eq!(state["last/A/"], json!([4, [state["round"].as_i64().unwrap() + 4, 3]]), "{state}");
    queue.crash_and_restart();
    send(&mut queue, "B2 C1");
    queue.send("nobody");
    assert_eq!(queue.drain(), ["A1", "B1", "C1", "nobody", "A2", "B2", "A3", "A4"]);
    assert_eq!(queue.usage().state_entries, 1);
}

#[test]
fn a_latecomer_has_no_turns_saved_up() {
    let mut queue = TestQueue::with(fair());
    send(&mut queue, "A1 A2 A3 A4 A5");
    for _ in 0..3 {
        queue.receive().map(|delivery| queue.ack(delivery)).unwrap();
    }
    send(&mut queue, "B1 B2 B3");
    assert_eq!(queue.drain(), ["A4", "B1", "A5", "B2", "B3"]);
}

#[test]
fn a_tenant_does_not_pay_for_a_backlog_that_is_gone() {
    let ways: [fn(&mut TestQueue); 2] = [|queue| queue.purge(), |queue| queue.crash_and_restart()];
    for lose in ways {
        let mut queue = TestQueue::with(fair());
        (0..5).for_each(|_| drop(queue.send(message("").with_header("tenant", "A").transient())));
        lose(&mut queue);
        send(&mut queue, "B1 B2 A1");
        assert_eq!(queue.drain(), ["B1", "A1", "B2"]);
    }
}

#[test]
fn an_older_backlog_goes_first() {
    let mut queue = TestQueue::with_chain([]);
    send(&mut queue, "A1 A2");
    queue.reload([fair()]).unwrap();
    send(&mut queue, "A3 A4 B1");
    assert_eq!(queue.drain(), ["A1", "A2", "A3", "B1", "A4"]);
}

#[test]
fn a_tenant_keeps_its_order_when_its_newest_message_leaves_early() {
    let mut queue = TestQueue::with(fair());
    send(&mut queue, "A1 A2 A3");
    queue.send(message("gone").with_header("tenant", "A").with_property("expiration", "10"));
    queue.advance(Duration::from_secs(1));
    send(&mut queue, "A4 B1 B2 B3 B4");
    assert_eq!(queue.drain(), ["A1", "B1", "A2", "B2", "A3", "B3", "A4", "B4"]);
    assert_eq!(queue.usage().state_entries, 1);
}

#[test]
fn each_priority_has_turns_of_its_own() {
    let mut queue = TestQueue::declare([fair()], json!({ "x-max-priority": 9 })).unwrap();
    for (body, priority) in [("A1", 1), ("A2", 1), ("A3", 1), ("A4", 9), ("B1", 9), ("B2", 9), ("B3", 1)] {
        queue.send(message(body).with_header("tenant", &body[..1]).with_property("priority", priority));
    }
    assert_eq!(queue.drain(), ["A4", "B1", "B2", "A1", "B3", "A2", "A3"]);
}
