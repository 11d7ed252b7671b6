//! Who gets which message first.

use super::*;

fn one_a_second() -> TestPlugin {
    bundled("rate-limit", json!({ "limit": 1 }))
}

fn priority() -> TestPlugin {
    bundled("priority", json!({ "from": "header:level" }))
}

fn ageing() -> TestPlugin {
    bundled("priority", json!({ "from": "header:level", "age": "1h" }))
}

fn send_levels(story: &mut Story, messages: &[(&str, u8)]) {
    messages.iter().for_each(|(body, level)| story.send(keyed(body).with_header("level", *level)));
}

#[test]
fn a_limited_group_moves_on_when_its_consumer_goes_and_stays_with_the_next() {
    for limit in [one_a_second(), bundled("rate-limit", json!({ "limit": 1, "key": "header:key" }))] {
        either_order([by_key("groups"), limit], |story| {
            story.send_keyed("A1 A2 A3 A4");
            let queue = &mut story.queue;
            let first = queue.subscribe(TestQueue::NAME, 0).unwrap();
            assert_eq!(queue.deliveries(first).len(), 1);
            queue.disconnect(first);
            let consumers = [(); 3].map(|()| queue.subscribe(TestQueue::NAME, 0).unwrap());
            let mut owner = None;
            for expected in ["A1", "A2", "A3", "A4"] {
                queue.advance(SECOND);
                let mut got: Vec<_> = consumers.map(|it| (it, queue.deliveries(it))).into();
                got.retain(|(_, deliveries)| !deliveries.is_empty());
                let (consumer, mut deliveries) = got.remove(0);
                assert_eq!((got.len(), deliveries.len(), deliveries[0].text()), (0, 1, expected));
                assert_eq!(*owner.get_or_insert(consumer), consumer);
                queue.ack(deliveries.remove(0));
            }
        });
    }
}

#[test]
fn the_work_for_limited_groups_does_not_grow_with_the_backlog() {
    either_order([by_key("groups"), bundled("rate-limit", json!({ "limit": 2, "key": "header:key" }))], |story| {
        let queue = &mut story.queue;
        (0..400).for_each(|number| drop(queue.send(message("").with_header("key", number % 20))));
        let consumers = [(); 3].map(|()| queue.subscribe(TestQueue::NAME, 0).unwrap());
        let mut verdicts = 0;
        for _ in 0..10 {
            let deliveries: Vec<_> = consumers.into_iter().flat_map(|it| queue.deliveries(it)).collect();
            assert_eq!(deliveries.len(), 40);
            deliveries.into_iter().for_each(|delivery| queue.ack(delivery));
            queue.advance(SECOND);
            verdicts += queue.verdicts().len();
        }
        assert!(verdicts <= 4 * 400, "{verdicts}");
    });
}

#[test]
fn priority_orders_what_a_limit_keeps_back() {
    either_order([priority(), one_a_second()], |story| {
        send_levels(story, &[("L1", 1), ("L2", 1), ("H1", 9)]);
        assert_eq!(story.each_second(2), ["H1", "L1"]);
        send_levels(story, &[("H2", 9)]);
        assert_eq!(story.each_second(3), ["", "H2", "L2"]);
    });
}

#[test]
fn tenants_take_turns_under_a_limit() {
    either_order([by_key("fair"), one_a_second()], |story| {
        story.send_keyed("A1 A2 A3 B1 B2");
        assert_eq!(story.each_second(5), ["A1", "B1", "A2", "B2", "A3"]);
    });
}

#[test]
fn a_replacement_keeps_its_place_under_a_limit() {
    either_order([by_key("replace"), one_a_second()], |story| {
        story.send_keyed("A1 B1 C1");
        assert_eq!(story.drain(), "A1");
        story.send_keyed("B2");
        assert_eq!(story.each_second(3), ["", "B2", "C1"]);
    });
}

