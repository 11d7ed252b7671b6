//! Plugins that hold messages, and those that make one of several.

use super::*;

fn join() -> TestPlugin {
    bundled("join", json!({ "key": "header:key", "parts": 2, "format": "concat" }))
}

fn pairs() -> TestPlugin {
    bundled("batch", json!({ "count": 2, "format": "concat" }))
}

fn delayed(body: &str, span: Duration) -> TestMessage {
    keyed(body).with_header("x-delay", span.as_millis() as u64)
}

#[test]
fn a_dropped_part_is_not_counted_and_costs_no_other_message() {
    either_order([join(), bundled("filter", json!({ "when": "spam = 1" }))], |story| {
        story.send(keyed("A1").with_header("spam", 1));
        story.send("bystander");
        assert_eq!(story.drain_after(HOUR), "bystander");
    });
    either_order([pairs(), bundled("filter", json!({ "when": "body = 'spam'" }))], |story| {
        story.send_keyed("A1 spam A2");
        assert_eq!(story.drain(), "A1A2");
    });
}

#[test]
fn a_release_by_one_plugin_does_not_end_a_delay() {
    either_order([plain("delay"), bundled("batch", json!({ "count": 1, "format": "concat" }))], |story| {
        story.send(delayed("late", 2 * SECOND));
        story.send("soon");
        assert_eq!(story.each_second(3), ["soon", "", "late"]);
    });
}

#[test]
fn a_whole_waits_for_the_delay_of_each_part() {
    for merger in [join(), pairs()] {
        either_order([plain("delay"), merger], |story| {
            story.send(delayed("A1", 2 * SECOND));
            story.send_keyed("A2");
            assert_eq!(story.each_second(3), ["", "", "A1A2"]);
        });
    }
}

#[test]
fn removing_a_plugin_ends_only_its_own_holds() {
    for other in [join(), by_key("debounce"), bundled("batch", json!({ "format": "concat" }))] {
        either_order([plain("delay"), other], |story| {
            story.send(delayed("A1", HOUR));
            story.send_keyed("B1");
            story.queue.reload([plain("delay")]).unwrap();
            assert_eq!((story.drain(), story.drain_after(HOUR)), ("B1".into(), "A1".into()));
        });
    }
}

#[test]
fn a_transient_reschedule_of_a_persistent_message_survives_a_crash() {
    either_order([plain("delay")], |story| {
        story.send(delayed("persistent", SECOND).with_header("x-delay-key", "k"));
        story.send(delayed("transient", SECOND).with_header("x-delay-key", "k").transient());
        assert_eq!(story.each_second(2), ["", "transient"]);
    });
}

#[test]
fn a_batch_takes_the_wholes_of_a_join_and_none_of_its_parts() {
    either_order([join(), bundled("batch", json!({ "format": "lines" }))], |story| {
        story.send_keyed("A1 B1 A2");
        assert_eq!(story.drain_after(5 * SECOND), "A1A2\n");
        story.send_keyed("B2");
        assert_eq!(story.drain_after(SECOND), "B1B2\n");
    });
}

#[test]
fn a_newer_value_replaces_a_part_but_not_the_whole_batch() {
    either_order([by_key("replace"), bundled("batch", json!({ "format": "concat" }))], |story| {
        story.send_keyed("A1 B1 A2");
        story.queue.advance(SECOND);
        story.send_keyed("A3");
        assert_eq!(story.each_second(2), ["B1A2", "A3"]);
    });
}

#[test]
fn what_supersedes_the_last_part_of_a_join_leaves_the_whole_alone() {
    for name in ["replace", "debounce", "delay"] {
        either_order([join(), bundled(name, json!({ "key": "header:part" }))], |story| {
            story.send(keyed("A1").with_header("part", 1));
            story.send(keyed("A2").with_header("part", 2));
            story.send(message("newer").with_header("part", 2));
            story.send(message("newest").with_header("part", 2));
            assert_eq!(story.drain_after(HOUR), "A1A2 newest");
        });
    }
}

#[test]
fn a_resend_of_the_last_part_of_a_join_is_still_a_duplicate() {
    either_order([join(), bundled("dedup", json!({ "key": "header:part" }))], |story| {
        ["A1", "A2", "A2"].into_iter().for_each(|body| story.send(keyed(body).with_header("part", body)));
        assert_eq!(story.drain_after(HOUR), "A1A2");
        assert!(story.queue.dead_letters().is_empty());
    });
}

#[test]
fn concurrency_counts_a_superseded_message_that_a_consumer_had_before_it_came() {
    let mut queue = TestQueue::with(by_key("replace"));
    queue.send(keyed("A1"));
    let superseded = queue.receive().unwrap();
    queue.send(keyed("A2"));
    queue.reload([by_key("replace"), bundled("concurrency", json!({ "limit": 1 }))]).unwrap();
    assert!(queue.receive().is_none());
    queue.ack(superseded);
    assert_eq!(queue.drain(), ["A2"]);
}

#[test]
fn the_largest_batch_of_empty_messages_in_many_groups_is_within_the_default_fuel() {
    let mut queue =
        TestQueue::with_chain([by_key("groups"), bundled("batch", json!({ "count": 256, "format": "lines" }))]);
    (0..256).for_each(|group| drop(queue.send(message("").with_header("key", group))));
    assert_eq!(queue.drain(), ["\n".repeat(256).as_str()]);
}

#[test]
fn the_most_parts_of_a_join_time_out_within_the_default_fuel() {
    let mut queue = TestQueue::with(bundled("join", json!({ "key": "header:key", "parts": 256, "format": "concat" })));
    (0..255).for_each(|_| drop(queue.send(keyed("A"))));
    queue.advance(HOUR);
    assert_eq!(queue.dead_letters().len(), 255);
}

#[test]
fn a_group_waits_for_its_debounced_message() {
    either_order([by_key("groups"), bundled("debounce", json!({ "key": "header:file" }))], |story| {
        ["A1", "A2"].into_iter().for_each(|body| story.send(keyed(body).with_header("file", "f")));
        story.send_keyed("A3 B1");
        assert_eq!(story.each_second(2), ["B1", "A2 A3"]);
    });
}
