//! `sluice plugin check` passes sound plugins, and fails faulty ones with a seed that replays the fault.

use super::*;
use sluice_tests::binary;
use std::process::Command;

/// A folder with this module as `guest.wasm`.
fn folder_with(wat: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("guest.wasm"), assemble(wat)).unwrap();
    folder
}

/// The report of a check that fails. The command in it, given to a shell, must print the same fault.
#[track_caller]
fn replayed_fault(folder: &Path, arguments: &[&str]) -> String {
    let found = plugin_in(folder, &[&["check"], arguments].concat(), "");
    let report = found.stdout.clone();
    assert_has(&found.failure(), "to replay it, run the same command with");
    let (fault, rest) = report.split_once("To replay it: sluice ").expect("a way to replay it");
    let line = format!("\"$0\" {}", rest.lines().next().unwrap());
    let replayed = run(Command::new("sh").args(["-c", &line]).arg(binary()).current_dir(folder), "");
    assert!(replayed.stdout.starts_with(fault), "{report}\nwas replayed as\n{}", replayed.stdout);
    report
}

#[track_caller]
fn assert_faulty(wat: &str, fault: &str) {
    assert_has(&replayed_fault(folder_with(wat).path(), &["guest.wasm", "--seed", "41"]), fault);
}

/// A short check of this module alone.
fn check_alone(wat: &str, more: &[&str]) -> Ran {
    plugin_with(
        wat,
        &[&["check", "guest.wasm", "--runs", "1", "--steps", "200", "--beside", "none"], more].concat(),
        "",
    )
}

#[test]
fn a_trap_is_found() {
    assert_faulty(&guest("fragile"), "fragile trapped in its settle hook: wasm trap: integer divide by zero");
}

#[test]
fn state_that_only_grows_is_found() {
    assert_faulty(&guest("hoarder"), "FAULT: state that only grows");
}

#[test]
fn a_decision_that_changes_after_a_restart_is_found() {
    assert_faulty(&guest("forgetful"), "FAULT: a decision changes after a restart");
}

#[test]
fn a_verdict_that_the_hook_may_not_give_is_found() {
    assert_faulty(&decider("remove", Verdict::Drop), "a misused service");
}

#[test]
fn the_same_state_with_an_expiry_passes() {
    let mended = guest("hoarder").replace("(i64.const 0)", "(i64.const 86400000)");
    assert_has(&check_alone(&mended, &[]).success(), "ok");
}

#[test]
fn a_stuck_message_is_found_with_the_interceptor_that_keeps_it() {
    assert_faulty(&guest("jailer"), "FAULT: a stuck message\n  with seed 41, in jailer on the queue \"test\"");
    assert_faulty(&guest("jailer"), "held by jailer");
    assert_faulty(&decider("deliver", Verdict::PassOver), "passed over by decider: not today");
}

