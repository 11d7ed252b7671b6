//! `sluice data backup` and `sluice data restore`. A backup is itself a data folder.

use super::folder::{self, Folder, NewFolder};
use super::verify::report_all;
use crate::progress::Progress;
use crate::remote::{Server, output};
use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use sluice_runtime::{DataDir, SetupError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

#[derive(clap::Args)]
pub struct BackupArgs {
    /// The backup's folder, which must be missing or empty. A serving broker writes it, on its own machine
    to: PathBuf,
    /// Copy a stopped broker's data folder, and ask no broker
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    folder: Folder,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// The backup's folder
    from: PathBuf,
    #[command(flatten)]
    folder: Folder,
}

pub fn backup(args: BackupArgs) -> Result<()> {
    // A folder that was named, and that nobody serves, is what is meant; a broker at the URL would be another.
    let named = (args.offline || args.folder.is_named()).then(|| args.folder.path()).transpose()?;
    let is_served =
        |path: &PathBuf| folder::has_data(path) && matches!(DataDir::lock(path), Err(SetupError::Locked { .. }));
    match named.filter(|path| args.offline || !is_served(path)) {
        Some(path) => copy(&path, &args.to)?,
        None => ask_broker(&args.server, &std::path::absolute(&args.to)?)?,
    }
    output::outcome(args.server.json, &json!({ "path": args.to }), &format!("backed up to {}", args.to.display()))
}

pub fn restore(args: RestoreArgs) -> Result<()> {
    let to = args.folder.path()?;
    copy(&args.from, &to)?;
    output::say(&format!("restored to {}", to.display()))
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let source = folder::open(from)?;
    if let Some((vhost, _)) = source.stores()?.iter().find(|(_, store)| DataDir::is_elsewhere(store)) {
        bail!("this member has no replica of vhost {vhost:?}: back it up while it serves, and it fetches the rest");
    }
    let copy = NewFolder::create(to)?;
    let (from, to) = (from.display(), to.display());
    let sound = report_all(&source, Some(&copy))?.is_sound;
    ensure!(sound, "{from} is damaged, so {to} is unfinished; `sluice data salvage` copies what is still good");
    copy.finish(&source)
}

fn ask_broker(server: &Server, to: &Path) -> Result<()> {
    let (client, (done, answer)) = (server.client()?, mpsc::channel());
    let request = json!({ "path": to.to_str().context("the backup's path is not UTF-8")? });
    std::thread::spawn(move || done.send(client.post(&["sluice", "v1", "backup"], &request)));
    let mut progress = Progress::new();
    loop {
        match answer.recv_timeout(Duration::from_millis(250)) {
            Err(RecvTimeoutError::Timeout) => progress.show(|| written_so_far(to)),
            answer => return answer?.map(drop),
        }
    }
}

/// The folder can be seen only from the broker's machine.
fn written_so_far(to: &Path) -> String {
    let Ok(files) = to.join("vhosts").read_dir() else { return "the broker is writing the backup".into() };
    let bytes: u64 = files.flatten().flat_map(|file| file.metadata()).map(|file| file.blocks() * 512).sum();
    format!("{} written", output::bytes(&bytes.into()))
}
