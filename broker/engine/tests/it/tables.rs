//! The operator edits an interceptor's tables while it runs.

use crate::plugins::*;
use crate::rig::*;
use sluice_abi::{Hook, Verdict};
use sluice_engine::*;
use sluice_message::Table;

fn edit(clear: bool, rows: &[(&str, Option<&str>)]) -> AdminRequest {
    let rows = rows.iter().map(|(key, value)| (key.to_string(), value.map(String::from))).collect();
    AdminRequest::EditTable(TableEdit { interceptor: "app".into(), table: "blocked".into(), clear, rows })
}

fn blocks(hook: Hook, verdict: Verdict) -> InterceptorSpec {
    release("blocks", 0, &[hook], move |_, host| {
        let key = body(host)?;
        if host.table_get(b"blocked", &key)?.is_some() { host.decide(verdict, 0) } else { Ok(()) }
    })
}

fn keys(rig: &Rig, interceptor: &str) -> Vec<String> {
    rig.engine.table(interceptor, "blocked", None, 10).into_iter().map(|row| row.0).collect()
}

#[test]
fn every_destination_reads_the_rows_which_last_through_a_crash() {
    let mut rig = Rig::with(Vec::new());
    rig.declare("q2", Table::new());
    rig.operate(edit(false, &[("a", Some("spam")), ("b", Some("")), ("c", Some("é"))]));
    rig.install(vec![blocks(Hook::Enqueue, Verdict::Refuse)]);
    assert!(matches!(rig.operate(edit(false, &[("b", None), ("missing", None)])), Reply::Count(2)));
    rig.engine.request_checkpoint();
    rig.settle_down();
    rig.crash();
    for queue in ["q", "q2"] {
        assert_eq!(["a", "b", "c"].map(|body| rig.publish(persistent(queue, body))), [false, true, false]);
    }
    assert_eq!(rig.engine.table("app", "blocked", Some("a"), 10), [("c".into(), "é".into())]);
    assert_eq!(rig.engine.interceptors()[0].tables, [("blocked".into(), 2)]);
    rig.operate(edit(true, &[("c", Some("é")), ("d", Some(""))]));
    rig.crash();
    assert_eq!(keys(&rig, "app"), ["c", "d"]);
}

#[test]
fn an_edit_has_messages_offered_again() {
    let mut rig = Rig::with(vec![blocks(Hook::Deliver, Verdict::PassOver)]);
    rig.operate(edit(false, &[("a", Some(""))]));
    rig.subscribe(1, Table::new());
    rig.send(&["a", "b"]);
    assert_eq!(rig.received(1), ["b"]);
    rig.operate(edit(true, &[]));
    assert_eq!(rig.received(1), ["a"]);
}

#[test]
fn an_edit_past_a_limit_changes_nothing() {
    let mut rig = Rig::with(Vec::new());
    rig.operate(edit(false, &[("a", Some(""))]));
    let (large, long) = ("x".repeat(limits::MAX_TABLE_BYTES), "x".repeat(limits::MAX_STATE_KEY_BYTES + 1));
    let many = vec![("b", None); limits::MAX_TABLE_EDIT_ROWS + 1];
    for (session, rows) in (1..).zip([&[("b", Some("")), ("c", Some(&*large))][..], &[(&*long, Some(""))], &many]) {
        rig.request(session, Request::Admin(edit(true, rows).into()));
        assert!(matches!(&rig.events(session)[..], [Event::Failed(it)] if it.error.text.contains("at most")));
    }
    assert_eq!(keys(&rig, "app"), ["a"]);
}

#[test]
fn the_rows_follow_a_renaming_and_go_with_the_state() {
    let spec = blocks(Hook::Enqueue, Verdict::Refuse);
    let mut rig = Rig::with(vec![spec.clone()]);
    rig.operate(edit(false, &[("a", Some(""))]));
    rig.restart_with(vec![InterceptorSpec { name: "heir".into(), renamed_from: Some("app".into()), ..spec }]);
    assert!(!rig.publish(persistent("q", "a")) && keys(&rig, "app").is_empty());
    rig.install(Vec::new());
    assert_eq!(keys(&rig, "heir"), ["a"]);
    rig.operate(AdminRequest::DropState { interceptor: "heir".into() });
    rig.crash();
    assert!(keys(&rig, "heir").is_empty());
}
