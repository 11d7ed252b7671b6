//! The schema plugin: a JSON Schema, a line break, and a body.
#![no_main]

#[path = "../../../plugins/schema/src/check.rs"]
mod check;
#[path = "../../../plugins/schema/src/compile.rs"]
mod compile;
#[path = "../../../plugins/schema/src/draft.rs"]
mod draft;
#[path = "../../../plugins/schema/src/index.rs"]
mod index;
#[path = "../../../plugins/schema/src/pattern.rs"]
mod pattern;
#[path = "../../../plugins/schema/src/rule.rs"]
mod rule;
#[path = "../../../plugins/schema/src/uri.rs"]
mod uri;

use sluice_sdk::Value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (schema, body) = text.split_once('\n').unwrap_or((text, text));
    let (Ok(schema), Ok(body)) = (Value::from_json(schema.as_bytes()), Value::from_json(body.as_bytes())) else {
        return;
    };
    if let Ok(rules) = compile::rules(&schema) {
        check::fault(&rules, &body);
    }
});
