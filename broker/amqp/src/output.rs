//! Frames on their way to the socket.

use crate::exception::Exception;
use crate::wire::{FRAME_END, FRAME_OVERHEAD, FRAME_PREFIX, FrameKind, MethodId};
use bytes::Bytes;
use sluice_message::{MAX_NAME_BYTES, Message, Table};
use std::{cell::Cell, collections::VecDeque, io::IoSlice, mem};

/// Events are encoded until this much waits, so that it is written while it is still in the processor's cache.
const BATCH_BYTES: usize = 256 << 10;
/// A larger body is written from where it is. A smaller one is cheaper to copy.
const COPIED_BODY_BYTES: usize = 16 << 10;

thread_local! {
    /// A drained buffer, for the next connection that writes on this thread. An idle connection holds none.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub struct Output {
    bytes: Vec<u8>,
    /// How many of `bytes` have left.
    written: usize,
    /// Parts of large bodies, each with the place in `bytes` before which it belongs.
    bodies: VecDeque<(usize, Bytes)>,
    /// The bytes of all that were added since the output was last empty.
    body_bytes: usize,
    body_frame_bytes: usize,
}

impl Output {
    pub fn new(frame_max: u32) -> Self {
        let body_frame_bytes = frame_max as usize - FRAME_OVERHEAD;
        Self { bytes: Vec::new(), written: 0, bodies: VecDeque::new(), body_bytes: 0, body_frame_bytes }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// It stays so until all has left.
    pub fn is_full(&self) -> bool {
        self.bytes.len() + self.body_bytes >= BATCH_BYTES
    }

    /// The memory that it holds of its own.
    pub fn buffered_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Takes back what was added since it had so many [bytes](Self::buffered_bytes), which end a frame.
    pub fn truncate(&mut self, bytes: usize) {
        self.bytes.truncate(bytes);
        self.bodies.retain(|(at, _)| *at < bytes);
    }

    /// Its frames, which must have no large bodies and none of which may have left.
    pub fn frames(&self) -> &[u8] {
        &self.bytes
    }

    /// Fills `slices` with what to write next, and says how many it used.
    pub fn slices<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let mut start = self.written;
        let spliced = self.bodies.iter().flat_map(|(at, body)| [&self.bytes[mem::replace(&mut start, *at)..*at], body]);
        let tail = &self.bytes[self.bodies.back().map_or(self.written, |(at, _)| *at)..];
        let parts = spliced.chain([tail]).filter(|part| !part.is_empty());
        slices.iter_mut().zip(parts).map(|(slice, part)| *slice = IoSlice::new(part)).count()
    }

    /// So many bytes have left.
    pub fn advance(&mut self, mut count: usize) {
        while let Some((at, body)) = self.bodies.front_mut().filter(|(at, _)| self.written + count > *at) {
            count -= *at - mem::replace(&mut self.written, *at);
            if count < body.len() {
                return bytes::Buf::advance(body, count);
            }
            count -= body.len();
            self.bodies.pop_front();
        }
        self.written += count;
        if self.written == self.bytes.len() {
            (self.written, self.body_bytes, self.bodies) = (0, 0, VecDeque::new());
            let mut drained = mem::take(&mut self.bytes);
            drained.clear();
            let spare = SPARE.take();
            let worth_keeping = (spare.capacity()..=4 * BATCH_BYTES).contains(&drained.capacity());
            SPARE.set(if worth_keeping { drained } else { spare });
        }
    }

    #[inline]
    fn begin(&mut self, kind: FrameKind, channel: u16, size: usize) {
        if self.bytes.capacity() == 0 {
            self.bytes = SPARE.take();
        }
        let ([high, low], [a, b, c, d]) = (channel.to_be_bytes(), (size as u32).to_be_bytes());
        self.bytes.extend_from_slice(&[kind as u8, high, low, a, b, c, d]);
    }

    #[inline]
    fn frame(&mut self, kind: FrameKind, channel: u16, fill: impl FnOnce(Put) -> Put) {
        self.begin(kind, channel, 0);
        let start = self.bytes.len();
        fill(Put(&mut self.bytes));
        let size = (self.bytes.len() - start) as u32;
        self.bytes[start - FRAME_PREFIX + 3..start].copy_from_slice(&size.to_be_bytes());
        self.bytes.push(FRAME_END);
    }

    #[inline]
    pub fn method(&mut self, channel: u16, id: MethodId, fields: impl FnOnce(Put) -> Put) {
        self.frame(FrameKind::Method, channel, |put| fields(put.id(id)));
    }

    /// A method that has no fields.
    pub fn bare(&mut self, channel: u16, id: MethodId) {
        self.method(channel, id, |put| put);
    }

