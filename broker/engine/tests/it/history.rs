//! Where did my message go?

use crate::plugins::*;
use crate::rig::*;
use sluice_abi::{Hook, Until, Verdict};
use sluice_engine::limits::HISTORY_DELAY_MS;
use sluice_engine::*;
use sluice_message::{Message, Property, Table};

const SMALL: HistoryOptions = HistoryOptions { enabled: true, queue_bytes: 64 << 10, vhost_bytes: 256 << 10 };

fn named(queue: &str, id: &str) -> Message {
    let mut message = persistent(queue, id);
    message.set_property(Property::MessageId, Some(&id.into())).unwrap();
    message
}

fn everything() -> TraceQuery {
    TraceQuery { limit: 1_000, everything: true, ..TraceQuery::default() }
}

fn texts(rig: &Rig, query: TraceQuery) -> Vec<String> {
    rig.engine.traces(&query).iter().map(|it| format!("{}: {}", it.destination.name(), it.text)).collect()
}

fn way_of(rig: &Rig, id: &str) -> Vec<String> {
    texts(rig, TraceQuery { message: Some(id.into()), ..everything() })
}

fn by_key(rig: &Rig, key: &str) -> Vec<String> {
    texts(rig, TraceQuery { key: vec![key.into()], ..everything() })
}

fn small(chain: Vec<InterceptorSpec>) -> Rig {
    let mut rig = Rig::empty(Options { history: SMALL, checkpoint_slack_bytes: 16 << 10, ..Options::default() }, chain);
    rig.declare("q", Table::new());
    rig
}

/// Passes messages with long ids through a queue.
fn flood(rig: &mut Rig, queue: &str, count: usize) {
    for number in 0..count {
        rig.publish(named(queue, &format!("{number:0200}")));
        rig.get(queue, true);
    }
}

#[test]
fn an_acked_message_is_found_by_its_ids_and_its_key_also_after_a_crash() {
    let mut rig = Rig::with(vec![dedup(Until::Removed)]);
    ["a", "b", "a"].into_iter().for_each(|id| assert!(rig.publish(named("q", id))));
    rig.take("q", Outcome::Requeue);
    rig.take("q", Outcome::Ack);
    let way = [
        "q: enqueued",
        "q: dropped by once: duplicate of message 1",
        "q: delivered",
        "q: requeued",
        "q: delivered, attempt 2",
        "q: acked",
    ];
    let all = rig.engine.traces(&everything());
    assert_eq!(Vec::from_iter(all.iter().map(|it| it.message_id.as_deref().unwrap())).concat(), "abaaaaa");
    for _ in 0..3 {
        assert_eq!([way_of(&rig, "a"), way_of(&rig, "1"), by_key(&rig, "a")], [way; 3]);
        assert_eq!(
            texts(&rig, TraceQuery { message: Some("a".into()), key: vec!["b".into()], ..everything() }),
            [""; 0]
        );
        assert_eq!(rig.traces(), ["dropped by once: duplicate of message 1"]);
        assert_eq!(rig.engine.traces(&everything()), all);
        rig.crash();
        rig.engine.request_checkpoint();
        rig.settle_down();
    }
    rig.take("q", Outcome::Ack);
    assert_eq!(way_of(&rig, "b"), ["q: enqueued", "q: delivered", "q: acked"]);
    assert_eq!(texts(&rig, TraceQuery { after: all[6].number, ..everything() }), ["q: delivered", "q: acked"]);
}

#[test]
fn a_dead_letter_is_followed_and_a_deleted_queue_keeps_its_history() {
    let mut rig = Rig::declaring(dead_letters_to("dead"), Vec::new());
    rig.declare("dead", Table::new());
    rig.publish(named("q", "a"));
    rig.take("q", Outcome::Reject);
    rig.reply(Request::DeleteQueue { name: "dead".into(), if_unused: false, if_empty: false });
    rig.advance(HISTORY_DELAY_MS);
    rig.engine.request_checkpoint();
    rig.settle_down();
    rig.crash();
    let way = ["q: enqueued", "q: delivered", "q: rejected", "dead: enqueued (rejected)", "dead: queue-deleted"];
    assert_eq!(way_of(&rig, "a"), way);
}

