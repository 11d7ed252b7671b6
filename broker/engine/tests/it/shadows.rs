//! A shadow sees what the current version sees, and decides nothing.

use crate::plugins::*;
use crate::rig::*;
use sluice_abi::{Hook, Number, Stop, Until, Verdict};
use sluice_engine::*;
use sluice_message::Table;
use std::sync::Arc;

fn beside(current: InterceptorSpec, shadow: InterceptorSpec) -> Vec<InterceptorSpec> {
    vec![InterceptorSpec { shadow: Some(Arc::new(shadow)), ..current }]
}

fn kinds(diff: &ShadowDiff) -> Vec<(&str, &str, u64)> {
    diff.kinds.iter().map(|it| (&*it.current, &*it.shadow, it.count)).collect()
}

fn await_ready(rig: &mut Rig, name: &str) {
    assert!((0..1_000).any(|_| {
        rig.advance(5);
        rig.engine.diff(name).unwrap().ready
    }));
}

/// Drops a message whose body starts as a waiting one's does.
fn by_initial() -> InterceptorSpec {
    on("initial", &[Hook::Enqueue, Hook::Restore], |hook, host| {
        let key = body(host)?;
        match host.key_claim(&key[..1], Until::Removed, 0, 0)? {
            holder if holder != 0 && hook == Hook::Enqueue => host.decide(Verdict::Drop, 0),
            _ => Ok(()),
        }
    })
}

#[test]
fn the_diff_counts_verdicts_that_differ_from_the_backlog_on_and_keeps_a_few_samples() {
    let mut rig = Rig::with(vec![dedup(Until::Removed)]);
    rig.send(&["a0"]);
    rig.install(beside(dedup(Until::Removed), by_initial()));
    let bodies = ["a1", "a2", "a3", "a4", "a5", "a6", "a7", "b0", "b1"];
    rig.send(&bodies);
    rig.send(&["a0"]);
    let diff = rig.engine.diff("once").unwrap();
    assert_eq!((diff.ready, diff.compared, diff.differing, kinds(&diff)), (true, 10, 8, vec![("pass", "drop", 8)]));
    assert_eq!(Vec::from_iter(diff.kinds[0].samples.iter().map(|it| &it.body)), bodies[..5]);
    assert_eq!(rig.drain("q")[1..], bodies);
    rig.send(&["a8"]);
    assert_eq!(rig.engine.diff("once").unwrap().differing, 8, "its keys are freed with their messages");
}

#[test]
fn it_starts_from_the_windows_of_messages_that_have_gone() {
    let mut rig = Rig::with(vec![dedup(Until::Elapsed)]);
    rig.send(&["a"]);
    rig.drain("q");
    rig.install(beside(dedup(Until::Elapsed), dedup(Until::Elapsed)));
    rig.send(&["a", "b", "b"]);
    let diff = rig.engine.diff("once").unwrap();
    assert_eq!((diff.compared, diff.differing), (3, 0));
}

#[test]
fn it_catches_up_with_migrated_state_while_traffic_goes_on_and_writes_nothing() {
    let mut rig = Rig::with(vec![counter(0)]);
    (0..3_000).for_each(|key| rig.send(&[&key.to_string()]));
    let batches = rig.disk.log.len();
    rig.install(beside(counter(0), counter(1)));
    assert!(!rig.engine.diff("app").unwrap().ready && rig.disk.log.len() == batches);
    rig.send(&["0", "999", "new"]);
    await_ready(&mut rig, "app");
    rig.send(&["0", "999", "new", "1500"]);
    let diff = rig.engine.diff("app").unwrap();
    assert_eq!((diff.compared, diff.differing, diff.error), (4, 0, None));
    rig.engine.request_checkpoint();
    rig.settle_down();
    rig.crash();
    await_ready(&mut rig, "app");
    rig.install(vec![counter(1)]);
    rig.send(&["0"]);
    assert_eq!((rig.drain("q").pop().unwrap(), rig.engine.diff("app")), ("0 4".into(), None));
}