    pub fn heartbeat(&mut self) {
        self.frame(FrameKind::Heartbeat, 0, |put| put);
    }

    /// Closes a channel, or with 0 the connection.
    pub(crate) fn close(&mut self, channel: u16, exception: &Exception) {
        let id = if channel == 0 { MethodId::CONNECTION_CLOSE } else { MethodId::CHANNEL_CLOSE };
        self.method(channel, id, |put| {
            put.u16(exception.code as u16).text(&exception.to_string()).id(exception.method)
        });
    }

    /// The header and body frames that follow a deliver, a get-ok or a return. A priority replaces the message's.
    #[inline]
    pub fn content(&mut self, channel: u16, message: &Message, priority: Option<u8>) {
        let body = message.body();
        let class = MethodId::BASIC_DELIVER.class;
        self.frame(FrameKind::Header, channel, |put| {
            put.u16(class).u16(0).u64(body.len() as u64).properties(message, priority)
        });
        let shared = (body.len() > COPIED_BODY_BYTES).then(|| message.shared_body());
        for part in body.chunks(self.body_frame_bytes) {
            self.begin(FrameKind::Body, channel, part.len());
            if let Some(shared) = &shared {
                self.body_bytes += part.len();
                self.bodies.push_back((self.bytes.len(), shared.slice_ref(part)));
            } else {
                self.bytes.extend_from_slice(part);
            }
            self.bytes.push(FRAME_END);
        }
    }
}

/// Writes a frame's fields, in order.
pub struct Put<'a>(&'a mut Vec<u8>);

impl Put<'_> {
    #[inline]
    fn raw(self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    #[inline]
    pub fn u8(self, number: u8) -> Self {
        self.raw(&[number])
    }

    #[inline]
    pub fn u16(self, number: u16) -> Self {
        self.raw(&number.to_be_bytes())
    }

    #[inline]
    pub fn u32(self, number: u32) -> Self {
        self.raw(&number.to_be_bytes())
    }

    /// A number of messages, which the wire caps.
    pub fn count(self, number: u64) -> Self {
        self.u32(number.try_into().unwrap_or(u32::MAX))
    }

    #[inline]
    pub fn u64(self, number: u64) -> Self {
        self.raw(&number.to_be_bytes())
    }

    #[inline]
    fn id(self, id: MethodId) -> Self {
        self.u16(id.class).u16(id.method)
    }

    /// A short string, cut to what fits.
    #[inline]
    pub fn text(self, text: &str) -> Self {
        let length = text.floor_char_boundary(MAX_NAME_BYTES);
        self.u8(length as u8).raw(&text.as_bytes()[..length])
    }

    /// A short string that need not be text. It must fit.
    pub fn short(self, bytes: &[u8]) -> Self {
        self.u8(bytes.len() as u8).raw(bytes)
    }

    pub fn long(self, bytes: impl AsRef<[u8]>) -> Self {
        self.u32(bytes.as_ref().len() as u32).raw(bytes.as_ref())
    }

    pub fn table(self, table: &Table) -> Self {
        table.encode(self.0);
        self
    }

    #[inline]
    fn properties(self, message: &Message, priority: Option<u8>) -> Self {
        let Some(priority) = priority else { return self.raw(message.encoded_properties()) };
        message.write_properties_with(priority, self.0);
        self
    }

    /// The exchange and the routing key, which a message keeps just as the wire has them.
    #[inline]
    pub fn address(self, message: &Message) -> Self {
        self.raw(message.encoded_address())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Frame;

    #[test]
    fn bodies_come_out_whole_however_the_writes_are_cut() {
        let body: Vec<u8> = (0..50_000u32).map(|index| (index % 251) as u8).collect();
        for step in [1, 7, 8_184, 8_192, 20_000, usize::MAX] {
            let mut output = Output::new(8192);
            for length in [50_000, 0, 100, 16_385] {
                output.content(1, &Message::new("", "key", body[..length].to_vec()).unwrap(), None);
            }
            let mut sent = Vec::new();
            while !output.is_empty() {
                let mut slices = [IoSlice::new(&[]); 4];
                let used = output.slices(&mut slices);
                let before = sent.len();
                sent.extend(slices[..used].iter().flat_map(|slice| slice.iter()).take(step));
                output.advance(sent.len() - before);
            }
            let mut rest = &sent[..];
            let frames = std::iter::from_fn(|| Frame::take(&mut rest, 8192 - FRAME_OVERHEAD as u32).unwrap());
            let bodies: Vec<_> =
                frames.filter(|frame| frame.kind == FrameKind::Body).map(|frame| frame.payload).collect();
            assert_eq!(bodies.concat(), [&body[..], &body[..100], &body[..16_385]].concat());
            assert!(rest.is_empty());
        }
    }
}
