//! An operation: changes that stand or fall together.
//!
//! Changes are made in place, so that each step sees those before it, and each leaves a way back. Nothing that cannot
//! be taken back, such as an event or the release of a content, happens before the operation has succeeded.

mod budget;
mod changes;

use crate::flow::FollowUp;
use crate::node::{Item, NodeId};
use crate::traces::Step;
use crate::{BatchNumber, ContentId, Engine, Error};
use bytes::Bytes;
use changes::Undo;
use sluice_abi::Removal;
use std::collections::VecDeque;

/// Why some work did not get to its end.
#[derive(Debug)]
pub enum Halt {
    /// It needs a content from disk, a node that is being prepared, or an interceptor that is over its share of time.
    /// Whoever says so has also arranged for a wake-up.
    Wait,
    /// Its slice of time is spent.
    Yield,
    Failed(Box<Error>),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

pub type Staged<T = ()> = Result<T, Halt>;

/// One of a node's counters.
#[derive(Clone, Copy)]
pub enum Count {
    Enqueued,
    Requeued,
    Dropped,
    Refused,
    Removed(Removal),
}

#[derive(Default)]
pub struct Staging {
    undo: Vec<Undo>,
    old_items: Vec<(Bytes, Option<Item>)>,
    releases: Vec<ContentId>,
    counts: Vec<(NodeId, Count)>,
    /// What the operation causes, which runs after it and in the same commit.
    pub follow_ups: VecDeque<FollowUp>,
    /// Remove hooks for which it had no fuel left. Each becomes an operation of its own.
    pub deferred: Vec<crate::flow::Departure>,
    pub steps: Vec<Step>,
    pub number: u64,
    /// The length of the open batch's records when it began.
    records_before: usize,
    /// A hook changed something durable.
    pub hooks_wrote: bool,
    /// A verdict may rest on changes that are not yet on disk, as a duplicate's does on its original.
    pub relies_on_log: bool,
    /// It readies a node, and so does not wait for any other to be ready.
    pub prepares: bool,
    pub budget: budget::Budget,
}

/// A point within an operation, to go back to.
#[derive(Clone, Copy)]
pub struct Mark {
    undo: usize,
    releases: usize,
    counts: usize,
    follow_ups: usize,
    pub steps: usize,
    pub records: usize,
}

/// The lists of a large transaction are not kept for the small operations that follow.
const KEPT_CAPACITY: usize = 4_096;

impl Engine {
    /// Runs an operation and all that it causes. After a halt, nothing has changed.
    #[inline(always)]
    pub(crate) fn atomically<T>(&mut self, operation: impl FnOnce(&mut Self) -> Staged<T>) -> Staged<T> {
        let op = &mut self.op;
        op.number += 1;
        op.records_before = self.journal.records.len();
        (op.hooks_wrote, op.relies_on_log, op.prepares) = (false, false, false);
        op.budget.begin();
        let start = self.mark();
        let outcome = operation(self).and_then(|value| self.follow_up().map(|()| value));
        if let Err(halt) = &outcome {
            self.roll_back(start);
            self.op.deferred.clear();
            if !matches!(halt, Halt::Failed(_)) {
                self.op.steps.clear();
            }
        }
        self.conclude();
        outcome
    }

    /// Makes a change that runs no hook and reads no content, and so cannot halt.
    pub(crate) fn at_once(&mut self, change: impl FnOnce(&mut Self)) {
        change(self);
        self.conclude();
    }

    #[inline]
    fn conclude(&mut self) {
        let op = &mut self.op;
        op.undo.clear();
        op.releases.iter().for_each(|content| self.contents.release(*content));
        op.releases.clear();
        if !op.deferred.is_empty() {
            self.agenda.errands.extend(op.deferred.drain(..).map(|it| crate::flow::Errand::Removed(Box::new(it))));
        }
        if !op.old_items.is_empty() {
            op.old_items.clear();
        }
        if !op.steps.is_empty() {
            op.steps.drain(..).for_each(|step| self.traces.keep(step));
        }
        for &(node, count) in &op.counts {
            let flow = &mut self.nodes[node].flow;
            *match count {
                Count::Enqueued => &mut flow.enqueued,
                Count::Requeued => &mut flow.requeued,
                Count::Dropped => &mut flow.dropped,
                Count::Refused => &mut flow.refused,
                Count::Removed(reason) => &mut flow.removed[reason as usize],
            } += 1;
        }
        op.counts.clear();
        if op.undo.capacity() > KEPT_CAPACITY {
            (op.undo, op.old_items, op.releases, op.counts, op.steps) = Default::default();
        }
    }

    #[inline]
    pub(crate) fn mark(&self) -> Mark {
        let op = &self.op;
        Mark {
            undo: op.undo.len(),
            releases: op.releases.len(),
            counts: op.counts.len(),
            follow_ups: op.follow_ups.len(),
            steps: op.steps.len(),
            records: self.journal.records.len(),
        }
    }

    pub(crate) fn roll_back(&mut self, mark: Mark) {
        while self.op.undo.len() > mark.undo
            && let Some(undo) = self.op.undo.pop()
        {
            self.undo(undo);
        }
        let op = &mut self.op;
        op.releases.truncate(mark.releases);
        op.counts.truncate(mark.counts);
        op.follow_ups.truncate(mark.follow_ups);
        op.steps.extract_if(mark.steps.., |step| !step.what.explains_rollback()).for_each(drop);
        self.journal.records.truncate(mark.records);
    }

    #[inline]
    pub(crate) fn count(&mut self, node: NodeId, count: Count) {
        self.op.counts.push((node, count));
    }

    /// Gives up a reference to a content, which stays readable until the operation ends.
    #[inline]
    pub(crate) fn release_content(&mut self, content: ContentId) {
        self.op.releases.push(content);
    }

    /// The batch that must be on disk before a client hears that the last operation succeeded.
    #[inline]
    pub(crate) fn operation_gate(&self) -> BatchNumber {
        let durable = self.op.relies_on_log || self.journal.records.len() > self.op.records_before;
        if durable { self.journal.barrier() } else { BatchNumber(0) }
    }
}