#[test]
fn a_group_waits_for_its_retry_while_others_flow() {
    either_order([by_key("groups"), plain("retry")], |story| {
        story.send_keyed("A1 A2 B1");
        let failed = story.queue.receive().unwrap();
        story.queue.requeue(failed);
        story.send_keyed("A3 B2");
        assert_eq!(story.each_second(2), ["B1 B2", "A1 A2 A3"]);
    });
}

#[test]
fn priority_chooses_between_groups_but_reorders_none() {
    either_order([by_key("groups"), priority()], |story| {
        send_levels(story, &[("A1", 1), ("B1", 1), ("A2", 9), ("C1", 9)]);
        assert_eq!(story.drain(), "C1 A1 A2 B1");
    });
}

#[test]
fn a_backlog_from_before_groups_keeps_its_order_too() {
    either_order([priority()], |story| {
        send_levels(story, &[("A1", 1), ("A2", 9)]);
        story.queue.reload([priority(), by_key("groups")]).unwrap();
        send_levels(story, &[("A3", 5)]);
        assert_eq!(story.drain(), "A1 A2 A3");
    });
}

#[test]
fn tenants_take_turns_within_a_priority_that_ages() {
    either_order([by_key("fair"), ageing()], |story| {
        send_levels(story, &[("A1", 1), ("A2", 1), ("A3", 1), ("B1", 1), ("B2", 1), ("C1", 9)]);
        story.queue.advance(2 * HOUR);
        send_levels(story, &[("D1", 2)]);
        assert_eq!(story.drain(), "C1 A1 B1 A2 B2 A3 D1");
    });
}

#[test]
fn an_urgent_message_does_not_put_new_tenants_behind_a_flood() {
    either_order([by_key("fair"), priority()], |story| {
        send_levels(story, &[("A1", 1), ("A2", 1), ("A3", 1), ("A!", 9)]);
        let urgent = story.queue.receive().unwrap();
        assert_eq!(urgent.text(), "A!");
        story.queue.ack(urgent);
        send_levels(story, &[("B1", 1)]);
        assert_eq!(story.drain(), "A1 B1 A2 A3");
    });
}

#[test]
fn a_replaced_message_costs_its_tenant_no_turn() {
    either_order([by_key("fair"), bundled("replace", json!({ "key": "body" }))], |story| {
        story.send_keyed("A1 A1 A1 A2 A2 A3 B1 B2 B3 B4");
        assert_eq!(story.drain(), "A1 B1 A2 B2 A3 B3 B4");
    });
}

#[test]
fn a_replacement_has_its_own_priority() {
    either_order([ageing(), by_key("replace")], |story| {
        send_levels(story, &[("A1", 5), ("B1", 1), ("B2", 9)]);
        assert_eq!(story.drain(), "B2 A1");
    });
}

#[test]
fn a_delivery_that_a_rate_limit_keeps_back_takes_no_place_of_a_concurrency_limit() {
    either_order([bundled("concurrency", json!({ "limit": 2, "key": "header:key" })), one_a_second()], |story| {
        story.send_keyed("A1 A2 A3 B1");
        let queue = &mut story.queue;
        let consumer = queue.subscribe(TestQueue::NAME, 0).unwrap();
        queue.advance(HOUR);
        let mut unacked = queue.deliveries(consumer);
        assert_eq!(unacked.iter().map(|delivery| delivery.text()).collect::<Vec<_>>(), ["A1", "A2", "B1"]);
        queue.ack(unacked.remove(0));
        assert_eq!(queue.deliveries(consumer)[0].text(), "A3");
    });
}

#[test]
fn two_that_choose_the_consumer_are_refused_by_name() {
    let chain = [by_key("groups").named("by-room"), plain("groups").named("by-user")];
    let refused = TestQueue::declare(chain, json!({})).err().unwrap().to_string();
    assert!(refused.contains("by-room") && refused.contains("by-user"), "{refused}");
}
