//! A locked file on a real disk, as a storage backend.

use crate::{Error, Result};
use redb::{BackendError, StorageBackend};
use std::fs::{File, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// The unit in which the label and the journal are laid out. No write touches a block that holds confirmed data.
pub const BLOCK_BYTES: usize = 4096;
/// A page of this size that is all zeros after its first block takes only that block of the disk.
pub const HOLE_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct LockedFile {
    file: File,
    /// The same file, past the kernel's cache, where the file system allows that. The journal's frames are aligned
    /// for it: a large one then takes half the time and a sixth of the CPU.
    direct: Option<File>,
}

impl LockedFile {
    pub fn new(file: File) -> Result<Self> {
        match file.try_lock() {
            Ok(()) => Ok(Self { file, direct: None }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let locked = Self::new(File::options().read(true).write(true).open(path)?)?;
        Ok(Self { direct: open_direct(path), ..locked })
    }

    pub fn handle(&self) -> io::Result<File> {
        self.file.try_clone()
    }
}

impl StorageBackend for LockedFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.file.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.file.read_exact_at(out, offset)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        Ok(self.file.set_len(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.file.sync_data()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let aligned = [data.as_ptr().addr(), data.len(), offset as usize].iter().all(|n| n.is_multiple_of(BLOCK_BYTES));
        match self.direct.as_ref().filter(|_| aligned).map(|direct| direct.write_all_at(data, offset)) {
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidInput => {}
            Some(outcome) => return Ok(outcome?),
            None => {}
        }
        let is_hole =
            data.len() == HOLE_BYTES && data.chunks(BLOCK_BYTES).skip(1).all(|block| block == [0; BLOCK_BYTES]);
        let punched = is_hole && punch(&self.file, offset + BLOCK_BYTES as u64, HOLE_BYTES - BLOCK_BYTES).is_ok();
        Ok(self.file.write_all_at(if punched { &data[..BLOCK_BYTES] } else { data }, offset)?)
    }

    fn close(&self) -> Result<(), BackendError> {
        Ok(self.file.unlock()?)
    }
}

#[cfg(target_os = "linux")]
pub fn punch(file: &File, offset: u64, length: usize) -> io::Result<()> {
    use rustix::fs::{FallocateFlags, fallocate};
    Ok(fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, length as u64)?)
}

#[cfg(not(target_os = "linux"))]
pub fn punch(_: &File, _: u64, _: usize) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(target_os = "linux")]
fn open_direct(path: &Path) -> Option<File> {
    use rustix::fs::{Mode, OFlags, open};
    open(path, OFlags::WRONLY | OFlags::DIRECT | OFlags::CLOEXEC, Mode::empty()).ok().map(File::from)
}

#[cfg(not(target_os = "linux"))]
fn open_direct(_: &Path) -> Option<File> {
    None
}

/// Makes the file longer, with blocks of the disk behind the new bytes.
pub fn allocate(file: &File, bytes: Range<u64>) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), bytes.start, bytes.end - bytes.start) {
        Err(rustix::io::Errno::OPNOTSUPP) => {}
        outcome => return Ok(outcome?),
    }
    // Zeros would take no room on a disk that compresses.
    let noise: Vec<u8> =
        (0..1u64 << 17).flat_map(|n| xxhash_rust::xxh3::xxh3_64(&n.to_le_bytes()).to_le_bytes()).collect();
    let mut starts = bytes.clone().step_by(noise.len());
    starts.try_for_each(|at| file.write_all_at(&noise[..noise.len().min((bytes.end - at) as usize)], at))
}

/// Asks the file system, by punching one beyond the end.
pub fn takes_holes(file: &File) -> bool {
    file.metadata().and_then(|metadata| punch(file, metadata.len(), BLOCK_BYTES)).is_ok()
}

/// A file being built beside its place. Dropped before `publish`, it is removed.
pub struct TempFile {
    path: PathBuf,
    target: PathBuf,
}

impl TempFile {
    pub fn create(target: &Path) -> Result<(Self, LockedFile)> {
        let path = target.with_added_extension("draft");
        let file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path)?;
        let file = LockedFile::new(file)?;
        file.set_len(0)?;
        Ok((Self { path, target: target.into() }, file))
    }

    /// The file must be synced already.
    pub fn publish(self) -> Result<()> {
        std::fs::rename(&self.path, &self.target)?;
        let folder = self.target.parent().filter(|folder| !folder.as_os_str().is_empty());
        Ok(File::open(folder.unwrap_or(Path::new(".")))?.sync_all()?)
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
