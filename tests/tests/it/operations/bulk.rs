//! Browsing, and working on chosen messages and keys.

use super::api::column;
use super::{Api, INVOICES, listed_guest, start, user};
use serde_json::{Value, json};

fn operate(api: &Api, queue: &str, operation: Value) -> Value {
    api.post(&format!("~/messages/%2F/{queue}"), operation).ok()["count"].clone()
}

#[tokio::test]
async fn browsing_page_by_page_takes_and_reorders_nothing() {
    let (sluice, api) = start(INVOICES);
    let sent = ["a", "b", "c", "d", "e"];
    sent.into_iter().for_each(|body| api.publish("other", body));

    let (mut seen, mut after) = (Vec::new(), Some(String::new()));
    while let Some(cursor) = after {
        let page = api.get(&format!("~/messages/%2F/other?limit=2&after={cursor}"));
        seen.extend(column(&page["items"], "payload").as_array().unwrap().clone());
        after = page["next"].as_str().map(String::from);
    }
    assert_eq!(seen, sent);
    let first = sluice.client().await.get("other").await.unwrap();
    assert_eq!((&first.data[..], first.redelivered), (&b"a"[..], false));
}

#[test]
fn chosen_messages_are_deleted_reprioritised_and_moved() {
    let (_sluice, api) = start(INVOICES);
    ["a", "b", "c", "d"].into_iter().for_each(|body| api.publish("invoices", body));
    assert_eq!(operate(&api, "invoices", json!({ "action": "delete", "messages": [1, 99] })), 1);
    assert_eq!(operate(&api, "invoices", json!({ "action": "set_priority", "priority": 9, "messages": [4] })), 1);
    assert_eq!(operate(&api, "invoices", json!({ "action": "move", "to": "other", "messages": [2] })), 1);
    assert_eq!(operate(&api, "invoices", json!({ "action": "delete", "messages": [] })), 0);
    assert_eq!([api.bodies("invoices"), api.bodies("other")], [json!(["d", "c"]), json!(["b"])]);

    api.publish("invoices", "a");
    assert_eq!(api.bodies("invoices"), json!(["d", "c", "a"]), "a deleted message frees its key");
}

#[test]
fn a_dead_letter_is_replayed_to_where_it_came_from() {
    let (_sluice, api) = start(INVOICES);
    let arguments = json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "other" });
    api.put("queues/%2F/jobs", json!({ "arguments": arguments })).ok();
    api.publish("jobs", "rejected");
    api.post("queues/%2F/jobs/get", json!({ "ackmode": "reject_requeue_false" })).ok();
    api.publish("other", "from nowhere");

    assert_eq!(operate(&api, "other", json!({ "action": "replay", "messages": "all" })), 1);
    assert_eq!([api.bodies("jobs"), api.bodies("other")], [json!(["rejected"]), json!(["from nowhere"])]);
}

#[test]
fn a_parked_message_is_replayed_once_its_interceptor_is_mended() {
    let clerk = user("clerk", r#""management""#, "/", ".*");
    let (sluice, api) =
        start(&format!("{INVOICES}on_failure = \"park\"\nlimits = {{ fuel = 1, fuel_per_byte = 0 }}\n{clerk}"));
    api.publish("invoices", "invoice 7");
    assert_eq!(api.bodies("sluice.failed"), json!(["invoice 7"]));
    assert_eq!(Api::new(&sluice, "clerk", "secret").look("~/messages/%2F/sluice.failed").status, 401);
    assert!(api.get("~/interceptors/%2F/invoice-once")["log"].to_string().contains("fuel"));

    sluice.write("sluice.toml", format!("{INVOICES}{}", listed_guest()));
    api.post("~/reload", json!({})).ok();
    assert_eq!(operate(&api, "sluice.failed", json!({ "action": "replay", "messages": "all" })), 1);
    assert_eq!([api.bodies("invoices"), api.bodies("sluice.failed")], [json!(["invoice 7"]), json!([])]);
}

#[test]
fn a_released_key_lets_its_duplicate_in() {
    let (_sluice, api) = start(INVOICES);
    let key = "~/keys/%2F/invoice-once/queue/invoices?key=invoice%207";
    api.publish("invoices", "invoice 7");
    assert_eq!(api.get(key), json!({ "holder": 1, "until": "removed", "expires": null }));
    api.delete(key).ok();
    api.look(key).refused(404, "no message holds");
    api.publish("invoices", "invoice 7");
    assert_eq!(api.bodies("invoices"), json!(["invoice 7", "invoice 7"]));
}

#[test]
fn a_plugins_state_is_read_page_by_page() {
    let (_sluice, api) = start(INVOICES);
    api.put("exchanges/%2F/prices", json!({ "type": "x-lvc" })).ok();
    for symbol in ["gold", "oil", "tin"] {
        api.post("exchanges/%2F/prices/publish", json!({ "routing_key": symbol, "payload": "1" })).ok();
    }
    let path = "~/state/%2F/auto:last-value/exchange/prices?limit=2";
    let first = api.get(path);
    let second = api.get(&format!("{path}&after={}", first["next"].as_str().unwrap()));
    assert!(first["items"][1]["key"].as_str().unwrap().contains("oil"), "{first}");
    assert!(second["items"][0]["key"].as_str().unwrap().contains("tin"), "{second}");
    assert_eq!(second["next"], json!(null));
}
