//! The states of a branch, and who may do what with it.

use super::manager::*;
use crate::rig::*;
use sluice_engine::XaErrorKind::*;
use sluice_engine::*;
use sluice_message::Table;

fn commit(number: u32, one_phase: bool) -> XaRequest {
    XaRequest::Commit { xid: xid(number), one_phase }
}

fn send(body: &str) -> Step {
    send_step(persistent("q", body))
}

#[test]
fn a_branch_is_resumed_after_another_and_joined_from_another_connection() {
    let mut rig = Rig::with(Vec::new());
    rig.work(1, [send("outer 1")]);
    rig.work(2, [send("inner")]);
    rig.xa(commit(2, true)).unwrap();
    rig.work(1, [send("outer 2")]);
    rig.request(0, Request::Close);
    rig.join(5, "ada", "");
    rig.xa_as(5, XaRequest::Start(xid(1))).unwrap();
    rig.add_as(5, 1, send("joined"));
    assert_eq!(rig.drain("q"), ["inner"]);
    rig.xa_as(5, XaRequest::Prepare(xid(1))).unwrap();
    assert!(rig.drain("q").is_empty());
    rig.commit_branch(1);
    assert_eq!(rig.drain("q"), ["outer 1", "outer 2", "joined"]);
}

#[test]
fn each_request_that_does_not_fit_gets_its_own_error_and_changes_nothing() {
    let mut rig = Rig::with(Vec::new());
    for request in
        [commit(1, false), XaRequest::Prepare(xid(1)), XaRequest::Rollback(xid(1)), XaRequest::Forget(xid(1))]
    {
        assert_eq!(kind(rig.xa(request)), Unknown);
    }
    assert_eq!(kind(rig.xa(XaRequest::Start(Xid { global: vec![0; 65].into(), ..xid(1) }))), Invalid);
    assert_eq!(rig.try_prepare(1, []), Ok(XaReply::ReadOnly));
    assert_eq!(kind(rig.xa(commit(1, false))), Unknown);
    rig.work(1, [send("a")]);
    assert_eq!(kind(rig.xa(commit(1, false))), Protocol);
    rig.xa(XaRequest::Prepare(xid(1))).unwrap();
    assert_eq!(kind(rig.xa(commit(1, true))), Protocol);
    assert_eq!(kind(rig.xa(XaRequest::Forget(xid(1)))), Protocol);

    // A client that has reconnected says all of it again.
    assert_eq!(kind(rig.xa(XaRequest::Start(xid(1)))), Duplicate);
    rig.add_as(1, 1, send("a"));
    assert_eq!(rig.xa(XaRequest::Prepare(xid(1))), Ok(XaReply::Done));
    rig.commit_branch(1);
    assert_eq!(kind(rig.xa(commit(1, false))), Unknown);
    assert_eq!(rig.drain("q"), ["a"]);
}

#[test]
fn a_bad_step_rolls_back_the_whole_branch_and_leaves_the_session_alone() {
    let mut rig = Rig::with(Vec::new());
    rig.send(&["job"]);
    let job = rig.get("q", false).unwrap();
    let lost = sluice_message::Message::new("nowhere", "", "b").unwrap();
    let error = rig.try_prepare(1, [ack_step(&job), send("a"), send_step(lost), send("c")]).unwrap_err();
    assert!(error.kind == RolledBack && error.text.contains("no exchange 'nowhere'"), "{error}");
    assert_eq!(kind(rig.try_prepare(1, [send("a"), send_step(persistent("missing", "b"))])), RolledBack);
    rig.settle(0, &job, Outcome::Requeue);
    assert_eq!(rig.drain("q"), ["job"]);
}

#[test]
fn no_part_of_a_branch_commits_once_a_connection_that_worked_in_it_is_lost() {
    let mut rig = Rig::with(Vec::new());
    rig.work(1, [send("first half")]);
    rig.join(5, "ada", "app");
    rig.xa_as(5, XaRequest::Start(xid(1))).unwrap();
    rig.add_as(5, 1, send("second half"));
    rig.tell(5, Command::Disconnect);
    assert_eq!(kind(rig.xa(XaRequest::Start(xid(1)))), RolledBack);
    assert_eq!(kind(rig.xa(XaRequest::Prepare(xid(1)))), RolledBack);
    rig.roll_back_branch(1);
    assert!(rig.drain("q").is_empty());
}

#[test]
fn a_branch_that_ended_with_its_only_connection_is_unknown_to_a_rollback() {
    let mut rig = Rig::with(Vec::new());
    rig.join(5, "ada", "app");
    rig.xa_as(5, XaRequest::Start(xid(1))).unwrap();
    rig.add_as(5, 1, send("lost"));
    rig.tell(5, Command::Disconnect);
    assert_eq!(kind(rig.xa(XaRequest::Rollback(xid(1)))), Unknown);
    assert_eq!(rig.try_prepare(1, []), Ok(XaReply::ReadOnly));
}

#[test]
fn only_the_client_that_was_lost_may_begin_its_branch_afresh() {
    let mut rig = Rig::with(Vec::new());
    for client in [5, 6] {
        rig.join(client, "ada", "app");
        rig.xa_as(client, XaRequest::Start(xid(1))).unwrap();
        rig.add_as(client, 1, send("once"));
        if client == 5 {
            rig.tell(5, Command::Disconnect);
            assert_eq!(kind(rig.xa(XaRequest::Start(xid(1)))), RolledBack);
        }
    }
    rig.xa_as(6, commit(1, true)).unwrap();
    assert_eq!(rig.drain("q"), ["once"]);
}