#[test]
fn what_is_taken_back_or_never_synced_leaves_no_step() {
    let mut rig = Rig::with(vec![verdict_on(Hook::Enqueue, "bad", Verdict::Refuse, 0)]);
    rig.try_prepare(1, ["good", "bad"].map(|id| Step::Publish(publish(named("q", id))))).unwrap_err();
    assert_eq!(texts(&rig, everything()), ["q: refused by judge"]);
    rig.syncs = false;
    rig.request(0, Request::Publish(publish(named("q", "unconfirmed"))));
    rig.crash();
    assert_eq!(way_of(&rig, "unconfirmed"), [""; 0]);
}

#[test]
fn steps_that_store_nothing_wait_for_no_disk_and_are_stored_soon() {
    let mut rig = Rig::with(Vec::new());
    let mut message = named("q", "light");
    message.set_persistent(false);
    rig.publish(transient("q", "reserves ids"));
    let pieces = rig.disk.log.len();
    assert!(rig.publish(message));
    assert_eq!((rig.disk.log.len(), rig.engine.next_deadline()), (pieces, Some(rig.now + HISTORY_DELAY_MS)));
    rig.advance(HISTORY_DELAY_MS);
    assert_eq!((rig.disk.log.len(), rig.engine.next_deadline()), (pieces + 1, None));
    assert_eq!(way_of(&rig, "light"), ["q: enqueued"]);
    rig.crash();
    assert_eq!(way_of(&rig, "light"), ["q: enqueued: it was not stored, and the vhost has started again since"]);
}

#[test]
fn messages_that_have_had_the_same_id_are_told_apart() {
    let mut rig = Rig::empty(Options::default(), Vec::new());
    for id in ["first", "second"] {
        rig.declare("q", Table::new().with("x-queue-type", "stream"));
        rig.publish(named("q", id));
        rig.reply(Request::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false });
    }
    assert!(rig.engine.traces(&everything()).iter().all(|it| it.message == Some(MessageId(1))));
    assert_eq!([way_of(&rig, "first"), way_of(&rig, "second")], [["q: enqueued", "q: queue-deleted"]; 2]);
}

#[test]
fn a_flood_pushes_out_neither_verdicts_nor_other_queues_and_a_restart_changes_nothing() {
    let mut rig = small(vec![verdict_on(Hook::Enqueue, "bad", Verdict::Drop, 0)]);
    rig.declare("quiet", Table::new());
    [("quiet", "rare"), ("q", "early"), ("q", "bad")].into_iter().for_each(|(at, id)| _ = rig.publish(named(at, id)));
    rig.get("q", true);
    flood(&mut rig, "q", 400);
    assert!((60 << 10..68 << 10).contains(&rig.engine.totals().history_bytes));
    for busy in ["b1", "b2", "b3", "b4", "b5"] {
        rig.declare(busy, Table::new());
        flood(&mut rig, busy, 400);
    }
    for number in 0..300 {
        let name = format!("temporary-{number}");
        rig.declare(&name, Table::new());
        flood(&mut rig, &name, 1);
        rig.reply(Request::DeleteQueue { name, if_unused: false, if_empty: false });
    }
    for _ in 0..2 {
        assert!((240 << 10..=256 << 10).contains(&rig.engine.totals().history_bytes));
        assert!(rig.disk.log.iter().map(Vec::len).sum::<usize>() < 4 * SMALL.vhost_bytes);
        assert_eq!([way_of(&rig, "rare"), way_of(&rig, "bad")], [["quiet: enqueued"], ["q: dropped by judge"]]);
        assert_eq!(way_of(&rig, "early"), [""; 0]);
        assert_eq!(way_of(&rig, &format!("{:0200}", 300)).len(), 6 * 3, "each busy queue keeps its share");
        let of =
            |name: &str| texts(&rig, TraceQuery { destination: Some(Destination::Queue(name.into())), ..everything() });
        assert_eq!((of("temporary-0").len(), of("temporary-299").len()), (0, 3));
        rig.crash();
    }
}

#[test]
fn a_message_that_waited_longer_than_the_history_goes_back_is_found_by_its_delivery() {
    let mut rig = small(vec![dedup(Until::Removed)]);
    rig.publish(named("q", "patient"));
    (0..400).for_each(|number| _ = rig.publish(named("q", &format!("{number:0200}"))));
    assert_eq!(way_of(&rig, "patient"), [""; 0]);
    rig.take("q", Outcome::Ack);
    assert_eq!([way_of(&rig, "patient"), by_key(&rig, "patient")], [["q: delivered", "q: acked"]; 2]);
}

