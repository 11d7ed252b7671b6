//! Schemas, in the real engine.

use super::*;
use sluice_testkit::{Json, Sent, TestBroker, TestQueue, json, plugin};

fn fault(schema: &str, body: &str) -> Option<String> {
    let [schema, body] = [schema, body].map(|json| Value::from_json(json.as_bytes()).unwrap());
    check::fault(&compile::rules(&schema).unwrap(), &body)
}

fn orders(invalid: &str) -> TestQueue {
    let item = json!({ "properties": { "price": { "type": "number" } } });
    let schema = json!({ "required": ["items"], "properties": { "items": { "items": item } } });
    TestQueue::with(plugin::<Schema>(json!({ "schema": schema, "invalid": invalid })))
}

#[test]
fn a_refusal_says_where_the_body_failed() {
    let mut queue = orders("refuse");
    let Sent::Nacked(why) = queue.send(json!({ "items": [{ "price": 1 }, { "price": "2" }] })) else { panic!() };
    assert!(why.contains("at /items/1/price: expected number, found string"), "{why}");
    assert!(queue.send("{").is_nacked() && !queue.send(json!({ "items": [] })).is_nacked());
}

#[test]
fn a_dead_letter_says_where_the_body_failed() {
    let mut queue = orders("dead-letter");
    queue.send("{}");
    assert_eq!(queue.dead_letters()[0].header("x-schema-error"), "at the root: `items` is required");
}

