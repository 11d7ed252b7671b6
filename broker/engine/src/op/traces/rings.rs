//! The latest steps of operations that have ended.

use super::priorities::{PriorityChange, PriorityChanges};
use super::step::{TraceKind, TraceStep};
use crate::api::{MessageId, Millis, Trace, TraceQuery};
use crate::limits::{MAX_PAGE_ITEMS, TRACES};
use crate::model::DestinationName;
use std::collections::VecDeque;
use std::sync::Arc;

#[derive(Default)]
pub struct Traces {
    rings: [VecDeque<TraceStep>; 3],
    priorities: PriorityChanges,
    last_number: u64,
    tapped_until: Millis,
}

impl Traces {
    #[inline]
    pub fn wants(&self, kind: TraceKind, now: Millis) -> bool {
        !kind.is_routine() || now < self.tapped_until
    }

    /// Has routine steps recorded too.
    pub fn tap_until(&mut self, time: Millis) {
        self.tapped_until = self.tapped_until.max(time);
    }

    pub fn keep(&mut self, mut step: TraceStep) {
        self.last_number += 1;
        step.number = self.last_number;
        let ring = &mut self.rings[step.kind.ring()];
        if ring.len() == TRACES {
            ring.pop_front();
        }
        ring.push_back(step);
    }

    #[inline]
    pub fn keep_priority(
        &mut self,
        queue: &DestinationName,
        interceptor: &Arc<str>,
        change: PriorityChange,
        message_id: &[u8],
    ) {
        self.last_number += 1;
        self.priorities.add(self.last_number, queue, interceptor, change, message_id);
    }

    pub fn undo_priority(&mut self) {
        self.priorities.pop();
    }

    pub fn forget_id(&mut self, queue: &DestinationName, id: MessageId) {
        self.priorities.forget_id(queue, id);
    }

    /// Oldest first.
    pub fn find(&self, query: &TraceQuery) -> Vec<Trace> {
        let rings = &self.rings[usize::from(!query.everything)..];
        let priorities: Vec<_> = self.priorities.after(query.after).filter(|step| step.matches(query)).collect();
        let mut found: Vec<_> = rings
            .iter()
            .flat_map(|ring| ring.range(ring.partition_point(|step| step.number <= query.after)..))
            .filter(|step| step.matches(query))
            .chain(&priorities)
            .collect();
        found.sort_unstable_by_key(|step| step.number);
        let limit = query.limit.min(MAX_PAGE_ITEMS);
        let skip = if query.after == 0 { found.len().saturating_sub(limit) } else { 0 };
        found.into_iter().skip(skip).take(limit).map(TraceStep::describe).collect()
    }
}
