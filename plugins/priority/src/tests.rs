//! Priorities, in the real engine.

use super::*;
use sluice_testkit::{Json, TestQueue, json, message, plugin};

fn seen(queue: &mut TestQueue) -> Vec<Json> {
    queue.drain().iter().map(|message| message.property("priority")).collect()
}

#[test]
fn a_mapped_header_orders_a_plain_queue_and_the_consumer_sees_it() {
    let config = json!({ "from": "header:tier", "map": { "gold": 200, "silver": 5 }, "default": 1 });
    let mut queue = TestQueue::with(plugin::<Priority>(config));
    queue.send("no tier");
    for tier in ["tin", "silver", "gold"] {
        queue.send(message(tier).with_header("tier", tier));
    }
    queue.crash_and_restart();
    assert_eq!(seen(&mut queue), [json!(200), json!(5), json!(1), Json::Null]);
}

#[test]
fn without_a_map_the_value_is_the_priority() {
    let mut queue = TestQueue::with(plugin::<Priority>(json!({})));
    for level in [1, 9, 4] {
        queue.send(message("").with_property("priority", level));
    }
    assert_eq!(seen(&mut queue), [9, 4, 1]);
}

#[test]
fn a_value_that_is_not_in_the_map_is_unchanged() {
    let mut queue = TestQueue::with(plugin::<Priority>(json!({ "map": { "1": 7 } })));
    for level in [3, 1] {
        queue.send(message("").with_property("priority", level));
    }
    assert_eq!(seen(&mut queue), [7, 3]);
}

#[test]
fn each_span_of_waiting_is_worth_one_level() {
    for arguments in [json!({}), json!({ "x-max-priority": 10 })] {
        let mut queue = TestQueue::declare([plugin::<Priority>(json!({ "age": "30s" }))], arguments).unwrap();
        queue.send(message("old").with_property("priority", 0));
        queue.advance(Duration::from_secs(70));
        queue.send(message("two levels up").with_property("priority", 2));
        queue.send(message("three levels up").with_property("priority", 3));
        queue.crash_and_restart();
        assert_eq!(seen(&mut queue), [3, 0, 2]);
    }
}

#[test]
fn a_backlog_from_before_the_plugin_ages_too() {
    let mut queue = TestQueue::with_chain([]);
    queue.send("old");
    queue.advance(Duration::from_secs(70));
    queue.reload([plugin::<Priority>(json!({ "age": "30s" }))]).unwrap();
    for level in [2, 3] {
        queue.send(message(level.to_string()).with_property("priority", level));
    }
    assert_eq!(queue.drain(), ["3", "old", "2"]);
}

#[test]
fn a_level_above_255_is_refused() {
    let refused = TestQueue::declare([plugin::<Priority>(json!({ "map": { "gold": 256 } }))], json!({})).err().unwrap();
    assert!(refused.to_string().contains("`map.gold`; expected a whole number from 0 to 255"), "{refused}");
}