#[test]
fn a_rollback_gives_deliveries_back_to_their_session_or_else_to_their_queue() {
    let mut rig = Rig::with(Vec::new());
    rig.send(&["job"]);
    rig.subscribe(1, Table::new());
    let job = rig.deliveries(1).remove(0);
    for number in [1, 2] {
        rig.work(number, []);
        rig.request(1, Request::Xa(XaRequest::AddStep(xid(number), ack_step(&job)).into()));
        rig.xa(XaRequest::Prepare(xid(number))).unwrap();
        if number == 1 {
            rig.roll_back_branch(1);
            let ended = BranchEnd { xid: xid(1), returned: vec![job.tag] };
            assert!(matches!(&rig.events(1)[..], [Event::BranchEnded(end)] if **end == ended));
        }
    }
    rig.request(1, Request::Close);
    assert!(rig.drain("q").is_empty());
    rig.roll_back_branch(2);
    assert!(rig.get("q", true).unwrap().redelivered);
}

#[test]
fn a_commit_gives_the_consumer_its_room_back() {
    let mut rig = Rig::with(Vec::new());
    rig.send(&["a", "b"]);
    rig.request(1, Request::Subscribe(Subscribe { queue: "q".into(), prefetch: 1, ..Subscribe::default() }.into()));
    let first = rig.deliveries(1).remove(0);
    rig.work(1, []);
    rig.request(1, Request::Xa(XaRequest::AddStep(xid(1), ack_step(&first)).into()));
    rig.xa(XaRequest::Prepare(xid(1))).unwrap();
    assert!(rig.events(1).is_empty());
    rig.commit_branch(1);
    assert!(matches!(&rig.events(1)[..], [Event::BranchEnded(end), Event::Delivered(..)] if end.returned.is_empty()));
}

#[test]
fn a_branch_is_its_users_alone_and_an_administrators_once_it_is_prepared() {
    let mut rig = Rig::with(Vec::new());
    rig.join(5, "bob", "");
    rig.join(6, "eve", "");
    rig.xa_as(5, XaRequest::Start(xid(1))).unwrap();
    rig.add_as(5, 1, send("bob's"));
    rig.add_as(6, 1, send("eve's"));
    rig.tell(6, Command::Session(SessionId(6), Request::Xa(XaRequest::Fail(xid(1), "spite".into()).into())));
    for _ in 0..2 {
        assert_eq!(kind(rig.xa_as(6, XaRequest::Start(xid(1)))), Duplicate);
        for request in [XaRequest::Prepare(xid(1)), commit(1, true), commit(1, false), XaRequest::Rollback(xid(1))] {
            assert_eq!(kind(rig.xa_as(6, request)), Unknown);
        }
        rig.xa_as(5, XaRequest::Prepare(xid(1))).unwrap();
    }
    assert_eq!(rig.xa_as(6, XaRequest::Recover), Ok(XaReply::Xids(Vec::new())));
    assert_eq!(rig.xa_as(5, XaRequest::Recover), Ok(XaReply::Xids(vec![xid(1)])));
    assert_eq!(kind(rig.xa_as(5, XaRequest::List)), Refused);
    assert_eq!(kind(rig.xa_as(5, XaRequest::Decide { xid: xid(1), commit: true })), Refused);
    assert_eq!(rig.in_doubt(), [xid(1)]);
    rig.commit_branch(1);
    assert_eq!(rig.drain("q"), ["bob's"]);
}

#[test]
fn an_administrators_decision_is_told_until_it_is_forgotten() {
    for (commits, outcome, left) in [(true, HeuristicCommit, "result"), (false, HeuristicRollback, "job")] {
        let mut rig = Rig::with(Vec::new());
        rig.send(&["job"]);
        let job = rig.get("q", false).unwrap();
        rig.try_prepare(1, [ack_step(&job), send("result")]).unwrap();
        rig.advance(5);
        assert_eq!(rig.engine.totals().xa, XaTotals { prepared: 1, oldest_ms: 5, ..XaTotals::default() });
        let Ok(XaReply::Branches(listed)) = rig.xa(XaRequest::List) else { panic!("no list") };
        assert_eq!((listed[0].sends, listed[0].acks, &*listed[0].user, &*listed[0].queues[0]), (1, 1, "ada", "q"));
        for _ in 0..2 {
            rig.xa(XaRequest::Decide { xid: xid(1), commit: commits }).unwrap();
        }
        assert_eq!(kind(rig.xa(XaRequest::Decide { xid: xid(1), commit: !commits })), outcome);
        assert_eq!(rig.drain("q"), [left]);
        rig.checkpoint_and_crash();
        assert_eq!(rig.in_doubt(), [xid(1)]);
        assert_eq!([kind(rig.xa(commit(1, false))), kind(rig.xa(XaRequest::Rollback(xid(1))))], [outcome; 2]);
        rig.xa(XaRequest::Forget(xid(1))).unwrap();
        rig.crash();
        assert!(rig.in_doubt().is_empty() && rig.drain("q").is_empty());
    }
}
