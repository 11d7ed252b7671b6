//! Rate limits, in the real engine.

use super::*;
use sluice_testkit::{TestMessage, TestPlugin, TestQueue, Usage, json, message, plugin};

const SECOND: Duration = Duration::from_secs(1);

fn limit(limit: u32) -> TestPlugin {
    plugin::<RateLimit>(json!({ "limit": limit, "key": "header:host" }))
}

fn call(body: &str) -> TestMessage {
    message(body).with_header("host", &body[..1])
}

fn send(queue: &mut TestQueue, bodies: &str) {
    bodies.split(' ').for_each(|body| drop(queue.send(call(body))));
}

#[test]
fn a_key_over_its_limit_waits_in_order_while_others_flow() {
    let mut queue = TestQueue::with(limit(2));
    send(&mut queue, "A1 A2 A3 A4 A5 B1");
    queue.send("no key");
    assert_eq!(queue.drain(), ["A1", "A2", "B1", "no key"]);
    queue.crash_and_restart();
    assert!(queue.drain().is_empty());
    queue.advance(SECOND);
    send(&mut queue, "A6");
    assert_eq!(queue.drain(), ["A3", "A4"]);
    // Time that nobody used is not saved up.
    queue.advance(60 * SECOND);
    send(&mut queue, "A7");
    assert_eq!(queue.drain(), ["A5", "A6"]);
    queue.advance(SECOND);
    assert_eq!(queue.drain(), ["A7"]);
    queue.advance(2 * SECOND);
    assert_eq!(queue.usage(), Usage::default());
}

#[test]
fn the_span_slides() {
    let mut queue = TestQueue::with(limit(2));
    send(&mut queue, "A1");
    queue.drain();
    queue.advance(SECOND * 3 / 4);
    send(&mut queue, "A2 A3 A4");
    assert_eq!(queue.drain(), ["A2"]);
    queue.advance(SECOND / 2);
    assert_eq!(queue.drain(), ["A3"]);
}

#[test]
fn a_line_goes_on_when_its_first_message_expires_or_is_lost() {
    for first in [call("A2").with_property("expiration", "500"), call("A2").transient()] {
        let mut queue = TestQueue::with(limit(1));
        queue.send(call("A1"));
        queue.send(first);
        queue.send(call("A3"));
        assert_eq!(queue.drain(), ["A1"]);
        queue.crash_and_restart();
        queue.advance(SECOND);
        assert_eq!(queue.drain(), ["A3"]);
    }
}

#[test]
fn a_new_config_applies_to_those_in_line() {
    let mut queue = TestQueue::with(limit(1));
    send(&mut queue, "A1 A2 A3");
    queue.drain();
    queue.reload([plugin::<RateLimit>(json!({ "limit": 10 }))]).unwrap();
    assert_eq!(queue.drain(), ["A2", "A3"]);
}

#[test]
fn a_backlog_is_not_looked_at_again_in_each_span() {
    let mut queue = TestQueue::with(limit(1));
    (0..100).for_each(|_| drop(queue.send(call("A"))));
    for _ in 0..100 {
        assert_eq!(queue.drain().len(), 1);
        queue.advance(SECOND);
    }
    assert!(queue.verdicts().len() <= 200);
}

#[test]
fn a_line_goes_on_after_a_restart_however_many_were_lost() {
    let mut queue = TestQueue::with(limit(1));
    (0..75).for_each(|_| drop(queue.send(call("A").transient())));
    send(&mut queue, "A-last");
    queue.drain();
    queue.crash_and_restart();
    queue.advance(SECOND);
    assert_eq!(queue.drain(), ["A-last"]);
}

#[test]
fn what_waits_is_not_held_and_takes_no_state() {
    for config in [json!({ "limit": 1 }), json!({ "limit": 1, "key": "header:host" })] {
        let mut queue = TestQueue::with(plugin::<RateLimit>(config));
        send(&mut queue, "A1 A2 A3 A4");
        assert_eq!(queue.drain(), ["A1"]);
        assert_eq!((queue.ready(), queue.held(), queue.usage().state_entries), (3, 0, 2));
        queue.advance(SECOND);
        assert_eq!(queue.drain(), ["A2"]);
    }
}

/// Leaves what version 0.1.0 left of a message over the limit.
#[derive(Config)]
struct Released {}

#[interceptor]
impl Interceptor for Released {
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        queue.state().put(("line", "A", message.id()), &message.id());
        queue.state().put(("held", message.id()), &(message.id(), b"A".to_vec()));
        Ok(Enqueue::Hold(Time::NEVER))
    }
}

#[test]
fn what_the_released_version_held_flows_at_the_limit() {
    let mut queue = TestQueue::with(plugin::<Released>(json!({})));
    (0..300).for_each(|_| drop(queue.send(call("A").transient())));
    send(&mut queue, "A1 A2 A3");
    queue.crash_and_restart();
    queue.reload([limit(2)]).unwrap();
    assert_eq!(queue.drain(), ["A1", "A2"]);
    queue.crash_and_restart();
    queue.advance(SECOND);
    assert_eq!(queue.drain(), ["A3"]);
    queue.advance(2 * SECOND);
    assert_eq!(queue.usage(), Usage::default());
}
