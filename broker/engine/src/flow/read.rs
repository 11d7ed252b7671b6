//! Gets at a message's bytes, which may have to come back from the store first.

use crate::contents::Contents;
use crate::node::{Entry, NodeId};
use crate::staging::{Halt, Staged};
use crate::{ContentId, Engine};
use sluice_message::Message;

/// How far reading runs ahead of what is needed.
pub const AHEAD_BYTES: usize = 2 << 20;
/// What a message counts for at least, which bounds their number.
const LEAST_BYTES: usize = 1 << 10;

pub fn reach_of(entry: &Entry) -> usize {
    (entry.body_bytes as usize).max(LEAST_BYTES)
}

/// Asks for those of the first few entries' contents that are not in memory.
pub fn read_ahead(contents: &mut Contents, entries: impl Iterator<Item = (u64, Entry)>) {
    let mut reach = 0;
    for (_, entry) in entries {
        if reach >= AHEAD_BYTES || !contents.read_back.has_room() {
            return;
        }
        reach += reach_of(&entry);
        contents.request(entry.content, entry.body_bytes);
    }
}

impl Engine {
    /// Contents to read from the store. Each is in a synced batch, and must be answered with `loaded`.
    pub fn take_loads(&mut self) -> Vec<ContentId> {
        self.contents.read_back.take_requests()
    }

    /// `None` if it is damaged or gone. (It may have been freed meanwhile, which is harmless.)
    pub fn loaded(&mut self, content: ContentId, message: Option<Message>) {
        self.contents.read_back.answer(content, message, self.now);
        self.agenda.wake();
    }

    /// Asks for a content, unless it is in memory or damaged. False if there is nothing to wait for.
    pub(crate) fn request_content(&mut self, entry: &Entry) -> bool {
        let absent = self.contents.get(entry.content).is_none() && !self.contents.read_back.is_damaged(entry.content);
        self.contents.read_back.was_surprised |= absent && self.contents.request(entry.content, entry.body_bytes);
        absent
    }

    /// Whether work that has to wait should read ahead. It is tried again at every change of its queue, and walking
    /// the same messages each time would take far longer than all else.
    pub(crate) fn should_read_ahead(&mut self) -> bool {
        std::mem::take(&mut self.contents.read_back.was_surprised)
    }

    /// The message, or `None` if it is damaged.
    #[inline]
    pub(crate) fn read_alone(&mut self, entry: &Entry) -> Staged<Option<Message>> {
        let message = self.contents.get(entry.content).cloned();
        if message.is_none() && self.request_content(entry) { Err(Halt::Wait) } else { Ok(message) }
    }

    /// [`Self::read_alone`], for work that is likely to go on with the next ids.
    #[inline]
    pub(crate) fn read(&mut self, node: NodeId, id: u64, entry: &Entry) -> Staged<Option<Message>> {
        let outcome = self.read_alone(entry);
        if !self.contents.is_recent(entry.content) {
            self.op.budget.charge_read(entry.content, entry.body_bytes);
        }
        if outcome.is_err() && self.should_read_ahead() {
            read_ahead(&mut self.contents, self.nodes[node].messages.starting_at(id));
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_waits_for_a_content_reads_ahead_once_however_often_it_is_tried() {
        let mut engine = Engine::new(crate::Options::default());
        let mut tries = |content| {
            assert!(engine.read_alone(&Entry::new(1, ContentId(content), 0, 10)).is_err());
            engine.should_read_ahead()
        };
        assert_eq!([7, 7, 7, 8, 7].map(&mut tries), [true, false, false, true, false]);
    }
}
