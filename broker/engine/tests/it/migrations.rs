//! State moves to a new format whole or not at all.

use crate::plugins::*;
use crate::rig::*;
use sluice_engine::*;
use sluice_message::Table;
use std::sync::Arc;

const KEYS: usize = 1_500;

fn after(previous: InterceptorSpec, spec: InterceptorSpec) -> Vec<InterceptorSpec> {
    vec![InterceptorSpec { previous: Some(Arc::new(previous)), ..spec }]
}

/// Version 0 has counted many bodies in each of two queues, which are empty again.
fn counted() -> Rig {
    let mut rig = Rig::with(vec![counter(0)]);
    rig.declare("q2", Table::new());
    for queue in ["q", "q2"] {
        (0..KEYS).for_each(|key| assert!(rig.offer(Request::Publish(publish(transient(queue, &key.to_string()))))));
        rig.reply(Request::Purge(queue.into()));
    }
    rig
}

fn next(rig: &mut Rig, queue: &str, body: &str) -> String {
    assert!(rig.publish(persistent(queue, body)));
    rig.drain(queue).concat()
}

fn states(rig: &Rig) -> Vec<(u32, usize)> {
    rig.engine.stages(None, None).iter().map(|it| (it.state_version, it.state_entries as usize)).collect()
}

#[test]
fn a_crash_at_any_point_of_a_migration_or_of_a_checkpoint_loses_no_state() {
    for (rounds, checkpoint_at) in (0..14).flat_map(|rounds| [(rounds, None), (14, Some(rounds))]) {
        let mut rig = counted();
        rig.begin_install(after(counter(0), counter(1)));
        assert!(matches!(rig.engine.rollout(), Rollout::Preparing { total: 3_000, .. }));
        for round in 0..rounds {
            if Some(round) == checkpoint_at {
                rig.engine.request_checkpoint();
            }
            rig.run(1);
            assert!(states(&rig) == [(0, KEYS); 2] || states(&rig) == [(1, KEYS); 2]);
        }
        if checkpoint_at.is_some() {
            rig.settle_down();
        }
        rig.crash();
        assert_eq!((rig.engine.rollout(), states(&rig)), (Rollout::Done, vec![(1, KEYS); 2]));
        assert_eq!([next(&mut rig, "q", "0"), next(&mut rig, "q2", "999")], ["0 2", "999 2"]);
    }
}

#[test]
fn a_migration_that_fails_in_one_queue_leaves_the_old_version_in_all() {
    let mut rig = counted();
    next(&mut rig, "q2", "stuck");
    rig.install(after(counter(0), counter(1)));
    for count in 2..4 {
        let Rollout::Failed(error) = rig.engine.rollout() else { panic!("it did not fail") };
        assert!(error.text.contains("queue 'q2'") && error.text.contains("\"stuck\""), "{error}");
        assert_eq!(states(&rig), [(0, KEYS), (0, KEYS + 1)]);
        assert_eq!(next(&mut rig, "q", "7"), format!("7 {count}"));
        rig.crash();
    }
}

#[test]
fn publishers_wait_only_briefly_for_a_migration_and_other_queues_not_at_all() {
    let mut rig = counted();
    rig.declare("other", Table::new());
    rig.begin_install(vec![counter(1)]);
    let to = |queue| Request::Publish(publish(persistent(queue, "7")));
    assert!(rig.offer(to("other")) && !rig.offer(to("q")));
    rig.engine.set_time(rig.now + 250);
    assert!(rig.offer(to("q")));
    rig.settle_down();
    assert_eq!(rig.drain("q"), ["7 2"]);
}

#[test]
fn a_later_install_takes_the_place_of_one_that_is_migrating() {
    let mut rig = counted();
    rig.begin_install(vec![counter(1)]);
    rig.run(1);
    rig.install(vec![counter(0)]);
    rig.crash();
    assert_eq!((states(&rig), next(&mut rig, "q", "7")), (vec![(0, KEYS); 2], "7 2".into()));
}

