//! The plugin platform: the sandbox, the ABI, reloads, and the author's tools.

mod abi;
mod attachment;
mod check;
mod desk;
mod everyday;
mod failures;
mod new_user;
mod projects;
mod reload;
mod tools;

use serde_json::Value as Json;
use sluice_abi::Verdict;
use sluice_tests::{Ran, Sluice, repository, run, sluice_command};
use std::fs;
use std::path::Path;

/// Where the SDK is unpacked, in place of the user's cache.
const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/cache");

/// The text of a module in `tests/guests`.
fn guest(name: &str) -> String {
    fs::read_to_string(repository().join(format!("tests/guests/{name}.wat"))).unwrap()
}

/// A module that always gives this verdict in this hook.
fn decider(hook: &str, verdict: Verdict) -> String {
    guest("decider").replace("HOOK", hook).replace("VERDICT", &(verdict as u8).to_string())
}

fn assemble(wat: &str) -> Vec<u8> {
    wat::parse_str(wat).unwrap()
}

/// An `[[interceptor]]` table named `guest`, for `guest.wasm`.
fn guest_table(settings: &str) -> String {
    format!("[[interceptor]]\nname = \"guest\"\nplugin = \"guest.wasm\"\n{settings}\n")
}

/// A broker that has this module as `guest.wasm`.
fn start_with(wat: &str, config: &str) -> Sluice {
    let mut sluice = Sluice::prepare(config);
    sluice.write("guest.wasm", assemble(wat));
    sluice.launch();
    sluice
}

/// Runs `sluice plugin` in a folder.
fn plugin_in(folder: &Path, arguments: &[&str], input: &str) -> Ran {
    run(sluice_command().arg("plugin").args(arguments).current_dir(folder).env("XDG_CACHE_HOME", CACHE), input)
}

/// Runs `sluice plugin` beside this module, which is `guest.wasm`.
fn plugin_with(wat: &str, arguments: &[&str], input: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("guest.wasm"), assemble(wat)).unwrap();
    plugin_in(folder.path(), arguments, input)
}

fn plugin(arguments: &[&str], input: &str) -> Ran {
    plugin_with("(module)", arguments, input)
}

/// What `sluice plugin run --json` printed.
fn steps(output: &str) -> Vec<Json> {
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn received(steps: &[Json]) -> Json {
    steps.iter().filter_map(|step| step.get("message")).map(|message| message["body"].clone()).collect()
}

fn page(name: &str) -> String {
    fs::read_to_string(repository().join("docs/plugins").join(name)).unwrap()
}

/// The fenced blocks of a page that are in this language.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("\n```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
