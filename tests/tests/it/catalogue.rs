//! The bundled modules in the sandbox. Their own tests run natively, where there is no fuel, and no small stack.

use lapin::BasicProperties;
use sluice_tests::{
    Client, Sluice, body, interceptor, next, number, persistent, repository, run, sluice_command, text,
};

async fn queue_with(plugin: &str, config: &str) -> (Sluice, Client) {
    let sluice = Sluice::start(&interceptor(plugin, config));
    let client = sluice.client().await;
    client.declare("q", &[]).await;
    (sluice, client)
}

/// About `bytes` of JSON, in many small values.
fn large_order(bytes: usize) -> String {
    format!(r#"{{"items":[{}],"id":7}}"#, vec![r#"{"n":1.5,"s":"é\n"}"#; bytes / 20].join(","))
}

#[test]
fn each_config_of_the_catalogue_page_is_valid() {
    let page = std::fs::read_to_string(repository().join("docs/plugins/catalogue.md")).unwrap();
    let mut tables = Vec::new();
    for section in page.split("\n## ").skip(1) {
        let Some(example) = section.split("```toml\n").nth(1).and_then(|rest| rest.split("```").next()) else {
            continue;
        };
        let name = section.lines().next().unwrap();
        let place = if example.starts_with("users = ") { "" } else { "queues = [\"*\"]\n" };
        tables.push(format!("[[interceptor]]\nname = {name:?}\nplugin = {name:?}\n{place}{example}"));
    }
    assert!(tables.len() >= 5);
    let sluice = Sluice::prepare(&tables.concat());
    let mut check = sluice_command();
    check.args(["check", "--config"]).arg(sluice.config_file()).env("SLUICE_SECRET_MASK_KEY", "0123456789abcdef");
    run(&mut check, "").success();
}

#[tokio::test]
async fn a_large_json_body_is_within_the_default_fuel() {
    let schema = r#"schema = { properties = { items = { items = { required = ["n"], properties = { n = { minimum = 0 } } } } } }"#;
    let chain = [
        interceptor("dedup", r#"key = "json:/id""#),
        interceptor("filter", r#"unless = "json.id = 7 AND json.items.0.n > 1""#),
        interceptor("schema", schema),
        interceptor("transform", r#"set = { "json:/items/0/n" = 2 }, convert = "json-to-xml""#),
    ];
    let sluice = Sluice::start(&chain.concat());
    let client = sluice.client().await;
    client.declare("q", &[]).await;
    client.send("q", &large_order(200_000)).await;
    client.send("q", r#"{"id": "7"}"#).await;
    let received = client.drain("q").await;
    assert!(received.len() == 1 && received[0].starts_with("<root><items><n>2</n><s>é&#10;</s></items>"));
}

#[tokio::test]
async fn the_deepest_schema_and_body_fit_the_stack() {
    let (sluice, client) = queue_with("schema", r##"schema = { items = { "$ref" = "#" } }"##).await;
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    client.send("q", &nested(128)).await;
    assert!(!client.publish("", "q", nested(129).as_bytes(), persistent(&[])).await);
    sluice.reload(&interceptor("schema", r##"schema = { anyOf = [{ "$ref" = "#" }] }"##)).unwrap();
    assert!(!client.publish("", "q", b"1", persistent(&[])).await);
    assert!(!sluice.log().contains("hook failed"), "{}", sluice.log());
}

#[tokio::test]
async fn the_most_parts_can_be_joined_and_the_last_may_be_small() {
    let (_sluice, client) = queue_with("join", r#"key = "routing_key", parts = 256, format = "concat""#).await;
    for _ in 0..255 {
        assert!(client.publish("", "q", &[b'x'; 20_000], BasicProperties::default()).await);
    }
    client.send("q", "!").await;
    assert!(client.drain("q").await == ["x".repeat(255 * 20_000) + "!"]);
}

#[tokio::test]
async fn a_new_binding_gets_a_large_last_value() {
    let sluice = Sluice::start("");
    let client = sluice.client().await;
    client.declare_exchange("cache", "x-lvc", &[]).await;
    let value = large_order(1_000_000);
    assert!(client.publish("cache", "k", value.as_bytes(), persistent(&[])).await);
    client.declare("q", &[]).await;
    client.bind("q", "cache", "k").await;
    assert!(client.drain("q").await == [value]);
}

#[tokio::test]
async fn a_hash_exchange_takes_256_queues() {
    let sluice = Sluice::start("");
    let client = sluice.client().await;
    client.declare_exchange("shards", "x-consistent-hash", &[("hash-header", text("user"))]).await;
    let queues: Vec<_> = (0..256).map(|index| format!("a shard with a name of some length, number {index}")).collect();
    for queue in &queues {
        client.declare(queue, &[]).await;
        client.bind(queue, "shards", "10").await;
    }
    for user in [number(7), text("7")] {
        assert!(client.publish("shards", "", b"", persistent(&[("user", user)])).await);
    }
    let mut depths = Vec::new();
    for queue in &queues {
        depths.push(client.depth(queue).await);
    }
    assert_eq!((depths.iter().max(), depths.iter().sum()), (Some(&2), 2u32));
}

#[tokio::test]
async fn a_consumer_gets_retries_and_limited_messages_when_they_are_due() {
    let chain = interceptor("retry", r#"pause = "50ms""#) + &interceptor("rate-limit", r#"limit = 1, per = "20ms""#);
    let sluice = Sluice::start(&chain);
    let client = sluice.client().await;
    client.declare("q", &[]).await;
    let mut consumer = client.subscribe("q", 0).await;
    for job in ["a", "b", "c"] {
        client.send("q", job).await;
    }
    let mut last = None;
    for job in ["a", "b", "c"] {
        assert_eq!(body(last.insert(next(&mut consumer).await)), job);
    }
    client.requeue(&last.unwrap()).await;
    assert_eq!(body(&next(&mut consumer).await), "c");
}
