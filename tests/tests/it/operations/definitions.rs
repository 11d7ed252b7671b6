//! Definitions files.

use super::api::column;
use super::{Api, start};
use serde_json::{Value, json};
use sluice_tests::Client;

/// What RabbitMQ 4.2.5 answered to `GET /api/definitions`.
pub const FROM_RABBITMQ: &str = include_str!("rabbitmq-4.2.5-definitions.json");

#[tokio::test]
async fn users_from_rabbitmq_log_in_with_their_old_passwords() {
    let (mut sluice, api) = start("");
    api.send("POST", "definitions", FROM_RABBITMQ).ok();
    sluice.restart();

    for (user, password) in [("alice", "alice-old-password"), ("bob", "bøb päss"), ("dave", "dave-old-password")] {
        assert_eq!(Api::new(&sluice, user, password).get("whoami")["name"], user);
        Api::new(&sluice, user, "wrong").look("whoami").refused(401, "wrong user");
    }
    Api::new(&sluice, "carol", "").look("whoami").refused(401, "wrong user");
    let url = format!("amqp://alice:alice-old-password@{}/billing", sluice.address("amqp"));
    let alice = Client::connect(&url).await.unwrap();
    alice.send("invoices", "invoice 7").await;
    assert_eq!(alice.drain("invoices").await, ["invoice 7"]);
}

#[tokio::test]
async fn topology_from_rabbitmq_works_and_what_cannot_is_reported() {
    let (sluice, api) = start("");
    let report = api.send("POST", "~/definitions", FROM_RABBITMQ).ok();
    let counts = json!({
        "users": 5, "vhosts": 2, "parameters": 2, "topic_permissions": 1, "permissions": 4,
        "policies": 2, "exchanges": 3, "queues": 4, "bindings": 2,
    });
    assert_eq!(report["imported"], counts);
    assert_eq!(report["failed"], json!([]));
    assert_eq!(column(&report["skipped"], "name"), json!(["fed"]));
    assert_eq!(api.get("vhosts/billing")["default_queue_type"], "quorum");

    // A client declares the queue as it always did, without the type that RabbitMQ's export adds.
    sluice.client().await.declare("jobs", &[("x-max-priority", sluice_tests::number(5))]).await;
    assert_eq!(api.get("queues/%2F/jobs")["policy"], "short");
    assert_eq!(column(&api.get("exchanges/%2F/orders/bindings/source"), "source"), json!(["orders", "orders"]));
}

#[test]
fn an_export_rebuilds_the_same_broker() {
    let ((_first, old), (second, new)) = (start(""), start(""));
    old.send("POST", "definitions", FROM_RABBITMQ).ok();
    old.put("users/erin", json!({ "password": "made here", "tags": "management" })).ok();
    old.put("user-limits/erin/max-channels", json!({ "value": 3 })).ok();
    old.put("vhost-limits/billing/max-disk-bytes", json!({ "value": 1u64 << 40 })).ok();
    let exported = old.get("definitions");
    new.post("definitions", exported.clone()).ok();
    assert_eq!(new.get("definitions"), exported);
    for list in ["vhost-limits", "user-limits", "topic-permissions", "operator-policies"] {
        assert!(new.get(list) == old.get(list) && new.get(list) != json!([]), "{list}");
    }
    Api::new(&second, "erin", "made here").get("whoami");
    // RabbitMQ refuses a file with a hash that is not base64.
    assert!(!column(&exported["users"], "password_hash").to_string().contains("pbkdf2"));

    new.put("vhosts/copy", json!({})).ok();
    assert_eq!(new.post("definitions/copy", old.get("definitions/billing")).status, 204);
    assert_eq!(new.get("definitions/copy")["queues"], old.get("definitions/billing")["queues"]);
    assert_eq!(new.get("vhost-limits/copy")[0]["value"], json!({ "max-queues": 100, "max-disk-bytes": 1u64 << 40 }));
}

#[test]
fn a_policy_keeps_the_keys_that_have_a_counterpart() {
    let (_sluice, api) = start("");
    let policy =
        json!({ "name": "ha", "vhost": "/", "pattern": "", "definition": { "ha-mode": "all", "max-length": 5 } });
    let report = api.post("definitions", json!({ "policies": [policy] })).ok();
    assert_eq!(column(&report["skipped"], "reason"), json!(["the key ha-mode has no effect"]));
    assert_eq!(api.get("policies/%2F/ha")["definition"], json!({ "max-length": 5 }));
}

