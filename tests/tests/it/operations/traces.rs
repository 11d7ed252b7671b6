//! Where did my message go?

use super::api::column;
use super::{INVOICES, start};
use serde_json::json;

#[test]
fn a_dropped_duplicate_is_found_by_its_id_with_the_reason() {
    let (_sluice, api) = start(INVOICES);
    ["other", "invoice-7", "invoice-7", "other"].into_iter().for_each(|body| api.publish("invoices", body));
    let traces = &api.get("~/traces/%2F?message=invoice-7")["items"];
    assert_eq!(column(traces, "text"), json!(["enqueued", "dropped by invoice-once: duplicate of message 2"]));
    assert_eq!(api.get("~/traces/%2F?key=invoice-7")["items"], *traces);
    assert_eq!(api.get("~/traces/%2F?message=invoice-7&everything=false")["items"], json!([traces[1]]));
    assert_eq!(traces[0]["destination"], json!({ "kind": "queue", "name": "invoices" }));
    assert_eq!(api.get("~/traces/%2F?queue=other")["items"], json!([]));
}

#[test]
fn a_tap_shows_passes_too() {
    let (_sluice, api) = start(INVOICES);
    api.publish("invoices", "unseen");
    api.post("~/tap/%2F?seconds=60", json!({})).ok();
    api.publish("invoices", "seen");
    let page = api.get("~/traces/%2F?everything=true");
    assert_eq!(column(&page["items"], "verdict"), json!(["enqueued", "pass", "enqueued"]));
    assert_eq!(column(&page["items"], "message_id"), json!(["unseen", "seen", "seen"]));
    assert_eq!(api.get(&format!("~/traces/%2F?everything=true&after={}", page["last"]))["items"], json!([]));
    assert_eq!(api.get("~/traces/%2F")["items"], json!([]));
}

#[test]
fn a_chain_counts_what_each_stage_did() {
    let (_sluice, api) = start(INVOICES);
    ["a", "a", "b"].into_iter().for_each(|body| api.publish("invoices", body));
    let stage = &api.get("~/chains/%2F/queue/invoices")[0];
    assert_eq!([&stage["interceptor"], &stage["plugin"]["name"]], ["invoice-once", "dedup"]);
    assert_eq!([&stage["stats"]["calls"], &stage["stats"]["verdicts"]["drop"], &stage["keys"]], [3, 1, 2]);
    assert_eq!(api.get("~/interceptors/%2F/invoice-once")["config"], json!({ "key": "property:message_id" }));
}
