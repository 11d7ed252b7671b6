//! Consumers that go by credit, and what a delivery says of earlier ones.

use crate::rig::*;
use sluice_engine::*;
use sluice_message::{Table, Value};

fn credited(rig: &mut Rig, session: u32) {
    let subscribe = Subscribe { queue: "q".into(), credited: true, ..Subscribe::default() };
    rig.request(session, Request::Subscribe(subscribe.into()));
    assert!(matches!(rig.events(session)[..], [Event::Reply(Reply::Done)]));
}

fn allow(rig: &mut Rig, session: u32, limit: u32, drain: bool) {
    rig.request(session, Request::Credit(Credit { consumer: ConsumerKey(0), limit, drain }));
}

#[test]
fn a_consumer_gets_what_its_credit_allows_whatever_it_settles() {
    let mut rig = Rig::with(Vec::new());
    rig.send(&["a", "b", "c", "d"]);
    credited(&mut rig, 1);
    allow(&mut rig, 1, 2, false);
    rig.deliveries(1).iter().for_each(|delivery| rig.settle(1, delivery, Outcome::Ack));
    allow(&mut rig, 1, 1, false);
    assert!(rig.received(1).is_empty());
    allow(&mut rig, 1, 3, false);
    assert_eq!((rig.received(1), rig.drain("q")), (vec!["c".into()], vec!["d".into()]));
}

#[test]
fn a_drain_delivers_what_is_there_and_ends_the_credit() {
    let mut rig = Rig::with(Vec::new());
    credited(&mut rig, 1);
    allow(&mut rig, 1, 5, true);
    assert!(matches!(rig.events(1)[..], [Event::Drained(_, 5)]));
    let large = "x".repeat(limits::DELIVERY_WINDOW_BYTES);
    rig.send(&[&large, &large]);
    allow(&mut rig, 1, 9, true);
    assert!(matches!(rig.events(1)[..], [Event::Delivered(..), Event::Delivered(..), Event::Drained(_, 9)]));
    rig.send(&["late"]);
    assert!(rig.events(1).is_empty());
}

#[test]
fn a_consumer_on_standby_drains_at_once() {
    let mut rig = Rig::declaring(Table::new().with("x-single-active-consumer", true), Vec::new());
    credited(&mut rig, 1);
    credited(&mut rig, 2);
    rig.send(&["a"]);
    allow(&mut rig, 2, 1, true);
    assert!(matches!(rig.events(2)[..], [Event::Drained(_, 1)]));
}

#[test]
fn a_message_that_one_consumer_passes_over_waits_for_another() {
    let mut rig = Rig::with(Vec::new());
    rig.subscribe(1, Table::new());
    rig.send(&["a"]);
    let delivery = rig.deliveries(1).remove(0);
    rig.request(1, Request::PassOver(delivery.tag));
    rig.settle(1, &delivery, Outcome::Requeue);
    rig.send(&["b"]);
    assert_eq!((rig.received(1), rig.drain("q")), (vec!["b".into()], vec!["a".into()]));
}

#[test]
fn a_receivers_annotations_stay_with_its_own_queues_copy_through_a_crash() {
    let mut rig = Rig::with(Vec::new());
    rig.declare("other", Table::new());
    let mut message = persistent("q", "a");
    message.set_header("CC", Some(&Value::Array(vec!["other".into()]))).unwrap();
    rig.publish(message);
    rig.send(&["b"]);
    rig.subscribe(1, Table::new());
    let tags: Vec<_> = rig.deliveries(1).iter().map(|delivery| delivery.tag).chain([DeliveryTag(99)]).collect();
    for headers in [Table::new().with("x-why", "late"), Table::new().with("x-why", "!".repeat(120 << 10))] {
        rig.request(1, Request::Annotate(Annotate { tags: tags.clone(), headers }.into()));
    }
    rig.crash();
    let seen = ["q", "q", "other"].map(|queue| rig.take(queue, Outcome::Ack).to_message());
    let seen = seen.each_ref().map(|it| (text(it), it.header("x-why").and_then(|why| why.as_str())));
    assert_eq!(seen, [("a".into(), Some("late")), ("b".into(), Some("late")), ("a".into(), None)]);
}

#[test]
fn a_delivery_counts_the_attempts_that_failed_or_that_a_crash_cut_short() {
    let mut rig = Rig::with(Vec::new());
    rig.send(&["a"]);
    assert_eq!([Outcome::Release; 2].map(|outcome| rig.take("q", outcome).failed_attempts), [0, 0]);
    rig.crash();
    assert_eq!(rig.take("q", Outcome::Ack).failed_attempts, 1);
    rig.send(&["b"]);
    assert_eq!([Outcome::Requeue; 3].map(|outcome| rig.take("q", outcome).failed_attempts), [0, 1, 2]);
}

#[test]
fn a_long_prefetch_is_not_overdue_while_its_consumer_makes_headway() {
    let mut rig = Rig::with(Vec::new());
    let timeout_ms = Options::default().ack_timeout_ms.unwrap();
    credited(&mut rig, 1);
    allow(&mut rig, 1, 9, false);
    rig.send(&["a", "b", "c", "d"]);
    for delivery in &rig.deliveries(1)[..3] {
        rig.advance(timeout_ms);
        assert!(rig.events(1).is_empty());
        rig.settle(1, delivery, Outcome::Ack);
    }
    (0..2).for_each(|_| rig.advance(timeout_ms));
    assert!(matches!(rig.events(1)[..], [Event::Failed(_)]));
}
