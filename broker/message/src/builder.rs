//! A message whose body arrives in parts.

use crate::block::{BlockWriter, Body};
use crate::message::begin;
use crate::{Error, Message};

/// A body's size is only a claim until the body has come. Room for this much is made on trust.
const TRUSTED_BYTES: usize = 128 << 10;
/// Beyond that, the room is at most this many times what has arrived.
const GROWTH: usize = 9;

/// Builds a message in memory of its own, so that it never pins a connection's read buffer.
pub struct MessageBuilder {
    block: BlockWriter,
    /// A body that is too large for the block.
    apart: Vec<u8>,
    body_bytes: usize,
    missing_bytes: usize,
}

impl MessageBuilder {
    /// `properties` are the flags and values of an AMQP content header.
    #[inline]
    pub fn new(exchange: &str, routing_key: &str, properties: &[u8], body_bytes: usize) -> Result<Self, Error> {
        let block = begin(exchange, routing_key, properties, if body_bytes <= TRUSTED_BYTES { body_bytes } else { 0 })?;
        Ok(Self { block, apart: Vec::new(), body_bytes, missing_bytes: body_bytes })
    }

    /// Adds to the body. False, and nothing is added, if that would pass its size.
    #[inline]
    #[must_use]
    pub fn push(&mut self, part: &[u8]) -> bool {
        let Some(missing_bytes) = self.missing_bytes.checked_sub(part.len()) else { return false };
        self.missing_bytes = missing_bytes;
        if self.body_bytes <= TRUSTED_BYTES {
            self.block.push(part)
        } else {
            self.push_apart(part)
        }
        true
    }

    fn push_apart(&mut self, part: &[u8]) {
        if self.arrived_bytes() > self.apart.capacity() {
            let room = self.arrived_bytes().saturating_mul(GROWTH).min(self.body_bytes);
            self.apart.reserve_exact(room - self.apart.len());
        }
        self.apart.extend_from_slice(part);
    }

    /// The bytes of body so far.
    #[inline]
    pub fn arrived_bytes(&self) -> usize {
        self.body_bytes - self.missing_bytes
    }

    /// The memory that the body takes so far, with its room to grow.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        if self.body_bytes <= TRUSTED_BYTES { self.body_bytes } else { self.apart.capacity() }
    }

    #[inline]
    pub fn is_whole(&self) -> bool {
        self.missing_bytes == 0
    }

    /// `None` unless it is whole.
    #[inline]
    pub fn finish(self) -> Option<Message> {
        let is_whole = self.is_whole();
        let body = if self.apart.is_empty() { Body::Behind } else { Body::Apart(Box::new(self.apart.into())) };
        if is_whole { Some(Message(self.block.finish(body))) } else { None }
    }
}
