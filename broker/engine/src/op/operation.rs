//! An operation: changes that stand or fall together.
//!
//! Changes are made in place, so that each step sees those before it, and each leaves an entry in the undo log. Nothing
//! that cannot be taken back, such as an event or the release of a content, happens before the operation has succeeded.

use super::activities::Activities;
use super::budget::Budget;
use super::clock::Clock;
use super::follow_up::{DeferredTask, Departure, FollowUp};
use super::interrupt::{Hindrance, Interrupt};
use super::scheduler::Scheduler;
use super::traces::{Keys, Label, TraceKind, TraceStep, Traces};
use super::undo::Undo;
use crate::api::{BatchNumber, ContentId, HookSpan, LogLine, MessageId, Millis, Options, PageFile};
use crate::collections::{Item, ShortBytes};
use crate::model::{ConsumerId, DestinationId, DestinationName, Details, MapId};
use crate::record::RecordWriter;
use sluice_abi::{Hook, Level, Removal};
use sluice_message::Message;
use std::collections::VecDeque;
use std::sync::Arc;

/// The lists of a large transaction are not kept for the small operations that follow.
const KEPT_CAPACITY: usize = 4_096;
/// Lines that wait for the driver. More are dropped.
const MAX_LOG_LINES: usize = 10_000;

/// One of a queue's counters.
#[derive(Clone, Copy)]
pub enum Count {
    Enqueued,
    Requeued,
    Dropped,
    Refused,
    Removed(Removal),
}

/// Where an operation may leave a message whose sender waits for the outcome, to pass the chain later.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Lobbies {
    /// It is all or nothing, so its verdicts cannot come later.
    #[default]
    None,
    /// It keeps the message as the publish hooks leave it, so those must run now.
    OfQueues,
    All,
}

pub struct Op {
    pub clock: Clock,
    pub records: RecordWriter,
    pub budget: Budget,
    pub scheduler: Scheduler,
    pub traces: Traces,
    /// `None` unless they are exported.
    pub spans: Option<Vec<HookSpan>>,
    /// Confirms that wait for a sync, since the driver last asked.
    pub waiting_confirms: u64,
    pub activities: Activities,
    pub page_file: Option<Arc<dyn PageFile>>,
    log_lines: Vec<LogLine>,
    current: Current,
}

#[derive(Default)]
struct Current {
    number: u64,
    undo: Vec<Undo>,
    old_items: Vec<(ShortBytes, Option<Item>)>,
    old_details: Vec<Option<Arc<Details>>>,
    /// What members of a stream's groups have acked. Only a whole operation takes that back.
    acknowledged: Vec<(ConsumerId, MessageId)>,
    releases: Vec<ContentId>,
    counts: Vec<(DestinationId, Count)>,
    follow_ups: VecDeque<FollowUp>,
    unhooked: Vec<Departure>,
    steps: Vec<TraceStep>,
    /// Those of the steps. No rollback shortens it, as steps may outlive one.
    labels: Vec<u8>,
    /// The length of the open batch's records when it began.
    records_before: usize,
    /// How many destinations were dirty then.
    dirty_before: usize,
    hooks_wrote: bool,
    relies_on_log: bool,
    restores: bool,
    is_trial: bool,
    lobbies: Lobbies,
    hindrance: Option<Hindrance>,
}

/// A point within an operation, to go back to.
#[derive(Clone, Copy)]
pub struct Savepoint {
    undo: usize,
    releases: usize,
    counts: usize,
    follow_ups: usize,
    steps: usize,
    records: usize,
}

/// Beginning and ending.
impl Op {
    pub fn new(options: &Options) -> Self {
        let (clock, budget, scheduler, waiting_confirms, activities, log_lines, current) = Default::default();
        let (records, traces) = (RecordWriter::new(options.feature_level), Traces::new(options.history));
        let (spans, page_file) = (options.spans.then(Vec::new), options.page_file.clone());
        Self {
            clock,
            records,
            budget,
            scheduler,
            traces,
            spans,
            waiting_confirms,
            activities,
            page_file,
            log_lines,
            current,
        }
    }

    #[inline]
    pub fn now(&self) -> Millis {
        self.clock.now()
    }

    #[inline(always)]
    pub fn begin(&mut self) -> Savepoint {
        let current = &mut self.current;
        current.number += 1;
        (current.records_before, current.dirty_before) = (self.records.len(), self.scheduler.dirty_count());
        (current.hooks_wrote, current.relies_on_log, current.restores, current.lobbies) = Default::default();
        self.budget.begin();
        self.savepoint()
    }

    /// Begins an operation that will be taken back whatever comes of it, and later be run again.
    pub fn begin_trial(&mut self) -> Savepoint {
        self.current.is_trial = true;
        self.begin()
    }

    pub fn end_trial(&mut self) {
        self.current.is_trial = false;
    }

    /// What plugins decide in a trial is counted when it is run again.
    #[inline]
    pub fn is_trial(&self) -> bool {
        self.current.is_trial
    }

