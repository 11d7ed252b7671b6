//! Lists the sources under `sdk/`, for `sluice plugin sdk` to embed.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// Each link under `sdk/`, and its crate's folder in the workspace.
const CRATES: [(&str, &str); 7] = [
    ("plugin-sdk", "plugin-sdk"),
    ("abi", "plugin-sdk/abi"),
    ("macros", "plugin-sdk/macros"),
    ("testkit", "plugin-sdk/testkit"),
    ("engine", "broker/engine"),
    ("message", "broker/message"),
    ("sql", "broker/sql"),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let links = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("sdk");
    let mut files = Vec::new();
    for (link, folder) in CRATES {
        println!("cargo::rerun-if-changed=sdk/{link}");
        files.push((format!("{folder}/Cargo.toml"), links.join(format!("{link}.toml"))));
        walk(&links.join(link), &format!("{folder}/src"), &mut files)?;
    }
    files.sort();
    let mut list = String::new();
    for (name, path) in files {
        writeln!(list, "({name:?}, include_bytes!({path:?})),")?;
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("sdk.rs"), format!("&[{list}]"))?)
}

fn walk(folder: &Path, name: &str, files: &mut Vec<(String, PathBuf)>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), format!("{name}/{}", entry.file_name().display()));
        if path.is_dir() {
            walk(&path, &name, files)?;
        } else {
            files.push((name, path));
        }
    }
    Ok(())
}
