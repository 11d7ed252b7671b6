//! Contents that are read in another order than they were written.

use crate::*;
use sluice_store::{BackendError, StorageBackend};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const COUNT: u64 = 24_000;
const BYTES: usize = 1024;

#[derive(Debug)]
struct Counted(redb::backends::InMemoryBackend, Arc<AtomicUsize>);

impl StorageBackend for Counted {
    fn len(&self) -> Result<u64, BackendError> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.1.fetch_add(out.len(), Relaxed);
        self.0.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.0.set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.0.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.0.write(offset, data)
    }
}

/// A store with more contents than redb's cache holds, and the bytes that it has read since.
fn filled() -> (Store, Arc<AtomicUsize>) {
    let bytes_read = Arc::<AtomicUsize>::default();
    let mut store = Store::open_backend(Counted(redb::backends::InMemoryBackend::new(), bytes_read.clone())).unwrap();
    (0..COUNT).step_by(4000).for_each(|first| store.commit(&batch(first..first + 4000, BYTES)).unwrap());
    idle(&mut store);
    bytes_read.store(0, Relaxed);
    (store, bytes_read)
}

fn scattered() -> impl Iterator<Item = u64> {
    (0..COUNT).map(|step| step * 7919 % COUNT)
}

#[test]
fn they_are_read_from_the_disk_little_more_than_twice() {
    let (store, bytes_read) = filled();
    scattered().for_each(|id| assert!(read(&store, [id]) == [Some(message(id, BYTES))]));
    let times = bytes_read.load(Relaxed) / (COUNT as usize * BYTES);
    assert!(times < 4, "{times} times their size");
}

#[test]
fn they_are_right_after_their_segments_have_moved_or_their_ids_were_used_again() {
    let (mut store, _) = filled();
    scattered().take(2000).for_each(|id| drop(read(&store, [id])));
    store.commit(&batch(COUNT - 3000..COUNT, 2 * BYTES)).unwrap();
    store.commit(&freeing((0..COUNT / 2).filter(|id| id % 3 > 0))).unwrap();
    idle(&mut store);
    for id in scattered().filter(|id| id % 3 == 0).take(3000) {
        assert!(read(&store, [id]) == [Some(message(id, if id < COUNT - 3000 { BYTES } else { 2 * BYTES }))], "{id}");
    }
}
