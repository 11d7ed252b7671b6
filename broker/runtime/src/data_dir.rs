//! The data folder: `lock`, `directory.json`, the disk's reserve, `modules/`, `audit/`, and `vhosts/ID.redb` for each vhost.
//!
//! A member of a cluster has an empty `vhosts/ID.elsewhere` instead for a vhost that it has no replica of.

use crate::{Directory, SetupError, VhostId, audit::Trail};
use sluice_store::{Reserve, ReserveFile};
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const ELSEWHERE: &str = "elsewhere";

/// A data folder that no other process may use while this value lives.
pub struct DataDir {
    path: PathBuf,
    lock: File,
}

impl DataDir {
    /// Locks a folder, which it creates if need be.
    pub fn lock(path: &Path) -> Result<Self, SetupError> {
        let failed = |error: io::Error| SetupError::data(path, error);
        let is_new = !path.join("vhosts").exists();
        DirBuilder::new().recursive(true).mode(0o700).create(path.join("vhosts")).map_err(failed)?;
        let file = path.join("lock");
        let mut lock = OpenOptions::new().write(true).create(true).truncate(false).open(&file).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(failed(error)),
            Err(TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(&file).ok().and_then(|text| text.trim().parse().ok());
                return Err(SetupError::Locked { path: path.into(), holder });
            }
        }
        // Only for the message above, so a full disk must not stop the start.
        lock.set_len(0).and_then(|()| writeln!(lock, "{}", std::process::id())).ok();
        if is_new {
            // The parent may be one that this user cannot read.
            File::open(path.join("..")).and_then(|parent| parent.sync_all()).ok();
        }
        Ok(Self { path: path.into(), lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file of users, vhosts and permissions. A folder without it has never been served.
    pub fn directory_file(&self) -> PathBuf {
        self.path.join("directory.json")
    }

    /// The file that makes the folder a cluster member's.
    pub fn member_file(&self) -> PathBuf {
        self.path.join("cluster.json")
    }

    /// Each vhost's name and store, which is a path inside the folder.
    pub fn stores(&self) -> Result<Vec<(String, PathBuf)>, SetupError> {
        Ok(self.read_directory()?.vhost_ids().map(|(name, id)| (name.into(), self.store_file(id))).collect())
    }

    pub fn store_file(&self, VhostId(id): VhostId) -> PathBuf {
        self.path.join(format!("vhosts/{id}.redb"))
    }

    /// Whether only other members of the cluster have this store.
    pub fn is_elsewhere(store: &Path) -> bool {
        store.with_extension(ELSEWHERE).exists()
    }

    /// It is on disk when this returns.
    pub fn set_elsewhere(store: &Path, is_elsewhere: bool) -> io::Result<()> {
        let mark = store.with_extension(ELSEWHERE);
        match (mark.exists(), is_elsewhere) {
            (false, true) => drop(File::create(&mark)?),
            (true, false) => fs::remove_file(&mark)?,
            _ => {}
        }
        sync_folder_of(&mark)
    }

    /// Empty in a new folder.
    pub fn read_directory(&self) -> Result<Directory, SetupError> {
        let file = self.directory_file();
        match fs::read(&file) {
            Ok(json) => Directory::from_json(&json).map_err(|text| SetupError::data(&file, text)),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(SetupError::data(&file, error)),
            Err(_) if self.vhost_files().next().is_none() => Ok(Directory::default()),
            Err(_) => Err(SetupError::data(&file, "it is missing, though vhosts have data: restore it from a backup")),
        }
    }

    pub(crate) fn write_directory(&self, directory: &Directory) -> Result<(), SetupError> {
        let file = self.directory_file();
        // A store must not be named before its file is sure to be found.
        File::open(self.path.join("vhosts"))
            .and_then(|folder| folder.sync_all())
            .and_then(|()| replace_file(&file, &directory.to_json()))
            .map_err(|error| SetupError::data(&file, error))
    }

    /// Removes the stores of deleted vhosts, which a crash may have left.
    pub(crate) fn sweep(&self, directory: &Directory) {
        for (_, file) in self.vhost_files().filter(|(id, _)| directory.was_deleted(*id)) {
            if let Err(error) = fs::remove_file(&file) {
                tracing::warn!("cannot remove {}: {error}", file.display());
            }
        }
    }

    /// Gives a copy of this folder its audit trail.
    pub fn copy_audit_trail(&self, to: &Self) -> Result<(), SetupError> {
        Trail::open(&self.path, String::new(), 0).copy_to(&to.path).map_err(|error| SetupError::data(&to.path, error))
    }

    /// Lets other processes in, although clones of the broker may live on.
    pub(crate) fn unlock(&self) {
        self.lock.unlock().ok();
    }

    /// Each store, and each mark in place of one.
    fn vhost_files(&self) -> impl Iterator<Item = (VhostId, PathBuf)> {
        fs::read_dir(self.path.join("vhosts")).into_iter().flatten().flatten().filter_map(|file| {
            let name = file.file_name();
            let (id, "redb" | ELSEWHERE) = name.to_str()?.split_once('.')? else { return None };
            Some((VhostId(id.parse().ok()?), file.path()))
        })
    }
}

/// Writes a file that only its owner can read. After a crash it holds the old bytes or the new. In a data folder, it
/// draws on the reserve if the disk is full.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    match ReserveFile::of(path) {
        Some(reserve) => <dyn Reserve>::retry(&reserve, 0, || write_and_rename(path, bytes)),
        None => write_and_rename(path, bytes),
    }
}

fn write_and_rename(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let temporary = path.with_extension("new");
    let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&temporary)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(&temporary, path)?;
    sync_folder_of(path)
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")))?.sync_all()
}