#[test]
fn a_queue_that_comes_or_goes_during_a_migration_is_taken_along() {
    let mut rig = counted();
    rig.begin_install(vec![counter(1)]);
    assert!(
        rig.offer(Request::DeclareQueue(QueueSpec { name: "q3".into(), durable: true, ..QueueSpec::default() }.into()))
    );
    assert!(rig.offer(Request::Publish(publish(persistent("q3", "new")))));
    assert!(rig.offer(Request::DeleteQueue { name: "q2".into(), if_unused: false, if_empty: false }));
    rig.settle_down();
    rig.crash();
    assert_eq!((states(&rig), next(&mut rig, "q3", "new")), (vec![(1, KEYS), (1, 1)], "new 1new 2".into()));
}

#[test]
fn an_entry_keeps_its_expiry() {
    let mut rig = Rig::with(vec![counter(0)]);
    next(&mut rig, "q", "brief");
    rig.install(vec![counter(1)]);
    rig.advance(1_000);
    assert_eq!(next(&mut rig, "q", "brief"), "brief 1");
}

#[test]
fn the_later_version_migrates_a_rollback() {
    let mut rig = Rig::with(vec![counter(1)]);
    next(&mut rig, "q", "a");
    rig.install(vec![counter(0)]);
    assert_eq!(next(&mut rig, "q", "a"), "a 2");
    rig.install(vec![counter(1)]);
    rig.restart_with(after(counter(1), counter(0)));
    assert_eq!((next(&mut rig, "q", "a"), states(&rig)), ("a 3".into(), vec![(0, 1)]));
}

#[test]
fn a_change_of_format_that_no_hook_can_make_is_refused_unless_the_state_is_discarded() {
    let mut rig = Rig::with(vec![counter(0)]);
    next(&mut rig, "q", "a");
    let hookless = release("hookless", 2, &[], |_, _| Ok(()));
    let error = rig.engine.install(vec![hookless.clone()]).unwrap_err();
    assert!(error.text.contains("version 2 has no migrate hook"), "{error}");
    assert_eq!(next(&mut rig, "q", "a"), "a 2");
    rig.install(vec![InterceptorSpec { discard_state: true, ..hookless }]);
    rig.crash();
    assert_eq!(states(&rig), [(2, 0)]);
}

#[test]
fn a_start_with_no_version_that_reads_the_state_holds_the_traffic_until_there_is_one() {
    let mut rig = Rig::with(vec![counter(1)]);
    next(&mut rig, "q", "a");
    rig.restart_with(vec![counter(0)]);
    assert!(matches!(rig.engine.rollout(), Rollout::Failed(_)) && rig.engine.interceptors()[0].paused);
    assert_eq!(next(&mut rig, "q", "a"), "");
    rig.install(vec![counter(0), verdict_on(sluice_abi::Hook::Enqueue, "never", sluice_abi::Verdict::Drop, 0)]);
    assert!(rig.engine.rollout() == Rollout::Done && rig.engine.interceptors()[0].paused);
    rig.install(vec![counter(1)]);
    assert_eq!(rig.drain("q"), ["a 2"]);
}

#[test]
fn a_start_migrates_for_a_version_that_came_while_the_broker_was_down() {
    let mut rig = counted();
    rig.restart_with(vec![counter(1)]);
    assert_eq!((next(&mut rig, "q", "7"), states(&rig)), ("7 2".into(), vec![(1, KEYS); 2]));
}

#[test]
fn nothing_is_migrated_until_every_member_can_read_that() {
    let mut rig = Rig::empty(Options { feature_level: FeatureLevel::FIRST, ..Options::default() }, vec![counter(0)]);
    rig.declare("q", Table::new());
    next(&mut rig, "q", "a");
    assert!(rig.engine.install(vec![counter(1)]).unwrap_err().text.contains("upgraded"));
    rig.restart_with(vec![counter(1)]);
    rig.send(&["a"]);
    rig.engine.set_feature_level(FeatureLevel::NEWEST);
    rig.settle_down();
    assert_eq!(rig.drain("q"), ["a 2"]);
}
