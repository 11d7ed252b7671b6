//! The kit shows an author what the broker would do.

use sluice_sdk::prelude::*;
use sluice_testkit::{Sent, TestBroker, TestQueue, Usage, json, message, plugin};
use std::time::Duration;

/// Does what each body says, and numbers the rest from its own memory.
#[derive(Config)]
struct Obedient {
    #[config(default = "10s")]
    pause: Duration,
    #[config(skip)]
    seen: i64,
}

#[interceptor]
impl Interceptor for Obedient {
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        self.seen += 1;
        message.set_header("seen", self.seen);
        Ok(match message.body() {
            b"panic" => panic!("told to"),
            b"hold" => Enqueue::Hold(queue.now() + self.pause),
            b"once" if queue.claim("once", Until::Removed).is_some() => Enqueue::Drop,
            _ => Enqueue::Pass,
        })
    }
}

fn obedient() -> TestQueue {
    TestQueue::with(plugin::<Obedient>(json!({})))
}

#[test]
fn a_crash_keeps_what_is_on_disk_and_nothing_else() {
    let mut queue = obedient();
    queue.send("once");
    queue.send(message("transient").transient());
    assert!(!queue.receive().unwrap().redelivered());
    queue.crash_and_restart();
    queue.send("once");
    queue.send("new");

    assert_eq!(queue.verdicts(), ["drop"]);
    let back = queue.receive().unwrap();
    assert!(back == "once" && back.redelivered());
    queue.ack(back);
    let rest = queue.drain();
    assert_eq!(rest, ["new"]);
    assert_eq!(rest[0].header("seen"), 2, "the plugin's memory started again");
    assert_eq!(queue.usage(), Usage::default());
}

#[test]
fn the_clock_moves_only_when_told() {
    let mut queue = obedient();
    let start = queue.now_ms();
    queue.send("hold");
    queue.advance(Duration::from_millis(9_999));
    assert_eq!((queue.ready(), queue.held()), (0, 1));
    queue.advance(Duration::from_millis(1));
    assert_eq!(queue.drain(), ["hold"]);
    assert_eq!(queue.now_ms() - start, 10_000);
}

#[test]
fn a_panic_is_a_failure_of_the_call_and_not_of_the_test() {
    let mut queue = obedient();
    assert!(queue.send("panic").is_nacked());
    assert_eq!(queue.verdicts(), ["fail"]);
    assert!(queue.log().concat().contains("told to"));
    assert_eq!(queue.send("next"), Sent::Confirmed);

    queue.reload([plugin::<Obedient>(json!({})).on_failure("park")]).unwrap();
    assert_eq!(queue.send("panic"), Sent::Confirmed);
    assert_eq!(queue.drain_from("sluice.failed"), ["panic"]);
}

#[test]
fn a_bad_config_is_refused_in_the_plugins_words() {
    let refused = TestBroker::try_with([plugin::<Obedient>(json!({ "pause": "soon" }))]).err().unwrap();
    assert!(refused.to_string().contains("soon"), "{refused}");
}

#[test]
fn a_lost_consumers_messages_go_to_another() {
    let mut queue = obedient();
    let first = queue.subscribe(TestQueue::NAME, 1).unwrap();
    queue.send("a");
    let second = queue.subscribe(TestQueue::NAME, 0).unwrap();
    queue.send("b");
    assert_eq!(queue.deliveries(first), ["a"]);
    queue.disconnect(first);
    assert_eq!(queue.deliveries(second), ["b", "a"]);
}

#[test]
fn a_transaction_lands_whole_or_not_at_all() {
    let mut queue = obedient();
    for (bodies, lands) in [(["a", "panic"], false), (["b", "c"], true)] {
        bodies.into_iter().for_each(|body| queue.stage("", TestQueue::NAME, body));
        assert_eq!(queue.commit().is_ok(), lands);
    }
    queue.stage("", TestQueue::NAME, "d");
    queue.rollback();
    assert_eq!(queue.browse(TestQueue::NAME).unwrap(), ["b", "c"]);
}

#[test]
fn a_backlog_larger_than_the_delivery_window_comes_through_a_crash() {
    let mut queue = obedient();
    (0..40).for_each(|_| _ = queue.send(message(vec![0; 1 << 20])));
    queue.crash_and_restart();
    let consumer = queue.subscribe(TestQueue::NAME, 0).unwrap();
    assert_eq!(queue.deliveries(consumer).len(), 40);
}

#[test]
#[should_panic(expected = "this delivery ended with its connection")]
fn settling_a_delivery_from_before_a_crash_is_the_tests_mistake() {
    let mut queue = obedient();
    queue.send("a");
    let stale = queue.receive().unwrap();
    queue.crash_and_restart();
    queue.ack(stale);
}

/// Pauses a message whose consumer was lost, and passes over one that says so.
#[derive(Config)]
struct Wary {}

#[interceptor]
impl Interceptor for Wary {
    fn on_deliver(&mut self, message: &mut Message, _: &mut Queue) -> Result<Deliver> {
        Ok(if message.body() == b"shy" { Deliver::PassOver.because("it is shy") } else { Deliver::Pass })
    }

    fn on_settle(&mut self, _: &Message, _: Settlement, queue: &mut Queue) -> Result<Settle> {
        Ok(Settle::Hold(queue.now() + Duration::from_secs(1)).because("it came back"))
    }
}

#[test]
fn a_consumer_that_closes_cleanly_has_not_tried_its_messages() {
    let mut queue = TestQueue::with(plugin::<Wary>(json!({})));
    queue.send("job");
    let closing = queue.subscribe(TestQueue::NAME, 1).unwrap();
    queue.close(closing);
    assert_eq!((queue.ready(), queue.held()), (1, 0));
    let lost = queue.subscribe(TestQueue::NAME, 1).unwrap();
    queue.disconnect(lost);
    assert_eq!((queue.ready(), queue.held()), (0, 1));
}

#[test]
fn a_test_sees_why_each_message_waits() {
    let mut queue = TestQueue::with(plugin::<Wary>(json!({})).named("wary"));
    for body in ["shy", "returned", "unacked", "last"] {
        queue.send(body);
    }
    let (returned, _unacked) = (queue.receive().unwrap(), queue.receive().unwrap());
    queue.requeue(returned);
    queue.verdicts();

    let [shy, last, returned] = &queue.waiting()[..] else { panic!("three wait") };
    assert!(shy.message == "shy" && shy.by.as_deref() == Some("wary") && shy.why.ends_with("it is shy"), "{shy:?}");
    assert!(last.message == "last" && last.by.is_none(), "{last:?}");
    assert!(
        returned.why.ends_with("it came back") && returned.until_ms == Some(queue.now_ms() + 1_000),
        "{returned:?}"
    );
}
