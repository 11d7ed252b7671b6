//! Browsing, bulk actions, keys and traces.

use crate::plugins::*;
use crate::rig::*;
use sluice_abi::{Hook, Until, Verdict};
use sluice_engine::*;
use sluice_message::Table;

#[test]
fn pages_show_what_waits_in_order_and_then_the_rest() {
    let mut rig = Rig::with(Vec::new());
    rig.send(&["unacked", "a", "b", "urgent"]);
    rig.get("q", false);
    let messages = Some(vec![MessageId(4)]);
    rig.operate(AdminRequest::Bulk { queue: "q".into(), messages, action: BulkAction::SetPriority(9) });
    let (mut seen, mut after) = (Vec::new(), None);
    while seen.is_empty() || after.is_some() {
        let page = rig.operate(AdminRequest::Browse { queue: "q".into(), after, limit: 1, selector: None });
        let Reply::Page(page, next) = page else { panic!("not a page") };
        seen.extend(page.iter().map(|browsed| text(&browsed.message)));
        after = next;
    }
    assert_eq!(seen, ["urgent", "a", "b", "unacked"]);
}

#[test]
fn a_move_runs_the_chain_and_leaves_what_that_refuses() {
    let mut rig = Rig::with(vec![verdict_on(Hook::Enqueue, "bad", Verdict::Refuse, 0)]);
    rig.declare("from", Table::new());
    assert!(rig.publish(persistent("from", "bad")) && rig.publish(persistent("from", "good")));
    let moved =
        rig.operate(AdminRequest::Bulk { queue: "from".into(), messages: None, action: BulkAction::Move("q".into()) });
    let left = vec![(MessageId(1), "refused by judge".to_owned())];
    assert!(matches!(moved, Reply::Bulk(outcome) if *outcome == BulkOutcome { done: 1, left: 1, reasons: left }));
    rig.crash();
    assert_eq!([rig.drain("from"), rig.drain("q")], [["bad"], ["good"]]);
}

#[test]
fn a_long_purge_counts_all_and_frees_every_key() {
    let mut rig = Rig::with(vec![dedup(Until::Removed)]);
    (0..2_500).for_each(|number| rig.send(&[&number.to_string()]));
    assert!(matches!(rig.reply(Request::Purge("q".into())), Reply::Count(2_500)));
    assert_eq!((rig.engine.totals().keys, rig.disk.contents.len()), (0, 0));
}

#[test]
fn a_released_key_stays_free_through_a_crash() {
    let mut rig = Rig::with(vec![dedup(Until::Removed)]);
    rig.send(&["a"]);
    let destination = Destination::Queue("q".into());
    let key =
        rig.operate(AdminRequest::Key { interceptor: "once".into(), destination, key: "a".into(), release: true });
    assert!(matches!(key, Reply::Key(Some(KeyInfo { holder: MessageId(1), .. }))));
    rig.crash();
    rig.send(&["a"]);
    assert_eq!(rig.drain("q"), ["a", "a"]);
}

#[test]
fn a_trace_says_what_replaced_a_message() {
    let mut rig = Rig::with(vec![replace()]);
    rig.send(&["A1", "A2"]);
    assert_eq!(rig.traces(), ["replaces message 1 by latest", "replaced by message 2"]);
}
