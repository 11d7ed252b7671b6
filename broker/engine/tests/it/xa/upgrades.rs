//! Where a branch meets an interceptor that is paused, shadowed, migrated, swapped or removed.

use super::manager::*;
use crate::plugins::{body, counter, dedup, on, replace};
use crate::rig::*;
use sluice_abi::{Hook, Until, Verdict};
use sluice_engine::*;
use sluice_message::{Message, Table};
use std::sync::Arc;

fn commit(number: u32) -> Request {
    Request::Xa(XaRequest::Commit { xid: xid(number), one_phase: false }.into())
}

fn at_exchange(spec: InterceptorSpec) -> InterceptorSpec {
    InterceptorSpec { attach: Attach::Exchanges(vec!["x".into()]), ..spec }
}

fn through_exchange(body: &str) -> Message {
    let mut message = Message::new("x", "", body.to_owned()).unwrap();
    message.set_persistent(true);
    message
}

#[test]
fn a_commit_does_not_wait_for_a_pause_and_its_messages_keep_their_place() {
    for crashes in [false, true] {
        let mut rig = Rig::with(vec![counter(0)]);
        rig.prepare(1, &["b", "c"]);
        rig.pause("app", true);
        rig.send(&["a"]);
        rig.commit_branch(1);
        rig.send(&["d"]);
        if crashes {
            rig.checkpoint_and_crash();
        }
        assert_eq!((rig.in_doubt().len(), rig.drain("q").len(), rig.engine.interceptors()[0].held_back), (0, 0, 4));
        rig.pause("app", false);
        assert_eq!(rig.drain("q"), ["a 1", "b 1", "c 1", "d 1"]);
        assert!(rig.disk.contents.is_empty());
    }
}

#[test]
fn a_commit_during_a_pause_puts_no_stale_value_over_a_newer_one() {
    for is_sent_before_the_pause in [false, true] {
        let mut rig = Rig::with(vec![replace()]);
        rig.prepare(1, &["p1"]);
        rig.pause("latest", !is_sent_before_the_pause);
        rig.send(&["p2"]);
        rig.pause("latest", true);
        rig.commit_branch(1);
        rig.crash();
        rig.pause("latest", false);
        assert_eq!(rig.drain("q"), ["p2"]);
    }
}

#[test]
fn a_rollback_during_a_pause_lets_no_waiter_past_the_interceptor() {
    let mut rig = Rig::with(vec![replace()]);
    rig.prepare(1, &["p1"]);
    rig.send(&["p2", "p3"]);
    rig.pause("latest", true);
    rig.send(&["p4", "other"]);
    rig.roll_back_branch(1);
    assert!(rig.drain("q").is_empty());
    rig.pause("latest", false);
    assert_eq!(rig.drain("q"), ["p4", "other"]);
}

#[test]
fn the_vote_and_the_room_of_a_branch_last_through_a_pause() {
    let arguments = Table::new().with("x-max-length", 2).with("x-overflow", "reject-publish");
    let mut rig = Rig::declaring(arguments, vec![on("judge", &[Hook::Enqueue], |_, _| Ok(()))]);
    rig.prepare(1, &["promised"]);
    rig.pause("judge", true);
    assert_eq!(["a", "b"].map(|body| rig.publish(persistent("q", body))), [true, false]);
    rig.commit_branch(1);
    let stricter = on("stricter", &[Hook::Enqueue], |_, host| match &body(host)?[..] {
        b"promised" => host.decide(Verdict::Refuse, 0),
        _ => Ok(()),
    });
    rig.install(vec![InterceptorSpec { name: "judge".into(), ..stricter }]);
    rig.pause("judge", false);
    assert_eq!(rig.drain("q"), ["a", "promised"]);
}

#[test]
fn a_commit_waits_where_going_on_would_cost_it_its_keys() {
    let mut rig = Rig::with(vec![at_exchange(on("gate", &[Hook::Publish], |_, _| Ok(()))), replace()]);
    rig.fanout("x", &["q"]);
    assert_eq!(rig.try_prepare(1, [send_step(through_exchange("p1"))]), Ok(XaReply::Done));
    rig.pause("gate", true);
    assert!(rig.publish(through_exchange("p2")));
    assert!(!rig.offer(commit(1)) && rig.engine.waits_for_resume());
    rig.pause("gate", false);
    rig.commit_branch(1);
    assert_eq!(rig.drain("q"), ["p2"]);
}

