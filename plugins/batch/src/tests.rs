//! Batches, in the real engine.

use super::*;
use sluice_testkit::{Json, TestPlugin, TestQueue, Usage, json, message, plugin};

const SECOND: Duration = Duration::from_secs(1);

fn batch(config: Json) -> TestPlugin {
    plugin::<Batching>(config)
}

fn send(queue: &mut TestQueue, bodies: &str) {
    bodies.split(' ').for_each(|body| drop(queue.send(message(body).with_header("shop", &body[..1]))));
}

#[test]
fn a_batch_goes_when_it_is_full_or_late_also_across_a_crash() {
    let mut queue = TestQueue::with(batch(json!({ "count": 3 })));
    send(&mut queue, "1 2");
    queue.crash_and_restart();
    send(&mut queue, "3 4 5");
    let wholes = queue.drain();
    assert_eq!(wholes, ["[1,2,3]"]);
    assert_eq!(
        (wholes[0].header("x-batch"), wholes[0].property("content_type")),
        (json!(3), json!("application/json"))
    );
    queue.advance(SECOND / 2);
    queue.crash_and_restart();
    assert!(queue.drain().is_empty());
    queue.advance(SECOND / 2);
    queue.crash_and_restart();
    assert_eq!(queue.drain(), ["[4,5]"]);
    assert_eq!(queue.usage(), Usage::default());
}

#[test]
fn a_batch_stays_within_its_bytes_unless_it_is_one_message() {
    let mut queue = TestQueue::with(batch(json!({ "bytes": 4, "format": "concat" })));
    send(&mut queue, "aa bb c dd ee too-long f");
    assert_eq!(queue.drain(), ["aabb", "cdd", "ee", "too-long"]);
}

#[test]
fn each_key_has_batches_of_its_own() {
    let mut queue = TestQueue::with(batch(json!({ "count": 2, "key": "header:shop", "format": "lines" })));
    send(&mut queue, "A1 B1 A2");
    queue.send("no key");
    queue.advance(SECOND);
    assert_eq!(queue.drain(), ["B1\n", "A1\nA2\n", "no key"]);
}

#[test]
fn a_transaction_is_cut_into_batches() {
    let mut queue = TestQueue::with(batch(json!({ "count": 2 })));
    (1..=5).for_each(|number| queue.stage("", TestQueue::NAME, number.to_string().as_str()));
    queue.commit().unwrap();
    assert_eq!(queue.drain(), ["[1,2]", "[3,4]"]);
}

#[test]
fn a_whole_is_persistent_if_any_part_was() {
    let mut queue = TestQueue::with(batch(json!({ "count": 2 })));
    queue.send("1");
    queue.send(message("2").transient());
    queue.crash_and_restart();
    let wholes = queue.drain();
    assert_eq!((wholes[0].text(), wholes[0].property("delivery_mode")), ("[1,2]", json!(2)));
}

#[test]
fn parts_that_have_gone_are_left_out() {
    let mut queue = TestQueue::with(batch(json!({})));
    send(&mut queue, "1");
    queue.purge();
    send(&mut queue, "2");
    queue.send(message("3").with_property("expiration", "10"));
    queue.send(message("4").transient());
    queue.crash_and_restart();
    queue.advance(SECOND);
    assert_eq!(queue.drain(), ["[2]"]);
    assert_eq!(queue.usage(), Usage::default());
}

#[test]
fn nothing_is_stranded_when_it_is_detached_and_attached_again() {
    let mut queue = TestQueue::with(batch(json!({ "key": "header:shop" })));
    (100..300).for_each(|shop| drop(queue.send(message("1").with_header("shop", shop))));
    send(&mut queue, "1");
    queue.reload([]).unwrap();
    assert_eq!(queue.drain().len(), 201);
    queue.reload([batch(json!({ "key": "header:shop" }))]).unwrap();
    send(&mut queue, "12 13");
    queue.advance(SECOND);
    assert_eq!(queue.drain(), ["[12,13]"]);
    assert_eq!(queue.usage(), Usage::default());
}

#[test]
fn a_new_config_applies_to_the_parts_that_wait() {
    let mut queue = TestQueue::with(batch(json!({ "format": "lines" })));
    send(&mut queue, "text 1 2 3");
    queue.reload([batch(json!({ "count": 2 }))]).unwrap();
    queue.advance(2 * SECOND);
    assert_eq!(queue.drain(), ["text", "[1,2]", "[3]"]);
}

#[test]
fn a_whole_that_comes_by_again_passes_and_a_part_that_is_not_json_is_refused() {
    let mut queue = TestQueue::with(batch(json!({ "count": 1 })));
    assert!(queue.send("{").is_nacked());
    queue.send("1");
    let whole = queue.drain().remove(0);
    queue.send(whole);
    assert_eq!(queue.drain(), ["[1]"]);
}

/// Holds the message `2` for five seconds, until a release.
#[derive(Config)]
struct Gate {}

#[interceptor(name = "gate")]
impl Interceptor for Gate {
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        if message.body() != b"2" {
            return Ok(Enqueue::Pass);
        }
        queue.set_timer("open", queue.now() + 5 * SECOND);
        Ok(Enqueue::Hold(Time::NEVER))
    }

    fn on_timer(&mut self, _: &[u8], queue: &mut Queue) -> Result<()> {
        queue.waiting().for_each(|id| _ = queue.release(id));
        Ok(())
    }
}

#[test]
fn a_part_that_another_plugin_pins_comes_later() {
    let mut queue = TestQueue::with_chain([batch(json!({ "count": 3 })), plugin::<Gate>(json!({}))]);
    send(&mut queue, "1 2 3");
    queue.advance(4 * SECOND);
    assert_eq!(queue.drain(), ["[1,3]"]);
    queue.advance(2 * SECOND);
    assert_eq!(queue.drain(), ["[2]"]);
    assert_eq!(queue.usage(), Usage::default());
}
