//! A disk in memory that fails as real ones do.

use fastrand::Rng;
use parking_lot::Mutex;
use sluice_store::{BackendError, Reserve, StorageBackend};
use std::collections::BTreeSet;
use std::io::{Error, ErrorKind};
use std::sync::Arc;

/// A write is torn only between sectors.
pub const SECTOR_BYTES: usize = 512;
/// Space is taken a block at a time, when the block is first written.
const BLOCK_BYTES: usize = 4096;
/// The reserve is given up in steps of this size.
const RELEASED_BLOCKS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The machine stops. Each sector that was not synced may or may not be on the disk.
    PowerCut,
    /// The process stops. The kernel keeps what was written, but has not synced it.
    Kill,
    /// One write, resize or sync fails. As on Linux, what a failed sync did not write can still be read, and no
    /// later sync writes it.
    IoError,
    /// From now on there is no room for new blocks but what the reserve and truncations free, until the disk is mended.
    Full,
}

impl Fault {
    pub const ALL: [Self; 4] = [Self::PowerCut, Self::Kill, Self::IoError, Self::Full];
}

#[derive(Debug)]
enum Unsynced {
    Write(usize, Vec<u8>),
    Resize(usize),
}

#[derive(Debug)]
struct State {
    random: Rng,
    /// What a read sees.
    cache: Vec<u8>,
    /// What a power cut leaves.
    platter: Vec<u8>,
    unsynced: Vec<Unsynced>,
    blocks: BTreeSet<usize>,
    /// While the disk is full.
    free_blocks: usize,
    reserve_blocks: usize,
    /// Strikes after this many more writes, resizes and syncs.
    planned: Option<(u32, Fault)>,
    struck: Option<Fault>,
    /// Handles of earlier processes do nothing.
    process: u64,
}

/// One file. Clones are the same disk.
#[derive(Clone, Debug)]
pub struct Disk(Arc<Mutex<State>>);

impl Disk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: Rng::with_seed(seed),
            cache: Vec::new(),
            platter: Vec::new(),
            unsynced: Vec::new(),
            blocks: BTreeSet::new(),
            free_blocks: 0,
            reserve_blocks: 0,
            planned: None,
            struck: None,
            process: 0,
        })))
    }

    pub fn open(&self) -> Handle {
        Handle { disk: self.clone(), process: self.0.lock().process }
    }

    /// The fault strikes after this many more writes, resizes and syncs.
    pub fn plan(&self, fault: Fault, after: u32) {
        self.0.lock().planned = Some((after, fault));
    }

    pub fn strike(&self, fault: Fault) {
        self.0.lock().strike(fault);
    }

    /// The fault that has struck since the disk was last mended.
    pub fn struck(&self) -> Option<Fault> {
        self.0.lock().struck
    }

    /// Makes room, and cancels what is planned.
    pub fn mend(&self) {
        let mut state = self.0.lock();
        (state.planned, state.struck, state.free_blocks, state.reserve_blocks) = (None, None, 0, 0);
    }

    /// Sets space aside, until the disk is mended.
    pub fn reserve(&self, bytes: usize) {
        self.0.lock().reserve_blocks = bytes / BLOCK_BYTES;
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.0.lock().cache.clone()
    }
}

impl Reserve for Disk {
    fn release(&self, kept_bytes: u64) -> bool {
        let mut state = self.0.lock();
        let blocks = state.reserve_blocks.saturating_sub(kept_bytes as usize / BLOCK_BYTES).min(RELEASED_BLOCKS);
        state.reserve_blocks -= blocks;
        state.free_blocks += blocks;
        blocks > 0
    }
}

impl State {
    fn strike(&mut self, fault: Fault) {
        self.struck = Some(fault);
        if fault == Fault::PowerCut {
            self.write_some();
            self.unsynced.clear();
            self.cache.clone_from(&self.platter);
        }
        if matches!(fault, Fault::PowerCut | Fault::Kill) {
            self.process += 1;
        }
    }

    /// Counts an operation, and returns the fault that strikes in the middle of it.
    fn tick(&mut self) -> Option<Fault> {
        let (after, fault) = self.planned.take()?;
        self.planned = after.checked_sub(1).map(|after| (after, fault));
        if after == 0 && fault == Fault::Full {
            self.strike(fault);
        }
        (after == 0 && fault != Fault::Full).then_some(fault)
    }

