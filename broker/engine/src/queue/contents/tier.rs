//! The new contents of one kind, from their arrival until they are on disk and no longer worth their memory.

use crate::api::{BatchNumber, ContentId};
use crate::collections::SortedMap;
use sluice_message::Message;
use std::collections::VecDeque;

/// What a message costs in the cache beyond its own bytes.
pub const OVERHEAD_BYTES: usize = 160;

#[inline]
pub fn weight(message: &Message) -> usize {
    message.size() + OVERHEAD_BYTES
}

pub struct Tier {
    messages: SortedMap<Message>,
    next: u64,
    /// Ids below this have been given to a batch.
    written_below: u64,
    synced_below: u64,
    /// What `written_below` was after each batch that is on its way.
    in_flight: VecDeque<(BatchNumber, u64)>,
    bytes: usize,
    unwritten_bytes: usize,
}

impl Tier {
    pub fn starting_at(next: u64) -> Self {
        Self {
            messages: SortedMap::default(),
            next,
            written_below: next,
            synced_below: next,
            in_flight: VecDeque::new(),
            bytes: 0,
            unwritten_bytes: 0,
        }
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.unwritten_bytes
    }

    #[inline]
    pub fn is_written(&self, content: ContentId) -> bool {
        content.0 < self.written_below
    }

    #[inline]
    pub fn add(&mut self, message: Message) -> ContentId {
        self.bytes += weight(&message);
        self.unwritten_bytes += weight(&message);
        self.messages.insert(self.next, message);
        self.next += 1;
        ContentId(self.next - 1)
    }

    #[inline]
    pub fn get(&self, content: ContentId) -> Option<&Message> {
        self.messages.get(content.0)
    }

    /// False if it was not in memory.
    #[inline]
    pub fn remove(&mut self, content: ContentId) -> bool {
        let Some(message) = self.messages.remove(content.0) else { return false };
        self.messages.first().into_iter().for_each(|(_, oldest)| oldest.prefetch());
        self.bytes -= weight(&message);
        if !self.is_written(content) {
            self.unwritten_bytes -= weight(&message);
        }
        true
    }

    /// Gives a batch the oldest unwritten contents, until no more than `keep_bytes` are left.
    pub fn write(&mut self, batch: BatchNumber, keep_bytes: usize) -> Vec<(ContentId, Message)> {
        let expected = if keep_bytes == 0 { (self.next - self.written_below) as usize } else { 0 };
        let mut taken = Vec::with_capacity(expected.min(self.messages.len()));
        for (id, message) in self.messages.starting_at(self.written_below) {
            if self.unwritten_bytes <= keep_bytes {
                break;
            }
            self.unwritten_bytes -= weight(message);
            self.written_below = id + 1;
            taken.push((ContentId(*id), message.clone()));
        }
        self.in_flight.push_back((batch, self.written_below));
        taken
    }

    pub fn synced(&mut self, batch: BatchNumber) {
        while let Some((_, below)) = self.in_flight.pop_front_if(|(number, _)| *number <= batch) {
            self.synced_below = below;
        }
    }

    /// Drops the oldest, if it is on disk.
    pub fn evict(&mut self) -> bool {
        let oldest = self.messages.first().map(|entry| entry.0).filter(|id| *id < self.synced_below);
        oldest.is_some_and(|id| self.remove(ContentId(id)))
    }
}
