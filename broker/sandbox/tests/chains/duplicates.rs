//! A duplicate is a duplicate of something, and a message is known when it comes back.

use super::*;
use sluice_testkit::TestBroker;

fn window_by_id() -> TestPlugin {
    bundled("dedup", json!({ "key": "property:message_id", "until": "window" }))
}

fn reminder(delay_ms: u64) -> TestMessage {
    message("remind").with_header("x-delay-key", "k").with_header("x-delay", delay_ms)
}

/// A queue to which a rejected message comes back after a second.
fn retry_loop(plugin: TestPlugin) -> TestQueue {
    let to = |queue| json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue });
    let (mut queue, mut pause) = (TestQueue::declare([plugin], to("pause")).unwrap(), to(TestQueue::NAME));
    pause["x-message-ttl"] = 1000.into();
    queue.declare_queue("pause", pause).unwrap();
    queue
}

#[test]
fn a_value_that_comes_round_again_is_no_duplicate_of_a_replaced_one() {
    either_order([plain("dedup"), by_key("replace")], |story| {
        story.send_keyed("A1");
        story.queue.receive().unwrap();
        story.send_keyed("A2 A1");
        assert_eq!(story.drain(), "A1");
    });
}

#[test]
fn a_resend_of_what_a_consumer_has_is_still_a_duplicate_beside_replace() {
    either_order([plain("dedup"), by_key("replace")], |story| {
        story.send_keyed("A1");
        let first = story.queue.receive().unwrap();
        story.queue.send(keyed("A1"));
        story.queue.ack(first);
        assert_eq!(story.drain(), "");
    });
}

#[test]
fn a_resend_inside_the_window_does_not_bring_back_a_replaced_value() {
    either_order([window_by_id(), by_key("replace")], |story| {
        for (id, body) in [("1", "A open"), ("2", "A shut"), ("1", "A open")] {
            story.send(keyed(body).with_property("message_id", id));
        }
        assert_eq!(story.drain(), "A shut");
    });
}

#[test]
fn a_message_back_from_a_retry_loop_neither_replaces_a_newer_one_nor_is_its_own_duplicate() {
    for (plugin, survivor) in [(by_key("replace"), "A new"), (by_key("debounce"), "A new"), (window_by_id(), "A old")] {
        for crashes in [false, true] {
            let mut story = Story { queue: retry_loop(plugin.clone()), crashes };
            story.send(keyed("A old").with_property("message_id", "1"));
            story.queue.advance(SECOND);
            let old = story.queue.receive().unwrap();
            story.queue.reject(old);
            story.send(keyed("A new").with_property("message_id", "1"));
            assert_eq!(story.drain_after(5 * SECOND), survivor);
        }
    }
}

#[test]
fn a_reschedule_is_no_duplicate() {
    for dedup in [plain("dedup"), bundled("dedup", json!({ "until": "window" }))] {
        either_order([dedup, plain("delay")], |story| {
            story.send(reminder(60_000));
            story.send(reminder(1000));
            assert_eq!(story.each_second(2), ["", "remind"]);
            assert_eq!(story.drain_after(HOUR), "");
        });
    }
}

#[test]
fn a_cancellation_is_no_duplicate() {
    either_order([plain("dedup"), plain("delay")], |story| {
        story.send(reminder(1000));
        story.send(reminder(0).with_header("x-delay-cancel", true));
        assert_eq!(story.drain_after(HOUR), "");
    });
}

#[test]
fn an_equal_message_still_breaks_the_quiet_of_its_key() {
    either_order([plain("dedup"), by_key("debounce")], |story| {
        story.send_keyed("A1");
        story.queue.advance(SECOND / 2);
        story.send_keyed("A1");
        assert_eq!(story.drain_after(SECOND / 2), "");
        assert_eq!(story.drain_after(SECOND / 2), "A1");
    });
}

#[test]
fn on_an_exchange_equal_bodies_for_different_routing_keys_are_no_duplicates() {
    let mut broker = TestBroker::with([plain("dedup").on_exchanges(["amq.topic"])]);
    broker.declare_queue("all", json!({})).unwrap();
    broker.bind("amq.topic", "all", "#").unwrap();
    for key in ["", "eu", "us", "eu", ""] {
        broker.publish("amq.topic", key, "refresh");
        broker.crash_and_restart();
    }
    assert_eq!(broker.drain_from("all").iter().map(TestMessage::routing_key).collect::<Vec<_>>(), ["", "eu", "us"]);
}
