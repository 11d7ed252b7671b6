//! A plugin's project: what a new one holds, how a clone finds the SDK, and one that the last release made.

use super::desk::Desk;
use super::*;
use serde_json::json;

#[test]
fn a_new_project_holds_only_its_authors_files_and_a_clone_finds_the_sdk_again() {
    let folder = tempfile::tempdir().unwrap();
    let desk = Desk::new(folder.path());
    desk.shell("", "sluice plugin new mine");
    let files = ".gitignore\nCargo.lock\nCargo.toml\nREADME.md\nsrc/lib.rs\n";
    assert_eq!(desk.shell("mine", "find . -type f | cut -c3- | LC_ALL=C sort"), files);
    assert_eq!(desk.shell("mine", "git init -q && git add -A && git ls-files"), files);
    desk.shell("mine", r#"! grep -e "$XDG_CACHE_HOME" -e wasmtime $(git ls-files)"#);

    desk.shell("mine", "git checkout-index --all --prefix=../clone/");
    let finds_sdk = "test -s .sluice-sdk/plugin-sdk/src/lib.rs";
    desk.shell(
        "clone",
        &format!("export XDG_CACHE_HOME=$PWD/../cache; sluice plugin sdk; {finds_sdk}; rm -r ../cache"),
    );
    desk.shell("clone", &format!("sluice plugin sdk; {finds_sdk}"));
}

#[test]
fn a_project_of_the_last_release_builds_as_it_stands_and_on_this_sdk_after_the_changelogs_step() {
    let folder = tempfile::tempdir().unwrap();
    let desk = Desk::new(folder.path());
    desk.shell("", &format!("tar -xJf '{}'", repository().join("tests/fixtures/ea9078f/project.tar.xz").display()));
    let shell = |line: &str| desk.shell("latest-price", line);
    let builds_and_replaces = || {
        shell("rm -f *.wasm && sluice plugin build");
        let input = [100, 101].map(|price| json!({ "body": price, "headers": { "key": "ACME" } }).to_string());
        let ran = plugin_in(folder.path(), &["run", "--json", "latest-price/latest-price.wasm"], &input.join("\n"));
        assert_eq!(received(&steps(&ran.success())), json!(["101"]));
    };
    let source = shell("cat src/*");
    builds_and_replaces();
    assert_has(&shell("cargo tree --depth 1"), "latest-price/sdk/plugin-sdk");

    let changelog = fs::read_to_string(repository().join("CHANGELOG.md")).unwrap();
    shell(blocks(&changelog, "sh").iter().find(|block| block.contains("sluice plugin sdk")).unwrap());
    builds_and_replaces();
    desk.assert_tests_pass("latest-price");
    assert_eq!(shell("test ! -e sdk && cat src/*"), source);
}
