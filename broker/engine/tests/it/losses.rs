//! Nothing is discarded unless someone asked for that.

use crate::plugins::*;
use crate::rig::*;
use sluice_abi::{Field, Hook, Number, Until, Verdict};
use sluice_engine::*;
use sluice_message::{Message, Table};

#[test]
fn a_quorum_queue_stores_a_transient_message() {
    let mut rig = Rig::declaring(quorum(), Vec::new());
    assert!(rig.publish(transient("q", "kept")));
    rig.crash();
    assert_eq!(rig.drain("q"), ["kept"]);
}

#[test]
fn what_a_quorum_queue_has_stored_stays_stored_wherever_it_goes() {
    let forwards = on("forwards", &[Hook::Enqueue], |_, host| match &body(host)?[..] {
        b"emitted" => host.emit(0, b"", b"classic").and_then(|()| host.decide(Verdict::Drop, 0)),
        b"condemned" => host.decide(Verdict::DeadLetter, 0),
        _ => Ok(()),
    });
    let arguments = dead_letters_to("classic").with("x-queue-type", "quorum");
    let mut rig = Rig::declaring(arguments, vec![InterceptorSpec { emit_to: vec!["*".into()], ..forwards }]);
    rig.declare("classic", Table::new());
    let bodies = ["emitted", "condemned", "rejected", "moved"];
    bodies.into_iter().for_each(|body| assert!(rig.publish(transient("q", body))));
    rig.take("q", Outcome::Reject);
    rig.bulk("q", None, BulkAction::Move("classic".into()));
    rig.crash();
    assert_eq!(rig.drain("classic"), bodies);
}

fn on_exchange(interceptor: InterceptorSpec) -> InterceptorSpec {
    InterceptorSpec { attach: Attach::Exchanges(vec!["in".into()]), ..interceptor }
}

#[test]
fn a_transient_message_that_is_held_on_its_way_to_a_quorum_queue_is_stored() {
    let later = verdict_on(Hook::Publish, "held", Verdict::Hold, 1_700_000_001_000);
    let mut rig = Rig::declaring(quorum(), vec![on_exchange(later)]);
    rig.fanout("in", &["q"]);
    assert!(rig.publish(Message::new("in", "", "held").unwrap()));
    rig.crash();
    rig.advance(1_000);
    assert_eq!(rig.drain("q"), ["held"]);
}

#[test]
fn what_a_plugin_sends_to_no_queue_in_place_of_a_message_is_parked() {
    let emits = |hook| {
        on("emits", &[hook], |_, host| {
            host.emit(0, b"out", b"")?;
            if body(host)? == b"only a copy" { Ok(()) } else { host.decide(Verdict::Drop, 0) }
        })
    };
    let reroutes = on("reroutes", &[Hook::Publish], |_, host| {
        if body(host)? == b"only a copy" {
            return Ok(());
        }
        host.message_set(0, Field::Exchange, b"", b"\x04\x03\0\0\0out")?;
        host.decide(Verdict::Reroute, 0)
    });
    for interceptor in
        [emits(Hook::Enqueue), emits(Hook::Deliver), on_exchange(emits(Hook::Publish)), on_exchange(reroutes)]
    {
        let mut rig = Rig::with(vec![InterceptorSpec { emit_to: vec!["*".into()], ..interceptor }]);
        rig.fanout("in", &["q"]);
        rig.fanout("out", &[]);
        ["only a copy", "job"].into_iter().for_each(|body| assert!(rig.publish(Message::new("in", "", body).unwrap())));
        assert_eq!(rig.drain("q"), ["only a copy"]);
        rig.crash();
        rig.fanout("out", &["q"]);
        rig.install(Vec::new());
        assert_eq!(rig.bulk(FAILED_QUEUE, None, BulkAction::Replay).done, 1);
        assert_eq!(rig.drain("q"), ["job"]);
    }
}

#[test]
fn the_default_queue_type_goes_to_queues_that_name_none_and_could_have_it() {
    let mut rig = Rig::with(Vec::new());
    rig.engine.set_rules(VhostRules { default_queue_type: QueueKind::Quorum, ..VhostRules::default() });
    ["q", "new", "new"].into_iter().for_each(|name| rig.declare(name, Table::new()));
    rig.declare("named", Table::new().with("x-queue-type", "classic"));
    rig.reply(Request::DeclareQueue(Box::new(QueueSpec { name: "brief".into(), ..QueueSpec::default() })));
    let kinds = ["q", "new", "named", "brief"].map(|name| rig.engine.queue(name).unwrap().kind);
    assert_eq!(kinds, ["classic", "quorum", "classic", "classic"]);
}

#[test]
fn what_a_plugin_dead_letters_is_parked_if_no_queue_takes_it() {
    let nowhere = [
        (Table::new(), "there is no dead-letter exchange"),
        (Table::new().with("x-dead-letter-exchange", "gone"), "the dead-letter exchange 'gone' does not exist"),
        (dead_letters_to("missing"), "the dead-letter exchange routes it to no queue"),
    ];
    for hook in [Hook::Enqueue, Hook::Deliver, Hook::Settle] {
        for (arguments, why) in &nowhere {
            let mut rig = Rig::declaring(arguments.clone(), vec![verdict_on(hook, "bad", Verdict::DeadLetter, 0)]);
            rig.send(&["bad"]);
            rig.get("q", false).into_iter().for_each(|delivery| rig.settle(0, &delivery, Outcome::Requeue));
            assert_eq!(rig.traces().last(), Some(&format!("parked: {why}")));
            rig.crash();
            rig.install(Vec::new());
            assert_eq!(rig.bulk(FAILED_QUEUE, None, BulkAction::Replay).done, 1);
            assert_eq!(rig.drain("q"), ["bad"]);
        }
    }
}