#[test]
fn a_plugin_that_is_meant_to_wait_can_say_so() {
    let stated = guest("jailer").replace("[]", r#"[{\"rule\": \"waits\"}]"#);
    check_alone(&stated, &[]).success();
    check_alone(&guest("jailer"), &["--may-wait", "jailer"]).success();
    assert_has(&check_alone(&guest("jailer"), &["--may-wait", "jaler"]).failure(), "no interceptor is named");
}

#[test]
fn one_plugin_that_may_wait_excuses_no_other() {
    let folder = folder_with(&guest("jailer"));
    let report = replayed_fault(folder.path(), &["guest.wasm", "guest.wasm", "--may-wait", "jailer"]);
    assert_has(&report, "held by jailer-2");
}

#[test]
fn livelock_is_found_whether_or_not_the_clock_moves() {
    assert_faulty(&guest("ditherer"), "FAULT: livelock");
    assert_faulty(&decider("deliver", Verdict::Hold), "decider was asked about message");
}

#[test]
fn a_broken_invariant_is_found() {
    assert_faulty(&guest("boaster"), "boaster promises max_unacked, but");
    assert_faulty(&guest("boaster").replace("max_unacked", "max_unaked"), "unknown rule; expected in_order");
}

#[test]
fn a_module_is_tried_beside_the_bundled_plugins_and_held_to_their_promises() {
    let folder = folder_with(&guest("meddler"));
    let short = ["guest.wasm", "--runs", "1", "--steps", "300"];
    let report = replayed_fault(folder.path(), &short);
    assert_has(&report, "FAULT: a broken invariant");
    assert_has(&report, "--beside ");
    let report = replayed_fault(folder.path(), &[&short[..], &["--beside", "replace"]].concat());
    assert_has(&report, "replace promises newest_wins");
    check_alone(&guest("meddler"), &[]).success();
}

const CONFIG: &str = r#"
[[interceptor]]
name = "once"
plugin = "dedup"
queues = ["orders.*", "it's"]

[[interceptor]]
name = "regional"
plugin = "guest.wasm"
queues = ["*.eu"]

[[interceptor]]
name = "later"
plugin = "delay"
vhost = "shop"
exchanges = ["events"]

[[queue]]
name = "orders.listed"

[[queue]]
name = "prices"
arguments = { x-replace-key = "routing_key" }
"#;

#[test]
fn each_distinct_chain_of_a_config_is_checked_once() {
    let folder = folder_with(&decider("enqueue", Verdict::Pass));
    fs::write(folder.path().join("sluice.toml"), CONFIG).unwrap();
    let report =
        plugin_in(folder.path(), &["check", "--config", "sluice.toml", "--runs", "1", "--steps", "100"], "").success();
    let chains = Vec::from_iter(report.lines().map(str::trim).filter(|line| line.contains(" on the ")));
    let expected = [
        r#"once on the queue "orders.listed""#,
        r#"auto:replace on the queue "prices""#,
        r#"regional on the queue "test.eu""#,
        r#"once, regional on the queue "orders.test.eu""#,
        r#"later on the exchange "events", in the vhost "shop""#,
    ];
    assert_eq!(chains, expected);
}

#[test]
fn a_fault_that_only_the_overlap_of_two_patterns_has_is_found() {
    let folder = folder_with(&guest("meddler"));
    let config = CONFIG
        .replace(r#""orders.*""#, r#""it's *""#)
        .replace(r#""dedup""#, "\"dedup\"\nconfig = { key = \"routing_key\" }");
    fs::write(folder.path().join("sluice.toml"), config).unwrap();
    let report = replayed_fault(folder.path(), &["--config", "sluice.toml", "--runs", "1", "--steps", "200"]);
    assert_has(&report, r#"in once, regional on the queue "it's test.eu""#);
    assert_has(&report, "once promises no_duplicate");
    assert_eq!(report.matches("FAULT").count(), 1, "{report}");
}

#[test]
fn random_bytes_and_message_ids_are_not_taken_for_changed_decisions() {
    for (name, config) in [("retry", "{ jitter = 0.5 }"), ("journal", r#"{ queue = "test.2" }"#)] {
        plugin(&["check", name, config, "--seed", "2", "--runs", "1"], "").success();
    }
}

#[test]
fn every_bundled_plugin_passes() {
    let listed: serde_json::Value = serde_json::from_str(&plugin(&["list", "--json"], "").success()).unwrap();
    let names =
        Vec::from_iter(listed.as_array().unwrap().iter().map(|entry| entry["manifest"]["name"].as_str().unwrap()));
    assert!(names.len() >= 15, "{names:?}");
    for name in names {
        let report = plugin(&["check", name, "--runs", "1", "--steps", "200"], "").success();
        assert!(!report.contains("no message got through"), "{name}: {report}");
    }
}

#[test]
fn bundled_plugins_keep_their_promises_in_a_long_chain() {
    let keyed = r#"{ key = "header:account" }"#;
    let chain = ["delay", "groups", keyed, "rate-limit", "concurrency", "priority", "fair", "retry", "dedup"];
    plugin(&[&["check"], &chain[..], &["--runs", "1", "--steps", "300"]].concat(), "").success();
}
