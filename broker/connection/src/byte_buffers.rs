//! Plain buffers, for a protocol that decodes whole frames from one and encodes into the other.

use crate::buffers::{Buffers, Closing};
use bytes::{Buf, BytesMut};
use sluice_runtime::Unfinished;
use std::{collections::VecDeque, io::IoSlice, mem};

/// A buffer that grew past this is freed once it is empty, or for the input, nearly so.
const KEPT_OUTPUT_BYTES: usize = 64 << 10;
const KEPT_INPUT_BYTES: usize = 512 << 10;
/// A client that leaves this many bytes of answers unread is not read from either.
const MAX_BACKLOG_BYTES: usize = 256 << 10;

/// Frames for the client.
#[derive(Default)]
pub struct Output {
    pub bytes: BytesMut,
    /// The lengths of the frames, where each must travel as a WebSocket message of its own.
    frames: Option<VecDeque<usize>>,
    framed_bytes: usize,
    /// Of the deliveries among the frames.
    weight: usize,
}

impl Output {
    /// Ends a frame, which must not be empty.
    #[inline]
    pub fn end_frame(&mut self) {
        if let Some(frames) = &mut self.frames {
            frames.push_back(self.bytes.len() - mem::replace(&mut self.framed_bytes, self.bytes.len()));
        }
    }

    /// Counts a delivery as written once all that is here now has left.
    #[inline]
    pub fn add_weight(&mut self, weight: usize) {
        self.weight += weight;
    }

    /// Empties it, and returns its weight.
    fn reset(&mut self, used_bytes: usize) -> usize {
        if used_bytes > KEPT_OUTPUT_BYTES {
            self.bytes = BytesMut::new();
        }
        self.bytes.clear();
        self.frames.iter_mut().for_each(VecDeque::clear);
        self.framed_bytes = 0;
        mem::take(&mut self.weight)
    }
}

/// The [`Buffers`] that a socket starts with.
pub struct ByteBuffers {
    pub(crate) input: BytesMut,
    pub(crate) output: Output,
    /// The batch that is leaving, and the size that it had. `output` fills meanwhile.
    leaving: Output,
    leaving_bytes: usize,
    written_weight: usize,
    is_input_oversized: bool,
}

impl ByteBuffers {
    /// With `is_framed`, no write spans two frames.
    pub(crate) fn new(is_framed: bool) -> Self {
        let output = || Output { frames: is_framed.then(VecDeque::new), ..Output::default() };
        Self {
            input: BytesMut::new(),
            output: output(),
            leaving: output(),
            leaving_bytes: 0,
            written_weight: 0,
            is_input_oversized: false,
        }
    }
}

impl Buffers for ByteBuffers {
    fn receive(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
        self.is_input_oversized |= self.input.len() > KEPT_INPUT_BYTES;
    }

    /// The input first lets go of the memory that it does not need: that of a large frame that has left, or that a
    /// decoder took on the word of a frame's header.
    fn unfinished(&mut self) -> Unfinished {
        let arrived_bytes = self.input.len();
        let has_left = self.is_input_oversized && arrived_bytes <= KEPT_INPUT_BYTES / 2;
        if has_left || self.input.capacity() > 2 * (KEPT_INPUT_BYTES + arrived_bytes) {
            (self.input, self.is_input_oversized) = (BytesMut::from(&self.input[..]), arrived_bytes > KEPT_INPUT_BYTES);
        }
        Unfinished { arrived_bytes, held_bytes: self.input.capacity() }
    }

    fn has_output(&self) -> bool {
        !self.leaving.bytes.is_empty() || !self.output.bytes.is_empty()
    }

    fn slices<'a>(&'a mut self, slices: &mut [IoSlice<'a>]) -> usize {
        if self.leaving.bytes.is_empty() {
            mem::swap(&mut self.leaving, &mut self.output);
            self.leaving_bytes = self.leaving.bytes.len();
        }
        let Output { bytes, frames, .. } = &self.leaving;
        let frame = frames.as_ref().and_then(VecDeque::front).map_or(bytes.len(), |length| *length);
        slices[0] = IoSlice::new(&bytes[..frame]);
        1
    }

    fn advance(&mut self, count: usize) {
        self.leaving.bytes.advance(count);
        if let Some(frames) = &mut self.leaving.frames
            && let Some(frame) = frames.pop_front()
            && count < frame
        {
            frames.push_front(frame - count);
        }
        if self.leaving.bytes.is_empty() {
            self.written_weight += self.leaving.reset(self.leaving_bytes);
        }
    }

    fn take_written_weight(&mut self) -> usize {
        let dropped = if self.has_output() { 0 } else { mem::take(&mut self.output.weight) };
        mem::take(&mut self.written_weight) + dropped
    }

    fn is_behind(&self) -> bool {
        let (bytes, weight) =
            (self.leaving.bytes.len() + self.output.bytes.len(), self.leaving.weight + self.output.weight);
        bytes.saturating_sub(weight) >= MAX_BACKLOG_BYTES
    }

    fn closing(&mut self) -> Closing {
        // The budget no longer counts it.
        self.input = BytesMut::new();
        Closing::HangUp
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(buffers: &mut ByteBuffers, frame: &str, weight: usize) {
        buffers.output.bytes.extend_from_slice(frame.as_bytes());
        buffers.output.end_frame();
        buffers.output.add_weight(weight);
    }

    /// One write that takes at most `most` bytes.
    fn write(buffers: &mut ByteBuffers, most: usize) -> String {
        let mut slices = [IoSlice::new(&[])];
        assert_eq!(buffers.slices(&mut slices), 1);
        let written: String = slices[0].iter().take(most).map(|&byte| char::from(byte)).collect();
        buffers.advance(written.len());
        written
    }

    #[test]
    fn no_write_spans_two_websocket_messages() {
        let mut buffers = ByteBuffers::new(true);
        add(&mut buffers, "first", 0);
        add(&mut buffers, "second", 0);
        assert_eq!([3, 9, 9].map(|most| write(&mut buffers, most)), ["fir", "st", "second"]);
        assert!(!buffers.has_output());
    }

    #[test]
    fn a_delivery_counts_as_written_once_its_batch_has_left() {
        let mut buffers = ByteBuffers::new(false);
        add(&mut buffers, "first", 10);
        write(&mut buffers, 3);
        add(&mut buffers, "second", 20);
        assert_eq!(buffers.take_written_weight(), 0);
        assert_eq!((write(&mut buffers, 9), buffers.take_written_weight()), ("st".into(), 10));
        assert_eq!((write(&mut buffers, 9), buffers.take_written_weight()), ("second".into(), 20));
        buffers.output.add_weight(5);
        assert_eq!(buffers.take_written_weight(), 5, "a dropped delivery has nothing to wait for");
    }
}
