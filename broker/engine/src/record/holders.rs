//! Which messages a stored content belongs to, so that damage can be named.

use super::Recovery;
use crate::{ContentId, Destination, MessageId};

impl Recovery {
    /// Calls `visit` with each message whose content is `wanted`. Several queues may share one content.
    pub fn holders(&self, wanted: impl Fn(ContentId) -> bool, mut visit: impl FnMut(Destination, MessageId)) {
        for (_, node) in self.engine.nodes.iter() {
            for (id, _) in node.messages.starting_at(0).filter(|(_, entry)| wanted(entry.content)) {
                visit(node.destination(), MessageId(id));
            }
        }
    }
}
