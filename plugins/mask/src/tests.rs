//! Masking, in the real engine.

use super::*;
use sluice_testkit::{Json, TestBroker, TestMessage, TestPlugin, json, message, plugin};

const KEY: &str = "0123456789abcdef";
/// Of `ann@example.com` and of `7`, by Python's `hmac`.
const ANN: &str = "9f70eb4f1d9f0194d58bc08c41ce2b3b2e4e580a424a246ce2484484122343df";
const SEVEN: &str = "f69cf4852626eee19b92af564b9413e44aa526cc9e726ab9b8972af1d3b39092";

fn mask(config: Json) -> TestPlugin {
    plugin::<Mask>(config).on_users(["analyst"])
}

/// Logged in as the analyst, with a queue `orders` whose dead letters go to `dead`.
fn broker(config: Json) -> TestBroker {
    let mut broker = TestBroker::with([mask(config)]);
    broker.declare_queue("dead", json!({})).unwrap();
    let arguments = json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" });
    broker.declare_queue("orders", arguments).unwrap();
    broker.log_in("analyst").unwrap();
    broker
}

fn seen(config: Json, sent: impl Into<TestMessage>) -> TestMessage {
    let mut broker = broker(config);
    broker.send_to("orders", sent);
    broker.drain_from("orders").remove(0)
}

#[track_caller]
fn assert_redacts(pointer: &str, body: &str, expected: &str) {
    assert_eq!(seen(json!({ "redact": [format!("json:{pointer}")] }), body), expected);
}

