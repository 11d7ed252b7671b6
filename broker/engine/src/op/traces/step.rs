//! One step of a message's way. Words are made only when someone asks.

use crate::api::{MessageId, Millis, Trace, TraceQuery};
use crate::model::DestinationName;
use sluice_abi::{Hook, Removal, Verdict};
use sluice_message::{Message, Property};
use smallvec::SmallVec;
use std::sync::Arc;

const MESSAGE_ID_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceKind {
    Verdict(Verdict),
    Edit,
    Priority { from: u8, to: u8 },
    Rank(i64),
    Emit,
    Fail,
    Enqueued,
    Delivered,
    Requeued,
    Unroutable,
    Refused,
    Removed(Removal),
}

impl TraceKind {
    /// Routine steps are recorded only while a tap is open.
    #[inline]
    pub(super) fn is_routine(self) -> bool {
        use TraceKind::*;
        matches!(
            self,
            Verdict(sluice_abi::Verdict::Pass | sluice_abi::Verdict::Route)
                | Rank(_)
                | Enqueued
                | Delivered
                | Requeued
                | Removed(Removal::Acked)
        )
    }

    /// It is the reason for a rollback, and so outlives it.
    pub fn explains_rollback(self) -> bool {
        matches!(self, Self::Fail | Self::Refused | Self::Verdict(Verdict::Refuse))
    }

    /// It says why a message did not get in.
    pub fn keeps_out(self) -> bool {
        matches!(self, Self::Fail | Self::Verdict(Verdict::Drop | Verdict::DeadLetter))
    }

    /// Each kind has a ring of its own, so that a flood of edits or expiries does not push out the verdicts.
    pub(super) fn ring(self) -> usize {
        match self {
            _ if self.is_routine() => 0,
            Self::Verdict(_) | Self::Fail | Self::Refused | Self::Removed(Removal::Replaced) => 1,
            _ => 2,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Verdict(verdict) => verdict.name(),
            Self::Edit => "edit",
            Self::Priority { .. } | Self::Rank(_) => "place",
            Self::Emit => "emit",
            Self::Fail => "fail",
            Self::Enqueued => "enqueued",
            Self::Delivered => "delivered",
            Self::Requeued => "requeued",
            Self::Unroutable => "unroutable",
            Self::Refused => "refused",
            Self::Removed(reason) => reason.name(),
        }
    }

    fn words(self, other: MessageId) -> String {
        match self {
            Self::Verdict(Verdict::Replace | Verdict::ReplaceAtTail) => return format!("replaces message {other}"),
            Self::Removed(Removal::Replaced) if other != MessageId::NONE => {
                return format!("replaced by message {other}");
            }
            Self::Priority { from, to } => return format!("priority {from} to {to}"),
            Self::Rank(rank) => return format!("rank {rank}"),
            Self::Verdict(Verdict::Pass) => "passed",
            Self::Verdict(Verdict::Drop) => "dropped",
            Self::Verdict(Verdict::Refuse) => "refused",
            Self::Verdict(Verdict::Hold) => "held",
            Self::Verdict(Verdict::DeadLetter) => "dead-lettered",
            Self::Verdict(Verdict::PassOver) => "passed over",
            Self::Verdict(Verdict::Reroute) => "rerouted",
            Self::Verdict(Verdict::Route) => "routed",
            Self::Edit => "edited",
            Self::Emit => "emitted",
            Self::Fail => "failed",
            other => other.name(),
        }
        .into()
    }
}

pub struct TraceStep {
    pub(super) number: u64,
    at: Millis,
    destination: DestinationName,
    hook: Hook,
    pub kind: TraceKind,
    id: MessageId,
    message_id: SmallVec<[u8; 40]>,
    /// The message that it duplicates or replaces, if any.
    pub other: MessageId,
    pub interceptor: Option<Arc<str>>,
    pub observed: bool,
    pub reason: String,
}

impl TraceStep {
    #[inline]
    pub fn new(
        at: Millis,
        destination: DestinationName,
        hook: Hook,
        kind: TraceKind,
        id: MessageId,
        message_id: &[u8],
    ) -> Self {
        let (message_id, other, reason) = (SmallVec::from_slice(message_id), MessageId::NONE, String::new());
        Self {
            number: 0,
            at,
            destination,
            hook,
            kind,
            id,
            message_id,
            other,
            interceptor: None,
            observed: false,
            reason,
        }
    }

    /// As much of the property as is kept.
    #[inline]
    pub fn message_id_of(message: Option<&Message>) -> &[u8] {
        let bytes = message.and_then(|message| message.property(Property::MessageId)?.as_bytes()).unwrap_or(&[]);
        &bytes[..bytes.len().min(MESSAGE_ID_BYTES)]
    }

    pub(super) fn matches(&self, query: &TraceQuery) -> bool {
        let is_message = |wanted: &String| {
            let bytes = wanted.as_bytes();
            (!bytes.is_empty() && self.message_id[..] == bytes[..bytes.len().min(MESSAGE_ID_BYTES)])
                || wanted.parse().is_ok_and(|id: u64| id != 0 && (id == self.id.0 || id == self.other.0))
        };
        let DestinationName { attachment, text } = &self.destination;
        query.destination.as_ref().is_none_or(|wanted| *wanted.name() == **text && wanted.attachment() == *attachment)
            && query.interceptor.as_deref().is_none_or(|wanted| Some(wanted) == self.interceptor.as_deref())
            && query.message.as_ref().is_none_or(is_message)
    }

    pub fn text(&self) -> String {
        let mut text = self.kind.words(self.other);
        if let Some(interceptor) = &self.interceptor {
            let joined = matches!(self.kind, TraceKind::Fail);
            text = format!("{text} {} {interceptor}", if joined { "in" } else { "by" });
        }
        if !self.reason.is_empty() {
            text = format!("{text}: {}", self.reason);
        }
        if self.observed { format!("{text} (observed, not applied)") } else { text }
    }

    pub(super) fn describe(&self) -> Trace {
        Trace {
            number: self.number,
            at: self.at,
            destination: self.destination.to_destination(),
            interceptor: self.interceptor.as_deref().map(Into::into),
            hook: self.hook.name().into(),
            verdict: self.kind.name().into(),
            message: self.id.if_any(),
            message_id: (!self.message_id.is_empty()).then(|| String::from_utf8_lossy(&self.message_id).into()),
            other: self.other.if_any(),
            observed: self.observed,
            text: self.text(),
        }
    }

    /// The message did not get the id that it would have had.
    pub fn forget_id(&mut self, destination: &DestinationName, id: MessageId) {
        if self.id == id && self.destination.is_same(destination) {
            self.id = MessageId::NONE;
        }
    }
}
