//! `sluice plugin build`: runs cargo for the Wasm target, and sees that the broker would load the result.

use super::files::{read_manifest, replace};
use super::sdk;
use crate::remote::output::{self, Report};
use anyhow::{Context, Result, ensure};
use serde_json::Value as Json;
use sluice_engine::Module;
use sluice_sandbox::Sandbox;
use std::env;
use std::io::{BufRead, BufReader, IsTerminal, Write, stderr};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const TARGET: &str = "wasm32-unknown-unknown";
/// Has the `getrandom` crate ask the SDK, and so the broker.
const RANDOM_FLAG: &str = r#"--cfg=getrandom_backend="custom""#;
/// Crates that refuse to build for this target until they are told where random bytes come from. Their own advice is
/// to use JavaScript.
const ADVICE: [(&str, &str); 2] =
    [("uuid", "cargo add uuid@1 --features rng-getrandom"), ("getrandom", "cargo add getrandom@0.2 --features custom")];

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
    let manifest = read_manifest(&folder)?;
    check_target(&folder)?;
    if sdk::is_wanted(&manifest) {
        sdk::link(&folder)?;
    }
    let plugin = Sandbox::new(None).load_file(&cargo_build(&folder)?)?;
    plugin.compile()?;

    let output = output.unwrap_or_else(|| folder.join(format!("{}.wasm", plugin.manifest().name)));
    replace(&output, plugin.wasm())?;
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

fn cargo(folder: &Path) -> Command {
    let mut cargo = Command::new("cargo");
    let format = if stderr().is_terminal() { "json-diagnostic-rendered-ansi" } else { "json" };
    cargo.args(["build", "--lib", "--release", "--target", TARGET, "--message-format", format]).current_dir(folder);
    // Cargo takes its flags from only the first of these places that has any.
    match (env::var("CARGO_ENCODED_RUSTFLAGS"), env::var("RUSTFLAGS")) {
        (Ok(flags), _) if flags.is_empty() => cargo.env("CARGO_ENCODED_RUSTFLAGS", RANDOM_FLAG),
        (Ok(flags), _) => cargo.env("CARGO_ENCODED_RUSTFLAGS", format!("{flags}\x1f{RANDOM_FLAG}")),
        (_, Ok(flags)) => cargo.env("RUSTFLAGS", format!("{flags} {RANDOM_FLAG}")),
        _ => cargo.arg("--config").arg(format!("target.{TARGET}.rustflags = ['{RANDOM_FLAG}']")),
    };
    cargo
}

/// The module that cargo made, wherever its target folder is.
fn cargo_build(folder: &Path) -> Result<PathBuf> {
    let manifest = folder.join("Cargo.toml").canonicalize()?;
    let is_ours = |path: &str| Path::new(path).canonicalize().is_ok_and(|path| path == manifest);
    let mut cargo = cargo(folder).stdout(Stdio::piped()).spawn().context("cannot run cargo")?;
    let lines = BufReader::new(cargo.stdout.take().context("cannot read from cargo")?).lines().map_while(Result::ok);
    let (mut module, mut advice) = (None, None);
    for message in lines.filter_map(|line| serde_json::from_str::<Json>(&line).ok()) {
        message["message"]["rendered"].as_str().inspect(|diagnostic| output::warn(diagnostic.trim_end_matches('\n')));
        if message["message"]["level"] == "error" {
            advice = advice.or(ADVICE.iter().find(|(name, _)| message["target"]["name"] == *name));
        }
        if message["manifest_path"].as_str().is_some_and(is_ours) {
            let mut files = output::items(&message["filenames"]).iter().filter_map(Json::as_str);
            module = module.or(files.find(|file| file.ends_with(".wasm")).map(PathBuf::from));
        }
    }
    let advice =
        advice.map(|(name, command)| format!(". To give `{name}` the broker's random bytes:\n\n    {command}"));
    ensure!(cargo.wait()?.success(), "cargo could not build the plugin{}", advice.unwrap_or_default());
    module.with_context(|| {
        format!("cargo made no module; {} needs `crate-type = [\"cdylib\"]` under [lib]", manifest.display())
    })
}
