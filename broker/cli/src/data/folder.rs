//! Finds the data folder, and goes through its stores.

use crate::progress::Progress;
use crate::remote::output;
use anyhow::{Context, Result, ensure};
use sluice_runtime::{DamagedMessages, DataDir, read_through, replace_file};
use sluice_store::{Findings, Inspection};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Folder {
    /// The config file that names the data folder
    #[arg(short, long, value_name = "FILE", env = "SLUICE_CONFIG")]
    config: Option<PathBuf>,
    /// The data folder, in place of the config's `data_dir` [default: data]
    #[arg(short, long, value_name = "DIR", env = "SLUICE_DATA_DIR")]
    data_dir: Option<PathBuf>,
}

impl Folder {
    pub fn is_named(&self) -> bool {
        self.config.is_some() || self.data_dir.is_some()
    }

    pub fn path(&self) -> Result<PathBuf> {
        let configured = || Ok(sluice_config::Config::load(self.config.as_deref())?.settings.data_dir);
        self.data_dir.clone().map_or_else(configured, Ok)
    }
}

/// Whether a broker has served from this folder, or a whole copy was made in it.
pub fn has_data(path: &Path) -> bool {
    path.join("directory.json").is_file()
}

pub fn open(path: &Path) -> Result<DataDir> {
    ensure!(has_data(path), "{} is no data folder: it has no directory.json", path.display());
    Ok(DataDir::lock(path)?)
}

/// A data folder that is being filled from another. Until `finish`, no broker takes it for a whole one.
pub struct NewFolder(DataDir);

impl NewFolder {
    pub fn create(path: &Path) -> Result<Self> {
        let is_used = fs::read_dir(path).is_ok_and(|mut files| files.next().is_some());
        ensure!(!is_used, "{} is not empty: name a new folder, or move this one away", path.display());
        Ok(Self(DataDir::lock(path)?))
    }

    pub fn data_dir(&self) -> &DataDir {
        &self.0
    }

    pub fn finish(self, source: &DataDir) -> Result<()> {
        source.copy_audit_trail(self.data_dir())?;
        let file = self.0.directory_file();
        replace_file(&file, &fs::read(source.directory_file())?).with_context(|| file.display().to_string())
    }

    /// The file for a store's messages whose queue is not known.
    pub fn unplaced_file(&self, store: &Path) -> PathBuf {
        self.0.path().join(format!("unplaced-{}.jsonl", store.file_stem().unwrap_or_default().display()))
    }

    pub fn store_file(&self, store: &Path) -> PathBuf {
        self.0.path().join("vhosts").join(store.file_name().unwrap_or_default())
    }
}

#[derive(Default)]
pub struct Inspected {
    pub findings: Findings,
    pub damaged: DamagedMessages,
    pub unplaced: u64,
    /// Nothing at all could be read.
    pub is_lost: bool,
}

/// Reads all of a vhost's store, and with `copy` writes what is good there.
pub fn inspect(vhost: &str, store: &Path, copy: Option<&NewFolder>) -> sluice_store::Result<Inspected> {
    let mut inspection = Inspection::open(store)?;
    if let Some(copy) = copy {
        inspection.copy_to(&copy.store_file(store))?;
    }
    let (mut progress, mut done) = (Progress::new(), 0);
    let recovery = read_through(&mut inspection, vhost, |bytes| {
        done += bytes;
        progress.show(|| format!("vhost {vhost:?}: {} read", output::bytes(&done.into())));
    })?;
    let unplaced = copy.map(|copy| write_unplaced(&mut inspection, &copy.unplaced_file(store))).transpose()?;
    let findings = inspection.finish()?;
    let damaged = DamagedMessages::find(vhost, &recovery, &findings);
    Ok(Inspected { findings, damaged, unplaced: unplaced.unwrap_or(0), is_lost: false })
}

fn write_unplaced(inspection: &mut Inspection, path: &Path) -> sluice_store::Result<u64> {
    let (mut file, mut count) = (BufWriter::new(File::create_new(path)?), 0);
    inspection.unplaced(|message| {
        count += 1;
        writeln!(file, "{}", sluice_http::export_line(&message))
    })?;
    file.flush()?;
    if count == 0 {
        fs::remove_file(path)?
    } else {
        file.get_ref().sync_all()?
    }
    Ok(count)
}