#[test]
fn a_bad_entry_fails_alone() {
    let (_sluice, api) = start("");
    let grant = |user: &str| json!({ "user": user, "vhost": "/", "configure": "", "write": "", "read": "" });
    let file = json!({
        "users": [{ "name": "ada", "password": "x" }, { "name": "bad", "password_hash": "!" }],
        "permissions": [grant("nobody"), grant("ada")],
        "exchanges": [{ "name": "odd", "vhost": "/", "type": "x-unknown" }],
        "queues": [{ "name": "lost", "vhost": "missing" }, { "name": "kept", "vhost": "/" }],
    });
    let answer = api.post("definitions", file);
    assert_eq!(column(&answer.json()["failed"], "name"), json!(["bad", "nobody", "odd", "lost"]));
    assert_eq!(answer.json()["imported"], json!({ "users": 1, "permissions": 1, "queues": 1 }));
    answer.refused(400, "4 of the entries failed");
    api.get("permissions/%2F/ada");
}

/// Imports two users with rights in two vhosts, changed by `adjust`. Gives the permissions that came of it, and the
/// answer's status.
fn granted(adjust: impl FnOnce(&mut Value)) -> (Vec<String>, u16) {
    let (_sluice, api) = start("");
    let grant = |(user, vhost)| json!({ "user": user, "vhost": vhost, "configure": "", "write": ".*", "read": "" });
    let mut file = json!({
        "users": [{ "name": "ada", "password_hash": "" }, { "name": "bob", "password_hash": "" }],
        "vhosts": [{ "name": "eu" }, { "name": "us" }],
        "permissions": ([("ada", "eu"), ("ada", "us"), ("bob", "eu")].map(grant)),
    });
    api.put("users/ada", json!({ "password_hash": "" })).ok();
    adjust(&mut file);
    let (status, all) = (api.post("definitions", file).status, api.get("permissions"));
    let new = all.as_array().unwrap().iter().filter(|it| it["user"] != "guest");
    (new.map(|it| format!("{} {}", it["user"].as_str().unwrap(), it["vhost"].as_str().unwrap())).collect(), status)
}

#[test]
fn a_right_is_not_granted_without_what_restricts_it() {
    let failed = |kept: &[&str]| (kept.iter().map(|it| it.to_string()).collect(), 400);
    let topic =
        |write| json!([{ "user": "ada", "vhost": "eu", "exchange": "amq.topic", "write": write, "read": ".*" }]);
    let parameter = |component, value| json!([{ "component": component, "vhost": "eu", "name": "p", "value": value }]);
    let queues = |most: Value| json!({ "max-queues": most });

    assert_eq!(granted(|file| file["topic_permissions"] = topic("(eu")), failed(&["ada us", "bob eu"]));
    assert_eq!(granted(|file| file["users"][0]["limits"] = json!({ "max-queues": 0 })), failed(&["bob eu"]));
    assert_eq!(granted(|file| file["vhosts"][0]["limits"] = queues(json!("few"))), failed(&["ada us"]));
    assert_eq!(granted(|file| file["parameters"] = parameter("vhost-limits", queues(json!(1.5)))), failed(&["ada us"]));
    assert_eq!(granted(|file| file["parameters"] = parameter("operator_policy", json!({}))), failed(&["ada us"]));

    let all = ["ada eu", "ada us", "bob eu"];
    assert_eq!(granted(|file| file["parameters"] = parameter("federation-upstream", json!({}))), failed(&all));
    let sound = granted(|file| {
        (file["topic_permissions"], file["parameters"]) = (topic("^eu"), parameter("vhost-limits", queues(json!(2))));
    });
    assert_eq!(sound, (all.map(String::from).into(), 204));
}

#[test]
fn a_files_queues_are_durable_and_of_their_type_unless_it_says_otherwise() {
    let (_sluice, api) = start("");
    let file = json!({
        "queues": [{ "name": "jobs", "vhost": "/", "type": "quorum" }],
        "exchanges": [{ "name": "orders", "vhost": "/", "type": "topic" }],
    });
    api.send("POST", "definitions", &format!("\u{feff}{file}\r\n")).ok();
    assert_eq!(api.get("queues/%2F/jobs?columns=durable,type"), json!({ "durable": true, "type": "quorum" }));
    assert_eq!(api.get("exchanges/%2F/orders")["durable"], true);
}

#[test]
fn an_export_keeps_binary_arguments_and_a_classic_queue_in_a_quorum_vhost() {
    let ((_first, old), (_second, new)) = (start("[[queue]]\nname = 'jobs'"), start(""));
    let binding = json!({
        "source": "amq.headers", "vhost": "/", "destination": "jobs", "destination_type": "queue",
        "arguments": { "tenant": "Not UTF-8, base64 is: //4B", "present": null },
    });
    old.post("definitions", json!({ "bindings": [binding] })).ok();
    old.put("vhosts/%2F", json!({ "default_queue_type": "quorum" })).ok();
    let exported = old.get("definitions");
    assert_eq!(exported["bindings"][0]["arguments"], json!({ "tenant": "Not UTF-8, base64 is: //4B", "present": "" }));
    new.post("definitions", exported).ok();
    // A binding's `properties_key` has a hash of its arguments' bytes.
    assert_eq!(new.get("bindings"), old.get("bindings"));
    assert_eq!(new.get("queues/%2F/jobs")["type"], "classic");
}