#[test]
fn a_failed_migration_is_shown_and_harms_nothing() {
    let mut rig = Rig::with(vec![counter(0)]);
    rig.send(&["stuck"]);
    rig.install(beside(counter(0), counter(1)));
    rig.send(&["stuck"]);
    assert!(rig.engine.diff("app").unwrap().error.unwrap().contains("\"stuck\""));
    assert_eq!(rig.drain("q"), ["stuck 1", "stuck 2"]);
}

#[test]
fn whatever_it_does_changes_nothing() {
    let wild = release("wild", 0, &[Hook::Enqueue, Hook::Deliver, Hook::Timer], |hook, host| {
        let (now, first) = (host.number(Number::Now), host.queue_next(0)?);
        host.queue_remove(first, false)?;
        let message = host.message_new()?;
        host.emit(message, b"", b"q")?;
        if hook == Hook::Enqueue {
            (0..64).try_for_each(|key| host.key_claim(&[key], Until::Removed, 0, 0).map(drop))?;
            host.timer_set(b"t", now + 1)?;
        }
        match hook {
            Hook::Timer => Err(Stop),
            _ if body(host)? == b"trap" => Err(Stop),
            Hook::Enqueue if body(host)? == b"refuse" => host.decide(Verdict::Refuse, 0),
            Hook::Enqueue => host.message_set_body(0, b"edited"),
            _ => host.decide(Verdict::Drop, 0),
        }
    });
    let mut rig = Rig::with(beside(dedup(Until::Removed), wild));
    rig.send(&["a", "trap", "refuse", "a"]);
    rig.advance(10);
    assert!(rig.traces().iter().all(|trace| trace.starts_with("dropped by once")), "{:?}", rig.traces());
    assert_eq!(rig.drain("q"), ["a", "trap", "refuse"]);
    let diff = rig.engine.diff("once").unwrap();
    assert_eq!((diff.compared, diff.differing, diff.failures), (7, 7, 2));
    let edit = diff.kinds.iter().find(|it| it.shadow == "pass+edit+emit").unwrap();
    assert_eq!(edit.samples[0].shadow, "pass; body (6 bytes) = edited; emits 1");
    assert!(diff.log.iter().any(|line| line.text.contains("timer hook failed")));
    assert_eq!(rig.engine.interceptors()[0].stats.failures, 0);
}

#[test]
fn a_slow_one_is_left_out_and_nobody_waits() {
    let mut rig = Rig::with(beside(dedup(Until::Removed), slow("slow", 100_000_000, &[Hook::Enqueue], |_, _| Ok(()))));
    (0..100).for_each(|key| assert!(rig.offer(Request::Publish(publish(persistent("q", &key.to_string()))))));
    let diff = rig.engine.diff("once").unwrap();
    assert!(diff.compared < 10 && diff.compared + diff.skipped == 100, "{diff:?}");
}

#[test]
fn a_trial_goes_on_through_another_interceptors_change_and_a_retried_operation_counts_once() {
    let reads = on("reads", &[Hook::Enqueue], |_, host| {
        let first = host.queue_next(0)?;
        host.queue_read(first).map(drop)
    });
    let tried = beside(dedup(Until::Removed), by_initial());
    let mut rig = Rig::empty(Options { cache_bytes: 0, ..Options::default() }, tried.clone());
    rig.declare("q", Table::new());
    rig.send(&["a0", "a1"]);
    rig.install([tried, vec![reads]].concat());
    let reads = rig.disk.reads;
    rig.send(&["a2"]);
    let diff = rig.engine.diff("once").unwrap();
    assert_eq!((rig.disk.reads > reads, diff.compared, diff.differing), (true, 3, 2));
}

#[test]
fn a_shadow_draws_the_same_random_bytes_as_the_current_version() {
    let gives_ids = |name| {
        on(name, &[Hook::Enqueue], |_, host| {
            let mut id = [0; 16];
            host.random(&mut id);
            host.message_set_body(0, format!("{id:?}").as_bytes())
        })
    };
    let mut rig = Rig::with(beside(gives_ids("ids"), gives_ids("next")));
    rig.send(&["a", "b", "c", "d"]);
    let (diff, ids) = (rig.engine.diff("ids").unwrap(), std::collections::BTreeSet::from_iter(rig.drain("q")));
    assert_eq!((diff.compared, diff.differing, ids.len()), (3, 0, 4));
}