#[test]
fn what_was_committed_to_a_paused_exchange_goes_on_or_is_parked() {
    for deletes in [false, true] {
        let mut rig = Rig::with(vec![at_exchange(on("gate", &[Hook::Publish], |_, _| Ok(())))]);
        rig.fanout("x", &["q"]);
        assert_eq!(rig.try_prepare(1, [send_step(through_exchange("a"))]), Ok(XaReply::Done));
        rig.pause("gate", true);
        rig.commit_branch(1);
        assert!(rig.drain("q").is_empty());
        if deletes {
            rig.reply(Request::DeleteExchange { name: "x".into(), if_unused: false });
        }
        rig.pause("gate", false);
        assert_eq!(rig.drain(if deletes { FAILED_QUEUE } else { "q" }), ["a"]);
    }
}

#[test]
fn a_prepare_and_the_commit_of_a_hooked_ack_wait_for_a_pause() {
    let mut rig = Rig::with(vec![on("tally", &[Hook::Enqueue, Hook::Settle], |_, _| Ok(()))]);
    rig.send(&["job"]);
    let job = rig.get("q", false).unwrap();
    assert_eq!(rig.try_prepare(1, [ack_step(&job)]), Ok(XaReply::Done));
    rig.work(2, [send_step(persistent("q", "a"))]);
    rig.pause("tally", true);
    assert!(!rig.offer(commit(1)) && !rig.offer(Request::Xa(XaRequest::Prepare(xid(2)).into())));
    assert_eq!(rig.in_doubt(), [xid(1)]);
    rig.pause("tally", false);
    assert_eq!(rig.xa(XaRequest::Prepare(xid(2))), Ok(XaReply::Done));
    rig.commit_branch(2);
    rig.request(0, commit(1));
    rig.crash();
    assert_eq!((rig.in_doubt(), rig.drain("q")), (vec![], vec!["a".to_owned()]));
}

#[test]
fn a_branch_commits_on_the_state_as_it_was_migrated_since_or_without_its_interceptor() {
    let mut rig = Rig::with(vec![counter(0)]);
    rig.send(&["a"]);
    (1..=3).for_each(|number| rig.prepare(number, &["a"]));
    rig.install(vec![counter(1)]);
    rig.commit_branch(1);
    rig.crash();
    rig.install(vec![counter(0)]);
    rig.commit_branch(2);
    rig.install(Vec::new());
    rig.commit_branch(3);
    assert_eq!(rig.drain("q"), ["a 1", "a 2", "a 3", "a"]);
}

#[test]
fn a_commit_in_the_midst_of_a_migration_is_counted_once() {
    let mut rig = Rig::with(vec![counter(0)]);
    (0..3_000).for_each(|number| rig.send(&[&number.to_string()]));
    rig.reply(Request::Purge("q".into()));
    rig.prepare(1, &["0"]);
    rig.begin_install(vec![counter(1)]);
    assert!(!rig.offer(commit(1)));
    rig.engine.set_time(rig.now + 250);
    assert!(rig.offer(commit(1)) && matches!(rig.engine.rollout(), Rollout::Preparing { .. }));
    rig.settle_down();
    rig.send(&["0"]);
    assert_eq!(rig.drain("q"), ["0 2", "0 3"]);
}

#[test]
fn a_shadow_has_no_vote_and_sees_a_message_once() {
    let remembers = on("shadow", &[Hook::Enqueue], |_, host| {
        host.state_put(b"seen", b"", 0)?;
        host.key_claim(b"all", Until::Removed, 0, 0)?;
        host.decide(Verdict::Drop, 0)
    });
    let mut rig = Rig::with(vec![InterceptorSpec { shadow: Some(Arc::new(remembers)), ..dedup(Until::Removed) }]);
    rig.send(&["a"]);
    rig.prepare(1, &["a", "b"]);
    rig.send(&["c"]);
    assert_eq!(rig.drain("q"), ["a", "c"]);
    rig.commit_branch(1);
    assert_eq!((rig.drain("q"), rig.engine.diff("once").unwrap().compared), (vec!["b".to_owned()], 4));
}