#[test]
fn each_keyword_passes_one_value_and_fails_another() {
    for (schema, good, bad) in [
        (r#"{"type":["integer","null"]}"#, "1.0", "1.5"),
        (r#"{"enum":[{"a":1,"b":2}]}"#, r#"{"b":2.0,"a":1}"#, r#"{"a":1}"#),
        (r#"{"const":0}"#, "-0.0", "false"),
        (r#"{"minimum":2,"exclusiveMaximum":3}"#, "2", "3.0"),
        (r#"{"maximum":9007199254740992}"#, "9007199254740992", "9007199254740993"),
        (r#"{"multipleOf":0.01}"#, "0.07", "0.075"),
        (r#"{"multipleOf":2.0}"#, "1e308", "9007199254740993"),
        (r#"{"maxLength":1}"#, r#""😀""#, r#""ab""#),
        (r#"{"pattern":"^\\d+$"}"#, r#""12""#, r#""1a""#),
        (r#"{"prefixItems":[{"type":"string"}],"items":false}"#, r#"["a"]"#, r#"["a",1]"#),
        (r#"{"items":[true],"additionalItems":false}"#, "[1]", "[1,2]"),
        (r#"{"contains":{"const":1},"maxContains":1}"#, "[1,2]", "[1,1]"),
        (r#"{"uniqueItems":true}"#, r#"[1,"1",true]"#, "[1,2,1.0]"),
        (r#"{"patternProperties":{"^x":true},"additionalProperties":false}"#, r#"{"x1":1}"#, r#"{"y":1}"#),
        (r#"{"propertyNames":{"maxLength":1},"minProperties":1}"#, r#"{"a":1}"#, r#"{"ab":1}"#),
        (r#"{"dependentRequired":{"a":["b"]}}"#, "{}", r#"{"a":1}"#),
        (r#"{"dependentSchemas":{"a":false}}"#, "{}", r#"{"a":1}"#),
        (r#"{"oneOf":[{"minimum":1},{"minimum":5}]}"#, "2", "6"),
        (r#"{"not":{"anyOf":[{"const":1},{"const":2}]}}"#, "3", "2"),
        (r#"{"if":{"minimum":5},"then":{"const":5},"else":{"const":0}}"#, "0", "6"),
        (r##"{"$defs":{"a":{"type":"array","items":{"$ref":"#"}}},"$ref":"#/$defs/a"}"##, "[[[]]]", "[[1]]"),
    ] {
        assert_eq!(fault(schema, good), None, "{schema}");
        assert!(fault(schema, bad).is_some(), "{schema}");
    }
}

#[track_caller]
fn separates(schema: Json, good: Json, bad: Json) {
    assert_eq!(fault(&schema.to_string(), &good.to_string()), None, "{good}");
    assert!(fault(&schema.to_string(), &bad.to_string()).is_some(), "{bad} passes");
}

const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";
const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";
const DRAFT_2019: &str = "https://json-schema.org/draft/2019-09/schema";

#[test]
fn keywords_beside_a_ref_apply_only_after_draft_7() {
    let schema = |draft| {
        let short = json!({ "$ref": "#/definitions/name", "maxLength": 3 });
        json!({ "$schema": draft, "definitions": { "name": { "type": "string" } }, "items": short })
    };
    separates(schema(DRAFT_4), json!(["Lisbon"]), json!([7]));
    separates(schema(DRAFT_7), json!(["Lisbon"]), json!([7]));
    separates(schema(DRAFT_2019), json!(["Rio"]), json!(["Lisbon"]));
}

#[test]
fn a_schema_has_the_keywords_of_its_draft() {
    separates(json!({ "$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": true, "const": 9 }), json!(2), json!(1));
    separates(json!({ "$schema": DRAFT_4, "maximum": 1, "exclusiveMaximum": false }), json!(1), json!(2));
    let list = json!({ "$schema": DRAFT_7, "prefixItems": [true], "items": { "type": "null" } });
    separates(list, json!([null]), json!([1]));
    let old = json!({ "$schema": DRAFT_7, "$id": "old", "type": "object", "unevaluatedProperties": false });
    separates(json!({ "$defs": { "old": old }, "$ref": "old" }), json!({ "a": 1 }), json!(1));
}

#[test]
fn unevaluated_properties_sees_through_the_subschemas_that_pass() {
    let has = |name: &str| json!({ "properties": { name: { "type": "integer" } }, "required": [name] });
    let closed = |mut schema: Json| {
        schema["unevaluatedProperties"] = false.into();
        schema
    };
    let (a, both, wrong) = (json!({ "a": 1 }), json!({ "a": 1, "b": 1 }), json!({ "a": 1, "b": "x" }));
    let by_ref = json!({ "$defs": { "a": has("a") }, "allOf": [{ "$ref": "#/$defs/a" }] });
    separates(closed(by_ref), a.clone(), both.clone());
    separates(closed(json!({ "anyOf": [has("a"), has("b")] })), both.clone(), wrong.clone());
    separates(closed(json!({ "oneOf": [has("a"), has("b")] })), a.clone(), wrong.clone());
    separates(closed(json!({ "if": has("b"), "then": has("a"), "else": has("a") })), both.clone(), wrong);
    separates(closed(json!({ "not": { "not": { "properties": { "a": true } } } })), json!({}), a.clone());
    separates(json!({ "properties": { "a": true }, "allOf": [closed(json!({}))] }), json!({}), a);
    let told = fault(&closed(has("a")).to_string(), &both.to_string());
    assert_eq!(told.unwrap(), "at /b: not allowed");
}

#[test]
fn unevaluated_items_counts_what_contains_matched_only_in_2020() {
    let mut schema = json!({ "allOf": [{ "contains": { "const": 1 } }], "unevaluatedItems": { "type": "string" } });
    separates(schema.clone(), json!(["a", 1]), json!([2, 1]));
    schema["$schema"] = DRAFT_2019.into();
    schema["items"] = json!([true]);
    separates(schema, json!([1, "a"]), json!(["a", 1]));
}

#[test]
fn a_ref_finds_a_schema_by_its_id_or_its_anchor() {
    let positive = json!({ "$anchor": "positive", "minimum": 0 });
    let money = json!({ "$id": "../types/money", "$ref": "#/$defs/it", "$defs": { "it": positive } });
    let defs = json!({ "money": money, "it": false });
    for reference in [
        "https://shop.example/types/money",
        "/types/money#positive",
        "../types/./money#/$defs/it",
        "#/$defs/money",
        "#/%24defs/money",
    ] {
        separates(
            json!({ "$id": "https://shop.example/v1/order", "$defs": defs, "$ref": reference }),
            json!(3),
            json!(-3),
        );
    }
    for (draft, id) in [(DRAFT_4, "id"), (DRAFT_7, "$id")] {
        let definitions = json!({ "a": { id: "#positive", "minimum": 0 } });
        separates(json!({ "$schema": draft, "definitions": definitions, "$ref": "#positive" }), json!(3), json!(-3));
    }
}

#[test]
fn a_dynamic_ref_takes_the_outermost_anchor() {
    for (anchor, name, keyword, reference) in [
        ("$dynamicAnchor", json!("node"), "$dynamicRef", "#node"),
        ("$recursiveAnchor", json!(true), "$recursiveRef", "#"),
    ] {
        let tree = json!({ "$id": "tree", anchor: name, "items": { keyword: reference } });
        let mut narrow = json!({ anchor: name, "$ref": "tree", "maxItems": 1, "$defs": { "tree": tree } });
        separates(narrow.clone(), json!([[[]]]), json!([[[], []]]));
        narrow.as_object_mut().unwrap().remove(anchor);
        separates(narrow, json!([[[], []]]), json!([[], []]));
    }
}

#[test]
fn patterns_are_those_of_ecma_262() {
    for (pattern, good, bad) in [
        ("^(?!test-)[a-z-]+$", "red-mug", "test-mug"),
        (r"(?<=\$)\d", "$1", "1"),
        (r"^(.)\1$", "😀😀", "ab"),
        (r"^\p{Lu}\p{Ll}+$", "Émile", "émile"),
        (r"^\d\w$", "1a", "١é"),
        (r"^[\s-]\S$", "\u{a0}é", "\u{a0}\u{2003}"),
        ("^a.b$", "a😀b", "a\rb"),
        ("^[^]$", "\n", ""),
        ("^[[&&~~]$", "&", "a"),
        (r"^\cJ[\b]$", "\n\u{8}", "cJb"),
        (r"^\ud83d\ude00$", "😀", "😁"),
        (r"^(?!a)\_\<$", "_<", "a"),
        (r"(?i)\A[[:alpha:]]b\z", "AB", "1B"),
    ] {
        separates(json!({ "pattern": pattern }), good.into(), bad.into());
    }
    let names = json!({ "patternProperties": { "^(?!x-)": { "type": "string" } } });
    separates(names, json!({ "x-a": 1 }), json!({ "a": 1 }));
}

#[test]
fn both_engines_agree_on_what_is_a_space() {
    for class in [r"\s", r"\S", r"[^\s]", r"[^\S]", "."] {
        let [linear, backtracking] =
            ["", "(?=)"].map(|start| pattern::Pattern::new(&format!("{start}{class}")).unwrap());
        for text in ('\0'..'\u{3100}').chain('\u{fefd}'..'\u{ff02}').chain(['\u{10ffff}']).map(String::from) {
            assert_eq!(linear.is_match(&text), backtracking.is_match(&text), "{class} on {text:?}");
        }
    }
}

#[test]
fn a_plain_pattern_finishes_where_backtracking_would_not() {
    separates(json!({ "pattern": r"^(\w+\s?)*$" }), json!("a b"), format!("{}!", "a".repeat(5_000)).into());
}

#[test]
fn a_schema_may_start_with_a_byte_order_mark() {
    let mut queue = TestQueue::with(plugin::<Schema>(json!({ "schema": "\u{feff}{\"type\": \"null\"}\r\n" })));
    assert!(queue.send("1").is_nacked() && !queue.send("null").is_nacked());
}

/// The suite's schemas that refer to a file or a meta-schema are refused, or have a vocabulary of their own.
#[test]
#[ignore = "set JSON_SCHEMA_TEST_SUITE to a checkout of json-schema-org/JSON-Schema-Test-Suite"]
fn the_official_suite_passes() {
    let suite = std::path::PathBuf::from(std::env::var("JSON_SCHEMA_TEST_SUITE").unwrap()).join("tests");
    let (mut passed, mut refused, mut failed) = (0, 0, Vec::new());
    for (folder, draft) in [("4", "-04"), ("6", "-06"), ("7", "-07"), ("2019-09", "/2019-09"), ("2020-12", "/2020-12")]
    {
        let folder = suite.join(format!("draft{folder}"));
        let mut files = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        files.extend(["optional/ecmascript-regex.json", "optional/non-bmp-regex.json"].map(|name| folder.join(name)));
        for file in files.iter().filter(|file| file.is_file() && !file.ends_with("vocabulary.json")) {
            for mut group in std::fs::read_to_string(file).unwrap().parse::<Json>().unwrap().as_array().unwrap().clone()
            {
                if let Some(keywords) = group["schema"].as_object_mut() {
                    keywords.entry("$schema").or_insert(format!("https://json-schema.org/draft{draft}/schema").into());
                }
                let (schema, cases) = (group["schema"].to_string(), group["tests"].as_array().unwrap());
                if let Err(error) = compile::rules(&Value::from_json(schema.as_bytes()).unwrap()) {
                    let is_remote = schema.contains("localhost:1234") || error.to_string().contains("json-schema.org");
                    assert!(is_remote && error.to_string().contains("nothing is fetched"), "{schema}: {error}");
                    refused += cases.len();
                    continue;
                }
                for case in cases {
                    match case["valid"] == fault(&schema, &case["data"].to_string()).is_none() {
                        true => passed += 1,
                        false => failed.push(format!("{file:?}: {}: {}", group["description"], case["description"])),
                    }
                }
            }
        }
    }
    println!("{passed} cases pass; {refused} need a file");
    assert!(passed > 0 && failed.is_empty(), "{}", failed.join("\n"));
}

#[test]
fn a_schema_that_refers_to_itself_forever_fails_the_message() {
    assert!(fault(r##"{"not":{"oneOf":[{"$ref":"#"},{"$ref":"#"}]}}"##, "1").unwrap().contains("within each other"));
}

#[test]
fn a_schema_that_cannot_be_checked_in_full_is_refused() {
    for (schema, expected) in [
        (json!({ "$schema": "http://json-schema.org/draft-03/schema#" }), "is not draft 4, 6, 7"),
        (json!({ "$ref": "other.json" }), "other.json is not in this schema"),
        (json!({ "$ref": "#nowhere" }), "#nowhere is not in this schema"),
        (json!({ "$ref": "a", "enum": [{ "$id": "a" }] }), "a is not in this schema"),
        (json!({ "allOf": [{ "$id": "a" }, { "$id": "a", "type": "null" }] }), "two different schemas are named a"),
        (json!({ "pattern": "\\p{Lettre}" }), "no regular expression"),
        (json!({ "properties": { "a": { "type": "text" } } }), "unknown type"),
        (json!({ "pattern": "(" }), "`pattern`"),
        (Json::from("{"), "not JSON"),
    ] {
        let refused = TestBroker::try_with([plugin::<Schema>(json!({ "schema": schema }))]).err().unwrap();
        assert!(refused.to_string().contains(expected), "{refused}");
    }
}
