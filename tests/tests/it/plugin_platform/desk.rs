//! Where a plugin's author works: an installed binary, a shell, and no checkout.

use super::*;
use sluice_tests::binary;
use std::env;
use std::path::PathBuf;
use std::process::Command;

/// A folder outside the checkout, with a copy of the binary.
pub struct Desk {
    folder: PathBuf,
    /// The toolchain that has the Wasm target, if the usual one does not.
    toolchain: Option<PathBuf>,
}

impl Desk {
    pub fn new(folder: &Path) -> Self {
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
    pub fn shell(&self, within: &str, line: &str) -> String {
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
        // The SDK and the registry's crates are built once, not for each project.
        shell
            .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("new-user"))
            .env("XDG_CACHE_HOME", CACHE);
        run(shell.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0"), "").success()
    }

    #[track_caller]
    pub fn assert_tests_pass(&self, project: &str) {
        let output = self.shell(project, "cargo test");
        assert!(output.contains("test result: ok") && !output.contains("ok. 0 passed"), "{output}");
    }
}
