//! Disk space that is set aside, because even the commits that free space need some first.

use crate::file::allocate;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const FILE_NAME: &str = "sluice.reserve";
/// Space is given up in small steps, as another program may take whatever the next write does not.
const STEP_BYTES: u64 = 256 << 10;

/// Space that a store can have when a write finds the disk full.
pub trait Reserve: std::fmt::Debug + Send + Sync + 'static {
    /// Gives a little back to the disk, unless no more than `kept_bytes` are left. False if it gave nothing.
    fn release(&self, kept_bytes: u64) -> bool;
}

impl dyn Reserve {
    /// Repeats a write, with more of the reserve each time, while it fails for want of space.
    pub fn retry<T>(&self, kept_bytes: u64, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        loop {
            match write() {
                Err(error) if is_full(&error) && self.release(kept_bytes) => {}
                outcome => return outcome,
            }
        }
    }
}

pub(crate) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// A file that only takes up space, for all the stores in its folder and in the folders directly within that.
#[derive(Debug)]
pub struct ReserveFile(PathBuf);

impl ReserveFile {
    pub fn in_folder(folder: &Path) -> Self {
        Self(folder.join(FILE_NAME))
    }

    /// The reserve that a file may draw on, if there is one.
    pub fn of(file: &Path) -> Option<Self> {
        file.ancestors().skip(1).take(2).map(Self::in_folder).find(|reserve| reserve.0.exists())
    }

    /// Brings it to this size, as far as the disk's free bytes allow. False if they do not.
    pub fn fill(&self, wanted_bytes: u64, free_bytes: u64) -> io::Result<bool> {
        if self.0.metadata().is_ok_and(|file| file.len() == wanted_bytes) {
            return Ok(true);
        }
        let filled = self.lock(true).and_then(|(file, bytes)| {
            // A step is left free: it may have just been released for a write.
            let next_bytes = wanted_bytes.min(bytes + free_bytes.saturating_sub(STEP_BYTES));
            match next_bytes > bytes {
                true => allocate(&file, bytes..next_bytes).inspect_err(|_| drop(file.set_len(bytes)))?,
                false => file.set_len(next_bytes)?,
            }
            Ok(next_bytes == wanted_bytes)
        });
        filled.or_else(|error| if is_full(&error) { Ok(false) } else { Err(error) })
    }

    /// The file, which no other thread changes while it is open, and its size.
    fn lock(&self, create: bool) -> io::Result<(File, u64)> {
        let file = File::options().write(true).create(create).truncate(false).mode(0o600).open(&self.0)?;
        file.lock()?;
        let bytes = file.metadata()?.len();
        Ok((file, bytes))
    }
}

impl Reserve for ReserveFile {
    fn release(&self, kept_bytes: u64) -> bool {
        let Some((file, bytes)) = self.lock(false).ok().filter(|&(_, bytes)| bytes > kept_bytes) else { return false };
        let is_released = file.set_len(bytes.saturating_sub(STEP_BYTES)).is_ok();
        // Some file systems hand freed blocks out again only once that is on disk.
        file.sync_all().ok();
        is_released
    }
}
