//! Where a branch meets a queue's limits and life, and its own limits.

use super::manager::*;
use crate::plugins::dedup;
use crate::rig::*;
use sluice_abi::Until;
use sluice_engine::limits::{MAX_PREPARED_BRANCHES_OF_USER, MAX_TRANSACTIONS};
use sluice_engine::*;
use sluice_message::Table;

fn at_most(length: i64) -> Table {
    Table::new().with("x-max-length", length).with("x-overflow", "reject-publish")
}

#[test]
fn a_queue_keeps_room_for_what_is_prepared_and_vetoes_what_would_not_fit() {
    let mut rig = Rig::declaring(at_most(3), Vec::new());
    rig.prepare(1, &["a"]);
    rig.prepare(2, &["never"]);
    rig.crash();
    assert!(rig.try_prepare(3, ["x", "y"].map(|it| send_step(persistent("q", it)))).unwrap_err().text.contains("full"));
    assert!(rig.publish(persistent("q", "b")) && !rig.publish(persistent("q", "too many")));
    rig.roll_back_branch(2);
    rig.send(&["c"]);
    rig.commit_branch(1);
    assert_eq!(rig.drain("q"), ["b", "c", "a"]);
    rig.send(&["all", "are", "free"]);
}

#[test]
fn a_limit_that_comes_later_does_not_keep_a_prepared_message_out() {
    let mut rig = Rig::with(Vec::new());
    rig.send(&["a"]);
    rig.prepare(1, &["b"]);
    let definition = Table::new().with("max-length", 1_i64).with("overflow", "reject-publish");
    let (name, pattern, apply_to) = ("short".into(), "^q$".into(), "queues".into());
    rig.operate(AdminRequest::SetPolicy(Policy { name, pattern, apply_to, priority: 0, definition }));
    rig.commit_branch(1);
    assert_eq!(rig.drain("q"), ["a", "b"]);
}

#[test]
fn those_who_wait_for_a_key_count_against_the_queues_limit() {
    let mut rig = Rig::declaring(at_most(2), vec![dedup(Until::Removed)]);
    rig.prepare(1, &["a"]);
    assert!(rig.publish(persistent("q", "a")) && !rig.publish(persistent("q", "a")));
}

#[test]
fn neither_a_time_to_live_nor_a_purge_reaches_into_a_branch() {
    let mut rig = Rig::declaring(Table::new().with("x-message-ttl", 100_i64), Vec::new());
    rig.send(&["job"]);
    let job = rig.get("q", false).unwrap();
    rig.try_prepare(1, [ack_step(&job), send_step(persistent("q", "result"))]).unwrap();
    rig.advance(1_000);
    rig.crash();
    assert!(matches!(rig.reply(Request::Purge("q".into())), Reply::Count(0)));
    rig.commit_branch(1);
    assert_eq!(rig.drain("q"), ["result"]);
    assert_eq!(rig.engine.totals().flow.removed[sluice_abi::Removal::Acked as usize], 2);
}

#[test]
fn a_commit_parks_what_has_lost_its_queue() {
    let mut rig = Rig::with(vec![dedup(Until::Removed)]);
    rig.send(&["job"]);
    let job = rig.get("q", false).unwrap();
    rig.try_prepare(1, [ack_step(&job), send_step(persistent("q", "result"))]).unwrap();
    rig.send(&["result"]);
    rig.reply(Request::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false });
    rig.checkpoint_and_crash();
    rig.declare("another with its number", Table::new());
    assert!(rig.publish(persistent("another with its number", "innocent")));
    rig.crash();
    rig.commit_branch(1);
    assert_eq!([rig.drain(FAILED_QUEUE), rig.drain("another with its number")], [["result"], ["innocent"]]);
    assert!(rig.disk.contents.is_empty());
}

#[test]
fn a_stream_gives_its_offsets_at_the_commit_and_a_groups_ack_is_refused_by_name() {
    let mut rig = Rig::declaring(Table::new().with("x-queue-type", "stream"), Vec::new());
    rig.prepare(1, &["late"]);
    rig.send(&["early"]);
    rig.commit_branch(1);
    let arguments = Table::new().with("x-stream-offset", "first").with("x-stream-group", "g");
    let subscribe = Subscribe { queue: "q".into(), prefetch: 9, arguments, ..Subscribe::default() };
    rig.request(0, Request::Subscribe(subscribe.into()));
    let read = rig.deliveries(0);
    let offsets: Vec<_> = read.iter().map(|it| (it.id.0 - 1, text(&it.to_message()))).collect();
    assert_eq!(offsets, [(0, "early".to_owned()), (1, "late".to_owned())]);
    assert!(rig.try_prepare(2, [ack_step(&read[0])]).unwrap_err().text.contains("x-stream-group"));
    rig.work(3, [ack_step(&read[0])]);
    rig.xa(XaRequest::Commit { xid: xid(3), one_phase: true }).unwrap();
    assert_eq!(rig.engine.queue("q").unwrap().groups, [("g".to_owned(), 1)]);
}

#[test]
fn a_user_has_only_so_many_branches_open_or_in_doubt() {
    let mut rig = Rig::with(Vec::new());
    let (most, open) = (MAX_PREPARED_BRANCHES_OF_USER as u32, MAX_TRANSACTIONS as u32);
    (0..most).for_each(|number| rig.prepare(number, &["a"]));
    assert!(rig.try_prepare(most, [send_step(persistent("q", "a"))]).unwrap_err().text.contains("in doubt"));
    rig.checkpoint_and_crash();
    assert_eq!(rig.in_doubt().len(), most as usize);
    rig.roll_back_branch(0);
    rig.prepare(0, &["a"]);
    (most..most + open).for_each(|number| rig.work(number, []));
    assert_eq!(kind(rig.xa(XaRequest::Start(xid(most + open)))), XaErrorKind::Limit);
    assert!(rig.xa(XaRequest::Prepare(xid(most + open))).unwrap_err().text.contains("open XA transactions"));
    rig.roll_back_branch(most + open);
}

#[test]
fn open_branches_count_against_their_connections_bytes() {
    let mut rig = Rig::empty(Options { max_transaction_bytes: 2_000, ..Options::default() }, Vec::new());
    rig.declare("q", Table::new());
    let large = || [send_step(persistent("q", &"x".repeat(1_000)))];
    rig.work(1, large());
    assert!(rig.try_prepare(2, large()).unwrap_err().text.contains("at most 2000 bytes"));
    rig.xa(XaRequest::Prepare(xid(1))).unwrap();
    rig.try_prepare(3, large()).unwrap();
}
