//! A new user's way: an installed binary, an empty folder, and the tutorial.

use super::desk::Desk;
use super::*;
use sluice_tests::text;

const BUILD_AND_CHECK: &str = "sluice plugin build && sluice plugin check my-plugin.wasm --runs 1 --steps 200";

/// Each whole `src/lib.rs` of the tutorial, with the tests that follow it.
fn sources(tutorial: &str) -> Vec<String> {
    let mut sources = Vec::<String>::new();
    for block in blocks(tutorial, "rust") {
        match sources.last_mut() {
            Some(source) if block.starts_with("#[cfg(test)]") => *source += &format!("\n{block}\n"),
            _ => sources.push(format!("{block}\n")),
        }
    }
    sources
}

#[test]
fn each_plugin_of_the_tutorial_fits_in_25_lines() {
    let tutorial = page("tutorial.md");
    let plugins = Vec::from_iter(blocks(&tutorial, "rust").into_iter().filter(|block| block.contains("#[interceptor")));
    for verdict in ["Enqueue::Drop", "Enqueue::Replace"] {
        assert!(plugins.iter().any(|plugin| plugin.contains(verdict) && plugin.lines().count() <= 25), "{verdict}");
    }
}

/// Two prices of one symbol go in; what comes out?
async fn prices(sluice: &Sluice) -> Vec<String> {
    let client = sluice.client().await;
    client.declare("prices", &[]).await;
    for price in ["100", "101"] {
        client.send_with("prices", price, &[("symbol", text("ACME"))]).await;
    }
    client.drain("prices").await
}

/// One test, so that the SDK and the test kit are built once.
#[tokio::test]
async fn from_an_empty_folder_to_a_running_plugin_and_on_through_the_tutorial() {
    let sluice = Sluice::start("");
    let desk = Desk::new(sluice.folder());
    let source = sluice.folder().join("my-plugin/src/lib.rs");
    assert_eq!(prices(&sluice).await, ["100", "101"]);

    desk.shell("", "sluice plugin new my-plugin");
    desk.assert_tests_pass("my-plugin");
    assert_has(&desk.shell("my-plugin", BUILD_AND_CHECK), "and beside ");
    let readme = fs::read_to_string(sluice.folder().join("my-plugin/README.md")).unwrap();
    let config = blocks(&readme, "toml")[0];
    sluice.reload(config).unwrap();
    assert_eq!(prices(&sluice).await, ["101"]);

    let edited = fs::read_to_string(&source)
        .unwrap()
        .replace("Some(older) => Enqueue::Replace(older)", "Some(_) => Enqueue::Drop");
    fs::write(&source, &edited).unwrap();
    desk.shell("my-plugin", "if cargo test; then exit 1; fi");
    let edited = edited.replace(r#"["ACME 101", "#, r#"["ACME 100", "#);
    fs::write(&source, &edited).unwrap();
    assert_has(&desk.shell("my-plugin", "if cargo test; then exit 1; fi"), "promises newest_wins");
    fs::write(&source, edited.replace("newest_wins", "no_duplicate")).unwrap();
    desk.assert_tests_pass("my-plugin");
    desk.shell("my-plugin", "sluice plugin build");
    sluice.reload(config).unwrap();
    assert_eq!(prices(&sluice).await, ["100"]);

    let tutorial = page("tutorial.md");
    for text in sources(&tutorial) {
        fs::write(&source, &text).unwrap();
        desk.assert_tests_pass("my-plugin");
        desk.shell("my-plugin", &format!("{BUILD_AND_CHECK} --beside groups,replace"));
        if text.contains("Enqueue::Replace") {
            sluice.reload(blocks(&tutorial, "toml")[0]).unwrap();
        }
    }
    assert_eq!(prices(&sluice).await, ["101"]);
}
