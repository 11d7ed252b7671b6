//! `sluice plugin list`, `inspect` and `run`, and what `new` and `build` refuse.

use super::*;
use serde_json::json;

#[test]
fn list_and_inspect_show_manifests_and_settings() {
    assert!(plugin(&["list"], "").success().lines().any(|line| line.starts_with("dedup") && line.contains("queues")));
    let shown = plugin(&["inspect", "replace"], "").success();
    for part in ["enqueue", "the queue argument x-replace-key", "(required)", r#"position: "keep" | "tail""#] {
        assert_has(&shown, part);
    }
    assert_has(&plugin(&["inspect", "mask"], "").success(), "Tables          fields");
    assert_has(&plugin(&["inspect", "replase"], "").failure(), r#"did you mean "replace"?"#);
    assert_has(&plugin(&["inspect", "guest.wasm"], "").failure(), "has no manifest");
}

#[test]
fn run_reports_each_verdict_of_a_chain_with_its_fuel() {
    let input = r#"{"body": "a", "headers": {"tier": "free"}}
        {"body": "a"}

        {"restart": true}
        {"body": "a"}
        {"body": {"b": 1}, "headers": {"tier": "gold"}}"#;
    let chain = ["run", "--json", "dedup", "priority", r#"{ from = "header:tier", map = { gold = 9 } }"#];
    let steps = steps(&plugin(&chain, input).success());
    for duplicate in [&steps[1], &steps[3]] {
        assert_eq!(duplicate["verdicts"][0]["verdict"], "drop");
        assert!(duplicate["fuel"].as_u64().unwrap() > 0);
    }
    assert_eq!(steps[3]["line"], 5);
    assert_eq!(received(&steps), json!([r#"{"b":1}"#, "a"]));
}

#[test]
fn run_prints_edits_and_failures() {
    let unruly = guest("unruly").replace("HOOK", "enqueue");
    assert_has(&plugin_with(&unruly, &["run", "guest.wasm"], r#"{"body": "loop"}"#).success(), "out of fuel");
    let editor = unruly.replace("(call $fail ", "(return) (call $fail ");
    let printed = plugin_with(&editor, &["run", "guest.wasm"], r#"{"body": "edit"}"#).success();
    assert_has(&printed, "unruly: set body = spoiled");
    assert_has(&printed, r#"receive ack: {"body":"spoiled"}"#);
}

#[test]
fn run_takes_an_exchange_type_and_moves_the_clock() {
    let input = r#"{"body": "later", "headers": {"x-delay": 5000}}
        {"receive": "ack"}
        {"advance": "5s"}"#;
    let exchange = ["--exchange-type", "x-delayed-message", "--exchange-arguments", r#"{ x-delayed-type = "fanout" }"#];
    let steps = steps(&plugin(&[&["run", "--json", "delay"], &exchange[..]].concat(), input).success());
    assert_eq!(steps[1]["outcome"], "empty");
    assert_eq!(received(&steps), json!(["later"]));
}

#[test]
fn run_takes_the_chain_of_a_config_file() {
    let sluice = Sluice::prepare(&sluice_tests::interceptor("dedup", "").replace('*', "invoices.*"));
    let run = |queue| {
        let arguments = ["run", "--json", "--config", "sluice.toml", "--queue", queue];
        plugin_in(sluice.folder(), &arguments, "{\"body\": \"a\"}\n{\"body\": \"a\"}")
    };
    assert_eq!(received(&steps(&run("invoices.eu").success())), json!(["a"]));
    assert_has(&run("orders").failure(), "no interceptor is attached there");
    assert!(!sluice.data_dir().exists());
}

#[test]
fn run_names_the_line_and_the_fault_of_bad_input() {
    for (line, cause) in [
        ("hello", "expected a JSON object"),
        (r#"{"bdy": 1}"#, "unknown field `bdy`"),
        (r#"{"properties": {"colour": 1}}"#, r#"unknown property "colour""#),
        (r#"{"advance": "soon"}"#, "`advance`"),
        (r#"{"body": "a", "restart": true}"#, "one message or one step"),
    ] {
        let error = plugin_with(&guest("fragile"), &["run", "guest.wasm"], &format!("{{}}\n{line}")).failure();
        assert_has(&error, "line 2");
        assert_has(&error, cause);
    }
    assert_has(&plugin(&["run", "dedup", r#"{ until = "acked" }"#], "").failure(), "acked");
    assert_has(&plugin(&["run", "dedup", "{ until = "], "").failure(), "is not a table");
}

#[test]
fn run_and_check_take_secrets_from_variables_and_tables_from_files() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("fields.txt"), "json:/id\thash\r\njson:/card\r\n").unwrap();
    let mask = |tool, table, key| {
        let arguments = ["plugin", tool, "mask", r#"{ key = { from_secret = "mask-key" } }"#, "--table", table];
        let mut command = sluice_command();
        command.args(arguments).current_dir(&folder).env("SLUICE_SECRET_MASK_KEY", key);
        run(command.args((tool == "check").then_some("--runs=1")), r#"{"body": {"card": 4111, "id": 7}}"#)
    };
    let printed = mask("run", "fields=fields.txt", "0123456789abcdef").success();
    assert_has(&printed, r#"{\"card\":\"***\",\"id\":\"f69cf4852626eee1"#);
    mask("check", "fields=fields.txt", "0123456789abcdef").success();
    assert_has(&mask("run", "fields=fields.txt", "").failure(), "SLUICE_SECRET_MASK_KEY");
    assert_has(&mask("run", "feilds=fields.txt", "0123456789abcdef").failure(), r#"table = "feilds""#);
}

#[test]
fn a_profile_accounts_for_all_the_fuel_and_changes_none() {
    let input = "{\"body\": {\"id\": 1}}\n".repeat(3);
    let run =
        |options: &[&str]| plugin(&[&["run", "dedup", r#"{ key = "json:/id" }"#], options].concat(), &input).success();
    let (plain, mut profiled) = (steps(&run(&["--json"])), steps(&run(&["--json", "--profile"])));
    let functions = profiled.pop().unwrap()["functions"].as_array().unwrap().clone();
    let fuel = |rows: &[Json]| rows.iter().map(|row| row["fuel"].as_u64().unwrap()).sum::<u64>();
    assert_eq!((&profiled, fuel(&functions)), (&plain, fuel(&plain)));
    assert!(functions.iter().any(|row| row["function"].as_str().unwrap().starts_with("sluice_sdk::value::json::")));
    assert_has(&run(&["--profile"]), "%  dedup   sluice_on_enqueue");
}

#[test]
fn new_refuses_a_bad_name_and_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["My Plugin", "7up", "std", "sluice-sdk", "."] {
        assert_has(&plugin_in(folder.path(), &["new", name], "").failure(), "cannot name a plugin");
    }
    plugin_in(folder.path(), &["new", "mine"], "").success();
    fs::write(folder.path().join("mine/src/lib.rs"), "my work").unwrap();
    assert_has(&plugin_in(folder.path(), &["new", "mine"], "").failure(), "already exists");
    assert_eq!(fs::read_to_string(folder.path().join("mine/src/lib.rs")).unwrap(), "my work");
}

#[test]
fn build_says_what_is_missing() {
    let folder = tempfile::tempdir().unwrap();
    assert_has(&plugin_in(folder.path(), &["build"], "").failure(), "there is no Cargo.toml");
    plugin_in(folder.path(), &["new", "mine"], "").success();
    let build_with = |rustc| {
        run(sluice_command().args(["plugin", "build", "mine"]).current_dir(&folder).env("RUSTC", rustc), "").failure()
    };
    // `echo` succeeds, and prints something that is no folder: as rustc does where the target is missing.
    assert_has(&build_with("echo"), "rustup target add wasm32-unknown-unknown");
    assert_has(&build_with("no-such-rustc"), "needs Rust");
}
