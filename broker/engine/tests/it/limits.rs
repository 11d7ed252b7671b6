//! One operation does a bounded amount of work, and loses nothing at the bound.

use crate::plugins::*;
use crate::rig::*;
use sluice_abi::Hook;
use sluice_engine::limits::{DELIVERY_WINDOW_BYTES, MAX_CAUSED_COPIES};
use sluice_engine::*;
use sluice_message::{Message, Table};

/// Offers a message to so many full queues, each of which dead-letters to them all.
fn cycle_of_full_queues(count: usize) -> Rig {
    let mut rig = Rig::with(Vec::new());
    let names: Vec<_> = (0..count).map(|number| format!("full.{number}")).collect();
    let full = Table::new().with("x-max-length", 0).with("x-overflow", "reject-publish-dlx");
    names.iter().for_each(|name| rig.declare(name, full.clone().with("x-dead-letter-exchange", "all")));
    rig.fanout("all", &names.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(!rig.publish(Message::new("all", "", "one too many").unwrap()));
    rig
}

#[test]
fn each_full_queue_of_a_cycle_dead_letters_a_message_once() {
    let mut rig = cycle_of_full_queues(9);
    assert_eq!(rig.engine.totals().flow.refused, 9 + 9 * 8);
    assert!(rig.drain(FAILED_QUEUE).is_empty());
}

#[test]
fn dead_letters_beyond_the_budget_are_parked() {
    let rig = cycle_of_full_queues(300);
    let totals = rig.engine.totals();
    assert!(totals.flow.refused as usize <= MAX_CAUSED_COPIES + 600);
    assert_eq!(totals.depth.ready as usize, 300 - MAX_CAUSED_COPIES.div_ceil(299));
}

#[test]
fn a_get_waits_until_earlier_answers_are_written() {
    let mut rig = Rig::with(Vec::new());
    rig.send(&[&"x".repeat(DELIVERY_WINDOW_BYTES), "next"]);
    let get = || Command::Session(SessionId(0), Request::Get { queue: "q".into(), auto_ack: false });
    assert!(rig.engine.execute(CLIENT, get()).is_none());
    assert!(rig.engine.execute(CLIENT, get()).is_some());
    let wakeups = rig.engine.wakeups();
    rig.settle_down();
    assert!(rig.engine.wakeups() != wakeups && rig.engine.execute(CLIENT, get()).is_none());
}

/// Settles ten bodies of 1 KiB that are on disk, in a transaction that may take 4 KiB. Says if it was committed.
fn commits(outcome: Outcome, chain: Vec<InterceptorSpec>) -> bool {
    let mut rig = Rig::empty(Options { cache_bytes: 0, max_transaction_bytes: 4 << 10, ..Options::default() }, chain);
    rig.declare("dead", Table::new());
    rig.declare("q", dead_letters_to("dead"));
    rig.send(&[&*"x".repeat(1 << 10); 10]);
    let tag = (0..10).filter_map(|_| rig.get("q", false)).last().unwrap().tag;
    rig.request(0, Request::AddStep(0, Box::new(Step::Settle(Settle { tag, multiple: true, outcome }))));
    let committed = matches!(rig.call(Request::Commit(0)), Event::Reply(_));
    assert_eq!(rig.engine.totals().depth.ready, if committed { 0 } else { 10 });
    committed
}

#[test]
fn the_bodies_that_a_commit_must_read_count_towards_its_size() {
    assert!(commits(Outcome::Ack, Vec::new()));
    assert!(!commits(Outcome::Reject, Vec::new()));
    assert!(!commits(Outcome::Ack, vec![on("watcher", &[Hook::Remove], |_, _| Ok(()))]));
}
