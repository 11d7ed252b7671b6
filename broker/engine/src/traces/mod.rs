//! The rings that answer "where did my message go?". Words are made only when someone asks.

mod placings;

use crate::limits::{MAX_PAGE_ITEMS, TRACES};
use crate::node::{self, NodeId};
use crate::plugin::Occasion;
use crate::{Engine, MessageId, Millis, Trace, TraceQuery};
use placings::{Placing, Placings};
use sluice_abi::{Attachment, Hook, Removal, Verdict};
use sluice_message::{Message, Property};
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::sync::Arc;

const MESSAGE_ID_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum What {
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

impl What {
    /// Routine steps are recorded only while a tap is open.
    #[inline]
    fn is_routine(self) -> bool {
        use What::*;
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
    fn ring(self) -> usize {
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

    fn words(self, other: u64) -> String {
        match self {
            Self::Verdict(Verdict::Replace | Verdict::ReplaceAtTail) => return format!("replaces message {other}"),
            Self::Removed(Removal::Replaced) if other != 0 => return format!("replaced by message {other}"),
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

pub struct Step {
    number: u64,
    at: Millis,
    attachment: Attachment,
    destination: Arc<str>,
    hook: Hook,
    pub what: What,
    /// 0 for none, and likewise `other`.
    id: u64,
    message_id: SmallVec<[u8; 40]>,
    pub other: u64,
    pub interceptor: Option<Arc<str>>,
    pub observed: bool,
    pub reason: String,
}

impl Step {
    fn matches(&self, query: &TraceQuery) -> bool {
        let is_message = |wanted: &String| {
            let bytes = wanted.as_bytes();
            (!bytes.is_empty() && self.message_id[..] == bytes[..bytes.len().min(MESSAGE_ID_BYTES)])
                || wanted.parse().is_ok_and(|id: u64| id != 0 && (id == self.id || id == self.other))
        };
        query.destination.as_ref().is_none_or(|wanted| {
            *wanted.name() == *self.destination && *wanted == node::destination(self.attachment, wanted.name())
        }) && query.interceptor.as_deref().is_none_or(|wanted| Some(wanted) == self.interceptor.as_deref())
            && query.message.as_ref().is_none_or(is_message)
    }

    pub fn text(&self) -> String {
        let mut text = self.what.words(self.other);
        if let Some(interceptor) = &self.interceptor {
            let joined = matches!(self.what, What::Fail);
            text = format!("{text} {} {interceptor}", if joined { "in" } else { "by" });
        }
        if !self.reason.is_empty() {
            text = format!("{text}: {}", self.reason);
        }
        if self.observed { format!("{text} (observed, not applied)") } else { text }
    }

    fn describe(&self) -> Trace {
        let id = |id| (id != 0).then_some(MessageId(id));
        Trace {
            number: self.number,
            at: self.at,
            destination: node::destination(self.attachment, &self.destination),
            interceptor: self.interceptor.as_deref().map(Into::into),
            hook: self.hook.name().into(),
            verdict: self.what.name().into(),
            message: id(self.id),
            message_id: (!self.message_id.is_empty()).then(|| String::from_utf8_lossy(&self.message_id).into()),
            other: id(self.other),
            observed: self.observed,
            text: self.text(),
        }
    }

    /// The message did not get the id that it would have had.
    pub fn forget_id(&mut self, node: &Arc<str>, id: u64) {
        if self.id == id && Arc::ptr_eq(&self.destination, node) {
            self.id = 0;
        }
    }
}

#[derive(Default)]
pub struct Traces {
    rings: [VecDeque<Step>; 3],
    pub placings: Placings,
    last_number: u64,
    tapped_until: Millis,
}

impl Traces {
    pub fn keep(&mut self, mut step: Step) {
        self.last_number += 1;
        step.number = self.last_number;
        let ring = &mut self.rings[step.what.ring()];
        if ring.len() == TRACES {
            ring.pop_front();
        }
        ring.push_back(step);
    }
}

#[inline]
fn message_id_of(message: Option<&Message>) -> &[u8] {
    let bytes = message.and_then(|message| message.property(Property::MessageId)?.as_bytes()).unwrap_or(&[]);
    &bytes[..bytes.len().min(MESSAGE_ID_BYTES)]
}

impl Engine {
    /// Whether a step of this kind is recorded now.
    #[inline]
    pub(crate) fn is_traced(&self, what: What) -> bool {
        !what.is_routine() || self.now < self.traces.tapped_until
    }

    /// Adds a step to the operation, for the caller to fill in.
    #[inline(always)]
    pub(crate) fn trace(
        &mut self,
        node: NodeId,
        hook: Hook,
        what: What,
        id: u64,
        message: Option<&Message>,
    ) -> Option<&mut Step> {
        if self.is_traced(what) { Some(self.add_step(node, hook, what, id, message)) } else { None }
    }

    #[inline(never)]
    fn add_step(&mut self, node: NodeId, hook: Hook, what: What, id: u64, message: Option<&Message>) -> &mut Step {
        let node = &self.nodes[node];
        self.op.steps.push_mut(Step {
            number: 0,
            at: self.clock.wall(),
            attachment: node.attachment(),
            destination: node.name.clone(),
            hook,
            what,
            id,
            message_id: SmallVec::from_slice(message_id_of(message)),
            other: 0,
            interceptor: None,
            observed: false,
            reason: String::new(),
        })
    }

    /// Records a plain change of priority at once. The operation must have no step yet, which would be numbered later.
    #[inline]
    pub(crate) fn trace_placing(&mut self, occasion: &Occasion<'_>, interceptor: usize, from: u8, to: u8) {
        self.traces.last_number += 1;
        let placing = Placing { number: self.traces.last_number, at: self.clock.wall(), id: occasion.id, from, to };
        let (queue, interceptor) = (&self.nodes[occasion.node].name, &self.interceptors[interceptor].name);
        self.traces.placings.add(queue, interceptor, placing, message_id_of(occasion.message));
        self.note_placing();
    }

    /// Oldest first.
    pub fn traces(&self, query: &TraceQuery) -> Vec<Trace> {
        let rings = &self.traces.rings[usize::from(!query.everything)..];
        let placings: Vec<_> = self.traces.placings.after(query.after).filter(|step| step.matches(query)).collect();
        let mut found: Vec<_> = rings
            .iter()
            .flat_map(|ring| ring.range(ring.partition_point(|step| step.number <= query.after)..))
            .filter(|step| step.matches(query))
            .chain(&placings)
            .collect();
        found.sort_unstable_by_key(|step| step.number);
        let limit = query.limit.min(MAX_PAGE_ITEMS);
        let skip = if query.after == 0 { found.len().saturating_sub(limit) } else { 0 };
        found.into_iter().skip(skip).take(limit).map(Step::describe).collect()
    }

    /// Records every step, not only verdicts, for this long from now. A watcher calls it again and again.
    pub fn tap(&mut self, span_ms: u64) {
        self.traces.tapped_until = self.traces.tapped_until.max(self.now.saturating_add(span_ms));
    }
}
