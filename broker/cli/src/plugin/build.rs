//! `sluice plugin build`: runs cargo for the Wasm target, and sees that the broker would load the result.

use crate::remote::output::Report;
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value as Json;
use sluice_engine::Module;
use sluice_sandbox::Sandbox;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

const TARGET: &str = "wasm32-unknown-unknown";

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Where to write the module [default: NAME.wasm in the project's folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(Args { folder, output }: Args) -> Result<()> {
    let manifest = folder.join("Cargo.toml").canonicalize();
    let manifest = manifest.ok().with_context(|| {
        format!("there is no Cargo.toml in {}; `sluice plugin new NAME` makes a project", folder.display())
    })?;
    check_target(&folder)?;
    let plugin = Sandbox::new(None).load_file(&cargo_build(&folder, &manifest)?)?;
    plugin.compile()?;

    let output = output.unwrap_or_else(|| folder.join(format!("{}.wasm", plugin.manifest().name)));
    replace(&output, plugin.wasm()).with_context(|| format!("cannot write {}", output.display()))?;
    let (size, hooks) = (plugin.wasm().len().div_ceil(1024), plugin.manifest().hooks.join(", "));
    writeln!(Report, "Built {} ({size} KiB; hooks: {hooks})", output.strip_prefix(".").unwrap_or(&output).display())?;
    Ok(())
}

/// In the project's folder, so that its `rust-toolchain.toml` counts.
fn check_target(folder: &Path) -> Result<()> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    let printed = rustc.args(["--print", "target-libdir", "--target", TARGET]).current_dir(folder).output();
    let printed = printed.context("building a plugin needs Rust (https://rustup.rs), but rustc does not run")?;
    ensure!(printed.status.success(), "rustc failed: {}", String::from_utf8_lossy(&printed.stderr).trim());
    ensure!(
        Path::new(String::from_utf8_lossy(&printed.stdout).trim()).is_dir(),
        "Rust's {TARGET} target is not installed. Install it with:\n\n    \
         rustup target add {TARGET}\n\n\
         Where rustup cannot download, take a toolchain from conda-forge, and put DIR/bin first on PATH:\n\n    \
         micromamba create -y -p DIR -c conda-forge rust=1.96.0 rust-std-{TARGET}=1.96.0"
    );
    Ok(())
}

/// The module that cargo made, wherever its target folder is.
fn cargo_build(folder: &Path, manifest: &Path) -> Result<PathBuf> {
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--lib", "--release", "--target", TARGET, "--message-format", "json-render-diagnostics"]);
    let built = cargo.current_dir(folder).stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(built.status.success(), "cargo could not build the plugin");

    let messages =
        built.stdout.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Json>(line).ok());
    let is_ours = |path: &str| Path::new(path).canonicalize().is_ok_and(|path| path == manifest);
    for message in messages.filter(|message| message["manifest_path"].as_str().is_some_and(is_ours)) {
        let mut files = message["filenames"].as_array().into_iter().flatten().filter_map(Json::as_str);
        if let Some(module) = files.find(|file| file.ends_with(".wasm")) {
            return Ok(module.into());
        }
    }
    bail!("cargo made no module; {} needs `crate-type = [\"cdylib\"]` under [lib]", manifest.display())
}

/// A broker that reloads meanwhile reads the old module or the new one, never a part of either.
fn replace(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let partial = path.with_added_extension("partial");
    fs::write(&partial, content)?;
    fs::rename(&partial, path).inspect_err(|_| _ = fs::remove_file(&partial))
}