    /// Differs from one operation to the next.
    #[inline]
    pub fn number(&self) -> u64 {
        self.current.number
    }

    #[inline]
    pub fn savepoint(&self) -> Savepoint {
        let current = &self.current;
        Savepoint {
            undo: current.undo.len(),
            releases: current.releases.len(),
            counts: current.counts.len(),
            follow_ups: current.follow_ups.len(),
            steps: current.steps.len(),
            records: self.records.len(),
        }
    }

    /// The next entry to undo on the way back to a savepoint. With the last, it forgets all else that came since.
    pub fn unwind(&mut self, savepoint: Savepoint) -> Option<Undo> {
        let current = &mut self.current;
        if current.undo.len() > savepoint.undo {
            return current.undo.pop();
        }
        current.releases.truncate(savepoint.releases);
        current.counts.truncate(savepoint.counts);
        current.follow_ups.truncate(savepoint.follow_ups);
        current.steps.extract_if(savepoint.steps.., |step| !step.kind.explains_rollback()).for_each(drop);
        self.records.truncate(savepoint.records);
        None
    }

    /// The operation has been taken back. One that will be tried again leaves no trace.
    pub fn abandon(&mut self, interrupt: &Interrupt) {
        self.current.unhooked.clear();
        if !matches!(interrupt, Interrupt::Failed(_)) {
            self.current.steps.clear();
        }
        // Its own changes must not have it run again before what it waits for has come.
        if matches!(interrupt, Interrupt::Wait) {
            self.scheduler.postpone_dirty_after(self.current.dirty_before);
        }
    }

    /// The references that the operation gave up, and what it counted.
    #[inline]
    pub fn results(&self) -> (&[ContentId], &[(DestinationId, Count)]) {
        (&self.current.releases, &self.current.counts)
    }

    #[inline]
    pub fn end(&mut self) {
        let current = &mut self.current;
        current.undo.clear();
        current.releases.clear();
        current.counts.clear();
        current.acknowledged.clear();
        if !current.unhooked.is_empty() {
            current.unhooked.drain(..).for_each(|it| self.scheduler.defer(DeferredTask::Removed(Box::new(it))));
        }
        if !current.old_items.is_empty() {
            current.old_items.clear();
        }
        if !current.old_details.is_empty() {
            current.old_details.clear();
        }
        if !current.steps.is_empty() {
            self.traces.keep(&current.steps, &current.labels, &self.clock);
            current.steps.clear();
        }
        current.labels.clear();
        if current.undo.capacity() > KEPT_CAPACITY {
            (current.undo, current.old_items, current.releases, current.counts, current.steps) = Default::default();
            (current.old_details, current.labels) = Default::default();
        }
    }

    /// The batch that must be on disk before a client hears that the last operation succeeded.
    #[inline]
    pub fn sync_barrier(&self) -> BatchNumber {
        let durable = self.current.relies_on_log || self.records.len() > self.current.records_before;
        if durable { self.records.barrier() } else { BatchNumber(0) }
    }
}

/// What its steps leave in it.
impl Op {
    #[inline(always)]
    pub fn push_undo(&mut self, undo: Undo) {
        // Built in its place: a copy from the stack would wait for each of its fields to be written.
        self.current.undo.extend(std::iter::once_with(|| undo));
    }

    pub fn push_old_item(&mut self, destination: DestinationId, map: MapId, key: ShortBytes, old: Option<Item>) {
        self.current.undo.push(Undo::Item(destination, map));
        self.current.old_items.push((key, old));
    }

    pub fn pop_old_item(&mut self) -> Option<(ShortBytes, Option<Item>)> {
        self.current.old_items.pop()
    }

    pub fn push_old_details(&mut self, destination: DestinationId, id: MessageId, old: Option<Arc<Details>>) {
        self.current.undo.push(Undo::Details(destination, id));
        self.current.old_details.push(old);
    }

    pub fn pop_old_details(&mut self) -> Option<Arc<Details>> {
        self.current.old_details.pop().flatten()
    }

    pub fn push_acknowledged(&mut self, consumer: ConsumerId, id: MessageId) {
        self.current.acknowledged.push((consumer, id));
    }

    pub fn acknowledged(&self) -> &[(ConsumerId, MessageId)] {
        &self.current.acknowledged
    }

    #[inline]
    pub fn count(&mut self, queue: DestinationId, count: Count) {
        self.current.counts.push((queue, count));
    }

    /// Gives up a reference to a content, which stays readable until the operation ends.
    #[inline]
    pub fn release_content(&mut self, content: ContentId) {
        self.current.releases.push(content);
    }

    pub fn push_follow_up(&mut self, follow_up: FollowUp) {
        self.current.follow_ups.push_back(follow_up);
    }

    #[inline]
    pub fn next_follow_up(&mut self) -> Option<FollowUp> {
        self.current.follow_ups.pop_front()
    }

