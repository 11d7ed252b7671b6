//! `sluice plugin sdk`. The binary carries the SDK's sources, and unpacks them once into the user's cache. A project
//! reaches them by a link that it does not commit, so it builds wherever the binary is installed, and never asks a
//! registry for these crates.

use super::files::{read_manifest, replace};
use crate::remote::output::Report;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};
use toml::{Table, Value};

/// The SDK, the test kit and the crates that they need, by their paths in the workspace.
static SOURCES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
const WORKSPACE: &str = include_str!("../../sdk/workspace.toml");
const LOCKFILE: &str = include_str!("../../sdk/workspace.lock");

/// In a project's folder.
const LINK: &str = ".sluice-sdk";

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
}

pub fn run(Args { folder }: Args) -> Result<()> {
    read_manifest(&folder)?;
    Ok(writeln!(Report, "{LINK} leads to {}", link(&folder)?.display())?)
}

/// Whether a project's manifest takes the SDK from the link.
pub fn is_wanted(manifest: &str) -> bool {
    manifest.contains(&format!("\"{LINK}/"))
}

/// Points the project's link at this binary's SDK, and returns where that is.
pub fn link(project: &Path) -> Result<PathBuf> {
    let (sdk, link) = (unpack()?, project.join(LINK));
    if fs::read_link(&link).is_ok_and(|target| target == sdk) {
        return Ok(sdk);
    }
    ensure!(link.is_symlink() || !link.exists(), "{} is not a link: remove it, and try again", link.display());
    let removed = if link.is_symlink() { fs::remove_file(&link) } else { Ok(()) };
    let linked = removed.and_then(|()| std::os::unix::fs::symlink(&sdk, &link));
    linked.with_context(|| format!("cannot make the link {}", link.display()))?;
    Ok(sdk)
}

/// Writes only what is missing or was changed, so that cargo builds nothing again.
fn unpack() -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    (SOURCES, WORKSPACE).hash(&mut hasher);
    // Cargo goes by the times of files, which a link that moves does not change. It does see another version.
    let version = format!("{}+{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish());
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder =
        cache.context("there is no home folder for the SDK: set XDG_CACHE_HOME")?.join("sluice/sdk").join(&version);

    let workspace = workspace(version)?;
    let beside: [(&str, &[u8]); 3] = [
        ("Cargo.toml", workspace.as_bytes()),
        ("LICENSE", include_bytes!("../../sdk/LICENSE")),
        ("rustfmt.toml", b"disable_all_formatting = true\n"),
    ];
    for (name, content) in SOURCES.iter().chain(&beside) {
        let path = folder.join(name);
        if !fs::read(&path).is_ok_and(|found| found == *content) {
            replace(&path, content).context("cannot unpack the SDK; XDG_CACHE_HOME names another place for it")?;
        }
    }
    Ok(folder)
}

/// The crates take their settings from a workspace: the broker's, with no other members.
fn workspace(version: String) -> Result<String> {
    let mut workspace = WORKSPACE.parse::<Table>()?.remove("workspace").context("no workspace table")?;
    let members = SOURCES.iter().filter_map(|(path, _)| path.strip_suffix("/Cargo.toml"));
    workspace["members"] = Vec::from_iter(members).into();
    workspace["package"]["version"] = version.into();
    workspace.as_table_mut().context("no workspace table")?.remove("default-members");
    Ok(Table::from_iter([("workspace".to_owned(), workspace)]).to_string())
}

/// A new project's lockfile: the registry's crates that the SDK needs, at the versions that it was tested with.
pub fn lockfile() -> Result<String> {
    let mut lockfile = LOCKFILE.parse::<Table>()?;
    let packages = lockfile.get_mut("package").and_then(Value::as_array_mut).context("no packages in the lockfile")?;
    let name = |package: &Value| package["name"].as_str().unwrap_or_default().to_owned();
    let (mut needed, mut unseen) = (BTreeSet::new(), vec!["sluice-testkit".to_owned()]);
    while let Some(next) = unseen.pop() {
        for package in packages.iter().filter(|package| name(package) == next && !needed.contains(&next)) {
            let dependencies = package.get("dependencies").and_then(Value::as_array).into_iter().flatten();
            unseen.extend(dependencies.filter_map(|it| Some(it.as_str()?.split(' ').next()?.to_owned())));
        }
        needed.insert(next);
    }
    packages.retain(|package| package.get("source").is_some() && needed.contains(&name(package)));
    Ok(lockfile.to_string())
}