#[test]
fn a_dead_letter_that_is_condemned_again_is_parked() {
    let mut judge = verdict_on(Hook::Enqueue, "bad", Verdict::DeadLetter, 0);
    judge.attach = Attach::Queues(vec!["*".into()]);
    let mut rig = Rig::declaring(dead_letters_to("dead"), vec![judge]);
    rig.declare("dead", dead_letters_to("q"));
    rig.send(&["bad"]);
    assert_eq!(rig.drain(FAILED_QUEUE), ["bad"]);
}

#[test]
fn only_a_delivery_limit_that_someone_set_discards() {
    for (arguments, parked) in [(quorum(), 1), (quorum().with("x-delivery-limit", 20), 0)] {
        let mut rig = Rig::declaring(arguments, Vec::new());
        rig.send(&["poison"]);
        (0..=20).for_each(|_| _ = rig.take("q", Outcome::Requeue));
        assert_eq!((rig.drain("q").len(), rig.drain(FAILED_QUEUE).len()), (0, parked));
    }
}

#[test]
fn at_least_once_dead_lettering_parks_what_has_no_target() {
    for (strategy, parked) in [("at-least-once", 1), ("at-most-once", 0)] {
        let arguments = dead_letters_to("missing").with("x-queue-type", "quorum");
        let mut rig = Rig::declaring(arguments.with("x-dead-letter-strategy", strategy), Vec::new());
        rig.send(&["job"]);
        rig.take("q", Outcome::Reject);
        assert_eq!(rig.drain(FAILED_QUEUE).len(), parked);
    }
}

#[test]
fn a_look_a_clean_close_and_a_stop_are_no_failed_deliveries() {
    let second_failure_is_fatal = on("retry", &[Hook::Settle], |_, host| match host.number(Number::DeliveryCount) {
        0 => Ok(()),
        _ => host.decide(Verdict::DeadLetter, 0),
    });
    let mut rig = Rig::declaring(quorum(), vec![second_failure_is_fatal]);
    rig.send(&["job"]);
    rig.take("q", Outcome::Release);
    rig.subscribe(1, Table::new());
    rig.request(1, Request::Close);
    rig.subscribe(1, Table::new());
    rig.engine.begin_stop();
    rig.command(Command::Disconnect);
    rig.crash();
    assert_eq!(rig.browse("q")[0].delivery_count, 1, "RabbitMQ's count has the clean close");
    rig.take("q", Outcome::Requeue);
    rig.take("q", Outcome::Release);
    rig.subscribe(1, Table::new());
    rig.command(Command::Disconnect);
    rig.connect();
    assert_eq!(rig.drain(FAILED_QUEUE), ["job"]);
}

fn reasons(outcome: &BulkOutcome) -> Vec<&str> {
    outcome.reasons.iter().map(|(_, reason)| reason.as_str()).collect()
}

#[test]
fn a_move_leaves_what_its_target_would_drop_or_make_room_for() {
    let mut rig = Rig::declaring(Table::new().with("x-max-length", 2), vec![dedup(Until::Removed)]);
    rig.declare("from", Table::new());
    rig.send(&["a"]);
    ["taken", "a", "b", "c"].into_iter().for_each(|body| assert!(rig.publish(persistent("from", body))));
    rig.get("from", false);
    let outcome = rig.bulk("from", None, BulkAction::Move("q".into()));
    let expected = ["a consumer has it", "dropped by once: duplicate of message 1", "queue 'q' in vhost '/' is full"];
    assert_eq!((outcome.done, outcome.left, reasons(&outcome)), (1, 3, expected.into()));
    rig.crash();
    assert_eq!([rig.drain("from"), rig.drain("q")], [&["taken", "a", "c"][..], &["a", "b"]]);
}

#[test]
fn a_replayed_value_does_not_replace_a_newer_one() {
    let mut rig = Rig::declaring(dead_letters_to("dead"), vec![replace()]);
    rig.declare("dead", Table::new());
    rig.send(&["A old"]);
    rig.take("q", Outcome::Reject);
    rig.send(&["A new"]);
    assert_eq!(rig.bulk("dead", None, BulkAction::Replay).left, 1);
    assert_eq!([rig.drain("dead"), rig.drain("q")], [["A old"], ["A new"]]);
}

#[test]
fn no_id_is_given_out_twice_under_one_name() {
    let mut rig = Rig::with(Vec::new());
    let mut ids = Vec::new();
    for round in 0..16 {
        let (durable, stored, crashes, deletes) = (round & 1 == 0, round & 2 == 0, round & 4 == 0, round & 8 == 0);
        let declare = Request::DeclareQueue(Box::new(QueueSpec { name: "q".into(), durable, ..QueueSpec::default() }));
        for step in 0..2 {
            if deletes || step == 0 {
                rig.reply(Request::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false });
            }
            rig.reply(declare.clone());
            if crashes {
                rig.engine.request_checkpoint();
                rig.settle_down();
                rig.crash();
                rig.reply(declare.clone());
            }
            assert!(rig.publish(if stored { persistent("q", "") } else { transient("q", "") }));
            ids.push(rig.get("q", true).unwrap().id);
        }
    }
    assert!(ids.is_sorted_by(|earlier, later| earlier < later), "{ids:?}");
    rig.send(&["never seen"]);
    assert_eq!(reasons(&rig.bulk("q", Some(vec![ids[0]]), BulkAction::Delete)), ["the queue has no such message"]);
}
