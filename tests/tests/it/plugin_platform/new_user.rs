//! A new user's way: an installed binary, an empty folder, and the tutorial.

use super::*;
use sluice_tests::{binary, text};
use std::env;
use std::path::PathBuf;
use std::process::Command;

const BUILD_AND_CHECK: &str = "sluice plugin build && sluice plugin check my-plugin.wasm --runs 1 --steps 200";

/// A folder outside the checkout, with a copy of the binary.
struct Desk {
    folder: PathBuf,
    /// The toolchain that has the Wasm target, if the usual one does not.
    toolchain: Option<PathBuf>,
}

impl Desk {
    fn new(folder: &Path) -> Self {
        fs::create_dir(folder.join("bin")).unwrap();
        // `cp` leaves no handle open in this process, which a child could inherit to make the file busy.
        run(Command::new("cp").arg(binary()).arg(folder.join("bin/sluice")), "").success();
        let libraries = ["--print", "target-libdir", "--target", "wasm32-unknown-unknown"];
        let has_target = Path::new(run(Command::new("rustc").args(libraries), "").success().trim()).is_dir();
        let cache =
            env::var_os("XDG_CACHE_HOME").map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
        Self { folder: folder.into(), toolchain: (!has_target).then(|| cache.join("sluice/wasm-toolchain/bin")) }
    }

    #[track_caller]
    fn shell(&self, within: &str, line: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", line]).current_dir(self.folder.join(within));
        // What cargo tells this test is not the user's environment. Where cargo keeps and gets its crates is.
        let is_ours = |name: &str| name.starts_with("CARGO_") || name.starts_with("RUSTC") || name == "RUSTDOC";
        let is_users = |name: &str| ["HOME", "REGISTR", "NET_", "HTTP_"].iter().any(|part| name.contains(part));
        for (name, _) in env::vars().filter(|(name, _)| is_ours(name) && !is_users(name)) {
            shell.env_remove(name);
        }
        let first = [Some(self.folder.join("bin")), self.toolchain.clone()].into_iter().flatten();
        shell.env("PATH", env::join_paths(first.chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap());
        // The registry's crates are built once, not on each run of this test.
        shell.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("new-user"));
        run(shell.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0"), "").success()
    }

    #[track_caller]
    fn assert_tests_pass(&self, project: &str) {
        let output = self.shell(project, "cargo test");
        assert!(output.contains("test result: ok") && !output.contains("ok. 0 passed"), "{output}");
    }
}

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
