//! Settings, their errors, and the manifest.

use sluice_sdk::__private::Plugin;
use sluice_sdk::prelude::*;
use sluice_testkit::{Json, TestBroker, TestQueue, json, on_request, plugin};

/// Stamps "messages",
/// on two lines.
///
/// Not in the manifest.
#[derive(Config)]
struct Stamp {
    /// What to write.
    #[config(argument = "x-stamp")]
    text: String,
    #[config(default = "1h30m")]
    after: Duration,
    r#type: Option<Kind>,
    #[config(default)]
    rules: Vec<Rule>,
    #[config(skip)]
    prepared: bool,
}

#[derive(Config, Debug)]
enum Kind {
    Plain,
    DeadLetter,
}

#[derive(Config)]
struct Rule {
    level: u8,
}

#[interceptor(name = "stamp", attaches = [queues], queue_argument = "x-stamp", example = r#"{"text": "a"}"#)]
impl Interceptor for Stamp {
    fn setup(&mut self, _: &Setup) -> Result<()> {
        self.prepared = true;
        Ok(())
    }

    fn on_enqueue(&mut self, message: &mut Message, _: &mut Queue) -> Result<Enqueue> {
        let levels: Vec<_> = self.rules.iter().map(|rule| rule.level).collect();
        message.set_body(format!("{} {:?} {:?} {levels:?} {}", self.text, self.after, self.r#type, self.prepared));
        Ok(Enqueue::Pass)
    }
}

#[test]
fn settings_come_from_the_config_or_from_the_clients_arguments() {
    let config = json!({ "text": "a", "after": "250ms", "type": "dead-letter", "rules": [{ "level": 3 }] });
    let mut queue = TestQueue::declare([plugin::<Stamp>(config)], json!({ "x-stamp": "ignored" })).unwrap();
    queue.send("");
    assert_eq!(queue.drain(), ["a 250ms Some(DeadLetter) [3] true"]);
    let mut queue = TestQueue::declare([on_request::<Stamp>()], json!({ "x-stamp": "b", "after": "1s" })).unwrap();
    queue.send("");
    assert_eq!(queue.drain(), ["b 5400s None [] true"]);
}

#[test]
fn an_error_names_the_setting_and_what_was_expected() {
    for (config, expected) in [
        (json!({}), "the setting `text` is required"),
        (
            json!({ "txet": 1 }),
            "unknown setting `txet` (did you mean `text`?); expected `text`, `after`, `type` or `rules`",
        ),
        (json!({ "prepared": true }), "unknown setting `prepared`; expected"),
        (json!({ "text": 1 }), "invalid value 1 for `text`; expected text"),
        (
            json!({ "text": "", "type": "Plain" }),
            r#"for `type` (did you mean "plain"?); expected "plain" or "dead-letter""#,
        ),
        (json!({ "text": "", "rules": [{ "level": -1 }] }), "`rules.0.level`; expected a whole number from 0 to 255"),
    ] {
        let refused = TestBroker::try_with([plugin::<Stamp>(config)]).err().unwrap().to_string();
        assert!(refused.contains(expected), "{refused}");
    }
}

#[test]
fn a_duration_needs_a_unit_and_must_fit() {
    for after in [json!(10), json!("10"), json!(""), json!("s"), json!("-1s"), json!("1.5s"), json!("999999999999999d")]
    {
        let refused = TestBroker::try_with([plugin::<Stamp>(json!({ "text": "", "after": after }))]).err().unwrap();
        assert!(refused.to_string().contains("expected a duration"), "{refused}");
    }
}

#[test]
fn the_manifest_describes_the_plugin_and_its_settings() {
    let manifest: Json = Stamp::MANIFEST.parse().unwrap();
    for (pointer, expected) in [
        ("/abi", json!(1)),
        ("/name", json!("stamp")),
        ("/version", json!(env!("CARGO_PKG_VERSION"))),
        ("/description", json!("Stamps \"messages\", on two lines.")),
        ("/hooks", json!(["enqueue"])),
        ("/reads_body", json!(["enqueue"])),
        ("/attaches", json!(["queues"])),
        ("/queue_arguments", json!(["x-stamp"])),
        ("/config/required", json!(["text"])),
        ("/config/examples", json!([{ "text": "a" }])),
        (
            "/config/properties/text",
            json!({ "description": "What to write.", "type": "string", "argument": "x-stamp" }),
        ),
        ("/config/properties/after/default", json!("1h30m")),
        ("/config/properties/type/enum", json!(["plain", "dead-letter"])),
        ("/config/properties/rules/items/properties/level/maximum", json!(255)),
    ] {
        assert_eq!(manifest.pointer(pointer), Some(&expected), "{pointer}");
    }
}
