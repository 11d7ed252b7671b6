//! Cuts the stream into frames, each of which is a four-byte length and one command.

use super::command::{Command, Envelope};
use super::kind;
use super::reader::{Malformed, Read};
use crate::limits::ENVELOPE_BYTES;
use bytes::{Buf, BytesMut};

pub struct Frame {
    bytes: BytesMut,
    /// Set if it is a message that is too large, of which only the start was kept.
    cut_from: Option<u32>,
}

impl Frame {
    #[inline]
    pub fn decode(&self) -> Read<Envelope<'_>> {
        Command::decode(&self.bytes, self.cut_from)
    }
}

pub struct Framer {
    max_frame_bytes: usize,
    /// What is left of a frame that was too large.
    skipping_bytes: usize,
}

impl Framer {
    pub fn new(max_frame_bytes: usize) -> Self {
        Self { max_frame_bytes, skipping_bytes: 0 }
    }

    /// A message that is too large is refused by itself. To close the connection for it would make a `failover:`
    /// client send it again for ever.
    #[inline]
    pub fn next(&mut self, input: &mut BytesMut) -> Read<Option<Frame>> {
        let skipped = self.skipping_bytes.min(input.len());
        input.advance(skipped);
        self.skipping_bytes -= skipped;
        let Some(&[a, b, c, d, kind]) = input.first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes([a, b, c, d]);
        let is_cut = length as usize > self.max_frame_bytes;
        if is_cut && !(self.max_frame_bytes >= ENVELOPE_BYTES && (kind::MESSAGE..=kind::BLOB_MESSAGE).contains(&kind)) {
            return Err(Malformed::FrameSize(length));
        }
        let kept = if is_cut { ENVELOPE_BYTES } else { length as usize };
        if input.len() - 4 < kept {
            return Ok(None);
        }
        input.advance(4);
        self.skipping_bytes = length as usize - kept;
        Ok(Some(Frame { bytes: input.split_to(kept), cut_from: is_cut.then_some(length) }))
    }
}
