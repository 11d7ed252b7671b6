//! A backend that keeps its writes in memory, so that a file can be opened, and even repaired, without a change.

use crate::file::BLOCK_BYTES;
use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Debug)]
pub struct Overlay {
    base: Arc<dyn StorageBackend>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    length: u64,
    /// How much of the base shows through.
    base_length: u64,
    blocks: BTreeMap<u64, Vec<u8>>,
}

impl Overlay {
    pub fn new(base: Arc<dyn StorageBackend>) -> Result<Self, BackendError> {
        let length = base.len()?;
        Ok(Self { base, state: Mutex::new(State { length, base_length: length, blocks: BTreeMap::new() }) })
    }

    fn read_base(&self, base_length: u64, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (shown, beyond) = out.split_at_mut(base_length.saturating_sub(offset).min(out.len() as u64) as usize);
        beyond.fill(0);
        if shown.is_empty() { Ok(()) } else { self.base.read(offset, shown) }
    }
}

/// Each block that a span touches: its offset, the bytes within it, and those within the span.
fn blocks(offset: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let end = offset + length as u64;
    (offset - offset % BLOCK_BYTES as u64..end).step_by(BLOCK_BYTES).map(move |block| {
        let (from, to) = (offset.max(block), end.min(block + BLOCK_BYTES as u64));
        (block, (from - block) as usize..(to - block) as usize, (from - offset) as usize..(to - offset) as usize)
    })
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.state.lock().length)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let state = self.state.lock();
        self.read_base(state.base_length, offset, out)?;
        for (block, inside, span) in blocks(offset, out.len()) {
            if let Some(bytes) = state.blocks.get(&block) {
                out[span].copy_from_slice(&bytes[inside]);
            }
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut state = self.state.lock();
        state.blocks.retain(|&block, _| block < length);
        (state.length, state.base_length) = (length, state.base_length.min(length));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut state = self.state.lock();
        for (block, inside, span) in blocks(offset, data.len()) {
            let mut bytes = state.blocks.remove(&block).unwrap_or_default();
            if bytes.is_empty() {
                bytes.resize(BLOCK_BYTES, 0);
                self.read_base(state.base_length, block, &mut bytes)?;
            }
            bytes[inside].copy_from_slice(&data[span]);
            state.blocks.insert(block, bytes);
        }
        Ok(())
    }
}
