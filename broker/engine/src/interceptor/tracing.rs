//! Notes the steps of messages at one destination, for its history.

use super::destination::DestinationMut;
use crate::api::MessageId;
use crate::model::Digest;
use crate::op::{TraceKeys, TraceKind, TraceStep};
use sluice_abi::Hook;
use sluice_message::Message;

impl DestinationMut<'_> {
    /// Adds a step, if its kind is recorded now, for the caller to fill in.
    #[inline(never)]
    pub fn trace(
        &mut self,
        hook: Hook,
        kind: TraceKind,
        id: MessageId,
        message: Option<&Message>,
    ) -> Option<&mut TraceStep> {
        self.trace_with_keys(hook, kind, id, message, [])
    }

    /// Likewise, for a step that can be looked up by these keys.
    #[inline(always)]
    pub fn trace_with_keys(
        &mut self,
        hook: Hook,
        kind: TraceKind,
        id: MessageId,
        message: Option<&Message>,
        digests: impl IntoIterator<Item = Digest>,
    ) -> Option<&mut TraceStep> {
        if !self.op.is_traced(kind) {
            return None;
        }
        let mut keys = TraceKeys::default();
        digests.into_iter().for_each(|digest| keys.add(digest));
        Some(self.op.add_step((self.id, &self.declared.name), (hook, kind), id, Some((message, &keys))))
    }

    /// A routine step of a message that is in the queue. Unless it came long ago, its arrival tells which it is.
    #[inline(always)]
    pub fn trace_routine(&mut self, hook: Hook, kind: TraceKind, id: MessageId, message: Option<&Message>) {
        if !self.op.is_traced(kind) {
            return;
        }
        if self.op.traces.wants_label(self.queue.ids().next.0.saturating_sub(id.0), self.op.now()) {
            self.trace_with_own_label(hook, kind, id, message);
        } else {
            self.op.add_step((self.id, &self.declared.name), (hook, kind), id, None);
        }
    }

    #[inline(never)]
    fn trace_with_own_label(&mut self, hook: Hook, kind: TraceKind, id: MessageId, message: Option<&Message>) {
        let mut keys = TraceKeys::default();
        let scopes = self.chain.scopes().filter(|(_, scope)| scope.keys.any_bound());
        scopes.for_each(|(_, scope)| scope.keys.each_of(id, |_, digest| keys.add(digest)));
        self.index().details(id).iter().flat_map(|details| &details.lanes).for_each(|lane| keys.add(lane.1));
        self.op.add_step((self.id, &self.declared.name), (hook, kind), id, Some((message, &keys)));
    }
}
