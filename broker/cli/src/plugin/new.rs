//! `sluice plugin new`. The project gets its own copy of the SDK, so it builds wherever the binary was installed.

use crate::remote::output::Report;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

/// The SDK, the test kit and the crates that they need, by their paths in the workspace.
static SDK: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
const WORKSPACE: &str = include_str!("../../sdk/workspace.toml");
/// Cargo keeps the versions that the project needs, which are those that the SDK was tested with, and drops the rest.
const LOCKFILE: &str = include_str!("../../sdk/workspace.lock");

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

    let fill = |template: &str| template.replace("PluginName", &type_name(&name)).replace("plugin-name", &name);
    write(&folder.join("Cargo.toml"), fill(include_str!("template/manifest.toml")))?;
    write(&folder.join("Cargo.lock"), LOCKFILE)?;
    write(&folder.join("src/lib.rs"), fill(include_str!("template/lib.rs")))?;
    write(&folder.join("README.md"), fill(include_str!("template/README.md")))?;
    write(&folder.join(".gitignore"), "/target\n/*.wasm\n")?;
    write(&folder.join("sdk/Cargo.toml"), sdk_workspace()?)?;
    write(&folder.join("sdk/LICENSE"), include_str!("../../sdk/LICENSE"))?;
    SDK.iter().try_for_each(|(path, content)| write(&folder.join("sdk").join(path), content))?;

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

/// The copied crates take their versions from a workspace: this one, with no other members.
fn sdk_workspace() -> Result<String> {
    let mut workspace = WORKSPACE.parse::<toml::Table>()?.remove("workspace").context("no workspace table")?;
    let table = workspace.as_table_mut().context("no workspace table")?;
    let members = SDK.iter().filter_map(|(path, _)| path.strip_suffix("/Cargo.toml"));
    table.insert("members".into(), Vec::from_iter(members).into());
    table.remove("default-members");
    Ok(toml::Table::from_iter([("workspace".to_owned(), workspace)]).to_string())
}

fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(path, content)).with_context(|| format!("cannot write {}", path.display()))
}
