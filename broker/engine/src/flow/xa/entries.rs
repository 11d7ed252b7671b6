//! The messages of prepared branches and of waiters, which the vhost's own queue keeps.

use crate::api::MessageId;
use crate::flow::router::Router;
use crate::model::{Details, NEVER, Provenance, QueuedMessage, ScopeId};
use crate::op::{OpResult, Undo};
use sluice_abi::Level;
use sluice_message::Message;
use std::sync::Arc;

impl Router<'_> {
    pub(super) fn add_entry(&mut self, message: &Message, past: Option<&Arc<Provenance>>, stored: bool) -> MessageId {
        let root = self.topology.root();
        let entry = self.queues.take_id(self.op, self.topology, root, stored);
        let mut here = self.at(root);
        let content = here.contents.refer_to(here.op, &mut None, message, stored);
        if past.is_some() {
            here.edit_details(entry, |details| details.provenance = past.cloned());
        }
        let queued =
            QueuedMessage { stored, ..QueuedMessage::new(entry, content, here.op.now(), message.body().len()) };
        here.add(entry, &queued.held(NEVER, ScopeId::NONE));
        entry
    }

    /// Asks for an entry's message to be read back. False if there is nothing to wait for.
    pub(super) fn demand_entry(&mut self, entry: MessageId) -> bool {
        let queued = self.queues[self.topology.root()].index().get(entry);
        queued.is_some_and(|queued| self.queues.contents_mut().demand(&queued))
    }

    /// Removes an entry, and returns its message unless that is damaged.
    pub(super) fn take_entry(&mut self, entry: MessageId) -> OpResult<Option<(Message, Option<Arc<Provenance>>)>> {
        let here = self.at(self.topology.root());
        let Some(queued) = here.index().get(entry) else { return Ok(None) };
        let past = here.index().details(entry).and_then(|details| details.provenance.clone());
        let message = here.contents.read(&queued)?;
        if message.is_none() {
            let text = "a message of an XA transaction, or one that waited for it, is damaged on disk and was removed";
            here.op.log(Level::Error, &here.declared.name, None, text.into());
        }
        self.remove_entry(entry);
        Ok(message.map(|message| (message, past)))
    }

    /// It is no exit from a queue, so it is neither counted nor traced.
    pub(super) fn remove_entry(&mut self, entry: MessageId) {
        let mut here = self.at(self.topology.root());
        let keep = |undo| here.op.push_undo(Undo::Queue(here.id, undo));
        let Some((content, stored)) = here.queue.remove(entry, keep) else { return };
        here.edit_details(entry, |details| *details = Details::default());
        here.op.records.removed(here.declared.in_log().filter(|_| stored), entry);
        here.op.release_content(content);
    }
}
