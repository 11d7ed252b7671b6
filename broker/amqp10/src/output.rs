//! Frames on their way to the socket.

use crate::wire::{Writer, put_frame};
use std::{cell::Cell, mem};

/// Deliveries are encoded until this much waits, so that it is written while it is still in the processor's cache.
const BATCH_BYTES: usize = 256 << 10;

thread_local! {
    /// A drained buffer, for the next connection that writes on this thread. An idle connection holds none.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub struct Output {
    bytes: Vec<u8>,
    /// How many of `bytes` have left.
    written: usize,
    /// Of the deliveries that are among the bytes, or were dropped.
    weight: usize,
    /// The largest frame that the client takes.
    pub frame_bytes: usize,
    /// A larger one was left out, so the connection cannot go on.
    pub has_overflowed: bool,
}

impl Output {
    pub fn new(frame_bytes: usize) -> Self {
        Self { bytes: Vec::new(), written: 0, weight: 0, frame_bytes, has_overflowed: false }
    }

    /// It stays so until all has left.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= BATCH_BYTES
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn unwritten(&self) -> &[u8] {
        &self.bytes[self.written..]
    }

    /// So many bytes have left.
    pub fn advance(&mut self, count: usize) {
        self.written += count;
        if self.written == self.bytes.len() {
            let (mut drained, spare) = (mem::take(&mut self.bytes), SPARE.take());
            drained.clear();
            self.written = 0;
            SPARE.set(if (spare.capacity()..=4 * BATCH_BYTES).contains(&drained.capacity()) { drained } else { spare });
        }
    }

    #[inline]
    pub fn add_weight(&mut self, weight: usize) {
        self.weight += weight;
    }

    pub fn take_written_weight(&mut self) -> usize {
        if self.bytes.is_empty() { mem::take(&mut self.weight) } else { 0 }
    }

    #[inline]
    pub fn frame(&mut self, channel: u16, code: u8, fields: impl FnOnce(&mut Writer)) {
        self.frame_with(channel, code, fields, &[]);
    }

    #[inline]
    pub fn frame_with(&mut self, channel: u16, code: u8, fields: impl FnOnce(&mut Writer), payload: &[&[u8]]) {
        if self.bytes.capacity() == 0 {
            self.bytes = SPARE.take();
        }
        let start = self.bytes.len();
        put_frame(&mut self.bytes, channel, code, fields, payload);
        if self.bytes.len() - start > self.frame_bytes {
            self.bytes.truncate(start);
            self.has_overflowed = true;
        }
    }

    pub fn heartbeat(&mut self) {
        self.bytes.extend_from_slice(&[0, 0, 0, 8, 2, 0, 0, 0]);
    }
}
