//! What takes effect when a chain drops, refuses, fails, changes or takes too long.

use crate::plugins::*;
use crate::rig::*;
use sluice_abi::{FOREVER, Hook, Number, Placement, Stop, Until, Verdict};
use sluice_engine::*;
use sluice_message::{Property, Table};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Keeps each body as a key of its state.
fn recorder() -> InterceptorSpec {
    on("recorder", &[Hook::Enqueue], |_, host| {
        let key = body(host)?;
        host.state_put(&key, b"seen", 0)
    })
}

fn recorded(rig: &Rig, interceptor: &str) -> Vec<String> {
    let entries = rig.engine.state(interceptor, &Destination::Queue("q".into()), b"", None, 100);
    entries.iter().map(|entry| String::from_utf8_lossy(&entry.key).into_owned()).collect()
}

#[test]
fn a_refusal_and_a_drop_take_back_what_earlier_interceptors_did() {
    for (verdict, confirmed) in [(Verdict::Refuse, false), (Verdict::Drop, true)] {
        let mut rig = Rig::with(vec![recorder(), dedup(Until::Elapsed), verdict_on(Hook::Enqueue, "bad", verdict, 0)]);
        assert_eq!(rig.publish(persistent("q", "bad")), confirmed);
        rig.send(&["good"]);
        rig.crash();
        assert_eq!(recorded(&rig, "recorder"), ["good"]);
        assert_eq!(rig.engine.totals().keys, 1);
    }
}

#[test]
fn a_full_queue_aborts_a_transaction_with_its_acks_and_its_state() {
    let mut rig = Rig::empty(Options::default(), vec![recorder()]);
    rig.declare("q", Table::new().with("x-max-length", 1).with("x-overflow", "reject-publish"));
    rig.send(&["first"]);
    let tag = rig.get("q", false).unwrap().tag;
    let ack = Step::Settle(Settle { tag, multiple: false, outcome: Outcome::Ack });
    for step in [ack, Step::Publish(publish(persistent("q", "fits"))), Step::Publish(publish(persistent("q", "over")))]
    {
        rig.request(0, Request::AddStep(1, Box::new(step)));
    }
    assert!(matches!(rig.call(Request::Commit(1)), Event::Failed(failure) if failure.error.text.contains("is full")));
    rig.crash();
    assert_eq!((recorded(&rig, "recorder"), rig.drain("q")), (vec!["first".into()], vec!["first".into()]));
}

#[test]
fn a_message_that_fails_at_deliver_is_parked_and_can_be_replayed() {
    let breaks = on("breaks", &[Hook::Deliver], |_, host| if body(host)? == b"bad" { Err(Stop) } else { Ok(()) });
    let mut rig = Rig::with(vec![breaks]);
    rig.send(&["bad", "good"]);
    assert_eq!(rig.drain("q"), ["good"]);
    rig.install(Vec::new());
    rig.operate(AdminRequest::Bulk { queue: FAILED_QUEUE.into(), messages: None, action: BulkAction::Replay });
    assert_eq!(rig.get("q", true).unwrap().to_message().headers().count(), 0);
}

#[test]
fn an_observer_is_traced_and_changes_nothing() {
    let mut rig = Rig::with(vec![InterceptorSpec { observe: true, ..dedup(Until::Removed) }]);
    rig.send(&["a", "a"]);
    assert_eq!(rig.traces(), ["dropped by once: duplicate of message 1 (observed, not applied)"]);
    assert_eq!(rig.drain("q"), ["a", "a"]);
}

#[test]
fn a_priority_is_traced_in_its_turn_and_shares_the_fate_of_its_message() {
    let raise = |name, level| on(name, &[Hook::Enqueue], move |_, host| host.place(Placement::Priority, level));
    let placed = |id| vec![("priority 0 to 4 by first", id), ("priority 4 to 7 by second", id)];
    for (verdict, expected) in [
        (Verdict::Pass, placed(Some(1))),
        (Verdict::Drop, [placed(None), vec![("dropped by judge", None)]].concat()),
        (Verdict::Refuse, vec![("refused by judge", None)]),
    ] {
        let judge = verdict_on(Hook::Enqueue, "body", verdict, 0);
        let mut rig = Rig::with(vec![raise("first", 4), raise("same", 4), raise("second", 7), judge]);
        let mut message = persistent("q", "body");
        message.set_property(Property::MessageId, Some(&"order-1".into())).unwrap();
        rig.publish(message);
        let query = TraceQuery { limit: 9, message: Some("order-1".into()), ..TraceQuery::default() };
        let traces = rig.engine.traces(&query);
        assert_eq!(Vec::from_iter(traces.iter().map(|it| (&*it.text, it.message.map(|id| id.0)))), expected);
        assert_eq!(
            rig.get("q", true).and_then(|got| got.to_message().priority()),
            (verdict == Verdict::Pass).then_some(7)
        );
    }
}