    fn fail(&mut self, fault: Fault) -> Result<(), BackendError> {
        self.strike(fault);
        Err(Error::other(format!("injected: {fault:?}")).into())
    }

    /// Moves a random part of the unsynced writes to the platter, and forgets the rest. Resizes keep their order.
    fn write_some(&mut self) {
        let percent = [0, 50, 90, 99, 100][self.random.usize(..5)];
        let by_sector = self.random.bool();
        for change in std::mem::take(&mut self.unsynced) {
            let lands = self.random.u8(..100) < percent;
            match change {
                Unsynced::Resize(length) if lands && self.unsynced.is_empty() => resize(&mut self.platter, length),
                Unsynced::Resize(_) => self.unsynced.push(change),
                Unsynced::Write(offset, bytes) => {
                    for (index, sector) in bytes.chunks(SECTOR_BYTES).enumerate() {
                        if if by_sector { self.random.u8(..100) < percent } else { lands } {
                            overwrite(&mut self.platter, offset + index * SECTOR_BYTES, sector);
                        }
                    }
                }
            }
        }
    }

    /// How many of the bytes there is room for.
    fn allocate(&mut self, offset: usize, length: usize) -> usize {
        for block in offset / BLOCK_BYTES..(offset + length).div_ceil(BLOCK_BYTES) {
            if self.struck == Some(Fault::Full) && !self.blocks.contains(&block) {
                if self.free_blocks == 0 {
                    return (block * BLOCK_BYTES).saturating_sub(offset);
                }
                self.free_blocks -= 1;
            }
            self.blocks.insert(block);
        }
        length
    }
}

fn overwrite(file: &mut [u8], offset: usize, bytes: &[u8]) {
    if let Some(place) = file.get_mut(offset..offset + bytes.len()) {
        place.copy_from_slice(bytes);
    }
}

/// `Vec::resize` writes its zeros one by one in a debug build.
fn resize(file: &mut Vec<u8>, length: usize) {
    file.truncate(length);
    file.extend_from_slice(&vec![0; length - file.len()]);
}

/// The file, as one process has it open.
#[derive(Debug)]
pub struct Handle {
    disk: Disk,
    process: u64,
}

impl Handle {
    fn state(&self) -> Result<parking_lot::MutexGuard<'_, State>, BackendError> {
        let state = self.disk.0.lock();
        if state.process == self.process {
            Ok(state)
        } else {
            Err(Error::other("injected: the process is gone").into())
        }
    }
}

impl StorageBackend for Handle {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.state()?.cache.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let state = self.state()?;
        let bytes = state.cache.get(offset as usize..).and_then(|rest| rest.get(..out.len()));
        out.copy_from_slice(bytes.ok_or(Error::from(ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let (mut state, length) = (self.state()?, length as usize);
        if let Some(fault) = state.tick() {
            return state.fail(fault);
        }
        resize(&mut state.cache, length);
        let freed = state.blocks.split_off(&length.div_ceil(BLOCK_BYTES)).len();
        state.free_blocks += if state.struck == Some(Fault::Full) { freed } else { 0 };
        state.unsynced.push(Unsynced::Resize(length));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let mut state = self.state()?;
        if let Some(fault) = state.tick() {
            if fault == Fault::IoError {
                state.write_some();
            }
            return state.fail(fault);
        }
        for change in std::mem::take(&mut state.unsynced) {
            match change {
                Unsynced::Write(offset, bytes) => overwrite(&mut state.platter, offset, &bytes),
                Unsynced::Resize(length) => resize(&mut state.platter, length),
            }
        }
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        let (mut state, offset) = (self.state()?, offset as usize);
        assert!(offset + bytes.len() <= state.cache.len(), "a write past the end of the file");
        let fault = state.tick();
        let mut length = state.allocate(offset, bytes.len());
        if fault.is_some() {
            length = state.random.usize(..=length / SECTOR_BYTES) * SECTOR_BYTES;
        }
        overwrite(&mut state.cache, offset, &bytes[..length]);
        state.unsynced.push(Unsynced::Write(offset, bytes[..length].into()));
        match fault {
            Some(fault) => state.fail(fault),
            None if length < bytes.len() => Err(Error::from(ErrorKind::StorageFull).into()),
            None => Ok(()),
        }
    }
}
