//! Debouncing, in the real engine.

use super::*;
use sluice_testkit::{Json, TestPlugin, TestQueue, Usage, json, message, plugin};

const SECOND: Duration = Duration::from_secs(1);

fn debounce(mut config: Json) -> TestPlugin {
    (config["key"], config["quiet"]) = ("header:file".into(), "2s".into());
    plugin::<Debounce>(config)
}

fn send(queue: &mut TestQueue, bodies: &str) {
    bodies.split(' ').for_each(|body| drop(queue.send(message(body).with_header("file", &body[..1]))));
}

#[test]
fn the_newest_of_a_key_goes_once_the_key_is_quiet() {
    let mut queue = TestQueue::with(debounce(json!({})));
    send(&mut queue, "A1 B1");
    queue.send("no key");
    queue.advance(SECOND);
    queue.crash_and_restart();
    send(&mut queue, "A2");
    assert_eq!(queue.drain(), ["no key"]);
    queue.advance(SECOND);
    assert_eq!(queue.drain(), ["B1"]);
    queue.advance(SECOND);
    assert_eq!(queue.drain(), ["A2"]);
    assert_eq!(queue.usage(), Usage::default());
}

#[test]
fn a_key_that_is_never_quiet_goes_at_max_wait() {
    let mut queue = TestQueue::with(debounce(json!({ "max_wait": "3s" })));
    let mut received = Vec::new();
    for number in 1..=7 {
        send(&mut queue, &format!("A{number}"));
        queue.crash_and_restart();
        queue.advance(SECOND);
        received.extend(queue.drain());
    }
    assert_eq!(received, ["A3", "A6"]);
    queue.advance(3 * SECOND);
    assert_eq!(queue.drain(), ["A7"]);
    assert_eq!(queue.usage(), Usage::default());
}

#[test]
fn a_message_past_max_wait_is_replaced_but_not_held_again() {
    let mut queue = TestQueue::with(debounce(json!({ "max_wait": "3s" })));
    send(&mut queue, "A1");
    queue.advance(3 * SECOND);
    send(&mut queue, "A2");
    assert_eq!(queue.drain(), ["A2"]);
}

#[test]
fn an_older_message_that_a_consumer_has_does_not_come_back() {
    let mut queue = TestQueue::with(debounce(json!({ "max_wait": "2s" })));
    send(&mut queue, "A1");
    queue.advance(2 * SECOND);
    let older = queue.receive().unwrap();
    send(&mut queue, "A2");
    queue.requeue(older);
    assert!(queue.drain().is_empty());
    queue.advance(2 * SECOND);
    assert_eq!(queue.drain(), ["A2"]);
}

#[test]
fn a_transient_successor_of_a_persistent_message_survives_a_crash() {
    let mut queue = TestQueue::with(debounce(json!({})));
    send(&mut queue, "A1");
    queue.send(message("A2").with_header("file", "A").transient());
    queue.crash_and_restart();
    queue.advance(2 * SECOND);
    assert_eq!(queue.drain(), ["A2"]);
}

#[test]
fn a_burst_goes_on_under_a_new_config() {
    let mut queue = TestQueue::with(debounce(json!({})));
    send(&mut queue, "A1");
    queue.reload([debounce(json!({ "max_wait": "1m" }))]).unwrap();
    send(&mut queue, "A2");
    assert!(queue.drain().is_empty());
    queue.advance(2 * SECOND);
    assert_eq!(queue.drain(), ["A2"]);
}

#[test]
fn a_max_wait_below_the_quiet_span_is_refused() {
    let refused = TestQueue::declare([debounce(json!({ "max_wait": "1s" }))], json!({})).err().unwrap();
    assert!(refused.to_string().contains("`max_wait` is shorter than `quiet`"), "{refused}");
}
