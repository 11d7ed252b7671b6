//! One step of a message's way, while its operation may yet be taken back.

use super::kind::TraceKind;
use super::label::Label;
use crate::api::MessageId;
use sluice_abi::Hook;
use std::sync::Arc;

slotmap::new_key_type! {
    /// The history of all destinations that have had one name.
    pub struct HistoryId;
}

pub struct TraceStep {
    pub(super) history: HistoryId,
    pub(super) hook: Hook,
    pub kind: TraceKind,
    pub(super) id: MessageId,
    pub(super) label: Label,
    /// The message that it duplicates or replaces, if any.
    pub other: MessageId,
    pub interceptor: Option<Arc<str>>,
    pub observed: bool,
    pub reason: String,
}

impl TraceStep {
    #[inline(always)]
    pub fn new(history: HistoryId, hook: Hook, kind: TraceKind, id: MessageId, label: Label) -> Self {
        let (other, reason) = (MessageId::NONE, String::new());
        Self { history, hook, kind, id, label, other, interceptor: None, observed: false, reason }
    }

    pub fn text(&self) -> String {
        self.kind.text(self.other, self.interceptor.as_deref(), &self.reason, self.observed)
    }

    /// The message did not get the id that it would have had.
    pub fn forget_id(&mut self, history: HistoryId, id: MessageId) {
        if (self.id, self.history) == (id, history) {
            self.id = MessageId::NONE;
        }
    }
}
