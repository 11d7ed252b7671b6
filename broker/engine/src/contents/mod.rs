//! Messages' bytes: who refers to them, which are in memory, and which must be written or read back.

mod read_back;
mod tier;

use crate::structures::IdSet;
use crate::{Batch, BatchNumber, ContentId, Millis};
use hashbrown::HashMap;
use read_back::ReadBack;
use sluice_message::Message;
use tier::Tier;

/// What a message costs in the cache beyond its own bytes.
const OVERHEAD_BYTES: usize = 160;

#[inline]
fn weight(message: &Message) -> usize {
    message.size() + OVERHEAD_BYTES
}

pub struct Contents {
    durable: Tier,
    scratch: Tier,
    pub read_back: ReadBack,
    /// The references beyond the first. A content that is in one queue, as most are, costs nothing here.
    shared: HashMap<ContentId, u32>,
    freed: Vec<ContentId>,
    /// For new messages. The rest of the cache is for those that are read back.
    recent_bytes: usize,
}

impl Contents {
    pub fn new(cache_bytes: usize) -> Self {
        Self {
            durable: Tier::starting_at(1),
            scratch: Tier::starting_at(ContentId::SCRATCH + 1),
            read_back: ReadBack::new(cache_bytes / 4),
            shared: HashMap::new(),
            freed: Vec::new(),
            recent_bytes: cache_bytes - cache_bytes / 4,
        }
    }

    /// Takes up the references that recovery found, one for each time that a content comes.
    pub fn recover(&mut self, next_durable: u64, references: impl Iterator<Item = ContentId>) {
        self.durable = Tier::starting_at(next_durable);
        let mut seen = IdSet::default();
        references.filter(|content| !seen.insert(content.0)).for_each(|content| self.retain(content));
    }

    pub fn next_durable(&self) -> u64 {
        self.durable.next()
    }

    #[inline]
    fn tier(&mut self, content: ContentId) -> &mut Tier {
        if content.is_scratch() { &mut self.scratch } else { &mut self.durable }
    }

    /// A new content, with one reference.
    #[inline]
    pub fn add(&mut self, message: Message, durable: bool) -> ContentId {
        if durable { self.durable.add(message) } else { self.scratch.add(message) }
    }

    pub fn retain(&mut self, content: ContentId) {
        *self.shared.entry(content).or_default() += 1;
    }

    #[inline]
    pub fn release(&mut self, content: ContentId) {
        if !self.shared.is_empty()
            && let Some(others) = self.shared.get_mut(&content)
        {
            *others -= 1;
            if *others == 0 {
                self.shared.remove(&content);
            }
            return;
        }
        let tier = self.tier(content);
        let (written, cached) = (tier.is_written(content), tier.remove(content));
        if !cached {
            self.read_back.forget(content);
        }
        if written {
            self.freed.push(content);
        }
    }

    /// The message, if it is in memory.
    #[inline]
    pub fn get(&self, content: ContentId) -> Option<&Message> {
        let tier = if content.is_scratch() { &self.scratch } else { &self.durable };
        tier.get(content).or_else(|| self.read_back.get(content))
    }

    /// Whether it is in memory without having been read back.
    pub fn is_recent(&self, content: ContentId) -> bool {
        if content.is_scratch() { &self.scratch } else { &self.durable }.get(content).is_some()
    }

    /// Asks for a content to be read back, unless it is in memory or has been asked for. False if so.
    pub fn request(&mut self, content: ContentId, body_bytes: u32) -> bool {
        self.tier(content).get(content).is_none() && self.read_back.request(content, body_bytes)
    }

    #[inline]
    pub fn prefetch(&self, content: ContentId) {
        self.get(content).into_iter().for_each(Message::prefetch);
    }

    pub fn cached_bytes(&self) -> usize {
        self.durable.bytes() + self.scratch.bytes() + self.read_back.bytes()
    }

    /// Transient messages go to disk only once they fill this much of the cache.
    fn scratch_allowance(&self) -> usize {
        self.recent_bytes / 2
    }

    /// What the next batch will write.
    pub fn pending_bytes(&self) -> usize {
        self.durable.unwritten_bytes() + self.scratch.unwritten_bytes().saturating_sub(self.scratch_allowance())
    }

    pub fn has_changes(&self) -> bool {
        !self.freed.is_empty() || self.pending_bytes() > 0
    }

    pub fn fill(&mut self, batch: &mut Batch) {
        batch.contents = self.durable.write(batch.number, 0);
        batch.spilled = self.scratch.write(batch.number, self.scratch_allowance());
        batch.freed = std::mem::take(&mut self.freed);
    }

    pub fn synced(&mut self, batch: BatchNumber) {
        self.durable.synced(batch);
        self.scratch.synced(batch);
    }

    /// Drops from memory, oldest first, what is over the budget and can be read back.
    pub fn trim(&mut self, now: Millis) {
        while self.durable.bytes() + self.scratch.bytes() > self.recent_bytes
            && (self.scratch.evict() || self.durable.evict())
        {}
        self.read_back.trim(now);
    }
}
