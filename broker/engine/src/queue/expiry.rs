//! What a queue's limits of time and size call for.

use super::state::Queue;
use crate::api::{MessageId, Millis};
use crate::model::{Overflow, QueueSettings};

impl Queue {
    /// When a message next expires, and which.
    #[inline]
    pub fn next_expiry(&self, settings: &QueueSettings) -> Option<(Millis, MessageId)> {
        let Some(age) = settings.max_age_ms else { return self.index().next_expiry() };
        self.index().starting_at(MessageId::FIRST).next().map(|(id, oldest)| (oldest.arrival.saturating_add(age), id))
    }

    /// When the queue itself expires.
    #[inline]
    pub fn end_of_life(&self, settings: &QueueSettings) -> Option<Millis> {
        settings.expires_ms.filter(|_| self.consumers() == 0).map(|span| self.last_used().saturating_add(span))
    }

    /// The message that must go because the queue is over its limits.
    #[inline]
    pub fn surplus(&self, settings: &QueueSettings) -> Option<MessageId> {
        let index = self.index();
        if settings.rejects_when_full() || !settings.exceeded_by(index.waiting(), index.depth().waiting_bytes) {
            return None;
        }
        let ready =
            if settings.overflow == Overflow::DropLowest { index.lowest_ready() } else { index.ready_after(None) };
        ready.or(index.next_release().map(|release| release.1))
    }
}