    /// Notes that the hook which has emitted since the savepoint has dropped its own message.
    pub fn hand_on_emits(&mut self, since: Savepoint, stored: bool) {
        for follow_up in self.current.follow_ups.range_mut(since.follow_ups..) {
            if let FollowUp::Emit { stands_for, .. } = follow_up {
                *stands_for = Some(stored);
            }
        }
    }

    /// Leaves remove hooks to an operation of their own, if this one stands.
    pub fn defer_remove_hooks(&mut self, departure: Departure) {
        self.current.unhooked.push(departure);
    }

    /// Notes whether a hook has changed something durable since this savepoint.
    #[inline]
    pub fn note_hook_writes(&mut self, since: Savepoint) {
        self.current.hooks_wrote |= self.records.len() > since.records;
    }

    #[inline]
    pub fn hooks_wrote(&self) -> bool {
        self.current.hooks_wrote
    }

    /// Its outcome may rest on changes that are not yet on disk, as a duplicate's does on its original.
    pub fn rely_on_log(&mut self) {
        self.current.relies_on_log = true;
    }

    /// It restores a chain, and so does not wait for any other to be restored.
    pub fn mark_as_restore(&mut self) {
        self.current.restores = true;
    }

    #[inline]
    pub fn is_restore(&self) -> bool {
        self.current.restores
    }

    #[inline]
    pub fn allow_lobbies(&mut self, lobbies: Lobbies) {
        self.current.lobbies = lobbies;
    }

    pub fn allows_lobby(&self, of_queue: bool) -> bool {
        self.current.lobbies == Lobbies::All || (of_queue && self.current.lobbies == Lobbies::OfQueues)
    }

    /// A wait, with its reason. Whoever deals with a wait takes that.
    pub fn hinder(&mut self, hindrance: Hindrance) -> Interrupt {
        self.current.hindrance = Some(hindrance);
        Interrupt::Wait
    }

    pub fn take_hindrance(&mut self) -> Option<Hindrance> {
        self.current.hindrance.take()
    }
}

/// What it tells people.
impl Op {
    /// Whether a step of this kind is recorded now.
    #[inline]
    pub fn is_traced(&self, kind: TraceKind) -> bool {
        self.traces.wants(kind, self.now())
    }

    #[inline]
    pub fn is_tapped(&self) -> bool {
        self.traces.is_tapped(self.now())
    }

    /// Adds a step to the operation, for the caller to fill in. It can be looked up by this message's id, and these keys.
    #[inline(always)]
    pub fn add_step(
        &mut self,
        (at, name): (DestinationId, &DestinationName),
        (hook, kind): (Hook, TraceKind),
        id: MessageId,
        label: Option<(Option<&Message>, &Keys)>,
    ) -> &mut TraceStep {
        let (history, current) = (self.traces.history_of(at, name), &mut self.current);
        let label =
            label.map_or_else(Label::default, |(message, keys)| Label::write(&mut current.labels, message, keys));
        // Built in its place: a copy from the stack would wait for each of its fields to be written.
        current.steps.extend(std::iter::once_with(|| TraceStep::new(history, hook, kind, id, label)));
        current.steps.last_mut().expect("one was just added")
    }

    #[inline]
    pub fn last_step(&mut self) -> Option<&mut TraceStep> {
        self.current.steps.last_mut()
    }

    pub fn steps_since(&self, savepoint: Savepoint) -> &[TraceStep] {
        &self.current.steps[savepoint.steps..]
    }

    /// Takes out the steps since a savepoint, so that a rollback can be followed by some of them.
    pub fn take_steps(&mut self, since: Savepoint) -> Vec<TraceStep> {
        self.current.steps.split_off(since.steps)
    }

    pub fn pop_step(&mut self) -> Option<TraceStep> {
        self.current.steps.pop()
    }

    pub fn push_steps(&mut self, steps: impl IntoIterator<Item = TraceStep>) {
        self.current.steps.extend(steps);
    }

    /// Takes from the traces since a savepoint the id that a message would have had, if it had got in.
    pub fn forget_id(&mut self, since: Savepoint, (at, name): (DestinationId, &DestinationName), id: MessageId) {
        let history = self.traces.history_of(at, name);
        self.current.steps[since.steps..].iter_mut().for_each(|step| step.forget_id(history, id));
    }

    pub fn log(&mut self, level: Level, at: &DestinationName, interceptor: Option<String>, text: String) -> LogLine {
        self.log_at(level, Some(at), interceptor, text)
    }

    pub fn log_at(
        &mut self,
        level: Level,
        at: Option<&DestinationName>,
        interceptor: Option<String>,
        text: String,
    ) -> LogLine {
        let destination = at.map(DestinationName::to_destination);
        let line = LogLine { at: self.clock.wall(), level: level.name().into(), interceptor, destination, text };
        if self.log_lines.len() < MAX_LOG_LINES {
            self.log_lines.push(line.clone());
        }
        line
    }

    pub fn take_log_lines(&mut self) -> Vec<LogLine> {
        std::mem::take(&mut self.log_lines)
    }
}