#[test]
fn whatever_checkpoints_and_crashes_come_between_the_history_has_every_synced_step_once() {
    for seed in 0..8 {
        let (mut random, mut rig) = (fastrand::Rng::with_seed(seed), Rig::with(vec![dedup(Until::Removed)]));
        for _ in 0..300 {
            match random.u8(..20) {
                0 => rig.engine.request_checkpoint(),
                1 => {
                    rig.advance(HISTORY_DELAY_MS);
                    let before = rig.engine.traces(&everything());
                    // Perhaps in the middle of a checkpoint.
                    rig.engine.request_checkpoint();
                    rig.run(random.usize(..3));
                    rig.disk.log.extend(rig.disk.log.last().filter(|_| random.bool()).cloned());
                    rig.crash();
                    assert_eq!(rig.engine.traces(&everything()), before, "seed {seed}");
                }
                2..8 => _ = rig.get("q", true),
                _ => _ = rig.publish(named("q", &random.u8(..40).to_string().repeat(random.usize(1..120)))),
            }
        }
        let numbers: Vec<_> = rig.engine.traces(&everything()).iter().map(|it| it.number).collect();
        assert!(numbers.len() > 200 && numbers.iter().copied().eq(1..=numbers.len() as u64), "seed {seed}");
    }
}

#[test]
fn a_message_in_a_steady_flow_takes_a_few_bytes() {
    let mut rig = Rig::with(vec![dedup(Until::Removed)]);
    for round in 0..50 {
        (0..100).for_each(|number| rig.send(&[&format!("{round} {number}")]));
        rig.subscribe(1, Table::new());
        let tag = rig.deliveries(1).last().unwrap().tag;
        rig.request(1, Request::Settle(Settle { tag, multiple: true, outcome: Outcome::Ack }));
        rig.request(1, Request::Close);
        rig.events(1);
    }
    assert_eq!(by_key(&rig, "0 0"), ["q: enqueued", "q: delivered", "q: acked"]);
    assert!(rig.engine.totals().history_bytes < 12 * 5_000, "{}", rig.engine.totals().history_bytes);
}

#[test]
fn without_a_history_verdicts_are_kept_in_memory_alone() {
    let history = HistoryOptions { enabled: false, ..SMALL };
    let mut rig = Rig::empty(Options { history, ..Options::default() }, vec![dedup(Until::Removed)]);
    rig.declare("q", Table::new());
    rig.send(&["a", "a"]);
    rig.drain("q");
    assert_eq!(by_key(&rig, "a"), ["q: dropped by once: duplicate of message 1"]);
    rig.crash();
    assert_eq!((texts(&rig, everything()).len(), rig.engine.last_recovered_trace()), (0, 0));
}

#[test]
fn a_key_at_an_exchange_names_the_message_that_took_it() {
    let claim = on("once", &[Hook::Publish], |_, host| host.key_claim(b"key", Until::Elapsed, 1_000, 0).map(drop));
    let mut rig = Rig::with(vec![InterceptorSpec { attach: Attach::Exchanges(vec!["*".into()]), ..claim }]);
    rig.publish(named("q", "a"));
    let found = rig.engine.traces(&TraceQuery { key: vec!["key".into()], ..everything() });
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| (&*it.verdict, it.message_id.as_deref()))),
        [("claimed", Some("a"))]
    );
}

#[test]
fn a_retried_message_carries_its_attempt_where_a_plugin_has_a_say() {
    for (chain, expected) in
        [(vec![on("retry", &[Hook::Settle], |_, _| Ok(()))], [None, Some(2), Some(3)]), (Vec::new(), [None; 3])]
    {
        let mut rig = Rig::with(chain);
        rig.send(&["job"]);
        let attempt = |_| rig.take("q", Outcome::Requeue).to_message().header("x-sluice-attempt")?.decode().as_i64();
        assert_eq!([(); 3].map(attempt), expected);
    }
}

#[test]
fn a_queue_tells_the_age_of_its_oldest_message() {
    let mut rig = Rig::with(Vec::new());
    let age = |rig: &Rig| rig.engine.queue("q").unwrap().stats.oldest_ms;
    for body in ["a", "b"] {
        rig.send(&[body]);
        rig.advance(700);
    }
    let first = rig.get("q", false).unwrap();
    assert_eq!(age(&rig), 1_400);
    rig.settle(0, &first, Outcome::Ack);
    assert_eq!(age(&rig), 700);
    rig.drain("q");
    assert_eq!(age(&rig), 0);
}
