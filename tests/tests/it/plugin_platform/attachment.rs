//! Interceptors that only observe, interceptors on users, and what clients may switch on.

use super::*;
use lapin::types::AMQPValue;
use sluice_tests::{Client, interceptor, persistent, text};

const ALICE: &str = r#"
[[user]]
name = "guest"
password = "guest"
tags = "administrator"

[[permission]]
user = "guest"
configure = ".*"
write = ".*"
read = ".*"

[[user]]
name = "alice"
password = "secret"

[[permission]]
user = "alice"
vhost = "/"
configure = ".*"
write = ".*"
read = ".*"
"#;

/// A broker with this module on alice, the queue `work`, and a connection of guest's.
async fn on_alice(wat: &str) -> (Sluice, Client) {
    let sluice = start_with(wat, &format!("{ALICE}{}", guest_table(r#"users = ["ali*"]"#)));
    let guest = sluice.client().await;
    guest.declare("work", &[]).await;
    (sluice, guest)
}

async fn alice(sluice: &Sluice) -> lapin::Result<Client> {
    Client::connect(&sluice.amqp_url().replace("guest:guest", "alice:secret")).await
}

#[tokio::test]
async fn an_interceptor_on_a_user_can_refuse_her_connection() {
    let (sluice, _guest) = on_alice(&decider("connect", Verdict::Refuse)).await;
    assert_has(&alice(&sluice).await.err().expect("a refusal").to_string(), "not today");
}

#[tokio::test]
async fn an_interceptor_on_a_user_sees_what_she_sends_and_nobody_elses() {
    let (sluice, guest) = on_alice(&decider("publish", Verdict::Refuse)).await;
    assert!(!alice(&sluice).await.unwrap().publish("", "work", b"from alice", persistent(&[])).await);
    guest.send("work", "from guest").await;
    assert_eq!(guest.drain("work").await, ["from guest"]);
}

#[tokio::test]
async fn an_interceptor_on_a_user_sees_what_she_receives_and_nobody_elses() {
    let (sluice, guest) = on_alice(&decider("deliver", Verdict::PassOver)).await;
    guest.send("work", "not for alice").await;
    assert!(alice(&sluice).await.unwrap().get("work").await.is_none());
    assert_eq!(guest.drain("work").await, ["not for alice"]);
}

#[tokio::test]
async fn an_observer_is_counted_and_logged_but_not_obeyed_until_it_is_switched_over() {
    let applying = interceptor("dedup", "");
    let sluice = Sluice::start(&format!("{applying}mode = \"observe\"\n"));
    let client = sluice.client().await;
    client.declare("invoices", &[]).await;
    for body in ["7", "7", "8"] {
        client.send("invoices", body).await;
    }
    assert_eq!(client.depth("invoices").await, 3);
    assert_has(&sluice.wait_for_log("drop"), "dedup");

    sluice.reload(&applying).unwrap();
    client.send("invoices", "8").await;
    assert_eq!(client.drain("invoices").await, ["7", "7", "8"]);
}

#[tokio::test]
async fn an_observers_edits_and_failures_touch_nothing() {
    let config = guest_table("queues = [\"work\"]\nmode = \"observe\"");
    let sluice = start_with(&guest("unruly").replace("HOOK", "enqueue"), &config);
    let client = sluice.client().await;
    client.declare("work", &[]).await;
    client.send("work", "trap").await;
    sluice.wait_for_log("unreachable");

    let editor = guest("unruly").replace("HOOK", "enqueue").replace("(call $fail ", "(return) (call $fail ");
    sluice.write("guest.wasm", assemble(&editor));
    sluice.reload(&config).unwrap();
    client.send("work", "edit").await;
    assert_eq!(client.drain("work").await, ["trap", "edit"]);
}

#[tokio::test]
async fn a_plugin_table_offers_an_operators_own_module_to_clients() {
    let offered =
        decider("enqueue", Verdict::Drop).replace(r#"\"hooks\""#, r#"\"queue_arguments\": [\"x-sink\"], \"hooks\""#);
    let sluice = start_with(&offered, "[[plugin]]\nmodule = \"guest.wasm\"\n");
    let client = sluice.client().await;
    for (queue, switch, left) in [("on", true, 0), ("off", false, 1)] {
        client.declare(queue, &[("x-sink", AMQPValue::Boolean(switch))]).await;
        client.send(queue, "message").await;
        assert_eq!(client.depth(queue).await, left);
    }
}

#[tokio::test]
async fn a_plugin_table_keeps_clients_from_switching_a_bundled_plugin_on() {
    let sluice = Sluice::start("[[plugin]]\nmodule = \"replace\"\non_request = false\n");
    let client = sluice.client().await;
    client.declare("prices", &[("x-replace-key", text("routing_key"))]).await;
    client.send("prices", "100").await;
    client.send("prices", "101").await;
    assert_eq!(client.drain("prices").await, ["100", "101"]);
}
