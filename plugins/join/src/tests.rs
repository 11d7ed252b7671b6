//! Joins, in the real engine.

use super::*;
use sluice_testkit::{TestMessage, TestQueue, Usage, json, message, plugin};

fn part(whole: &str, body: &str) -> TestMessage {
    message(body).with_property("correlation_id", whole)
}

#[test]
fn parts_become_one_message_also_across_a_crash() {
    let mut queue = TestQueue::with(plugin::<Join>(json!({ "parts": 2 })));
    queue.send(part("a", r#"{"stock":1}"#));
    queue.send(part("b", "1"));
    queue.send("no key");
    queue.crash_and_restart();
    queue.send(part("a", r#"{"price":2}"#).transient());
    queue.send(part("b", "2"));
    queue.crash_and_restart();
    assert_eq!(queue.drain(), ["no key", r#"[{"stock":1},{"price":2}]"#, "[1,2]"]);
    assert_eq!((queue.held(), queue.usage()), (0, Usage::default()));
}

#[test]
fn numbered_parts_are_put_in_order_and_a_repeated_one_is_dropped() {
    let mut queue = TestQueue::with(plugin::<Join>(json!({ "format": "concat" })));
    for (number, body) in [(10, "c"), (1, "a"), (1, "again"), (2, "b")] {
        queue.send(part("file", body).with_header("x-part", number).with_header("x-parts", 3));
    }
    assert_eq!(queue.drain(), ["abc"]);
}

#[test]
fn parts_are_dead_lettered_at_the_timeout() {
    let mut queue = TestQueue::with(plugin::<Join>(json!({ "parts": 3 })));
    for body in ["1", "2"] {
        queue.send(part("a", body));
        queue.advance(Duration::from_secs(30));
    }
    assert_eq!(queue.dead_letters(), ["1", "2"]);
    assert_eq!(queue.usage(), Usage::default());
}

#[test]
fn a_purged_part_does_not_count() {
    let mut queue = TestQueue::with(plugin::<Join>(json!({ "parts": 2 })));
    queue.send(part("a", "1"));
    queue.purge();
    queue.send(part("a", "2"));
    queue.send(part("a", "3"));
    assert_eq!(queue.drain(), ["[2,3]"]);
}

#[test]
fn a_part_that_cannot_be_joined_is_refused() {
    let mut queue = TestQueue::with(plugin::<Join>(json!({})));
    let of_two = |body| part("a", body).with_header("x-parts", 2);
    for bad in
        [part("a", "1"), of_two("1").with_header("x-parts", 257), of_two("{"), of_two("1").with_header("x-part", "x")]
    {
        assert!(queue.send(bad).is_nacked());
    }
}

#[test]
fn a_detachment_strands_no_part_and_dead_letters_none_that_it_released() {
    let join = || plugin::<Join>(json!({ "parts": 3 }));
    for away in [10, 100] {
        let mut queue = TestQueue::with(join());
        queue.send(part("a", "1"));
        queue.send(part("b", "2"));
        queue.reload([]).unwrap();
        queue.advance(Duration::from_secs(away));
        queue.reload([join()]).unwrap();
        queue.send(part("a", "3"));
        queue.advance(Duration::from_secs(60));
        assert_eq!(queue.drain(), ["1", "2"]);
        assert_eq!(queue.dead_letters(), ["3"]);
        assert_eq!(queue.usage(), Usage::default());
    }
}
