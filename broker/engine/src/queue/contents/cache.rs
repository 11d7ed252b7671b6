//! Messages' bytes: who refers to them, which are in memory, and which must be written or read back.

use super::read_back::ReadBack;
use super::tier::Tier;
use crate::api::{Batch, BatchNumber, ContentId, Millis};
use crate::collections::IdSet;
use crate::model::QueuedMessage;
use crate::op::{Interrupt, Op, OpResult, Undo};
use hashbrown::HashMap;
use sluice_message::Message;

/// How many of the contents that an earlier engine left one batch frees.
const UNFREED_AT_ONCE: usize = 4_096;

pub struct Contents {
    durable: Tier,
    scratch: Tier,
    read_back: ReadBack,
    /// Some work has had to ask for a content that no reading ahead had foreseen.
    was_surprised: bool,
    /// The references beyond the first. A content that is in one queue, as most are, costs nothing here.
    shared: HashMap<ContentId, u32>,
    freed: Vec<ContentId>,
    /// Those that only the memory of an earlier engine referred to.
    unfreed: IdSet,
    /// For new messages. The rest of the cache is for those that are read back.
    recent_bytes: usize,
}

impl Contents {
    pub fn new(cache_bytes: usize) -> Self {
        Self {
            durable: Tier::starting_at(1),
            scratch: Tier::starting_at(ContentId::SCRATCH + 1),
            read_back: ReadBack::new(cache_bytes / 4),
            was_surprised: false,
            shared: HashMap::new(),
            freed: Vec::new(),
            unfreed: IdSet::default(),
            recent_bytes: cache_bytes - cache_bytes / 4,
        }
    }

    /// Takes up what recovery found.
    pub fn recover(&mut self, next_durable: ContentId, shared: HashMap<ContentId, u32>, unfreed: IdSet) {
        (self.durable, self.shared, self.unfreed) = (Tier::starting_at(next_durable.0), shared, unfreed);
    }

    pub fn next_durable(&self) -> ContentId {
        ContentId(self.durable.next())
    }

    #[inline]
    fn tier(&mut self, content: ContentId) -> &mut Tier {
        if content.is_scratch() { &mut self.scratch } else { &mut self.durable }
    }

    /// A reference to a new content, or one more to the content that was `made` for this message before.
    #[inline]
    pub fn refer_to(
        &mut self,
        op: &mut Op,
        made: &mut Option<ContentId>,
        message: &Message,
        durable: bool,
    ) -> ContentId {
        let content = match *made {
            Some(content) => {
                self.retain(content);
                content
            }
            None => *made.insert(if durable { &mut self.durable } else { &mut self.scratch }.add(message.clone())),
        };
        op.push_undo(Undo::Reference(content));
        content
    }

    fn retain(&mut self, content: ContentId) {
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

    /// Asks for a content that is needed now, unless it is in memory or damaged. False if there is nothing to wait for.
    pub fn demand(&mut self, queued: &QueuedMessage) -> bool {
        let absent = self.get(queued.content).is_none() && !self.read_back.is_damaged(queued.content);
        self.was_surprised |= absent && self.request(queued.content, queued.body_bytes);
        absent
    }

    /// The message, or `None` if it is damaged. It waits for one that must be read back.
    #[inline]
    pub fn read(&mut self, queued: &QueuedMessage) -> OpResult<Option<Message>> {
        let message = self.get(queued.content).cloned();
        if message.is_none() && self.demand(queued) { Err(Interrupt::Wait) } else { Ok(message) }
    }

    /// Whether work that has to wait should read ahead. It is tried again at every change of its queue, and walking
    /// the same messages each time would take far longer than all else.
    pub fn should_read_ahead(&mut self) -> bool {
        std::mem::take(&mut self.was_surprised)
    }

    /// Whether contents may be asked for before they are needed.
    pub fn has_room_ahead(&self) -> bool {
        self.read_back.has_room()
    }

    /// Says that a content has served its purpose. False if it was not read back.
    #[inline]
    pub fn used(&mut self, content: ContentId) -> bool {
        self.read_back.used(content)
    }

    pub fn take_requests(&mut self) -> Vec<ContentId> {
        self.read_back.take_requests()
    }

    pub fn answer(&mut self, content: ContentId, message: Option<Message>, now: Millis) {
        self.read_back.answer(content, message, now);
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
        !self.freed.is_empty() || self.pending_bytes() > 0 || self.unfreed.first().is_some()
    }

    pub fn fill(&mut self, batch: &mut Batch) {
        batch.contents = self.durable.write(batch.number, 0);
        batch.spilled = self.scratch.write(batch.number, self.scratch_allowance());
        batch.freed = std::mem::take(&mut self.freed);
        let own = batch.freed.len();
        batch.freed.extend(self.unfreed.iter_from(0).take(UNFREED_AT_ONCE).map(ContentId));
        batch.freed[own..].iter().for_each(|content| self.unfreed.remove(content.0));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::MessageId;

    #[test]
    fn work_that_waits_for_a_content_reads_ahead_once_however_often_it_is_tried() {
        let mut contents = Contents::new(1 << 20);
        let mut tries = |content| {
            assert!(contents.read(&QueuedMessage::new(MessageId(1), ContentId(content), 0, 10)).is_err());
            contents.should_read_ahead()
        };
        assert_eq!([7, 7, 7, 8, 7].map(&mut tries), [true, false, false, true, false]);
    }
}
