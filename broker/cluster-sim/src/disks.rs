//! The bytes of each node's stores, on the crash simulator's failing disk.
//!
//! A node's folder is real. There, a store's file holds only the number of its simulated disk.

use crate::os;
use crate::setup::MOST_NODES;
use parking_lot::Mutex;
use sluice_sim::disk::{Disk, Fault, Handle, SECTOR_BYTES};
use sluice_store::{BackendError, StorageBackend, Tuning, simulation};
use std::os::unix::fs::FileExt;
use std::{fs::File, io, path::Path, sync::Arc, time::Duration};

const USUAL_SYNC: Duration = Duration::from_millis(3);

pub struct Disks {
    tuning: Tuning,
    drives: [Arc<Mutex<Drive>>; MOST_NODES],
}

#[derive(Debug, Default)]
struct Drive {
    files: Vec<Disk>,
    /// A sync takes up to this much longer than usual.
    delay: Duration,
    /// The node's process ends after this many more writes and syncs.
    fuse: Option<u32>,
}

impl Disks {
    pub fn new(tuning: Tuning) -> Self {
        Self { tuning, drives: Default::default() }
    }

    pub fn slow_down(&self, node: usize, delay: Duration) {
        self.drives[node].lock().delay = delay;
    }

    pub fn set_fuse(&self, node: usize, operations: u32) {
        self.drives[node].lock().fuse = Some(operations);
    }

    /// One of each file's next writes and syncs fails.
    pub fn plan_error(&self, node: usize, after: u32) {
        self.drives[node].lock().files.iter().for_each(|file| file.plan(Fault::IoError, after));
    }

    /// Changes a byte in a few of the store's sectors that hold anything. The node must be down.
    pub fn damage(&self, node: usize, store: &Path) -> io::Result<()> {
        let disk = self.drives[node].lock().files[number_in(&File::open(store)?)?].clone();
        let (bytes, handle, mut random) = (disk.bytes(), disk.open(), os::random());
        // The label is left alone: without it, nothing says that this is a store.
        let used = bytes.chunks(SECTOR_BYTES).enumerate().skip(8).filter(|(_, sector)| **sector != [0; SECTOR_BYTES]);
        let count = random.usize(1..=8);
        for (number, sector) in random.choose_multiple(used, count) {
            let (place, mut sector) = (random.usize(..sector.len()), sector.to_vec());
            sector[place] ^= random.u8(1..);
            let written = handle.write((number * SECTOR_BYTES) as u64, &sector).and_then(|()| handle.sync_data());
            written.expect("the disk has no other fault");
        }
        Ok(())
    }

    pub fn strike(&self, node: usize, fault: Fault) {
        self.drives[node].lock().files.iter().for_each(|file| file.strike(fault));
        self.mend(node);
    }

    pub fn mend(&self, node: usize) {
        let mut drive = self.drives[node].lock();
        drive.files.iter().for_each(Disk::mend);
        (drive.delay, drive.fuse) = (Duration::ZERO, None);
    }
}

fn number_in(file: &File) -> io::Result<usize> {
    let mut number = [0; size_of::<usize>()];
    file.read_exact_at(&mut number, 0).map(|()| usize::from_le_bytes(number))
}

impl simulation::Disks for Disks {
    fn attach(&self, file: &File) -> io::Result<Arc<dyn StorageBackend>> {
        let drive = self.drives[os::current().and_then(os::Process::node).expect("only nodes have stores")].clone();
        if file.metadata()?.len() == 0 {
            let files = &mut drive.lock().files;
            file.write_all_at(&files.len().to_le_bytes(), 0)?;
            files.push(Disk::new(os::random().u64(..)));
        }
        let handle = drive.lock().files[number_in(file)?].open();
        Ok(Arc::new(Attached { handle, drive }))
    }

    fn tuning(&self) -> Tuning {
        self.tuning
    }
}

#[derive(Debug)]
struct Attached {
    handle: Handle,
    drive: Arc<Mutex<Drive>>,
}

impl Attached {
    fn burn_fuse(&self) {
        let left = self.drive.lock().fuse.as_mut().map(|left| std::mem::replace(left, left.saturating_sub(1)));
        if let Some((0, process)) = left.zip(os::current()) {
            process.end();
        }
    }
}

impl StorageBackend for Attached {
    fn len(&self) -> Result<u64, BackendError> {
        self.handle.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.handle.read(offset, out)
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.handle.set_len(length)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let longest = USUAL_SYNC + self.drive.lock().delay;
        os::sleep(longest.mul_f64(os::random().f64().powi(2)));
        self.burn_fuse();
        self.handle.sync_data()
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        self.burn_fuse();
        self.handle.write(offset, bytes)
    }
}
