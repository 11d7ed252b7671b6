//! Tells damaged bodies from freed ones, and trades sound copies with other replicas. Each method blocks.

use super::{Storage, codec};
use sluice_engine::ContentId;
use sluice_message::Message;
use std::io;

impl Storage {
    /// Those of these unread contents that are still wanted.
    pub fn damaged(&self, unread: &[ContentId]) -> io::Result<Vec<ContentId>> {
        let wanted = |ids: &[ContentId]| self.reader.borrow().clone().wanted(ids).map_err(io::Error::other);
        let suspects = wanted(unread)?;
        if suspects.is_empty() {
            return Ok(suspects);
        }
        self.sweep()?;
        wanted(&suspects)
    }

    /// Only of committed entries, as a new leader gives the ids of others to other messages.
    pub fn sound_copies(&self, ids: &[ContentId]) -> io::Result<Vec<Option<Message>>> {
        self.sweep()?;
        let mut writer = self.drained();
        let reader = writer.store()?.reader();
        let (_, pending) = codec::read_unapplied(&reader)?;
        if pending.iter().flat_map(|stored| &stored.contents).any(|id| ids.contains(id)) {
            return Err(io::Error::other("its entry is not committed here yet"));
        }
        let (wanted, messages) = (reader.wanted(ids).map_err(io::Error::other)?, reader.read(ids));
        let copies = ids.iter().zip(messages.map_err(io::Error::other)?);
        Ok(copies.map(|(id, message)| message.filter(|_| wanted.contains(id))).collect())
    }

    pub fn repair(&self, contents: Vec<(ContentId, Message)>) -> io::Result<()> {
        let mut writer = self.drained();
        let outcome = writer.store()?.repair(contents).map_err(io::Error::other);
        outcome.inspect_err(|error| self.fail(&mut writer, error))
    }
}
