//! Everyday crates and ways to debug, in a module that is built as its author would and run with the default limits.

use super::desk::Desk;
use super::*;
use serde_json::json;
use std::collections::BTreeSet;
use std::sync::LazyLock;

const CLOCKS: [&str; 5] = ["std clock", "instant", "chrono clock", "jiff clock", "uuid clock"];

/// What the guest is asked to do, and with which body.
fn cases() -> Vec<(&'static str, String)> {
    let mail = "From Åsa <åsa.berg@example.com> to bob@mail.example.org, at 5";
    let large = json!({ "items": vec![json!({ "n": 1.5, "s": "é" }); 5_000] }).to_string();
    let mut cases = vec![
        ("regex", mail.into()),
        ("regex", "word ".repeat(20_000) + "bob@example.org"),
        ("regex each time", mail.into()),
        ("regex", mail.into()),
        ("serde_json", large),
        ("sha2", "a".repeat(1_000_000)),
        ("hmac", "what do ya want for nothing?".into()),
        ("prost", "\x08\x7f\x12\x03tea".into()),
        ("print", "hello".into()),
        ("panic", String::new()),
    ];
    // A failure makes a new instance, which must not repeat the random bytes of the one before.
    let bodiless = ["chrono", "jiff", "uuid", "uuid", "rand", "rand"].into_iter().chain(CLOCKS).chain(["uuid", "rand"]);
    cases.extend(bodiless.map(|case| (case, String::new())));
    // These give more lines than a broker's log would take in one second.
    cases.extend(vec![("print", "again".to_owned()); 10]);
    cases
}

/// One build and one run for all the tests.
static STEPS: LazyLock<Vec<Json>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let copy = format!("cp -R '{}' .", repository().join("tests/guests/everyday").display());
    Desk::new(folder.path()).shell("", &format!("{copy} && sluice plugin build everyday"));
    let line = |(case, body)| format!("{}\n", json!({ "routing_key": case, "body": body }));
    let input = String::from_iter(cases().into_iter().map(line));
    steps(&plugin_in(folder.path(), &["run", "--json", "everyday/everyday.wasm"], &input).success())
});

fn sends(case: &str) -> Vec<&'static Json> {
    cases().iter().zip(&*STEPS).filter(|((name, _), _)| *name == case).map(|(_, step)| step).collect()
}

#[track_caller]
fn answers(case: &str) -> Vec<&'static str> {
    sends(case).iter().for_each(|step| assert_eq!(step["outcome"], "confirmed", "{step}"));
    let messages = STEPS.iter().map(|step| &step["message"]).filter(|message| message["routing_key"] == case);
    messages.map(|message| message["body"].as_str().unwrap()).collect()
}

#[test]
fn a_lazy_regex_is_set_up_once_and_the_call_that_did_so_counts_once() {
    let hidden = "From Åsa <…@example.com> to …@mail.example.org, at 5";
    let expected =
        [format!("1: {hidden}"), format!("2: {}…@example.org", "word ".repeat(20_000)), format!("3: {hidden}")];
    assert!(answers("regex") == expected);
}

#[test]
fn a_regex_that_is_built_in_each_call_fails_with_advice() {
    let step = sends("regex each time")[0];
    assert_has(step["reason"].as_str().unwrap(), "out of fuel");
    assert_has(step["reason"].as_str().unwrap(), "in `setup`, or in a `LazyLock`");
}

#[test]
fn uuid_and_rand_get_the_brokers_random_bytes() {
    let (ids, numbers) = (BTreeSet::from_iter(answers("uuid")), BTreeSet::from_iter(answers("rand")));
    assert!(ids.len() == 3 && ids.iter().all(|id| id.len() == 36 && id.as_bytes()[14] == b'4'), "{ids:?}");
    assert!(numbers.len() == 3 && numbers.iter().all(|number| number.parse::<u64>().is_ok()), "{numbers:?}");
}

#[test]
fn the_brokers_time_converts_to_that_of_chrono_and_jiff() {
    assert_eq!(answers("chrono"), ["Tuesday 2030-01-01"]);
    assert_eq!(answers("jiff"), ["2030-01-01T09:00:00+09:00[Asia/Tokyo]"]);
}

#[test]
fn each_way_to_the_systems_clock_says_what_to_use() {
    for clock in CLOCKS {
        assert_has(sends(clock)[0]["reason"].as_str().unwrap(), "no system clock: use `queue.wall_clock()`");
    }
}

#[test]
fn serde_json_reads_a_large_body() {
    assert_eq!(answers("serde_json"), [r#"{"items":5000}"#]);
}

#[test]
fn sha2_and_hmac_give_the_standards_digests() {
    assert_eq!(answers("sha2"), ["cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"]);
    assert_eq!(answers("hmac"), ["5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"]);
}

#[test]
fn prost_decodes_and_encodes() {
    assert_eq!(answers("prost"), ["0880011203746561"]);
}

#[test]
fn what_is_printed_anywhere_in_the_crate_reaches_the_log() {
    let logs = Vec::from_iter(sends("print").into_iter().map(|step| step["log"].as_array().unwrap()));
    assert_eq!(logs[0][..2], ["in the hook: hello", "in a function: hello"]);
    assert_has(logs[0][2].as_str().unwrap(), "] text.len() = 5");
    assert!(logs.iter().all(|log| log.len() == 3), "{logs:?}");
}

#[test]
fn a_trap_shows_where_it_was() {
    let log = sends("panic")[0]["log"].to_string();
    assert_has(&log, "backtrace: everyday::divide < ");
    assert_has(&log, "panicked at src/lib.rs:");
    assert_has(&log, "attempt to divide by zero");
}