#[test]
fn a_new_interceptor_claims_the_keys_of_a_backlog_on_disk() {
    let mut rig = Rig::empty(Options { cache_bytes: 4 << 10, ..Options::default() }, Vec::new());
    rig.declare("q", Table::new());
    let bodies: Vec<_> = (0..3_000).map(|number| number.to_string()).collect();
    bodies.iter().for_each(|body| rig.send(&[body]));
    rig.engine.install(vec![dedup(Until::Removed)]).unwrap();
    assert!(rig.engine.queue("q").unwrap().restoring);
    rig.send(&["2999", "0"]);
    assert_eq!(rig.drain("q"), bodies);
}

#[test]
fn a_removed_interceptor_lets_go_of_its_holds_and_leaves_its_state() {
    let mut rig = Rig::with(vec![recorder(), verdict_on(Hook::Enqueue, "held", Verdict::Hold, FOREVER)]);
    rig.send(&["held", "free"]);
    rig.crash();
    assert_eq!(rig.drain("q"), ["free"]);
    rig.install(Vec::new());
    assert_eq!(rig.drain("q"), ["held"]);
    rig.install(vec![InterceptorSpec { name: "heir".into(), renamed_from: Some("recorder".into()), ..recorder() }]);
    rig.crash();
    assert_eq!(recorded(&rig, "heir"), ["free", "held"]);
}

#[test]
fn a_failed_timer_is_retried_later_and_then_fires_once() {
    let reminder = on("reminder", &[Hook::Enqueue, Hook::Timer], |hook, host| {
        let now = host.number(Number::Now);
        match hook {
            Hook::Enqueue if body(host)? == b"start" => host.timer_set(b"t", now + 10),
            Hook::Enqueue => Ok(()),
            _ => {
                let message = host.message_new()?;
                host.emit(message, b"", b"q")?;
                if now % 1_000_000 < 1_000 { Err(Stop) } else { Ok(()) }
            }
        }
    });
    let mut rig = Rig::with(vec![reminder]);
    rig.send(&["start"]);
    rig.advance(10);
    rig.crash();
    rig.advance(999);
    assert_eq!(rig.drain("q"), ["start"]);
    rig.advance(1);
    rig.crash();
    rig.advance(1_000_000);
    assert_eq!(rig.drain("q"), [""]);
}

#[test]
fn a_timer_that_waits_for_a_body_is_not_run_again_until_that_is_read() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let reads = on("reads", &[Hook::Enqueue, Hook::Timer], move |hook, host| {
        if hook == Hook::Enqueue {
            return host.timer_set(b"t", 1_700_000_000_010);
        }
        counter.fetch_add(1, Relaxed);
        host.queue_read(1)?;
        host.state_put(b"read", b"", 0)
    });
    let mut rig = Rig::with(vec![reads]);
    rig.send(&["on disk"]);
    rig.crash();
    rig.advance(10);
    assert_eq!((recorded(&rig, "reads"), calls.load(Relaxed)), (vec!["read".into()], 2));
}

#[test]
fn emits_stop_at_their_depth_and_need_leave_to_go_elsewhere() {
    let forwards = |to: &'static str| on("forwards", &[Hook::Enqueue], move |_, host| host.emit(0, b"", to.as_bytes()));
    let mut rig = Rig::with(vec![forwards("q")]);
    rig.send(&["echo"]);
    assert_eq!((rig.drain("q").len(), rig.drain(FAILED_QUEUE).len()), (8, 1));
    rig.declare("other", Table::new());
    rig.install(vec![forwards("other")]);
    assert!(!rig.publish(persistent("q", "refused")));
    rig.install(vec![InterceptorSpec { emit_to: vec!["queue:oth*".into()], ..forwards("other") }]);
    rig.send(&["sent"]);
    assert_eq!(rig.drain("other"), ["sent"]);
}

#[test]
fn a_slow_interceptor_gets_a_quarter_of_the_time_only_while_others_want_it() {
    // Each round offers one message to each queue; a call of the slow one takes a millisecond.
    let share = |rival: bool| {
        let mut rig = Rig::with(vec![slow("slow", 1_000_000, &[Hook::Enqueue], |_, _| Ok(()))]);
        rig.declare("other", Table::new());
        let offer = |rig: &mut Rig, queue| {
            let request = Request::Publish(publish(transient(queue, "")));
            rig.engine.execute(CLIENT, Command::Session(SessionId(1), request)).is_none()
        };
        let round = |_: &u32| {
            rig.advance(1);
            assert!(!rival || offer(&mut rig, "other"));
            offer(&mut rig, "q")
        };
        (0..1_000).filter(round).count()
    };
    assert_eq!(share(false), 1_000);
    assert!((240..=270).contains(&share(true)), "{}", share(true));
}
