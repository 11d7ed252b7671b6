//! A disk with no byte free, and the reserve.

use crate::*;
use parking_lot::Mutex;
use sluice_store::{BackendError, Reserve, ReserveFile, StorageBackend, Tuning};
use std::collections::BTreeMap;
use std::io::{Error, ErrorKind};
use std::sync::Arc;

const MIB: u64 = 1 << 20;
const BLOCK: usize = 4096;

/// One sparse file, on a disk that has so many bytes free.
#[derive(Clone, Debug, Default)]
struct Disk(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    blocks: BTreeMap<u64, [u8; BLOCK]>,
    length: u64,
    free_bytes: u64,
    reserve_bytes: u64,
}

/// The block, and the range within it, of each part of these bytes of the file.
fn parts(offset: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let (start, end) = (offset as usize, offset as usize + length);
    let part = move |block| start.saturating_sub(block * BLOCK)..BLOCK.min(end - block * BLOCK);
    (start / BLOCK..end.div_ceil(BLOCK)).map(move |block| (block as u64, part(block)))
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().length)
    }

    fn read(&self, offset: u64, mut out: &mut [u8]) -> Result<(), BackendError> {
        let state = self.0.lock();
        for (block, range) in parts(offset, out.len()) {
            let part = out.split_off_mut(..range.len()).unwrap();
            part.copy_from_slice(&state.blocks.get(&block).unwrap_or(&[0; BLOCK])[range]);
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut state = self.0.lock();
        let freed = state.blocks.split_off(&length.div_ceil(BLOCK as u64)).len();
        (state.length, state.free_bytes) = (length, state.free_bytes + (freed * BLOCK) as u64);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, mut bytes: &[u8]) -> Result<(), BackendError> {
        let mut state = self.0.lock();
        for (block, range) in parts(offset, bytes.len()) {
            if !state.blocks.contains_key(&block) {
                let left = state.free_bytes.checked_sub(BLOCK as u64);
                state.free_bytes = left.ok_or(Error::from(ErrorKind::StorageFull))?;
            }
            let part = bytes.split_off(..range.len()).unwrap();
            state.blocks.entry(block).or_insert([0; BLOCK])[range].copy_from_slice(part);
        }
        Ok(())
    }
}

impl Reserve for Disk {
    fn release(&self, kept_bytes: u64) -> bool {
        let mut state = self.0.lock();
        let bytes = state.reserve_bytes.saturating_sub(kept_bytes).min(MIB / 4);
        (state.reserve_bytes, state.free_bytes) = (state.reserve_bytes - bytes, state.free_bytes + bytes);
        bytes > 0
    }
}

impl Disk {
    /// With 3,000 contents of 4 KiB in its store, and nothing free but the reserve.
    fn full(reserve_bytes: u64) -> Self {
        let disk = Self::default();
        disk.0.lock().free_bytes = 1000 * MIB;
        let mut store = disk.open();
        (0..3000).step_by(20).for_each(|first| store.commit(&batch(first..first + 20, 4096)).unwrap());
        store.close().unwrap();
        disk.0.lock().reserve_bytes = reserve_bytes;
        disk.0.lock().free_bytes = 0;
        disk
    }

    fn open(&self) -> Store {
        Store::open_with_reserve(self.clone(), self.clone(), Tuning::default()).unwrap()
    }

    fn spare_bytes(&self) -> u64 {
        let state = self.0.lock();
        state.free_bytes + state.reserve_bytes
    }
}

#[test]
fn acks_one_by_one_drain_a_full_disk_and_give_space_back() {
    let disk = Disk::full(6 * MIB);
    let mut store = disk.open();
    // More commits than the journal's blocks and the reserve together could hold.
    (0..6000).for_each(|step| store.commit(&freeing(step / 2..step / 2 + step % 2)).unwrap());
    idle(&mut store);
    assert_eq!(store.sizes().contents, 0);
    assert!(disk.spare_bytes() > 12 * MIB, "{}", disk.spare_bytes());
}

#[test]
fn a_large_publish_leaves_enough_of_the_reserve_to_drain() {
    let disk = Disk::full(20 * MIB);
    assert!(disk.open().commit(&batch(3000..3001, 30 * MIB as usize)).is_err());
    assert_eq!(disk.0.lock().reserve_bytes, 16 * MIB);
    let mut store = disk.open();
    assert!(read(&store, 2999..3001) == [Some(message(2999, 4096)), None]);
    store.commit(&freeing(0..3000)).unwrap();
    idle(&mut store);
    assert!(disk.spare_bytes() > 20 * MIB, "{}", disk.spare_bytes());
}

#[test]
fn the_reserve_file_takes_what_is_free_and_gives_it_up_in_steps() {
    use std::os::unix::fs::MetadataExt;
    let (folder, path) = place();
    assert!(ReserveFile::of(&path).is_none());
    let reserve = ReserveFile::in_folder(folder.path());
    let taken = || folder.path().join("sluice.reserve").metadata().unwrap();
    assert!(!reserve.fill(2 * MIB, MIB).unwrap() && taken().len() < MIB);
    assert!(reserve.fill(2 * MIB, 10 * MIB).unwrap() && taken().blocks() * 512 >= 2 * MIB);
    let found = ReserveFile::of(&folder.path().join("vhosts/1.redb")).unwrap();
    assert_eq!(std::iter::repeat_with(|| found.release(MIB)).take_while(|&gave| gave).count(), 4);
    assert_eq!(taken().len(), MIB);
}
