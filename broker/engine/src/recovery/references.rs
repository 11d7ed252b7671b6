//! Counts the messages that refer to each content as the log is replayed, so that its end has nothing to walk.

use crate::api::ContentId;
use crate::collections::IdSet;
use hashbrown::HashMap;

#[derive(Default)]
pub struct References {
    held: IdSet,
    /// The references beyond the first.
    pub(super) shared: HashMap<ContentId, u32>,
    /// Those that have lost their last reference, and that no batch has freed: the engine still had a use for them,
    /// as while it empties a deleted queue. Only a standby keeps them.
    pub unfreed: Option<IdSet>,
}

impl References {
    #[inline]
    pub(super) fn add(&mut self, content: ContentId) {
        if !self.held.insert(content.0) {
            *self.shared.entry(content).or_default() += 1;
        } else if let Some(unfreed) = &mut self.unfreed {
            unfreed.remove(content.0);
        }
    }

    pub(super) fn add_all(&mut self, contents: impl Iterator<Item = ContentId>) {
        let ids = contents.inspect(|content| self.unfreed.iter_mut().for_each(|unfreed| unfreed.remove(content.0)));
        self.held.insert_all(ids.map(|content| content.0), |id| *self.shared.entry(ContentId(id)).or_default() += 1);
    }

    #[inline]
    pub(super) fn release(&mut self, content: ContentId) {
        if !self.shared.is_empty()
            && let Some(others) = self.shared.get_mut(&content)
        {
            *others -= 1;
            if *others == 0 {
                self.shared.remove(&content);
            }
            return;
        }
        self.held.remove(content.0);
        if let Some(unfreed) = &mut self.unfreed {
            unfreed.insert(content.0);
        }
    }

    /// Each once, by ascending id.
    pub fn starting_at(&self, first: ContentId) -> impl Iterator<Item = ContentId> {
        self.held.iter_from(first.0).map(ContentId)
    }
}
