//! What a step can be looked up by: its message's `message_id` property, and its keys.

use crate::limits::HISTORY_KEYS;
use crate::model::Digest;
use crate::record::{Read, Reader, Writer};
use sluice_message::{Message, Property};

/// How much of a key's digest is kept. A search of a million keys finds a wrong one once in 280 million times.
const KEY_BYTES: usize = 6;
const COUNT_BITS: u32 = 3;

const _: () = assert!(HISTORY_KEYS < 1 << COUNT_BITS);

/// Different keys, by the starts of their digests.
#[derive(Default)]
pub struct Keys {
    starts: [u64; HISTORY_KEYS],
    count: usize,
}

impl Keys {
    #[inline]
    pub fn add(&mut self, digest: Digest) {
        if self.count < HISTORY_KEYS && !self.starts[..self.count].contains(&digest.0) {
            self.starts[self.count] = digest.0;
            self.count += 1;
        }
    }
}

/// Where a label is among those of its operation. It is empty if there is nothing to go by.
#[derive(Clone, Copy, Default)]
pub struct Label {
    start: u32,
    end: u32,
}

impl Label {
    /// Appends one to `labels`, as a page will have it.
    #[inline]
    pub fn write(labels: &mut Vec<u8>, message: Option<&Message>, keys: &Keys) -> Self {
        let id = message.and_then(|message| message.property(Property::MessageId)?.as_bytes()).unwrap_or_default();
        if id.is_empty() && keys.count == 0 {
            return Self::default();
        }
        let start = labels.len() as u32;
        Writer(labels).number((id.len() << COUNT_BITS | keys.count) as u64);
        if !id.is_empty() {
            labels.extend_from_slice(id);
        }
        keys.starts[..keys.count].iter().for_each(|key| labels.extend_from_slice(&key.to_le_bytes()[..KEY_BYTES]));
        Self { start, end: labels.len() as u32 }
    }

    #[inline]
    pub(super) fn bytes(self, labels: &[u8]) -> &[u8] {
        labels.get(self.start as usize..self.end as usize).unwrap_or_default()
    }
}

/// A label in a page.
#[derive(Clone, Copy, Default)]
pub struct ReadLabel<'a> {
    pub message_id: &'a [u8],
    keys: &'a [u8],
}

impl<'a> ReadLabel<'a> {
    pub fn read(reader: &mut Reader<'a>) -> Read<Self> {
        let sizes = usize::from(reader.number::<u16>()?);
        let message_id = reader.take(sizes >> COUNT_BITS)?;
        Ok(Self { message_id, keys: reader.take(sizes % (1 << COUNT_BITS) * KEY_BYTES)? })
    }

    pub fn has_key(&self, digest: Digest) -> bool {
        self.keys.chunks(KEY_BYTES).any(|key| *key == digest.0.to_le_bytes()[..KEY_BYTES])
    }
}
