//! Lets the cluster simulator keep the bytes of every store in this process. Only opening a store looks here.

use crate::{StorageBackend, Tuning};
use std::sync::{Arc, OnceLock};
use std::{fs::File, io};

pub trait Disks: Sync {
    /// The simulated bytes of a real file, which keeps only their name. An empty file gets new ones.
    fn attach(&self, file: &File) -> io::Result<Arc<dyn StorageBackend>>;
    fn tuning(&self) -> Tuning;
}

pub static DISKS: OnceLock<&'static dyn Disks> = OnceLock::new();
