//! Consumers that take only some messages, browsers, and streams.

use crate::plugins::*;
use crate::rig::*;
use sluice_abi::{Hook, Verdict};
use sluice_engine::*;
use sluice_message::{Table, Value};

fn stream(arguments: Table) -> Rig {
    let mut rig = Rig::empty(Options::default(), Vec::new());
    rig.declare("q", arguments.with("x-queue-type", "stream"));
    rig
}

#[test]
fn a_message_that_was_passed_over_is_not_offered_again() {
    let mut rig = Rig::with(vec![verdict_on(Hook::Deliver, "no", Verdict::PassOver, 0)]);
    rig.subscribe(1, Table::new());
    (0..100).for_each(|_| rig.send(&["no", "yes"]));
    assert_eq!(rig.received(1).len(), 100);
    assert_eq!(rig.engine.interceptors()[0].stats.calls, 200);
}

#[test]
fn a_selector_sees_what_appears_behind_it() {
    let mut rig = Rig::empty(Options::default(), Vec::new());
    rig.declare("q", Table::new().with("x-max-priority", 9));
    let send = |rig: &mut Rig, body, priority| {
        let mut message = persistent("q", body);
        message.set_priority(priority);
        rig.publish(message);
    };
    send(&mut rig, "taken", 5);
    let taken = rig.get("q", false).unwrap();
    send(&mut rig, "low", 1);
    rig.subscribe(1, Table::new().with("x-selector", "JMSPriority > 4"));
    send(&mut rig, "high", 9);
    rig.settle(0, &taken, Outcome::Requeue);
    assert_eq!(rig.received(1), ["high", "taken"]);
    assert_eq!(rig.drain("q"), ["low"]);
}

#[test]
fn a_browser_sees_what_waits_and_ends() {
    let mut rig = Rig::with(Vec::new());
    rig.send(&["a", "b"]);
    rig.request(1, Request::Subscribe(Box::new(Subscribe { queue: "q".into(), browse: true, ..Subscribe::default() })));
    use Event::*;
    assert!(matches!(rig.events(1)[..], [Reply(_), Delivered(..), Delivered(..), ConsumerEnded(_)]));
    assert_eq!(rig.drain("q"), ["a", "b"]);
}

#[test]
fn a_stream_is_read_from_an_offset_or_a_time() {
    let mut rig = stream(Table::new());
    for body in ["a", "b", "c"] {
        rig.advance(60_000);
        rig.send(&[body]);
    }
    rig.crash();
    let starts: [(Value, _); 5] =
        [("first".into(), "abc"), ("last".into(), "c"), ("next".into(), ""), (1.into(), "bc"), ("90s".into(), "bc")];
    for ((offset, expected), session) in starts.into_iter().zip(1..) {
        rig.subscribe(session, Table::new().with("x-stream-offset", offset));
        assert_eq!(rig.received(session).concat(), expected);
    }
}

#[test]
fn a_stream_keeps_only_what_its_retention_allows() {
    let mut rig = stream(Table::new().with("x-max-age", "1m").with("x-max-length-bytes", 3));
    rig.send(&["a", "b", "c"]);
    rig.advance(30_000);
    rig.send(&["d"]);
    assert_eq!(rig.engine.totals().depth.ready, 3);
    rig.advance(30_000);
    rig.subscribe(1, Table::new().with("x-stream-offset", 0));
    assert_eq!(rig.received(1), ["d"]);
}

#[test]
fn a_group_goes_on_from_its_first_unacked_message() {
    let mut rig = stream(Table::new());
    let member = Table::new().with("x-stream-offset", "first").with("x-stream-group", "billing");
    rig.send(&["a", "b", "c"]);
    rig.subscribe(1, member.clone());
    rig.subscribe(2, member.clone());
    let first = rig.deliveries(1);
    assert!(rig.received(2).is_empty());
    rig.settle(1, &first[0], Outcome::Ack);
    rig.settle(1, &first[2], Outcome::Ack);
    rig.request(1, Request::Close);
    let second = rig.deliveries(2);
    assert_eq!(text(&second[0].to_message()), "b");
    rig.settle(2, &second[0], Outcome::Ack);
    rig.crash();
    rig.subscribe(1, member);
    assert_eq!(rig.received(1), ["c"]);
}

#[test]
fn a_delivery_that_is_held_too_long_fails_its_session_and_comes_back() {
    let mut rig = Rig::with(Vec::new());
    rig.send(&["a"]);
    rig.subscribe(1, Table::new());
    assert_eq!(rig.engine.next_deadline(), Some(rig.now + 30 * 60_000));
    rig.advance(30 * 60_000);
    assert!(matches!(rig.events(1).last(), Some(Event::Failed(failure)) if failure.during == During::Waiting));
    assert_eq!(rig.drain("q"), ["a"]);
}

#[test]
fn a_get_reaches_past_declined_messages_that_outweigh_the_cache() {
    let chain = vec![verdict_on(Hook::Deliver, "no", Verdict::PassOver, 0)];
    let mut rig = Rig::empty(Options { cache_bytes: 1 << 10, ..Options::default() }, chain);
    rig.declare("q", Table::new());
    (0..50).for_each(|_| rig.send(&["no"]));
    rig.send(&["yes"]);
    assert_eq!(rig.drain("q"), ["yes"]);
}
