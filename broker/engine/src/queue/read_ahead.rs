//! Asks for contents before they are needed.

use super::contents::Contents;
use super::index::QueueIndex;
use crate::api::{MessageId, Millis};
use crate::model::{QueuedMessage, SortKey};

/// How far reading runs ahead of what is needed.
pub const AHEAD_BYTES: usize = 2 << 20;
/// What a message counts for at least, which bounds their number.
const LEAST_BYTES: usize = 1 << 10;

pub fn reach_of(queued: &QueuedMessage) -> usize {
    (queued.body_bytes as usize).max(LEAST_BYTES)
}

impl Contents {
    /// Asks for what will be delivered after this place. That is also what now stands behind another of its lane.
    pub fn read_ahead_of_delivery(&mut self, index: &QueueIndex, place: SortKey) {
        if index.keeps_any_back() {
            self.read_ahead(index.ready_in_order(Some(place)));
        }
        self.read_ahead(index.offerable_in_order(Some(place)));
    }

    /// Asks for what will be needed after this message: if its time has come, those whose time comes next.
    pub fn read_ahead_of_work(&mut self, index: &QueueIndex, id: MessageId, queued: &QueuedMessage, now: Millis) {
        if queued.held_until <= now {
            self.read_ahead(index.in_order_of_release())
        } else if queued.expires <= now {
            self.read_ahead(index.in_order_of_expiry())
        } else {
            self.read_ahead(index.starting_at(id))
        }
    }

    /// Asks for those of the first few messages' contents that are not in memory.
    pub fn read_ahead(&mut self, messages: impl Iterator<Item = (MessageId, QueuedMessage)>) {
        let mut reach = 0;
        for (_, queued) in messages {
            if reach >= AHEAD_BYTES || !self.has_room_ahead() {
                return;
            }
            reach += reach_of(&queued);
            self.request(queued.content, queued.body_bytes);
        }
    }
}
