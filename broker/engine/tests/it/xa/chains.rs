//! Where a branch meets plugins.

use super::manager::*;
use crate::plugins::{body, dedup, on, replace, verdict_on};
use crate::rig::*;
use sluice_abi::{Hook, Host, Stop, Until, Verdict};
use sluice_engine::*;
use sluice_message::{Message, Table};

/// Adds 1 to a number in the state, and returns what that was.
fn count_up(host: &mut dyn Host) -> Result<u8, Stop> {
    let count = host.state_get(b"count")?.map_or(0, |value| value[0]);
    host.state_put(b"count", &[count + 1], 0).map(|()| count)
}

fn counted(rig: &Rig, interceptor: &str) -> Option<u8> {
    rig.engine.state(interceptor, &Destination::Queue("q".into()), b"", None, 1).first().map(|it| it.value[0])
}

/// Takes one message, and may edit it.
fn quota(edits: bool) -> InterceptorSpec {
    on("quota", &[Hook::Enqueue], move |_, host| match count_up(host)? {
        0 if edits => host.message_set_body(0, b"masked"),
        0 => Ok(()),
        _ => host.decide(Verdict::Refuse, 0),
    })
}

#[test]
fn a_plugin_vetoes_at_prepare_and_nothing_is_left() {
    let mut rig = Rig::with(vec![dedup(Until::Removed), verdict_on(Hook::Enqueue, "bad", Verdict::Refuse, 0)]);
    let error = rig.try_prepare(1, ["good", "bad"].map(|body| send_step(persistent("q", body)))).unwrap_err();
    assert!(error.kind == XaErrorKind::RolledBack && error.text.contains("refused by judge"), "{error}");
    assert_eq!(rig.traces(), ["refused by judge"]);
    rig.send(&["good"]);
    assert_eq!((rig.in_doubt(), rig.drain("q")), (vec![], vec!["good".to_owned()]));
}

#[test]
fn a_commit_hook_vetoes_at_prepare_and_never_after_it() {
    let first_only = on("gate", &[Hook::Commit], |_, host| match count_up(host)? {
        0 => Ok(()),
        _ => host.decide(Verdict::Refuse, 0),
    });
    let mut rig = Rig::with(vec![InterceptorSpec { attach: Attach::Users(vec!["ada".into()]), ..first_only }]);
    rig.prepare(1, &["a"]);
    rig.prepare(2, &["b"]);
    rig.commit_branch(1);
    assert_eq!(kind(rig.try_prepare(3, [send_step(persistent("q", "c"))])), XaErrorKind::RolledBack);
    rig.commit_branch(2);
    assert_eq!(rig.drain("q"), ["a", "b"]);
}

#[test]
fn state_and_emits_come_with_the_commit_and_lose_no_change_that_was_made_meanwhile() {
    let audit = on("audit", &[Hook::Enqueue], |_, host| count_up(host).and_then(|_| host.emit(0, b"", b"log")));
    let mut rig = Rig::with(vec![InterceptorSpec { emit_to: vec!["queue:log".into()], ..audit }]);
    rig.declare("log", Table::new());
    rig.prepare(1, &["a", "b"]);
    rig.prepare(2, &["never"]);
    assert_eq!((counted(&rig, "audit"), rig.drain("log")), (None, vec![]));
    rig.send(&["c"]);
    rig.commit_branch(1);
    rig.roll_back_branch(2);
    let stats = rig.engine.interceptors()[0].stats;
    assert_eq!((stats.verdicts[Verdict::Pass as usize], stats.emits), (3, 3));
    rig.crash();
    assert_eq!(counted(&rig, "audit"), Some(3));
    assert_eq!(rig.drain("log"), ["c", "a", "b"]);
}

#[test]
fn a_second_sender_of_a_prepared_key_is_a_duplicate_only_if_the_first_commits() {
    for until in [Until::Removed, Until::Delivered, Until::Elapsed] {
        for commits in [true, false] {
            let mut rig = Rig::with(vec![dedup(until)]);
            rig.prepare(1, &["a"]);
            rig.send(&["a", "other", "a"]);
            assert_eq!(rig.drain("q"), ["other"]);
            assert_eq!(rig.traces()[0], format!("held: its key is reserved for the XA transaction {}", xid(1)));
            if commits {
                rig.commit_branch(1)
            } else {
                rig.roll_back_branch(1)
            }
            assert_eq!(rig.drain("q"), ["a"]);
            assert_eq!((rig.engine.totals().flow.dropped, rig.engine.totals().xa.waiting), (1 + u64::from(commits), 0));
        }
    }
}

