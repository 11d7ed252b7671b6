//! Reading and writing a plugin project's files.

use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

/// The text of the project's `Cargo.toml`.
pub fn read_manifest(folder: &Path) -> Result<String> {
    let missing =
        || format!("there is no Cargo.toml in {}; `sluice plugin new NAME` makes a project", folder.display());
    fs::read_to_string(folder.join("Cargo.toml")).with_context(missing)
}

/// Whoever reads the file meanwhile, such as a broker that reloads, gets the old content or the new, never a part.
pub fn replace(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = made.and_then(|()| fs::write(&partial, content)).and_then(|()| fs::rename(&partial, path));
    written.inspect_err(|_| _ = fs::remove_file(&partial)).with_context(|| format!("cannot write {}", path.display()))
}