#[test]
fn a_hash_is_the_same_for_a_header_a_string_and_a_number() {
    let config = json!({ "hash": ["header:email", "header:id", "json:/email", "json:/id"], "key": KEY });
    let sent = message(r#"{"email":"ann\u0040example.com","id":7}"#);
    let got = seen(config, sent.with_header("email", "ann@example.com").with_header("id", 7));
    assert_eq!([got.header("email"), got.header("id")], [ANN, SEVEN]);
    assert_eq!(got.json(), json!({ "email": ANN, "id": SEVEN }));
}

#[test]
fn all_that_is_not_masked_keeps_its_bytes() {
    assert_redacts(
        "/a/b",
        "\u{feff}{ \"n\": 1.10, \"a\": {\"b\" : [1] } }\r\n",
        "\u{feff}{ \"n\": 1.10, \"a\": {\"b\" : \"***\" } }\r\n",
    );
    assert_redacts("/a/b", r#"{"a":{"b":null},"b":1}"#, r#"{"a":{"b":null},"b":1}"#);
    assert_redacts("/a/1", r#"{"a":[1,2,3]}"#, r#"{"a":[1,"***",3]}"#);
    assert_redacts("/*/b", r#"{"x":{"b":1},"y":{"c":2}}"#, r#"{"x":{"b":"***"},"y":{"c":2}}"#);
}

#[test]
fn no_spelling_or_repeat_of_a_field_gets_by() {
    assert_redacts("/card", r#"{"card":1,"c\u0061rd":2,"CARD":3}"#, r#"{"card":"***","c\u0061rd":"***","CARD":"***"}"#);
    assert_redacts("/user/card", r#"{"user":"{\"card\":1}"}"#, r#"{"user":"***"}"#);
    let got = seen(json!({ "redact": ["header:card"] }), message("text").with_header("Card", 1).with_header("n", 2));
    assert_eq!((got.text(), got.header("Card"), got.header("n")), ("text", json!("***"), json!(2)));
}

#[test]
fn each_part_of_a_batch_or_a_join_is_masked() {
    assert_redacts("/card", r#"[[{"card":1}],{"card":2}]"#, r#"[[{"card":"***"}],{"card":"***"}]"#);
    assert_redacts("/card", "{\"card\":1}\n{\"card\":2}{}\n", "{\"card\":\"***\"}\n{\"card\":\"***\"}{}\n");
}

#[test]
fn a_body_that_cannot_be_searched_is_withheld() {
    let deep = "[".repeat(100) + r#"{"card":1}"# + &"]".repeat(100);
    for body in [&b"card=4111"[..], b"{\"card\":4111", b"{} 4111", b"\"4111\"", b"\x1f\x8b\xff", deep.as_bytes()] {
        let got = seen(json!({ "redact": ["json:/card"] }), message(body).with_property("content_encoding", "gzip"));
        assert_eq!(
            (got.text(), got.header(WITHHELD), got.property("content_encoding")),
            ("", json!("body"), Json::Null)
        );
    }
    assert_eq!(seen(json!({ "hash": ["body"], "key": KEY }), "7"), SEVEN);
}

#[test]
fn redacting_outweighs_hashing() {
    assert_eq!(seen(json!({ "hash": ["json:/a"], "redact": ["json:/*"], "key": KEY }), r#"{"a":7}"#), r#"{"a":"***"}"#);
}

#[test]
fn every_way_to_a_message_is_masked_and_the_stored_one_stays_whole() {
    let mut broker = broker(json!({ "redact": ["json:/card"] }));
    let (whole, masked) = (r#"{"card":4111}"#, r#"{"card":"***"}"#);
    broker.send_to("orders", whole);
    let consumer = broker.subscribe("orders", 0).unwrap();
    assert_eq!(broker.deliveries(consumer), [masked]);
    broker.crash_and_restart();
    let again = broker.receive_from("orders").unwrap();
    assert!(again.redelivered() && again == masked);
    broker.reject(again);
    assert_eq!(broker.receive_from("dead").unwrap(), masked);
    assert!(broker.browse("dead").unwrap_err().to_string().contains("only masked messages"));

    broker.log_in("billing").unwrap();
    assert_eq!(broker.browse("dead").unwrap(), [whole]);
    assert_eq!(broker.drain_from("dead"), [whole]);
}

#[test]
fn a_protocols_own_copy_of_a_header_goes_too() {
    let sent = message("")
        .with_header("x-openwire.BCC", "4111")
        .with_header("x-amqp10-application-properties", "Card 4111")
        .with_header("x-mqtt-user-properties", json!([[0, "BCC", "4111"]]))
        .with_header("x-amqp10-footer", "checksum 7");
    let got = seen(json!({ "redact": ["header:card", "header:BCC"] }), sent);
    assert_eq!(got.property("headers"), json!({ "x-openwire.BCC": "***", "x-amqp10-footer": "checksum 7" }));
}

#[test]
fn the_table_adds_fields_and_a_bad_row_holds_everything_back_until_it_is_mended() {
    let mut broker = broker(json!({ "key": KEY }));
    let (consumer, whole) = (broker.subscribe("orders", 0).unwrap(), r#"{"id":7,"card":4111}"#);
    broker.set_row("fields", "json:/id", "hash");
    broker.set_row("fields", "card", "");
    broker.send_to("orders", whole);
    assert!(broker.deliveries(consumer).is_empty() && broker.receive_from("orders").is_none());
    assert!(broker.log()[0].contains(r#"in the table `fields`: invalid field "card""#));

    broker.set_row("fields", "json:/card", "");
    broker.delete_row("fields", "card");
    assert_eq!(broker.deliveries(consumer)[0].json(), json!({ "id": SEVEN, "card": "***" }));
}

#[test]
fn a_reason_for_parking_is_not_shown() {
    let parked = message("{}").with_header("x-sluice-failed-reason", "4111 is no card");
    assert_eq!(seen(json!({ "redact": ["json:/card"] }), parked).header("x-sluice-failed-reason"), "***");
}

#[test]
fn a_selector_mentions_a_header_only_as_a_whole_word() {
    for selector in ["card like '4%'", "(\"card\">'4')", "a=1 or card='4'"] {
        assert!(mentions(&selector.into(), "card"), "{selector}");
    }
    assert!(!mentions(&"discard = cards".into(), "card"));
}

#[test]
fn a_bad_config_is_refused_without_its_key() {
    for (config, cause) in [
        (json!({ "hash": ["json:/a"] }), "needs the setting `key`"),
        (json!({ "key": "hunter2" }), "at least 16 bytes"),
        (json!({ "key": ["hunter2"] }), "must be a secret"),
        (json!({ "redact": ["card"] }), "invalid field"),
        (json!({ "redact": ["header: card"] }), "invalid field"),
        (json!({ "redact": ["property:type"] }), "invalid field"),
    ] {
        let refusal = TestBroker::try_with([mask(config)]).err().unwrap().to_string();
        assert!(refusal.contains(cause) && !refusal.contains("hunter2"), "{refusal}");
    }
    assert!(TestBroker::try_with([plugin::<Mask>(json!({})).on_queues(["*"])]).is_err());
}