#[test]
fn the_same_holds_for_a_key_of_an_exchange() {
    for commits in [true, false] {
        let once = on("once", &[Hook::Publish], |_, host| match host.key_claim(b"key", Until::Elapsed, 60_000, 0)? {
            0 => Ok(()),
            _ => host.decide(Verdict::Drop, 0),
        });
        let mut rig = Rig::with(vec![InterceptorSpec { attach: Attach::Exchanges(vec!["x".into()]), ..once }]);
        rig.fanout("x", &["q"]);
        let message = |body: &'static str| Message::new("x", "", body).unwrap();
        rig.try_prepare(1, [send_step(message("first"))]).unwrap();
        assert!(rig.publish(message("second")));
        rig.crash();
        assert!(rig.drain("q").is_empty());
        if commits {
            rig.commit_branch(1)
        } else {
            rig.roll_back_branch(1)
        }
        assert_eq!(rig.drain("q"), [if commits { "first" } else { "second" }]);
    }
}

#[test]
fn the_newest_of_a_key_wins_in_whatever_order_branches_commit() {
    for order in [[1, 2], [2, 1]] {
        let mut rig = Rig::with(vec![replace()]);
        rig.send(&["a0", "b0"]);
        rig.prepare(1, &["a1", "b1"]);
        rig.prepare(2, &["a2", "b2", "b3"]);
        rig.send(&["a4"]);
        order.into_iter().for_each(|number| rig.commit_branch(number));
        assert_eq!(rig.drain("q"), ["a4", "b3"]);
    }
}

#[test]
fn what_was_a_duplicate_at_prepare_stays_one() {
    let mut rig = Rig::with(vec![dedup(Until::Removed)]);
    rig.send(&["a"]);
    rig.prepare(1, &["a", "b", "b"]);
    assert_eq!(rig.drain("q"), ["a"]);
    rig.crash();
    rig.commit_branch(1);
    assert_eq!((rig.drain("q"), rig.engine.totals().flow.dropped), (vec!["b".to_owned()], 2));
}

#[test]
fn a_chain_that_has_accepted_a_message_cannot_refuse_it_at_the_commit() {
    let mut rig = Rig::with(vec![quota(false), dedup(Until::Removed)]);
    rig.prepare(1, &["promised"]);
    rig.send(&["takes the quota"]);
    rig.commit_branch(1);
    assert_eq!(rig.traces(), ["refused by quota: overruled, as the chain had accepted it before"]);
    assert_eq!(rig.engine.totals().keys, 2, "the later stages have run");
    assert_eq!(rig.drain("q"), ["takes the quota", "promised"]);

    rig.install(Vec::new());
    rig.prepare(2, &["older than the judge"]);
    rig.install(vec![verdict_on(Hook::Enqueue, "older than the judge", Verdict::Refuse, 0)]);
    rig.commit_branch(2);
    assert_eq!(rig.drain("q"), ["older than the judge"]);
}

#[test]
fn a_message_is_parked_rather_than_let_round_a_plugin() {
    let broken = on("broken", &[Hook::Enqueue], |_, host| if count_up(host)? == 0 { Ok(()) } else { Err(Stop) });
    for plugin in [quota(true), broken] {
        let mut rig = Rig::with(vec![plugin]);
        rig.prepare(1, &["secret"]);
        rig.send(&["masked"]);
        rig.commit_branch(1);
        assert_eq!([rig.drain("q"), rig.drain(FAILED_QUEUE)], [["masked"], ["secret"]]);
    }
}

