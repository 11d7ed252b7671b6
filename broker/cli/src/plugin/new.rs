//! `sluice plugin new`: a project with a plugin, its tests, and a link to the SDK.

use super::files::replace;
use super::sdk;
use crate::remote::output::Report;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::io::Write;
use std::path::PathBuf;

const MAX_NAME_BYTES: usize = 64;
/// Names that the project's dependencies or Rust itself have.
const TAKEN: [&str; 8] = ["alloc", "core", "crate", "self", "serde", "std", "super", "test"];

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make; its last part names the plugin
    #[arg(value_name = "NAME")]
    folder: PathBuf,
}

pub fn run(Args { folder }: Args) -> Result<()> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    check_name(&name)?;
    let free = !folder.exists() || fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(free, "{} already exists, and is not an empty folder", folder.display());

    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    sdk::link(&folder)?;
    let fill = |template: &str| template.replace("PluginName", &type_name(&name)).replace("plugin-name", &name);
    replace(&folder.join("Cargo.toml"), fill(include_str!("template/manifest.toml")))?;
    replace(&folder.join("Cargo.lock"), sdk::lockfile()?)?;
    replace(&folder.join("src/lib.rs"), fill(include_str!("template/lib.rs")))?;
    replace(&folder.join("README.md"), fill(include_str!("template/README.md")))?;
    replace(&folder.join(".gitignore"), "/.sluice-sdk\n/target\n/*.wasm\n")?;

    writeln!(Report, "Made the plugin {name} in {}. Edit src/lib.rs there, and then:\n", folder.display())?;
    writeln!(Report, "    cargo test\n    sluice plugin build\n    sluice plugin check {name}.wasm")?;
    Ok(())
}

fn check_name(name: &str) -> Result<()> {
    let plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-_".contains(letter);
    ensure!(
        name.starts_with(|first: char| first.is_ascii_lowercase()) && name.chars().all(plain),
        "{name:?} cannot name a plugin: use lower-case letters, digits, '-' and '_', and start with a letter"
    );
    ensure!(name.len() <= MAX_NAME_BYTES, "a plugin's name has at most {MAX_NAME_BYTES} characters");
    ensure!(
        !TAKEN.contains(&name) && !name.replace('_', "-").starts_with("sluice-"),
        "{name:?} cannot name a plugin: Rust or the SDK uses that name"
    );
    Ok(())
}

/// `latest-price` gives `LatestPricePlugin`. The suffix keeps a name such as `queue` from hiding one of the SDK's.
fn type_name(name: &str) -> String {
    let words = name.split(['-', '_']).filter_map(|word| word.split_at_checked(1));
    words.map(|(first, rest)| first.to_uppercase() + rest).collect::<String>() + "Plugin"
}
