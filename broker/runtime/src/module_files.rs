//! Deployed modules on disk: `modules/DIGEST.wasm` in a data folder.

use crate::data_dir::replace_file;
use crate::{DataDir, Directory, SetupError, digest::digest_of};
use ring::digest::SHA256_OUTPUT_LEN;
use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::{io, path::PathBuf, time::Duration};

/// A deployed module that cannot be read.
pub struct LostModule {
    pub error: SetupError,
    /// Its vhost cannot start without it. Otherwise only a shadow or a rollback needs it.
    pub is_current: bool,
}

impl DataDir {
    /// Reads each module that the directory names, and with `copy` writes it there.
    pub fn check_modules(&self, directory: &Directory, copy: Option<&Self>) -> Result<Vec<LostModule>, SetupError> {
        let current: Vec<_> = directory.all_deployed().filter_map(|it| it.version(it.current)).collect();
        let mut lost = Vec::new();
        for digest in directory.module_digests() {
            match self.read_module(digest) {
                Ok(wasm) => copy.iter().try_for_each(|copy| copy.write_module(&wasm))?,
                Err(error) => lost.push(LostModule { error, is_current: current.iter().any(|it| it.digest == digest) }),
            }
        }
        Ok(lost)
    }

    fn modules(&self) -> PathBuf {
        self.path().join("modules")
    }

    fn module_file(&self, digest: &str) -> Result<PathBuf, SetupError> {
        match digest.len() == 2 * SHA256_OUTPUT_LEN && digest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            true => Ok(self.modules().join(digest).with_extension("wasm")),
            false => Err(SetupError::data(&self.modules(), format!("{digest:?} is no module's digest"))),
        }
    }

    /// It fails if the file is missing or damaged.
    pub(crate) fn read_module(&self, digest: &str) -> Result<Vec<u8>, SetupError> {
        let file = self.module_file(digest)?;
        let why = match fs::read(&file) {
            Ok(wasm) if digest_of(&wasm) == digest => return Ok(wasm),
            Ok(_) => "is damaged".into(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => "is missing".into(),
            Err(error) => format!("cannot be read ({error})"),
        };
        Err(SetupError::data(&file, format!("this deployed module {why}: copy its .wasm file here again")))
    }

    /// Two writes must not run at once.
    pub(crate) fn write_module(&self, wasm: &[u8]) -> Result<(), SetupError> {
        let file = self.module_file(&digest_of(wasm))?;
        let writing = || {
            DirBuilder::new().recursive(true).mode(0o700).create(self.modules())?;
            File::open(self.path())?.sync_all()?;
            replace_file(&file, wasm)
        };
        writing().map_err(|error| SetupError::data(&file, error))
    }

    /// Removes the modules that are not `needed`, but for those written within `grace`: their deploy may be under way.
    pub(crate) fn sweep_modules(&self, needed: &BTreeSet<&str>, grace: Duration) {
        for file in fs::read_dir(self.modules()).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let age = file.metadata().and_then(|it| it.modified()).ok().and_then(|written| written.elapsed().ok());
            let is_needed = file.file_stem().and_then(|stem| stem.to_str()).is_some_and(|it| needed.contains(it));
            if !is_needed
                && age.is_some_and(|age| age > grace)
                && let Err(error) = fs::remove_file(&file)
            {
                tracing::warn!("cannot remove {}: {error}", file.display());
            }
        }
    }
}