#[test]
fn a_duplicate_that_can_no_longer_be_refused_is_parked() {
    let strict = on("strict", &[Hook::Enqueue], |_, host| {
        let key = body(host)?;
        if host.key_claim(&key, Until::Removed, 0, 0)? == 0 { Ok(()) } else { host.decide(Verdict::Refuse, 0) }
    });
    let mut rig = Rig::with(vec![strict]);
    rig.prepare(1, &["a"]);
    rig.prepare(2, &["a"]);
    [1, 2].into_iter().for_each(|number| rig.commit_branch(number));
    assert_eq!([rig.drain("q"), rig.drain(FAILED_QUEUE)], [["a"], ["a"]]);
}

#[test]
fn a_dead_letter_comes_with_the_commit_and_waits_for_a_prepared_key() {
    let mut rig = Rig::with(vec![dedup(Until::Removed)]);
    rig.declare("source", dead_letters_to("q"));
    assert!(rig.publish(persistent("source", "a")) && rig.publish(persistent("source", "a")));
    let tag = rig.get("source", false).unwrap().tag;
    rig.try_prepare(1, [Step::Settle(Settle { tag, multiple: false, outcome: Outcome::Reject })]).unwrap();
    rig.take("source", Outcome::Reject);
    assert!(rig.drain("q").is_empty());
    rig.crash();
    rig.commit_branch(1);
    assert_eq!((rig.drain("q"), rig.drain("source")), (vec!["a".to_owned()], vec![]));
}

#[test]
fn an_operators_move_leaves_a_message_whose_key_is_reserved() {
    let mut rig = Rig::with(vec![dedup(Until::Removed)]);
    rig.declare("source", Table::new());
    assert!(rig.publish(persistent("source", "a")));
    rig.prepare(1, &["a"]);
    let outcome = rig.bulk("source", None, BulkAction::Move("q".into()));
    assert!(outcome.reasons[0].1.contains("reserved for the XA transaction"), "{outcome:?}");
    assert_eq!(rig.drain("source"), ["a"]);
}

#[test]
fn a_transaction_that_fails_leaves_no_waiter() {
    let mut rig = Rig::with(vec![dedup(Until::Removed), verdict_on(Hook::Enqueue, "bad", Verdict::Refuse, 0)]);
    rig.prepare(1, &["a"]);
    rig.work(2, ["a", "bad"].map(|body| send_step(persistent("q", body))));
    assert!(rig.xa(XaRequest::Commit { xid: xid(2), one_phase: true }).is_err());
    assert_eq!(rig.engine.totals().xa.waiting, 0);
    rig.roll_back_branch(1);
    assert!(rig.drain("q").is_empty() && rig.disk.contents.is_empty());
}

#[test]
fn a_branch_may_resend_what_it_acks_unless_a_window_holds_the_key() {
    for (until, left) in [(Until::Removed, &["job"][..]), (Until::Elapsed, &[])] {
        for one_phase in [true, false] {
            let mut rig = Rig::with(vec![dedup(until)]);
            rig.send(&["job"]);
            let job = rig.get("q", false).unwrap();
            rig.work(1, [send_step(persistent("q", "job")), ack_step(&job)]);
            if !one_phase {
                assert_eq!(rig.xa(XaRequest::Prepare(xid(1))), Ok(XaReply::Done));
                rig.crash();
            }
            assert_eq!(rig.xa(XaRequest::Commit { xid: xid(1), one_phase }), Ok(XaReply::Done));
            assert_eq!(rig.drain("q"), left);
        }
    }
}

#[test]
fn a_local_transaction_may_resend_what_it_acks_in_any_protocol() {
    for protocol in ["openwire", "amqp", "stomp"] {
        let mut rig = Rig::with(vec![dedup(Until::Removed)]);
        rig.send(&["job"]);
        let peer = Peer { user: "bo".into(), protocol: protocol.into(), access: Access::full(), ..Peer::default() };
        rig.tell(2, Command::Connect(peer.into()));
        let ack = Step::Settle(Settle { tag: DeliveryTag(1), multiple: false, outcome: Outcome::Ack });
        for request in [
            Request::Get { queue: "q".into(), auto_ack: false },
            Request::AddStep(1, send_step(persistent("q", "job")).into()),
            Request::AddStep(1, ack.into()),
            Request::Commit(1),
        ] {
            rig.tell(2, Command::Session(SessionId(2), request));
        }
        assert_eq!(rig.drain("q"), ["job"], "{protocol}");
    }
}
