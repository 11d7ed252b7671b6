//! The one way out of a queue. It frees the message's keys, counts the reason, and has the hooks told.

use super::{Departure, FollowUp};
use crate::Engine;
use crate::node::{Entry, NodeId};
use crate::plugin::{Blame, Lineage};
use crate::staging::{Count, Staged};
use crate::traces::What;
use sluice_abi::{Hook, Level, Removal};

/// The reason in `x-death`, for the removals that go to a dead-letter exchange.
fn cause_of_death(reason: Removal) -> Option<&'static str> {
    match reason {
        Removal::Rejected => Some("rejected"),
        Removal::Expired => Some("expired"),
        Removal::Overflow => Some("maxlen"),
        _ => None,
    }
}

impl Engine {
    /// Removes a message, if it is there.
    #[inline]
    pub(crate) fn remove(&mut self, node: NodeId, id: u64, reason: Removal, lineage: Lineage) -> Staged {
        self.remove_as(node, id, reason, cause_of_death(reason), None, lineage)
    }

    /// Dead-letters a message at a plugin's word.
    pub(crate) fn condemn(&mut self, node: NodeId, id: u64, blame: Box<Blame>, lineage: Lineage) -> Staged {
        self.remove_as(node, id, Removal::DeadLettered, Some("interceptor"), Some(blame), lineage)
    }

    pub(super) fn remove_as(
        &mut self,
        node: NodeId,
        id: u64,
        reason: Removal,
        cause: Option<&'static str>,
        blame: Option<Box<Blame>>,
        lineage: Lineage,
    ) -> Staged {
        let Some(entry) = self.take_entry(node, id) else { return Ok(()) };
        self.free_keys_of(node, id);
        let source = &self.nodes[node];
        if entry.stored {
            self.journal.removed(source, id);
        }
        let has_exchange = || source.as_queue().is_some_and(|queue| queue.settings.dead_letter_exchange.is_some());
        let (cause, hooked) = (cause.filter(|_| blame.is_some() || has_exchange()), source.runs(Hook::Remove));
        self.release_content(entry.content);
        self.count(node, Count::Removed(reason));
        if hooked || cause.is_some() || self.is_traced(What::Removed(reason)) {
            return self.tell_of_removal(node, (id, entry), reason, cause, blame, lineage);
        }
        Ok(())
    }

    #[inline(never)]
    fn tell_of_removal(
        &mut self,
        node: NodeId,
        (id, entry): (u64, Entry),
        reason: Removal,
        cause: Option<&'static str>,
        blame: Option<Box<Blame>>,
        lineage: Lineage,
    ) -> Staged {
        let hooked = self.nodes[node].runs(Hook::Remove);
        let message = match hooked || cause.is_some() {
            true => self.read(node, id, &entry)?,
            false => self.contents.get(entry.content).cloned(),
        };
        self.trace(node, Hook::Remove, What::Removed(reason), id, message.as_ref());
        let Some(message) = message else { return Ok(()) };
        if hooked {
            let departure = Departure { node, id, entry, message: message.clone(), reason, lineage };
            self.op.follow_ups.push_back(FollowUp::Removed(departure));
        }
        if let Some(reason) = cause {
            let lineage = Lineage { cascade: self.op.budget.new_cascade(), left_as: id, ..lineage };
            self.op.follow_ups.push_back(FollowUp::DeadLetter { from: node, message, reason, blame, lineage });
        }
        Ok(())
    }

    pub(crate) fn remove_damaged(&mut self, node: NodeId, id: u64) -> Staged {
        self.notice(Level::Error, node, None, format!("message {id} is damaged on disk, and was removed"));
        self.remove(node, id, Removal::Damaged, Lineage::default())
    }

    /// Removes a message in an operation of its own.
    pub(crate) fn discard(&mut self, node: NodeId, id: u64, reason: Removal) -> Staged {
        self.atomically(|engine| engine.remove(node, id, reason, Lineage::default()))
    }

    /// Ends a hold. An exchange or a user then sends the message on, when it is next tended.
    pub(crate) fn end_hold(&mut self, node: NodeId, id: u64, entry: Entry) {
        let is_ready = self.nodes[node].as_queue().is_some() && !entry.superseded;
        self.save_entry(node, id, if is_ready { entry.ready() } else { entry.held(0, entry.held_by) });
    }
}
