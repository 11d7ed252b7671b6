//! A recovery that keeps up with another engine's batches, so that it can take over whatever the backlog.

use super::recover::Recovery;
use crate::api::{BadRecord, Batch, ContentId, FeatureLevel, Options};
use std::mem;

/// It has read exactly the records that a recovery from the store would: those from the last whole checkpoint on.
pub struct Standby {
    options: Options,
    current: Recovery,
    /// From the checkpoint that is being written. It takes the other's place once that is whole.
    next: Option<Recovery>,
}

impl Standby {
    /// The options' feature level plays no part.
    pub fn new(options: Options) -> Self {
        let options = Options { feature_level: FeatureLevel::FIRST, ..options };
        Self { current: Recovery::new(options.clone()), next: None, options }
    }

    /// Takes the next batch that is stored, starting at the last whole checkpoint. Its contents play no part.
    pub fn apply(&mut self, batch: &Batch) -> Result<(), BadRecord> {
        if batch.begins_checkpoint && !self.current.replay.is_blank() {
            self.next = Some(Recovery::new(self.options.clone()));
        }
        if !batch.records.is_empty() {
            self.current.apply(&batch.records)?;
            self.next.iter_mut().try_for_each(|next| next.apply(&batch.records))?;
        }
        if let Some(unfreed) = &mut self.current.replay.references.unfreed {
            batch.freed.iter().for_each(|content| unfreed.remove(content.0));
        }
        if let Some(mut next) = self.next.take_if(|_| batch.ends_checkpoint) {
            next.replay.references.unfreed = self.current.replay.references.unfreed.take();
            self.current = next;
        }
        Ok(())
    }

    /// The contents from this id on that a queue refers to, in ascending order.
    pub fn contents_from(&self, first: ContentId) -> impl Iterator<Item = ContentId> {
        self.current.replay.references.starting_at(first)
    }

    /// No batch so far had this id, or a higher one.
    pub fn next_content(&self) -> ContentId {
        self.current.replay.next_content()
    }

    /// Says that the store has just dropped the contents that no queue refers to. What the batches leave unfreed from
    /// now on, the engine that takes over frees.
    pub fn mark_swept(&mut self) {
        self.current.replay.references.unfreed = Some(Default::default());
    }

    /// What is left is of no use, but may be large: drop it where nobody waits.
    pub fn take_over(&mut self, level: FeatureLevel) -> Recovery {
        let mut recovery = mem::replace(&mut self.current, Recovery::new(self.options.clone()));
        recovery.engine.op.records.raise_level(level);
        recovery
    }
}
